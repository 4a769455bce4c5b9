/* The elementwise kernels of i16. */
#define MAP_DTYPE GPU_I16
#include "map_integer.h"
