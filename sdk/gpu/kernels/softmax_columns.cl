/* softmax, log_softmax and their gradients along an axis that has gaps. A block takes a strip that
 * is 1 << team_shift packs wide, and a share of the axis; its other threads go down the strip side
 * by side. It reads the strip twice, so a long axis, which leaves the cache, costs two thirds of
 * the speed of a copy at best. `partial` is f32 [strips, shares, 2, columns of a strip]. */
#include "column.h"
#include "weights.h"

/* The places of the axis that a thread reads at once. */
GPU_FUNCTION int depth_of(int form)
{
    return GPU_PIECE_PACKS(form, 2);
}

/* A thread's pack of columns, at the places `first`, `first + step` and so on below `end`. */
typedef struct strip {
    uint64_t x, y, out;
    int64_t index, share;
    int64_t first, end;
    int32_t step;
    uint32_t across;
} strip;

/* The second pass starts with the blocks whose data the first left in the cache. */
GPU_FUNCTION strip join_strip(const gpu_softmax_args *args, int form)
{
    const gpu_space *space = &args->space;
    const int64_t block =
        args->phases == GPU_APPLY ? args->last_block - block_index(space) : block_index(space);
    int64_t row, column;
    strip own;
    own.across = 1u << space->team_shift;
    own.index = quotient_of(block, &args->shares.by_count);
    own.share = block - own.index * args->shares.count;
    const int64_t pack = own.index * own.across + (gpu_thread() & (own.across - 1));
    const int is_inside = locate_element(space, pack * width_of(form), &row, &column);
    own.x = address_of(form, row_of(space, &args->x, row), column);
    own.y = address_of(form, row_of(space, &args->y, row), column);
    own.out = address_of(form, row_of(space, &args->out, row), column);
    own.step = GPU_BLOCK >> space->team_shift;
    own.first = own.share * args->shares.length + (gpu_thread() >> space->team_shift);
    own.end = is_inside ? smaller((own.share + 1) * args->shares.length, args->length) : 0;
    return own;
}

GPU_FUNCTION void read_down(int form, uint32_t dtype, strip own, int64_t place, uint64_t address,
                            int64_t stride, int is_masked, float *values)
{
    const gpu_line line = {address + place * stride, stride, dtype};
    const int32_t left = (int32_t)smaller(own.end - place, depth_of(form) * own.step);
    const gpu_piece piece = {GPU_ANY, 2, 0, own.step, left, -1};
    gpu_words packs[8];
    if (form == GPU_ANY) {
        read_piece(piece, line, is_masked, values);
        return;
    }
    GPU_UNROLL
    for (int i = 0; i < depth_of(form); i++) {
        packs[i] = padding_pack(form, is_masked);
        if (i * own.step < left)
            packs[i] = gpu_read(line_from(line, i * own.step).address);
    }
    GPU_UNROLL
    for (int i = 0; i < depth_of(form); i++)
        unpack(form, packs[i], values + i * width_of(form));
}

GPU_FUNCTION void measure_strip(const gpu_softmax_args *args, int form, int inputs, strip own,
                                float *most, float *sum)
{
    const int width = width_of(form);
    GPU_NO_UNROLL
    for (int64_t place = own.first; place < own.end; place += depth_of(form) * own.step) {
        float x[PIECE_VALUES], y[PIECE_VALUES];
        read_down(form, args->x.dtype, own, place, own.x, args->x_step, inputs == 1, x);
        if (inputs == 1) {
            GPU_UNROLL
            for (int i = 0; i < width; i++) {
                const gpu_weights so_far = {most[i], sum[i]};
                const gpu_weights next = add_weights(form, so_far, x + i, depth_of(form), width);
                most[i] = next.most;
                sum[i] = next.sum;
            }
            continue;
        }
        if (!args->logarithm)
            read_down(form, args->x.dtype, own, place, own.y, args->y_step, 0, y);
        GPU_UNROLL
        for (int i = 0; i < depth_of(form) * width; i++)
            sum[i % width] += args->logarithm ? x[i] : x[i] * y[i];
    }
}

/* Of the thread's first column; its others are `across` floats apart, the maxima before the sums.
 */
GPU_FUNCTION GPU_GLOBAL float *partial_of(const gpu_softmax_args *args, int form, strip own,
                                          int64_t share)
{
    const int64_t first = (own.index * args->shares.count + share) * 2 * width_of(form);
    return &GPU_AT(float, args->partial) + first * own.across + (gpu_thread() & (own.across - 1));
}

