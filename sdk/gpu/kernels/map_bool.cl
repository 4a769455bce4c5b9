/* The elementwise kernels of bool. */
#define MAP_DTYPE GPU_BOOL
#define IF_TAKEN IF_BOOL
#include "map_integer.h"
