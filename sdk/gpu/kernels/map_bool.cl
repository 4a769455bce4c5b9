/* The elementwise kernels of bool. */
#define MAP_DTYPE GPU_BOOL
#define IF_TAKEN IF_BOOL
#define MAP_BYTES
#include "map_integer.h"
