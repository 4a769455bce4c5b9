/* The elementwise loops of u8. */
#include <stdint.h>

typedef uint8_t element;
typedef int32_t integral;
typedef uint32_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_u8_loops)

#include "map/integer_loops.h"
