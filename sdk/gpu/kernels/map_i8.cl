/* The elementwise kernels of i8. */
#define MAP_DTYPE GPU_I8
#include "map_integer.h"
