/* The elementwise kernels of i32. */
#define MAP_DTYPE GPU_I32
#include "map_integer.h"
