/* The parameter of quantize_linear and dequantize_linear. */
#ifndef GPU_QUANTIZE_ARGS_H
#define GPU_QUANTIZE_ARGS_H

#include "make_args.h"

/* Adding it rounds to an integer, which is left in the sum's low bits. */
#define GPU_ROUNDER 0x1.8p23f

/* Along each axis, `scale` and `zero` take one stride for every block. On the last axis a block
 * counts elements, although the space counts items; with packs, only 2^31 of them.
 *
 * Where each column has its own scale, a thread's items lie in GPU_RUN_ITEMS neighbouring rows
 * instead of along one. The space's last axis but one then counts such groups of `height` rows. */
typedef struct gpu_quantize_args {
    gpu_runs_args runs;
    gpu_operand scale, zero;
    gpu_divider by_block[GPU_MAX_RANK];
    int64_t first_column;     /* of the whole tensor, at which this launch starts */
    int64_t height;           /* 0 if items lie along a row */
    int64_t x_step, out_step; /* else from one row to the next */
    int64_t saturate;
    float lowest, highest; /* of an integer result, plus GPU_ROUNDER */
} gpu_quantize_args;

#endif
