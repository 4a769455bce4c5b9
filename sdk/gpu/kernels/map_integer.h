/* The elementwise kernels of an integer dtype or bool, MAP_DTYPE. */
#ifndef GPU_MAP_INTEGER_H
#define GPU_MAP_INTEGER_H

#include "kernel.h"

#ifdef MAP_WIDE
typedef int64_t integral;
typedef uint64_t natural;
#else
typedef int32_t integral;
typedef uint32_t natural;
#endif

typedef integral map_value;
typedef natural map_bits;
#define map_from_bits(bits) ((integral)(bits))
#define map_to_bits(value) ((natural)(value))

#define FORMULA_FUNCTION GPU_FUNCTION
#ifndef IF_TAKEN
#define IF_TAKEN IF_INTEGER
#endif

#include "../formulas/integer.h"

#include "map.h"

/* Four elements of 8 bytes keep as much in flight as packs do. */
#ifndef MAP_WIDE
MAP_SHARED_ENTRIES(packed, 1)
#endif

#endif
