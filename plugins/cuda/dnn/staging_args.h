/* The parameters of the kernels in staging.cu. */
#ifndef CUDA_DNN_STAGING_ARGS_H
#define CUDA_DNN_STAGING_ARGS_H

#include <kernels/args.h>

/* out = activation(sums + residual + bias). Any input may be left out, and any operand be f32. */
typedef struct gpu_dnn_finish_args {
    gpu_space space;
    gpu_operand sums, residual, bias, out;
    int64_t activation;
} gpu_dnn_finish_args;

/* The space is [N, H, W', depth], in which `out` is contiguous. Along the depth lie the channels of
 * each tap of a window's row, and then zeros. */
typedef struct gpu_dnn_fold_args {
    gpu_space space;
    gpu_operand x; /* the start of each row */
    uint64_t out;
    uint32_t channel_stride, column_stride; /* of x, in bytes; negative ones wrap */
    gpu_divider by_channels;
    int32_t channels, width, taps;
    int32_t stride, dilation, before;
} gpu_dnn_fold_args;

#endif
