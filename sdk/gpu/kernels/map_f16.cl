/* The elementwise kernels of f16. */
#define MAP_DTYPE GPU_F16
#define MAP_QUICK
#include "map_float.h"
