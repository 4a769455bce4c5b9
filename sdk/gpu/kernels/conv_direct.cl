/* A convolution whose groups have too few channels to fill a tile, such as a depthwise one, and
 * plain sums. A team takes one row and strides along each line of terms. It has several channels,
 * which share the work on indices; instructions bound it all the same. */
#include "conv.h"
#include "team.h"

/* Where a team's channels start. Those past the last repeat it, and are not written. */
typedef struct channels {
    uint64_t image[GPU_CONV_CHANNELS];
    uint64_t factor[GPU_CONV_CHANNELS];
} channels;

GPU_FUNCTION void find_channels(const gpu_conv_args *args, int64_t first, int64_t step,
                                channels *own)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_CONV_CHANNELS; i++) {
        const int64_t channel = smaller(first + i * step, args->groups * args->columns - 1);
        const int64_t group =
            args->columns > 1 ? (int64_t)quotient_of(channel, &args->by_columns) : channel;
        own->image[i] = group * args->image.stride;
        own->factor[i] = args->factor.address + group * args->factor_group_stride +
                         (channel - group * args->columns) * args->factor.stride;
    }
}

GPU_FUNCTION void add_term(const gpu_conv_args *args, int form, const channels *own,
                           const site *term, float *sums)
{
    uint32_t inside = 1;
    uint32_t values[GPU_CONV_CHANNELS], factors[GPU_CONV_CHANNELS];
    GPU_UNROLL
    for (int axis = 0; axis < GPU_CONV_AXES; axis++)
        inside &= term->at[axis] < args->limits[axis];
    if (!inside)
        return;
    GPU_UNROLL
    for (int i = 0; i < GPU_CONV_CHANNELS; i++) {
        values[i] = fetch_one(1, form, own->image[i] + term->image);
        factors[i] = fetch_one(args->factor.dtype, form, own->factor[i] + term->own);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_CONV_CHANNELS; i++)
        sums[i] += widen(form, values[i]) * (args->factor.dtype ? widen(form, factors[i]) : 1.0f);
}

GPU_FUNCTION void add_lines(const gpu_conv_args *args, int form, const channels *own, site row,
                            int64_t part, float *sums)
{
    const gpu_conv_digit *last = &args->terms.digits[GPU_CONV_DIGITS - 1];
    const uint32_t size = 1U << args->space.team_shift;
    const uint32_t member = gpu_thread() & (size - 1);
    const int64_t end = smaller((part + 1) * args->part_length, args->length);
    row.own = 0;
    advance(&row, last, member);
    GPU_NO_UNROLL
    for (int64_t line = part * args->part_length; line < end; line++) {
        site term = row;
        locate(&term, &args->terms, GPU_CONV_DIGITS - 1, line);
        GPU_NO_UNROLL
        for (int64_t left = last->length - member; left > 0; left -= size) {
            add_term(args, form, own, &term, sums);
            advance(&term, last, size);
        }
    }
}

GPU_FUNCTION void conv_direct(const gpu_conv_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const uint32_t size = 1U << space->team_shift;
    int64_t part = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    const int64_t inner = take_digit(space, 2, &part);
    const int64_t outer = take_digit(space, 1, &part);
    const int64_t first = args->out_along_rows ? outer : inner;
    const int64_t step = args->out_along_rows ? space->shape[1] : space->shape[2];
    site row = first_row(args, part < space->shape[0]);
    const uint64_t residual =
        locate(&row, &args->rows, GPU_CONV_DIGITS, args->out_along_rows ? inner : outer);
    float sums[GPU_CONV_CHANNELS] = {0.0f};
    channels own;
    find_channels(args, first, step, &own);
    if (row.exists)
        add_lines(args, form, &own, row, part, sums);
    GPU_UNROLL
    for (int i = 0; i < GPU_CONV_CHANNELS; i++)
        if (size > 1)
            sums[i] = team_reduce(TEAM_SUM, size, shared, sums[i]);
    if (!row.exists || (gpu_thread() & (size - 1)))
        return;
    GPU_UNROLL
    for (int i = 0; i < GPU_CONV_CHANNELS; i++)
        if (first + i * step < args->groups * args->columns)
            write_result(args, row.own + part * args->part_stride, residual, first + i * step,
                         sums[i]);
}
GPU_FLOAT_ENTRIES(conv_direct, gpu_conv_args, GPU_TEAM_WORDS, 80)
