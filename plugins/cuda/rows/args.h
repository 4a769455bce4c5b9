/* What the kernels of rows/ and their launcher share. */
#ifndef CUDA_ROWS_ARGS_H
#define CUDA_ROWS_ARGS_H

#include <stdint.h>

enum {
    ROWS_FORWARD_PACKS = 8,  /* of a row, in one thread */
    ROWS_FORWARD_WARPS = 16, /* the most in a block */
    ROWS_BACKWARD_PACKS = 4,
    ROWS_BACKWARD_WARPS = 8,
    ROWS_MOST_SLICES = 128,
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
    int32_t cluster;   /* the blocks that share a row */
    int32_t groups;    /* how many such sets there are */
    int32_t sum_lanes; /* threads that share four columns of `sums` */
    float eps, share;  /* 1 / columns */
} rows_args;

#endif
