/* index_select, take_along_axis and repeat_interleave. */
#include "kernels/kernels.h"
#include "lookup.h"
#include "views.h"

#include <devplug/numeric.h>

enum { FEW_REPEATS = 64 };

static dp_status gather(cpu_lookup lookup)
{
    cpu_lookup_merge(&lookup);
    cpu_lookup_gather(&lookup);
    return DP_OK;
}

static dp_status run_index_select(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_INDEX_SELECT_X);
    return gather(cpu_lookup_slices(call, x, dp_call_tensor(call, DP_INDEX_SELECT_INDICES),
                                    cpu_axis(call, DP_INDEX_SELECT_AXIS, x),
                                    dp_call_tensor(call, DP_INDEX_SELECT_OUT)));
}

static dp_status run_take_along_axis(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_TAKE_ALONG_AXIS_X);
    return gather(cpu_lookup_along(call, x, dp_call_tensor(call, DP_TAKE_ALONG_AXIS_INDICES),
                                   cpu_axis(call, DP_TAKE_ALONG_AXIS_AXIS, x),
                                   dp_call_tensor(call, DP_TAKE_ALONG_AXIS_OUT)));
}

INLINE void spread_as(int64_t width, int64_t repeats, const cpu_rows *rows)
{
    const int64_t from_step = rows->row[1].stride * width, to_step = rows->row[0].stride * width;
    const int64_t length = rows->length;
    const char *from = rows->row[1].data;
    char *to = rows->row[0].data;
    for (int64_t i = 0; i < length; i++, from += from_step, to += to_step) {
        int64_t bits = 0;
        memcpy(&bits, from, (size_t)width);
        for (int64_t repeat = 0; repeat < repeats; repeat++)
            memcpy(to + repeat * width, &bits, (size_t)width);
    }
}

INLINE void spread(int64_t repeats, const cpu_rows *rows)
{
    const int64_t width = dp_dtype_bytes(rows->row[0].dtype);
    if (width == 1)
        spread_as(1, repeats, rows);
    else if (width == 2)
        spread_as(2, repeats, rows);
    else if (width == 4)
        spread_as(4, repeats, rows);
    else
        spread_as(8, repeats, rows);
}

/* Row 0 holds the first of each element's repeats, and the others follow it without gaps. */
static void spread_rows(const cpu_rows *rows)
{
    const int64_t repeats = rows->call->args[DP_REPEAT_INTERLEAVE_REPEATS].as.integer;
    if (repeats == 2)
        spread(2, rows);
    else if (repeats == 4)
        spread(4, rows);
    else
        spread(repeats, rows);
}

/* A copy in which the repeats have an axis of their own, and x stands still along it. */
static dp_status repeat_evenly(const dp_call *call, const dp_tensor *x, int32_t axis)
{
    const dp_tensor *out = dp_call_tensor(call, DP_REPEAT_INTERLEAVE_OUT);
    const int64_t repeats = call->args[DP_REPEAT_INTERLEAVE_REPEATS].as.integer;
    const int64_t width = dp_dtype_bytes(x->dtype);
    if (out->strides[axis] == 1 && repeats <= FEW_REPEATS) {
        dp_tensor firsts = *out;
        firsts.shape[axis] = x->shape[axis];
        firsts.strides[axis] = repeats;
        cpu_walk_elements(
            &(cpu_walk){.call = call, .function = spread_rows, .operands = {&firsts, x}});
        return DP_OK;
    }
    cpu_lookup lookup = {.call = call, .table = x->data, .values = out->data, .width = width};
    for (int32_t own = 0; own < x->rank; own++) {
        const int64_t step = out->strides[own] * width;
        lookup.axes[lookup.rank++] = (cpu_lookup_axis){x->shape[own], x->strides[own] * width, 0,
                                                       own == axis ? step * repeats : step};
        if (own == axis)
            lookup.axes[lookup.rank++] = (cpu_lookup_axis){repeats, 0, 0, step};
    }
    return gather(lookup);
}

/* Short runs are written as if they were this long, which spares a branch that is hard to guess. */
enum { SHORT_RUN = 4 };

/* The slice that each of `length` places repeats. False if the counts do not add up to that. */
static bool list_slices(const dp_tensor *counts, int64_t length, int64_t *slices)
{
    int64_t done = 0;
    for (int64_t slice = 0; slice < counts->shape[0]; slice++) {
        const int64_t count = dp_load_int(counts->dtype, counts->data, slice * counts->strides[0]);
        if (count < 0 || count > length - done)
            return false;
        for (int i = 0; i < SHORT_RUN; i++)
            slices[done + i] = slice;
        for (int64_t i = SHORT_RUN; i < count; i++)
            slices[done + i] = slice;
        done += count;
    }
    return done == length;
}

static dp_status repeat_by_counts(const dp_call *call, const dp_tensor *x, int32_t axis)
{
    const dp_tensor *out = dp_call_tensor(call, DP_REPEAT_INTERLEAVE_OUT);
    dp_tensor slices = dp_tensor_make(NULL, DP_I64, 1, &out->shape[axis]);
    const dp_status status =
        dp_call_scratch(call, dp_tensor_bytes(&slices) + SHORT_RUN * sizeof(int64_t), &slices.data);
    if (status != DP_OK)
        return status;
    if (list_slices(dp_call_tensor(call, DP_REPEAT_INTERLEAVE_COUNTS), out->shape[axis],
                    slices.data))
        return gather(cpu_lookup_slices(call, x, &slices, axis, out));
    dp_call_fault(call, DP_FAULT_LENGTH);
    return DP_OK;
}

static dp_status run_repeat_interleave(const dp_call *call)
{
    const dp_tensor *given = dp_call_tensor(call, DP_REPEAT_INTERLEAVE_X);
    const bool flat = call->args[DP_REPEAT_INTERLEAVE_AXIS].kind == DP_VALUE_NONE;
    const int32_t axis = flat ? 0 : cpu_axis(call, DP_REPEAT_INTERLEAVE_AXIS, given);
    dp_tensor x = *given;
    const dp_status status = flat ? cpu_flatten(call, given, 0, true, &x) : DP_OK;
    if (status != DP_OK)
        return status;
    return dp_call_tensor(call, DP_REPEAT_INTERLEAVE_COUNTS) ? repeat_by_counts(call, &x, axis)
                                                             : repeat_evenly(call, &x, axis);
}

const dp_kernel cpu_gather_kernels[] = {
    DP_KERNEL(INDEX_SELECT, .dtypes = cpu_all_dtypes, .run = run_index_select),
    DP_KERNEL(TAKE_ALONG_AXIS, .dtypes = cpu_all_dtypes, .run = run_take_along_axis),
    DP_KERNEL(REPEAT_INTERLEAVE, .dtypes = cpu_all_dtypes, .run = run_repeat_interleave),
    {0},
};