GPU_FUNCTION void gather_shares(const gpu_softmax_args *args, int form, int inputs, strip own,
                                float *most, float *sum)
{
    GPU_NO_UNROLL
    for (int64_t share = gpu_thread() >> args->space.team_shift; share < args->shares.count;
         share += own.step) {
        GPU_GLOBAL const float *partial = partial_of(args, form, own, share);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++) {
            float term = partial[(width_of(form) + i) * own.across];
            if (inputs == 1) {
                const float higher = gpu_max(most[i], partial[i * own.across]);
                term *= weight_of(form, partial[i * own.across] - higher);
                sum[i] *= weight_of(form, most[i] - higher);
                most[i] = higher;
            }
            sum[i] += term;
        }
    }
}

GPU_FUNCTION void join_threads(int form, int inputs, uint32_t across, GPU_SHARED float *shared,
                               float *most, float *sum)
{
    if (inputs == 1) {
        float own[GPU_MAX_WIDTH];
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            own[i] = most[i];
        column_reduce(TEAM_MAX, across, shared, most, width_of(form));
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            sum[i] *= weight_of(form, own[i] - most[i]);
    }
    column_reduce(TEAM_SUM, across, shared, sum, width_of(form));
}

/* In the forward kernel `sum` is by now its logarithm or its reciprocal. */
GPU_FUNCTION float result_of(int form, int inputs, int logarithm, float x, float y, float most,
                             float sum)
{
    if (inputs == 1)
        return logarithm ? x - most - sum : weight_of(form, x - most) * sum;
    return logarithm ? x - weight_of(form, y) * sum : y * (x - sum);
}

GPU_FUNCTION void write_strip(const gpu_softmax_args *args, int form, int inputs, strip own,
                              const float *most, const float *sum)
{
    const int width = width_of(form);
    GPU_NO_UNROLL
    for (int64_t place = own.first; place < own.end; place += depth_of(form) * own.step) {
        float x[PIECE_VALUES], y[PIECE_VALUES];
        read_down(form, args->x.dtype, own, place, own.x, args->x_step, 0, x);
        if (inputs == 2)
            read_down(form, args->x.dtype, own, place, own.y, args->y_step, 0, y);
        GPU_UNROLL
        for (int i = 0; i < depth_of(form) * width; i++)
            x[i] = result_of(form, inputs, args->logarithm, x[i], inputs == 2 ? y[i] : 0.0f,
                             most[i % width], sum[i % width]);
        GPU_UNROLL
        for (int i = 0; i < depth_of(form); i++)
            if (i * own.step < own.end - place)
                write_pack(form, args->x.dtype, own.out + (place + i * own.step) * args->out_step,
                           x + i * width);
    }
}

GPU_FUNCTION void go_down(const gpu_softmax_args *args, GPU_SHARED float *shared, int form,
                          int inputs)
{
    const strip own = join_strip(args, form);
    float most[GPU_MAX_WIDTH], sum[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        most[i] = GPU_LOWEST;
        sum[i] = 0.0f;
    }
    if (args->phases & GPU_MEASURE)
        measure_strip(args, form, inputs, own, most, sum);
    else
        gather_shares(args, form, inputs, own, most, sum);
    join_threads(form, inputs, own.across, shared, most, sum);
    if (args->phases & GPU_APPLY) {
        GPU_UNROLL
        for (int i = 0; i < width_of(form) && inputs == 1; i++)
            sum[i] = args->logarithm ? gpu_log(sum[i]) : gpu_quick_divide(1.0f, sum[i]);
        write_strip(args, form, inputs, own, most, sum);
    } else if (gpu_thread() < own.across) {
        GPU_GLOBAL float *partial = partial_of(args, form, own, own.share);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++) {
            partial[i * own.across] = most[i];
            partial[(width_of(form) + i) * own.across] = sum[i];
        }
    }
}

GPU_FUNCTION void softmax_columns(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    go_down(args, shared, form, 1);
}
GPU_ENTRIES(softmax_columns, gpu_softmax_args, GPU_COLUMN_WORDS, 80)

GPU_FUNCTION void gradient_columns(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    go_down(args, shared, form, 2);
}
GPU_ENTRIES(gradient_columns, gpu_softmax_args, GPU_COLUMN_WORDS, 128)
