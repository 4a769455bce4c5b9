/* The one parameter of the kernels in packing.cu. Strides and offsets count elements. */
#ifndef CUDA_DNN_PACKING_ARGS_H
#define CUDA_DNN_PACKING_ARGS_H

#include <stdint.h>

enum { DNN_QUERIES, DNN_KEYS };
enum { DNN_MAX_PACKED = 9 };

typedef struct dnn_side {
    const int32_t *sums; /* the caller's, unchecked */
    int64_t sum_stride;
    int64_t rows;
    int64_t longest;  /* that a sequence may be */
    int32_t *lengths; /* one for each slot */
} dnn_side;

typedef struct dnn_packed {
    int64_t *offsets; /* one for each slot, then the end */
    int64_t row_stride, head_stride;
    uint16_t *result; /* NULL unless its idle rows are to be cleared */
    int32_t heads, width;
    int32_t side;
} dnn_packed;

typedef struct dnn_packing_args {
    dnn_side sides[2];
    dnn_packed tensors[DNN_MAX_PACKED]; /* q first */
    int32_t tensor_count;
    int32_t sequences;
    int32_t slots; /* cuDNN's batch: the sequences, then empty ones */
    int32_t is_causal;
    float *lse; /* the caller's [Hq, N] */
    int64_t lse_strides[2];
    float *lse_by_row; /* cuDNN's [lse_rows, Hq] */
    int64_t lse_rows;
    volatile uint64_t *status;
    uint64_t fault; /* what the status becomes if the sums are bad */
} dnn_packing_args;

#endif
