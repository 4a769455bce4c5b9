/* The parameters of the softmax family, cross_entropy, the norms' gradients and adamw. */
#ifndef GPU_TRAIN_ARGS_H
#define GPU_TRAIN_ARGS_H

#include "args.h"

/* The packs of each input that a thread holds of a piece (piece.h), in a kernel with 1 or 2. */
#define GPU_PIECE_PACKS(form, inputs)                                                              \
    ((form) == GPU_ANY || ((form) == GPU_F32 && (inputs) == 1) ? 8 : 4)

/* The columns that a thread holds in a norm's gradient; twice as many in the wide kernel. */
#define GPU_NORM_COLUMNS(form) ((form) == GPU_ANY ? 8 : 16)

#define GPU_SUM_COLUMNS 32 /* that a block of sum_columns adds up */

/* A reduction that spans blocks takes two launches of one kernel: it measures, then applies. */
enum { GPU_MEASURE = 1, GPU_APPLY = 2 };

/* An axis cut into `count` shares of `length` places; the last may be shorter. */
typedef struct gpu_shares {
    int64_t length, count;
    gpu_divider by_count;
} gpu_shares;

/* For a gradient, x is dout and y the forward result. */
typedef struct gpu_softmax_args {
    gpu_space space;
    gpu_operand x, y, out;
    gpu_shares shares;
    uint64_t partial;
    int64_t lag; /* of the long kernels */
    /* The kernels for columns leave the axis out of the space. */
    int64_t length, x_step, y_step, out_step, last_block;
    int32_t phases;
    int32_t logarithm;
} gpu_softmax_args;

typedef struct gpu_loss_args {
    gpu_space space;
    gpu_operand x, target, lse;
    gpu_operand loss; /* out, or dout */
    gpu_operand dx;
    gpu_table weight;
    gpu_shares shares;
    uint64_t totals; /* pairs of f32: a loss and a weight for each block, or for the gradient one
                        of the divisor and the weight of all classes */
    int64_t total_count;
    int64_t ignore_index;
    float kept, spread; /* 1 - s, and s / C */
    uint32_t weight_dtype;
    uint32_t averages;
} gpu_loss_args;

/* A block takes one tile of columns, in every `groups`-th set of rows. */
typedef struct gpu_norm_bwd_args {
    gpu_space space;
    gpu_operand dout, x, weight, mean, variance, dx;
    uint64_t row_sums;    /* f32 [rows, tiles, 2] */
    uint64_t weight_sums; /* f32 [groups, columns], or 0 */
    uint64_t bias_sums;   /* likewise */
    int32_t tiles, groups;
    int32_t phases, reserved;
    float eps;
    float share; /* 1 / columns */
} gpu_norm_bwd_args;

typedef struct gpu_sum_columns_args {
    gpu_space space;
    gpu_operand outs[2];
    uint64_t sums[2]; /* f32 [groups, columns] */
    int64_t groups;
} gpu_sum_columns_args;

typedef struct gpu_adamw_args {
    gpu_space space;
    gpu_operand param, grad, exp_avg, exp_avg_sq;
    float beta1, rest1, beta2, rest2; /* a rest is 1 - beta, rounded once */
    float eps, kept, step_size, correction;
} gpu_adamw_args;

#endif
