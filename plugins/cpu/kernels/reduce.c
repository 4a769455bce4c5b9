/* Operators that begin by finding a row's largest element: softmax and argmax. */
#include "kernels/kernels.h"
#include "vector/access.h"
#include "vector/functions.h"
#include "views.h"

#include <math.h>

enum { X, OUT };

/* Of the elements from `begin` to `end`. NaN if one of them is. */
INLINE float largest_of(dp_dtype dense, cpu_row x, int64_t begin, int64_t end)
{
    vfloat largest = vsplat(-INFINITY), nans = vsplat(0);
    for (int64_t i = begin; i < end; i += LANES) {
        const vfloat value = vfirst(load(dense, x, i, end), end - i, -INFINITY);
        largest = vmax(value, largest);
        nans = vunless_nan(value, nans, value);
    }
    return vlargest(largest) + vsum(nans);
}

/* Finds the first block that holds the answer, and then searches that block alone. */
INLINE void argmax(dp_dtype dense, const cpu_rows *rows)
{
    enum { BLOCK = 32 * LANES };
    const cpu_row x = rows->row[X];
    const int64_t length = rows->length;
    float best = -INFINITY;
    int64_t place = 0;
    for (int64_t begin = 0; begin < length && !isnan(best); begin += BLOCK) {
        const float largest = largest_of(dense, x, begin, cpu_min(begin + BLOCK, length));
        if (largest > best || isnan(largest)) {
            best = largest;
            place = begin;
        }
    }
    for (; place < length - 1; place++) {
        const float value = load(dense, x, place, place + 1)[0];
        if (value == best || isnan(value))
            break;
    }
    *(int64_t *)rows->row[OUT].data = place;
}

static void argmax_rows(const cpu_rows *rows)
{
    specialize(argmax, rows);
}

static dp_status run_argmax(const dp_call *call)
{
    const dp_tensor *given = dp_call_tensor(call, DP_ARGMAX_X);
    dp_tensor x, out = *dp_call_tensor(call, DP_ARGMAX_OUT);
    if (call->args[DP_ARGMAX_AXIS].kind == DP_VALUE_NONE) {
        const dp_status status = cpu_flatten(call, given, 0, true, &x);
        if (status != DP_OK)
            return status;
    } else {
        const int32_t axis = cpu_axis(call, DP_ARGMAX_AXIS, given);
        x = cpu_view_axis_last(given, axis);
        out = out.rank == x.rank ? cpu_view_axis_last(&out, axis) : cpu_view_padded(&out, x.rank);
    }
    cpu_walk_rows(
        &(cpu_walk){.function = argmax_rows, .operands = {&x, &out}, .scalars = 1 << OUT});
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_reduce_kernels)[] = {
    DP_KERNEL(ARGMAX, .dtypes = cpu_float_dtypes, .run = run_argmax),
    {0},
};
