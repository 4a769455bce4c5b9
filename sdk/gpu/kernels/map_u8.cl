/* The elementwise kernels of u8. */
#define MAP_DTYPE GPU_U8
#define MAP_BYTES
#define MAP_SHORT
#include "map_integer.h"
