/* The elementwise loops of bool. */
#include <stdint.h>

typedef uint8_t element;
typedef int32_t integral;
typedef uint32_t natural;
#define IF_TAKEN IF_BOOL
#define ELEMENT_VALUE(element) ((element) != 0)
#define INTEGER_LOOPS PER_ISA(cpu_truth_loops)

#include "map/integer_loops.h"
