/* The parameters of the kernels that quantise in blocks, and of block-scaled and grouped products.
 */
#ifndef GPU_FP8_ARGS_H
#define GPU_FP8_ARGS_H

#include "args.h"

#define GPU_FP8_SHIFT 7
#define GPU_FP8_SIDE (1 << GPU_FP8_SHIFT) /* of a block that shares a scale, or a group */
#define GPU_FP8_TEAM 8                    /* threads that share 128 columns */
#define GPU_QUANT_ROWS 2                  /* that such a team has in flight */
#define GPU_DEQUANT_ROWS 4
#define GPU_TURNED_PART 8 /* rows and columns of a thread, where x lies by columns */
#define GPU_GROUP_TEAM 16 /* threads that make a gpu_group_tile */

/* The space is [matrices, bands of rows] by the blocks across a row. */
typedef struct gpu_fp8_args {
    gpu_space space;
    gpu_matrices wide, q, scales; /* `wide` is x, or fp8_dequant's out */
    gpu_matrices factors;         /* SwiGLU's, one for each row */
    int64_t to_values;            /* in bytes, from a gate of SwiGLU to its value */
    int64_t m, k;
    int32_t row_shift; /* 1 << row_shift rows share a scale */
    int32_t pow2;
} gpu_fp8_args;

/* What `group` says about 128 rows. */
typedef struct gpu_group_tile {
    int64_t group;    /* -1 if all are padding */
    uint32_t real[4]; /* a bit for each row that is of the group */
} gpu_group_tile;

/* The space is the rows. */
typedef struct gpu_group_args {
    gpu_space space;
    gpu_matrices group;
    uint64_t tiles;
    int64_t groups;
} gpu_group_args;

/* out[m, n] = c + a[m, k] b[n, k]. The space is [matrices of out, tiles across] by tiles down. At
 * most one of `counts`, `row_tiles` and `term_tiles` is set. */
typedef struct gpu_grouped_args {
    gpu_space space;
    gpu_matrices a, a_scale, b, b_scale, c, out;
    gpu_matrices counts; /* of the rows that are computed in each matrix */
    uint64_t row_tiles;  /* gpu_group_tile along m, which choose the matrix of b */
    uint64_t term_tiles; /* the same along k, which choose the matrix of out */
    int64_t m, n, k;
    int64_t b_shift; /* 1 << b_shift rows of b share a scale */
} gpu_grouped_args;

#endif
