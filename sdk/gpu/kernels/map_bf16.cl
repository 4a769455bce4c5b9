/* The elementwise kernels of bf16. */
#define MAP_DTYPE GPU_BF16
#define MAP_QUICK
#include "map_float.h"
