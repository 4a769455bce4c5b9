/* What the host and the kernels of weights/ share, by the rules of kernels/args.h. */
#ifndef CUDA_WEIGHTS_ARGS_H
#define CUDA_WEIGHTS_ARGS_H

#include <cuda.h>

#include <kernels/args.h>

enum {
    WEIGHTS_STREAM_WARPS = 16, /* the most in a block of stream.cu */
    WEIGHTS_STEP_BYTES = 64,   /* of a row of q, which it multiplies by one scale */
    WEIGHTS_BAND_ROWS = 8,     /* of q, that it multiplies together */
    WEIGHTS_CHUNK_LINES = 4,   /* 128 bytes of each row of a band; a warp has so many in flight */

    WEIGHTS_PLAIN_ROWS = 16,  /* of q, for a block of plain.cu */
    WEIGHTS_PLAIN_WARPS = 16, /* the most in one */

    WEIGHTS_TILE_ROWS = 128,   /* of q, for a block of tiled.cu */
    WEIGHTS_STAGE_DEPTH = 128, /* elements of K */
    WEIGHTS_MOST_STAGES = 6,
    WEIGHTS_BARRIER_BYTES = 16 * WEIGHTS_MOST_STAGES /* which follow the stages */
};

/* The bands of a chunk. The rest of its lines lie along K. */
#define WEIGHTS_CHUNK_BANDS(tokens) ((tokens) == 1 ? 1 : WEIGHTS_CHUNK_LINES)
#define WEIGHTS_STAGE_BYTES(tokens, bits)                                                          \
    (WEIGHTS_STAGE_DEPTH * (2 * (tokens) + WEIGHTS_TILE_ROWS * (bits) / 8))

/* out[m, n] from x[m, k] and q[n, k]. The rows of x are called tokens. Rows of x, q and scale are
 * dense, and those of x and q are whole, aligned packs. Strides are in bytes. */
typedef struct weights_args {
    uint64_t x, q, scale, bias, out;
    uint64_t partial; /* f32 [parts, m, n], if there are several parts */
    int64_t x_stride, bias_stride, out_strides[2];
    uint32_t q_stride, scale_stride;
    gpu_divider by_group;
    int32_t m, n, k;
    int32_t activation;
    uint32_t dtype;
    int32_t block_rows, early_rows, team_warps, teams; /* of stream.cu */
    int32_t stages, parts, part_depth;                 /* of tiled.cu */
} weights_args;

/* The second parameter of tiled.cu, which only Hopper reads. */
typedef struct weights_maps {
    CUtensorMap x, q;
} weights_maps;

#endif
