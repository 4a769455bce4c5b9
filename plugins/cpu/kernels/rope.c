/* rope and its gradient, which has its arguments in the same places. The two styles differ only in
 * the views that give each pair's first and second element. */
#include "kernels/kernels.h"
#include "vector/access.h"
#include "views.h"

#include <devplug/numeric.h>

enum { FIRST, SECOND, FIRST_OUT, SECOND_OUT, POSITION };

INLINE void rotate(dp_dtype dense, const cpu_rows *rows)
{
    const dp_tensor *table = dp_call_tensor(rows->call, DP_ROPE_COS);
    const int64_t position = dp_load_int(rows->row[POSITION].dtype, rows->row[POSITION].data, 0);
    if (position < 0 || position >= table->shape[0]) {
        dp_call_fault(rows->call, DP_FAULT_INDEX);
        return;
    }
    const cpu_row cosines = cpu_tensor_row(table, 2, &position);
    const cpu_row sines = cpu_tensor_row(dp_call_tensor(rows->call, DP_ROPE_SIN), 2, &position);
    const int64_t length = rows->length;
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat cosine = load(0, cosines, i, length), sine = load(0, sines, i, length);
        const vfloat a = load(dense, rows->row[FIRST], i, length);
        const vfloat b = load(dense, rows->row[SECOND], i, length);
        store(dense, rows->row[FIRST_OUT], i, length, vfma(a, cosine, -(b * sine)));
        store(dense, rows->row[SECOND_OUT], i, length, vfma(b, cosine, a * sine));
    }
}

static void rotate_rows(const cpu_rows *rows)
{
    specialize(rotate, rows);
}

static dp_tensor view_side(const dp_call *call, uint32_t index, int side)
{
    dp_tensor view = *dp_call_tensor(call, index);
    if (call->args[DP_ROPE_STYLE].as.integer == DP_ROPE_HALF)
        return cpu_view_half(&view, side);
    view.data = (char *)view.data + side * view.strides[2] * dp_dtype_bytes(view.dtype);
    view.shape[2] /= 2;
    view.strides[2] *= 2;
    return view;
}

static dp_status run_from_side(const dp_call *call, int first)
{
    const dp_tensor views[] = {
        view_side(call, DP_ROPE_X, first), view_side(call, DP_ROPE_X, !first),
        view_side(call, DP_ROPE_OUT, first), view_side(call, DP_ROPE_OUT, !first),
        cpu_view_padded(dp_call_tensor(call, DP_ROPE_POSITIONS), 3)};
    cpu_walk walk = {.call = call, .function = rotate_rows, .scalars = 1 << POSITION};
    for (int operand = FIRST; operand <= POSITION; operand++)
        walk.operands[operand] = &views[operand];
    cpu_walk_rows(&walk);
    return DP_OK;
}

static dp_status run_rope(const dp_call *call)
{
    return run_from_side(call, 0);
}

/* Swapping a pair's elements turns it the other way. */
static dp_status run_rope_bwd(const dp_call *call)
{
    return run_from_side(call, 1);
}

const dp_kernel PER_ISA(cpu_rope_kernels)[] = {
    DP_KERNEL(ROPE, .dtypes = cpu_float_dtypes, .run = run_rope),
    DP_KERNEL(ROPE_BWD, .dtypes = cpu_float_dtypes, .run = run_rope_bwd),
    {0},
};
