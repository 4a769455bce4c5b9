/* Rotary embeddings. A thread turns one pack of pairs in a few heads of a token, so out may be x
 * itself. They share one reading of cos and sin, which may be larger than a head's own data. */
#include "kernel.h"

GPU_FUNCTION void turn(float *first, float *second, float cosine, float sine)
{
    const float turned = *first * cosine - *second * sine;
    *second = *second * cosine + *first * sine;
    *first = turned;
}

GPU_FUNCTION void turn_pack(const gpu_rope_args *args, int form, float *x, const float *cosines,
                            const float *sines)
{
    const int width = width_of(form);
    if (args->interleaved) {
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            turn(&x[2 * i], &x[2 * i + 1], cosines[i], sines[i]);
    } else {
        GPU_UNROLL
        for (int i = 0; i < width; i++)
            turn(&x[i], &x[width + i], cosines[i], sines[i]);
    }
}

GPU_FUNCTION void rope(const gpu_rope_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int width = width_of(form);
    int64_t row, pair;
    gpu_words lows[GPU_GROUP], highs[GPU_GROUP];
    float x[2 * GPU_MAX_WIDTH], cosines[GPU_MAX_WIDTH], sines[GPU_MAX_WIDTH];
    if (!take_columns(space, width, &row, &pair))
        return;
    const int64_t low = args->interleaved ? 2 * pair : pair;
    const int64_t high = low + (args->interleaved ? width : space->columns);
    const gpu_row source = row_of(space, &args->x, row);
    const gpu_row target = row_of(space, &args->out, row);
    const int64_t position = index_for_row(space, &args->positions, row);
    GPU_UNROLL
    for (int head = 0; head < GPU_GROUP; head++) {
        lows[head] =
            fetch_if(head < args->heads, form, row_moved(source, head * args->x_step), low);
        highs[head] =
            fetch_if(head < args->heads, form, row_moved(source, head * args->x_step), high);
    }
    if (position < 0 || position >= args->position_count) {
        if (pair == 0)
            report_fault(space, GPU_FAULT_INDEX);
        return;
    }
    load_mixed(form, row_at(space, &args->cos, position * args->cos_stride), pair, cosines);
    load_mixed(form, row_at(space, &args->sin, position * args->sin_stride), pair, sines);
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        sines[i] *= args->direction;
    GPU_UNROLL
    for (int head = 0; head < GPU_GROUP; head++) {
        if (head >= args->heads)
            return;
        unpack(form, lows[head], x);
        unpack(form, highs[head], x + width);
        turn_pack(args, form, x, cosines, sines);
        store(form, row_moved(target, head * args->out_step), low, x);
        store(form, row_moved(target, head * args->out_step), high, x + width);
    }
}
GPU_ENTRIES(rope, gpu_rope_args, 1, 80)
