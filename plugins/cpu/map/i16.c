/* The elementwise loops of i16. */
#include <stdint.h>

typedef int16_t element;
typedef int32_t integral;
typedef uint32_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i16_loops)

#include "map/integer_loops.h"
