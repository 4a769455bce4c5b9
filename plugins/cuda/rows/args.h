/* What the kernels of rows/ and their launcher share. */
#ifndef CUDA_ROWS_ARGS_H
#define CUDA_ROWS_ARGS_H

#include <stdint.h>

enum {
    ROWS_PACKS = 4,                          /* of each row, in one thread */
    ROWS_SLICE_BYTES = ROWS_PACKS * 32 * 16, /* of each row, in one warp */
    ROWS_MOST_WARPS = 8,                     /* in a block */
    ROWS_MOST_CLUSTER = 16,
    ROWS_STAGES = 2,
    ROWS_SUM_THREADS = 256
};

typedef struct rows_matrix {
    uint64_t address;
    int64_t stride; /* in bytes */
} rows_matrix;

/* An address is 0 for what was left out. */
typedef struct rows_args {
    rows_matrix x, dout, out;
    uint64_t weight, bias, mean, variance;
    uint64_t sums[2];   /* f32 [groups, columns], for dweight and dbias */
    uint64_t totals[2]; /* those two */
    int32_t rows, columns;
    int32_t cluster,
        groups; /* the blocks that share a row, two or more, and how many such sets there are */
    int32_t sum_lanes; /* threads that share four columns of `sums` */
    float eps;
} rows_args;

#endif
