/* The elementwise kernels of i8. */
#define MAP_DTYPE GPU_I8
#define MAP_BYTES
#define MAP_SHORT
#include "map_integer.h"
