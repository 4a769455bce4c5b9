/* Which kernel takes a weight_only_linear, and on what grid. */
#ifndef CUDA_WEIGHTS_TILING_H
#define CUDA_WEIGHTS_TILING_H

#include "args.h"

enum { WEIGHTS_SMALLEST_GROUP = 32 };

typedef struct weights_problem {
    int32_t m, n, k, bits;
    int32_t group; /* a multiple of WEIGHTS_SMALLEST_GROUP */
    int32_t units; /* the chip's SMs */
    int32_t most_shared_bytes;
} weights_problem;

typedef struct weights_tiling {
    const char *module;
    char name[32]; /* of the entry point, without its types */
    uint32_t blocks, threads, shared_bytes;
    int32_t tokens;    /* of a tile; 0 in stream.cu */
    weights_args args; /* with the sizes and all that the tiling decides */
} weights_tiling;

weights_tiling weights_choose_tiling(const weights_problem *of);

#endif
