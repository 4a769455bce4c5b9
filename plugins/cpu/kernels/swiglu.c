/* SwiGLU and its gradients, each in one pass over memory. */
#include "kernels/kernels.h"
#include "vector/access.h"
#include "vector/functions.h"
#include "views.h"

enum { OUT, GATE, VALUE, SCALE, GATE_BIAS, VALUE_BIAS };
enum { DGATE = OUT, DVALUE = SCALE + 1, DOUT, DSCALE };

/* In elements. The arithmetic fills the processor's window, so it would not load far ahead. */
enum { AHEAD = 512 };

INLINE float scale_of(const cpu_rows *rows)
{
    return rows->row[SCALE].data ? load_scalar(rows->row[SCALE]) : 1;
}

INLINE void forward(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row out = rows->row[OUT], gates = rows->row[GATE], values = rows->row[VALUE];
    const cpu_row gate_bias = rows->row[GATE_BIAS], value_bias = rows->row[VALUE_BIAS];
    const int64_t length = rows->length;
    const float scale = scale_of(rows);
    for (int64_t i = 0; i < length; i += LANES) {
        vfloat gate = load(dense, gates, i, length), value = load(dense, values, i, length);
        prefetch(dense, gates, i + AHEAD);
        prefetch(dense, values, i + AHEAD);
        if (gate_bias.data)
            gate += load(dense, gate_bias, i, length);
        if (value_bias.data)
            value += load(dense, value_bias, i, length);
        store(dense, out, i, length, vsilu(gate) * value * scale);
    }
}

static void forward_rows(const cpu_rows *rows)
{
    specialize(forward, rows);
}

INLINE void backward(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row gates = rows->row[GATE], values = rows->row[VALUE], douts = rows->row[DOUT];
    const cpu_row dgates = rows->row[DGATE], dvalues = rows->row[DVALUE];
    const int64_t length = rows->length;
    const float scale = scale_of(rows);
    row_sum dscale = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat gate = load(dense, gates, i, length), value = load(dense, values, i, length);
        prefetch(dense, gates, i + AHEAD);
        prefetch(dense, values, i + AHEAD);
        prefetch(dense, douts, i + AHEAD);
        const vfloat sigma = vsigmoid(gate);
        const vfloat passed = load(dense, douts, i, length) * sigma;
        const vfloat slope = vfma(gate, 1.0F - sigma, vsplat(1));
        store(dense, dgates, i, length, passed * scale * value * slope);
        store(dense, dvalues, i, length, passed * scale * gate);
        sum_add(&dscale, passed * gate * value, i, length);
    }
    store_scalar(rows->row[DSCALE], (float)sum_total(&dscale));
}

static void backward_rows(const cpu_rows *rows)
{
    specialize(backward, rows);
}

/* Makes two operands of the halves of `tensor`, if there is one, and keeps them in `views`. */
static void set_halves(cpu_walk *walk, dp_tensor *views, int first, int second,
                       const dp_tensor *tensor)
{
    if (!tensor)
        return;
    views[first] = cpu_view_half(tensor, 0);
    views[second] = cpu_view_half(tensor, 1);
    walk->operands[first] = &views[first];
    walk->operands[second] = &views[second];
}

static void set_column(cpu_walk *walk, dp_tensor *views, int operand, const dp_tensor *tensor)
{
    if (!tensor)
        return;
    views[operand] = cpu_view_padded(tensor, 2);
    walk->operands[operand] = &views[operand];
    walk->scalars |= 1U << operand;
}

static dp_status run_swiglu(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_SWIGLU_X), *y = dp_call_tensor(call, DP_SWIGLU_Y);
    const dp_tensor *bias = dp_call_tensor(call, DP_SWIGLU_BIAS);
    dp_tensor views[CPU_MAX_OPERANDS];
    cpu_walk walk = {.function = forward_rows,
                     .operands = {dp_call_tensor(call, DP_SWIGLU_OUT), x, y, [GATE_BIAS] = bias},
                     .outputs = 1 << OUT};
    if (!y) {
        set_halves(&walk, views, GATE, VALUE, x);
        set_halves(&walk, views, GATE_BIAS, VALUE_BIAS, bias);
    }
    cpu_walk_elements(&walk);
    return DP_OK;
}

static dp_status run_scaled(const dp_call *call)
{
    dp_tensor views[CPU_MAX_OPERANDS];
    cpu_walk walk = {.function = forward_rows,
                     .operands = {dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_OUT)},
                     .outputs = 1 << OUT};
    set_halves(&walk, views, GATE, VALUE, dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_X));
    set_column(&walk, views, SCALE, dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_SCALE));
    cpu_walk_rows(&walk);
    return DP_OK;
}

static dp_status differentiate(const dp_tensor *x, const dp_tensor *scale, const dp_tensor *dout,
                               const dp_tensor *dx, const dp_tensor *dscale)
{
    dp_tensor views[CPU_MAX_OPERANDS];
    cpu_walk walk = {.function = backward_rows,
                     .operands = {[DOUT] = dout},
                     .outputs = 1 << DGATE | 1 << DVALUE};
    set_halves(&walk, views, GATE, VALUE, x);
    set_halves(&walk, views, DGATE, DVALUE, dx);
    set_column(&walk, views, SCALE, scale);
    set_column(&walk, views, DSCALE, dscale);
    cpu_walk_rows(&walk);
    return DP_OK;
}

static dp_status run_backward(const dp_call *call)
{
    return differentiate(dp_call_tensor(call, DP_FUSED_SWIGLU_BWD_X), NULL,
                         dp_call_tensor(call, DP_FUSED_SWIGLU_BWD_DOUT),
                         dp_call_tensor(call, DP_FUSED_SWIGLU_BWD_DX), NULL);
}

static dp_status run_scaled_backward(const dp_call *call)
{
    return differentiate(dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_BWD_X),
                         dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_BWD_SCALE),
                         dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_BWD_DOUT),
                         dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_BWD_DX),
                         dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_BWD_DSCALE));
}

const dp_kernel PER_ISA(cpu_swiglu_kernels)[] = {
    DP_KERNEL(SWIGLU, .dtypes = cpu_float_dtypes, .run = run_swiglu),
    DP_KERNEL(FUSED_SWIGLU_SCALE, .dtypes = cpu_float_dtypes, .run = run_scaled),
    DP_KERNEL(FUSED_SWIGLU_BWD, .dtypes = cpu_float_dtypes, .run = run_backward),
    DP_KERNEL(FUSED_SWIGLU_SCALE_BWD, .dtypes = cpu_float_dtypes, .run = run_scaled_backward),
    {0},
};
