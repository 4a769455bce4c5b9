/* What runs before and after cuDNN's convolutions. A thread writes one pack; memory bounds both. */
#include <kernels/functions.h>

#include "staging_args.h"

GPU_FUNCTION void finish(const gpu_dnn_finish_args *args, float *shared, int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    float values[GPU_MAX_WIDTH] = {0};
    if (!take_columns(space, width_of(form), &row, &column))
        return;
    add_optional(form, row_of(space, &args->sums, row), column, values);
    add_optional(form, row_of(space, &args->residual, row), column, values);
    add_optional(form, row_of(space, &args->bias, row), column, values);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        values[i] = activated(form, (int)args->activation, values[i]);
    store_mixed(form, row_of(space, &args->out, row), column, values);
}
GPU_ENTRIES(finish, gpu_dnn_finish_args, 1, 40)

/* For elements of 16 bits, and fewer than 2^31 of them. */
GPU_FUNCTION void fold(const gpu_dnn_fold_args *args, float *shared, int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    if (!take_columns(space, GPU_MAX_WIDTH, &row, &column))
        return;
    const uint64_t line = row_of(space, &args->x, row).address;
    const uint32_t window = row - narrow_quotient(row, &space->by_shape[2]) * space->shape[2];
    int32_t tap = narrow_quotient(column, &args->by_channels);
    int32_t channel = (int32_t)column - tap * args->channels;
    const uint32_t start = window * args->stride - args->before;
    uint32_t bits[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < GPU_MAX_WIDTH; i++) {
        const uint32_t at = start + (uint32_t)tap * args->dilation;
        const int32_t offset = channel * args->channel_stride + at * args->column_stride;
        const bool is_real = tap < args->taps && at < (uint32_t)args->width;
        bits[i] = is_real ? *CUDA_AT(const uint16_t, line + offset) : 0;
        const bool wraps = ++channel == args->channels;
        tap += wraps;
        channel = wraps ? 0 : channel;
    }
    gpu_write(args->out + (row * space->columns + column) * sizeof(uint16_t),
              gpu_words{bits[0] | bits[1] << 16, bits[2] | bits[3] << 16, bits[4] | bits[5] << 16,
                        bits[6] | bits[7] << 16});
}
GPU_ANY_ENTRY(fold, gpu_dnn_fold_args, 1, 40)
