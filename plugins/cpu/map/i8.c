/* The elementwise loops of i8. */
#include <stdint.h>

typedef int8_t element;
typedef int32_t integral;
typedef uint32_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i8_loops)

#include "map/integer_loops.h"
