/* The elementwise loops of i32. */
#include <stdint.h>

typedef int32_t element;
typedef int32_t integral;
typedef uint32_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i32_loops)
#define INTEGER_OWN_QUOTIENT

/* A double divides 32 bits exactly, and unlike an integer it does so in vectors. The divisors 0 and
 * -1 become 1, and `odd` then negates the quotient. */
static inline __attribute__((always_inline)) int32_t floor_quotient(int32_t x, int32_t y)
{
    const uint32_t odd = -(uint32_t)((uint32_t)y + 1 <= 1);
    const int32_t divisor = (int32_t)(((uint32_t)y & ~odd) - odd);
    const uint32_t quotient = (uint32_t)(int32_t)((double)x / (double)divisor);
    const int32_t rest = (int32_t)((uint32_t)x - quotient * (uint32_t)divisor);
    return (int32_t)(((quotient ^ odd) - odd) - (uint32_t)((rest != 0) & ((rest ^ y) < 0)));
}

#include "map/integer_loops.h"
