/* The elementwise kernels of i64. */
#define MAP_DTYPE GPU_I64
#define MAP_WIDE
#include "map_integer.h"
