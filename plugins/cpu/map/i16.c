/* The elementwise loops of i16. */
#include <stdint.h>

typedef int16_t element;
typedef int16_t integral;
typedef uint16_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i16_loops)

#include "map/integer_loops.h"
