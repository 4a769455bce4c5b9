/* Rotary embeddings. A thread turns one pack of pairs, so out may be x itself. */
#include "kernel.h"

GPU_FUNCTION void turn(float *first, float *second, float cosine, float sine)
{
    const float turned = *first * cosine - *second * sine;
    *second = *second * cosine + *first * sine;
    *first = turned;
}

GPU_FUNCTION void rope(const gpu_rope_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int width = width_of(form);
    int64_t row, pair;
    float x[2 * GPU_MAX_WIDTH], cosines[GPU_MAX_WIDTH], sines[GPU_MAX_WIDTH];
    if (!take_columns(space, width, &row, &pair))
        return;
    const int64_t low = args->interleaved ? 2 * pair : pair;
    const int64_t high = low + (args->interleaved ? width : space->columns);
    const gpu_row source = row_of(space, &args->x, row);
    const int64_t position = index_for_row(space, &args->positions, row);
    load(form, source, low, x);
    load(form, source, high, x + width);
    if (position < 0 || position >= args->position_count) {
        if (pair == 0)
            report_fault(space, GPU_FAULT_INDEX);
        return;
    }
    load_mixed(form, row_at(space, &args->cos, position * args->cos_stride), pair, cosines);
    load_mixed(form, row_at(space, &args->sin, position * args->sin_stride), pair, sines);
    if (args->interleaved) {
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            turn(&x[2 * i], &x[2 * i + 1], cosines[i], sines[i]);
    } else {
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            turn(&x[i], &x[width + i], cosines[i], sines[i]);
    }
    const gpu_row target = row_of(space, &args->out, row);
    store(form, target, low, x);
    store(form, target, high, x + width);
}
GPU_ENTRIES(rope, gpu_rope_args, 1, 64)
