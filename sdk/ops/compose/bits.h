/* Exact f32 arithmetic from integer operators, for compositions that must give the same bits on
 * every device. Their operands have at least one axis. */
#ifndef DP_OPS_COMPOSE_BITS_H
#define DP_OPS_COMPOSE_BITS_H

#include "composer.h"

/* x/y, correctly rounded, which `divide` need not be. A quotient below 2^-125 is `divide`'s. */
dp_value dp_exact_quotient(dp_composer *steps, dp_value x, dp_value y);

/* For a normal x > 0, infinity or NaN. */
dp_value dp_next_power_of_two(dp_composer *steps, dp_value x);

#endif
