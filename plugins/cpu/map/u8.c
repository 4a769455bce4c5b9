/* The elementwise loops of u8. */
#include <stdint.h>

typedef uint8_t element;
typedef int16_t integral;
typedef uint8_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_u8_loops)

#include "map/integer_loops.h"
