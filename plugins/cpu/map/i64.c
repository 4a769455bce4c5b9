/* The elementwise loops of i64. */
#include <stdint.h>

typedef int64_t element;
typedef int64_t integral;
typedef uint64_t natural;
#define INTEGER_LOOPS PER_ISA(cpu_i64_loops)

#include "map/integer_loops.h"
