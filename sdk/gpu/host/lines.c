#include "lines.h"

#include <stdlib.h>

/* An axis that broadcasts is best walked last. */
static int64_t step_of(const dp_tensor *tensor, int32_t axis)
{
    return tensor->strides[axis] ? llabs(tensor->strides[axis]) : INT64_MAX;
}

/* Appends the axes in `chosen` from `given`, and joins them. */
static void append_axes(gpu_lines *lines, const gpu_lines *given, uint32_t chosen, int in_order)
{
    const int32_t first = lines->x.rank;
    while (chosen) {
        int32_t next = __builtin_ctz(chosen);
        for (int32_t axis = next; !in_order && axis < given->x.rank; axis++)
            if (chosen >> axis & 1 && step_of(&given->x, axis) > step_of(&given->x, next))
                next = axis;
        chosen &= ~(1U << next);
        int64_t length = given->x.shape[next];
        int32_t place = lines->x.rank;
        if (length == 1)
            continue;
        if (place > first && lines->x.strides[place - 1] == given->x.strides[next] * length &&
            lines->out.strides[place - 1] == given->out.strides[next] * length)
            length *= lines->x.shape[--place];
        lines->x.shape[place] = lines->out.shape[place] = length;
        lines->x.strides[place] = given->x.strides[next];
        lines->out.strides[place] = given->out.strides[next];
        lines->x.rank = lines->out.rank = place + 1;
    }
}

void gpu_arrange_lines(gpu_lines *lines, uint32_t along, int in_order)
{
    const gpu_lines given = *lines;
    lines->x.rank = lines->out.rank = 0;
    append_axes(lines, &given, ~along & ((1U << given.x.rank) - 1), 0);
    lines->row_rank = lines->x.rank;
    append_axes(lines, &given, along, in_order);
}

int gpu_runs_across(const gpu_lines *lines)
{
    const dp_tensor *x = &lines->x;
    return lines->row_rank > 0 && (x->rank == lines->row_rank ||
                                   step_of(x, lines->row_rank - 1) < step_of(x, x->rank - 1));
}

int gpu_starts_at_packs(const dp_tensor *tensor, int32_t axis)
{
    uint64_t steps = (uintptr_t)tensor->data;
    for (int32_t other = 0; other < tensor->rank; other++)
        steps |= other == axis ? 0 : (uint64_t)gpu_byte_stride(tensor, other);
    return tensor->strides[axis] == 1 && steps % GPU_PACK_BYTES == 0;
}

uint32_t gpu_form_along(const dp_tensor *tensor, int32_t axis)
{
    const uint32_t form = gpu_dtype(tensor->dtype);
    return form <= GPU_BF16 && gpu_starts_at_packs(tensor, axis) ? form : GPU_ANY;
}

uint32_t gpu_shift_along(const gpu_plan *plan, int64_t rows, int64_t count, int64_t held)
{
    uint32_t shift = gpu_team_shift(gpu_divide_up(count, held));
    while (shift < gpu_team_shift(count) && rows << shift < gpu_full_threads(plan))
        shift++;
    return shift;
}
