/* SwiGLU and its gradients, each in one pass over memory. */
#include "kernels/kernels.h"
#include "vector/functions.h"
#include "vector/stretch.h"
#include "views.h"

enum { OUT, GATE, VALUE, SCALE, GATE_BIAS, VALUE_BIAS };
enum { DGATE = OUT, DVALUE = SCALE + 1, DOUT, DSCALE };

/* In elements. The arithmetic fills the processor's window, so it would not load far ahead. */
enum { AHEAD = 512 };

typedef struct {
    cpu_rows rows;
    float scale;
    row_sum dscale;
} row_state;

INLINE row_state start_row(const cpu_rows *rows)
{
    return (row_state){*rows, .scale = rows->row[SCALE].data ? load_scalar(rows->row[SCALE]) : 1};
}

INLINE void load_biased(stretch at, cpu_row x, cpu_row bias, vfloat *values)
{
    load_stretch(at, x, values);
    prefetch_stretch(at, x, AHEAD);
    if (bias.data)
        EACH_VECTOR (v, at)
            values[v] += load_at(at, bias, v);
}

/* 1 + e^-gate */
INLINE void inverse_sigmoids(stretch at, const vfloat *gate, vfloat *inverse)
{
    EACH_VECTOR (v, at)
        inverse[v] = -gate[v];
    vexp_each(inverse, at.vectors);
    EACH_VECTOR (v, at)
        inverse[v] += 1.0F;
}

INLINE void forward_step(stretch at, const row_state *state)
{
    const cpu_row *row = state->rows.row;
    vfloat gate[STRETCH_VECTORS], inverse[STRETCH_VECTORS], value[STRETCH_VECTORS];
    load_biased(at, row[GATE], row[GATE_BIAS], gate);
    inverse_sigmoids(at, gate, inverse);
    load_biased(at, row[VALUE], row[VALUE_BIAS], value);
    EACH_VECTOR (v, at)
        value[v] = gate[v] / inverse[v] * value[v] * state->scale;
    store_stretch(at, row[OUT], value);
}

INLINE void forward(dp_dtype dense, const cpu_rows *rows)
{
    row_state state = start_row(rows);
    WALK_STRETCHES(dense, rows->length, forward_step, &state);
}

static void forward_rows(const cpu_rows *rows)
{
    specialize(forward, rows);
}

INLINE void backward_step(stretch at, row_state *state)
{
    const cpu_row *row = state->rows.row;
    vfloat gate[STRETCH_VECTORS], inverse[STRETCH_VECTORS];
    vfloat dgate[STRETCH_VECTORS], dvalue[STRETCH_VECTORS], dscale[STRETCH_VECTORS];
    load_stretch(at, row[GATE], gate);
    prefetch_stretch(at, row[GATE], AHEAD);
    prefetch_stretch(at, row[VALUE], AHEAD);
    prefetch_stretch(at, row[DOUT], AHEAD);
    inverse_sigmoids(at, gate, inverse);
    EACH_VECTOR (v, at) {
        const vfloat sigma = 1.0F / inverse[v], value = load_at(at, row[VALUE], v);
        const vfloat passed = load_at(at, row[DOUT], v) * sigma;
        const vfloat slope = vfma(gate[v], 1.0F - sigma, vsplat(1));
        dgate[v] = passed * state->scale * value * slope;
        dvalue[v] = passed * state->scale * gate[v];
        dscale[v] = passed * gate[v] * value;
    }
    sum_add_stretch(&state->dscale, at, dscale);
    store_stretch(at, row[DGATE], dgate);
    store_stretch(at, row[DVALUE], dvalue);
}

INLINE void backward(dp_dtype dense, const cpu_rows *rows)
{
    row_state state = start_row(rows);
    WALK_STRETCHES(dense, rows->length, backward_step, &state);
    store_scalar(rows->row[DSCALE], (float)sum_total(&state.dscale));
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
