/* The elementwise kernels of i16. */
#define MAP_DTYPE GPU_I16
#define MAP_SHORT
#include "map_integer.h"
