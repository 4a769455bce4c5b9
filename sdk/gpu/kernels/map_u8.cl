/* The elementwise kernels of u8. */
#define MAP_DTYPE GPU_U8
#include "map_integer.h"
