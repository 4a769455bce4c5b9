/* The elementwise loops of i8. */
#include <stdint.h>

typedef int8_t element;
typedef int8_t integral;
typedef uint8_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i8_loops)

#include "map/integer_loops.h"
