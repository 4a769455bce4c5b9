/* The elementwise kernels of f32. */
#define MAP_DTYPE GPU_F32
#include "map_float.h"
