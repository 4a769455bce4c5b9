/* The parameter of quantize_linear and dequantize_linear. */
#ifndef GPU_QUANTIZE_ARGS_H
#define GPU_QUANTIZE_ARGS_H

#include "make_args.h"

/* Along each axis, `scale` and `zero` take one stride for every block of elements. The last axis
 * counts elements for them too, although the space counts items there. */
typedef struct gpu_quantize_args {
    gpu_runs_args runs;
    gpu_operand scale, zero;
    gpu_divider by_block[GPU_MAX_RANK];
    int64_t first_column; /* of the whole tensor, at which this launch starts */
    uint32_t varies;      /* the elements of an item have their own scales, which lie as a pack */
    uint32_t saturate;
} gpu_quantize_args;

#endif
