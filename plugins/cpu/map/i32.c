/* The elementwise loops of i32. */
#include <stdint.h>

typedef int32_t element;
typedef int32_t integral;
typedef uint32_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i32_loops)

#include "map/integer_loops.h"
