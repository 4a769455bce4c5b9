#include "reduce/lines.h"
#include "pool.h"

#include <stdlib.h>

/* What starting a strip costs, in elements. */
enum { STRIP_COST = 64 };

const dp_dtype cpu_ordered_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F64,  DP_U8, DP_I8,
                                       DP_I16, DP_I32, DP_I64,  DP_BOOL, 0};
const dp_dtype cpu_averaged_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F64, 0};

/* An axis that broadcasts, or is no axis at all, is best walked last. */
static int64_t distance(const dp_tensor *tensor, int32_t axis)
{
    return tensor->strides[axis] && tensor->shape[axis] > 1 ? llabs(tensor->strides[axis])
                                                            : INT64_MAX;
}

/* Narrows both tensors to the `chosen` axes, the nearest in x last, and joins what can be. */
static void keep_axes(dp_tensor *x, dp_tensor *out, uint32_t chosen, bool in_order)
{
    const dp_tensor whole_x = *x, whole_out = *out;
    int32_t order[DP_MAX_RANK], count = 0, last = 0;
    for (int32_t axis = 0; axis < whole_x.rank; axis++) {
        if (!(chosen >> axis & 1) || whole_x.shape[axis] == 1)
            continue;
        int32_t place = count++;
        for (; !in_order && place > 0 && distance(x, order[place - 1]) < distance(x, axis); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    x->shape[0] = out->shape[0] = x->strides[0] = out->strides[0] = 1;
    for (int32_t i = 0; i < count; i++) {
        const int64_t length = whole_x.shape[order[i]];
        const bool joins = i == 0 || (x->strides[last] == length * whole_x.strides[order[i]] &&
                                      out->strides[last] == length * whole_out.strides[order[i]]);
        last += !joins;
        x->shape[last] = out->shape[last] = joins ? x->shape[last] * length : length;
        x->strides[last] = whole_x.strides[order[i]];
        out->strides[last] = whole_out.strides[order[i]];
    }
    x->rank = out->rank = last + 1;
}

cpu_lines cpu_lines_of(const dp_tensor *x, const dp_tensor *out, uint32_t along, bool in_order,
                       int64_t short_length)
{
    cpu_lines lines = {.x = *x, .out = *out, .terms = *x, .parts = 1};
    dp_tensor out_terms = *out;
    keep_axes(&lines.x, &lines.out, ~along, false);
    keep_axes(&lines.terms, &out_terms, along, in_order);
    const int32_t last = lines.x.rank - 1;
    const int64_t count = dp_tensor_count(&lines.x), row = lines.x.shape[last];
    lines.length = dp_tensor_count(&lines.terms);
    lines.across = distance(&lines.x, last) < distance(&lines.terms, lines.terms.rank - 1);
    lines.is_short = !lines.across && lines.length <= short_length && lines.terms.rank == 1 &&
                     lines.terms.strides[0] == 1 && row > 1;
    lines.width = lines.across ? CPU_STRIP : lines.is_short ? CPU_SHORT_LINES : 1;
    lines.strips_per_row = cpu_divide_up(row, lines.width);
    lines.strips = count ? count / row * lines.strips_per_row : 0;
    if (!lines.is_short && lines.strips > 0 && lines.strips < cpu_pool_threads()) {
        const int64_t tasks = cpu_pool_split(count * lines.length, CPU_LINE_GRAIN);
        lines.parts = cpu_max(1, cpu_min(tasks / lines.strips, lines.length / STRIP_COST));
    }
    return lines;
}

typedef struct {
    const cpu_lines *lines;
    cpu_strip_function *function;
    const void *job;
    int64_t parts, tasks;
} strip_walk;

/* The lines of an empty tensor may have no address. */
static cpu_row row_from(const dp_tensor *tensor, int64_t index)
{
    const int64_t offset = dp_tensor_offset(tensor, index) * dp_dtype_bytes(tensor->dtype);
    return (cpu_row){tensor->data ? (char *)tensor->data + offset : NULL,
                     tensor->strides[tensor->rank - 1], tensor->dtype, false};
}

static void walk_strips(const void *data, int64_t task, int thread)
{
    (void)thread;
    const strip_walk *walk = data;
    const cpu_lines *lines = walk->lines;
    const int64_t row = lines->x.shape[lines->x.rank - 1], tasks = walk->tasks / walk->parts;
    const int64_t end = cpu_share(lines->strips, tasks, task % tasks + 1);
    cpu_strip strip = {.part = task / tasks, .count = 1};
    strip.begin = cpu_share(lines->length, walk->parts, strip.part);
    strip.end = cpu_share(lines->length, walk->parts, strip.part + 1);
    for (int64_t index = cpu_share(lines->strips, tasks, task % tasks); index < end; index++) {
        strip.first = index;
        if (lines->width > 1) {
            const int64_t column = index % lines->strips_per_row * lines->width;
            strip.first = index / lines->strips_per_row * row + column;
            strip.count = cpu_min(lines->width, row - column);
        }
        strip.x = row_from(&lines->x, strip.first);
        strip.out = row_from(&lines->out, strip.first);
        walk->function(walk->job, &strip);
    }
}

void cpu_walk_strips(const cpu_lines *lines, int64_t parts, cpu_strip_function *function,
                     const void *job)
{
    const int64_t work = dp_tensor_count(&lines->x) * lines->length + lines->strips * STRIP_COST;
    const strip_walk walk = {lines, function, job, parts,
                             parts * cpu_min(lines->strips, cpu_pool_split(work, CPU_LINE_GRAIN))};
    if (walk.tasks > 0)
        cpu_pool_run(walk_strips, &walk, walk.tasks);
}
