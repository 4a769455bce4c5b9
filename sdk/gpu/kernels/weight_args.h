/* The parameters of weight_quant and weight_only_linear. A `group` is at most K. */
#ifndef GPU_WEIGHT_ARGS_H
#define GPU_WEIGHT_ARGS_H

#include "args.h"

#define GPU_CODE_RUN 8     /* elements whose codes are read or written together */
#define GPU_THIN_WEIGHTS 2 /* rows of q that a team multiplies at once */

/* The space is the rows of w by the spans of a row, and a team takes a span. That is one group, or
 * two if one would end in the middle of a byte. */
typedef struct gpu_weight_quant_args {
    gpu_space space;
    gpu_matrices w, q, scale;
    int64_t k, group, span;
    int64_t bits;
} gpu_weight_quant_args;

/* The space is the rows of x and out, each of which has a stride of its own along a row. */
typedef struct gpu_weight_linear_args {
    gpu_space space;
    gpu_operand x, out;
    gpu_matrices q, scale, bias;
    gpu_divider by_group;
    int64_t x_step, out_step;
    int64_t n, k;
    int32_t bits, activation;
} gpu_weight_linear_args;

#endif
