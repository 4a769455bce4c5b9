/* The SwiGLU operators, rope, and what matmul does after the product. */
#include "views.h"

static dp_value half_of(dp_composer *steps, dp_value x, int64_t which)
{
    const dp_tensor tensor = dp_of(x);
    const int64_t half = tensor.rank > 0 ? dp_last_length(&tensor) / 2 : 0;
    return dp_slice(steps, x, -1, which * half, half);
}

static dp_value row_scales(dp_composer *steps, uint32_t index)
{
    return dp_along(steps, dp_compose_input(steps, index), 0, 2);
}

dp_status dp_compose_swiglu(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    dp_value x = dp_compose_input(steps, DP_SWIGLU_X);
    const dp_value y = dp_compose_input(steps, DP_SWIGLU_Y);
    if (dp_given(call->args[DP_SWIGLU_BIAS]))
        x = DO(ADD, x, dp_compose_input(steps, DP_SWIGLU_BIAS));
    const dp_value gate = dp_given(y) ? x : half_of(steps, x, 0);
    const dp_value value = dp_given(y) ? y : half_of(steps, x, 1);
    return dp_compose_store(steps, DO(MULTIPLY, DO(SILU, gate), value), DP_SWIGLU_OUT);
}

dp_status dp_compose_fused_swiglu_scale(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value product = DO(SWIGLU, dp_compose_input(steps, DP_FUSED_SWIGLU_SCALE_X));
    return dp_compose_store(steps,
                            DO(MULTIPLY, product, row_scales(steps, DP_FUSED_SWIGLU_SCALE_SCALE)),
                            DP_FUSED_SWIGLU_SCALE_OUT);
}

dp_status dp_compose_fused_swiglu_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value dout = dp_compose_input(steps, DP_FUSED_SWIGLU_BWD_DOUT);
    const dp_value x = dp_compose_input(steps, DP_FUSED_SWIGLU_BWD_X);
    const dp_value dx = call->args[DP_FUSED_SWIGLU_BWD_DX];
    const dp_value gate = half_of(steps, x, 0);
    dp_compose_put(steps, DO(SILU_BWD, DO(MULTIPLY, dout, half_of(steps, x, 1)), gate),
                   half_of(steps, dx, 0));
    return dp_compose_put(steps, DO(MULTIPLY, dout, DO(SILU, gate)), half_of(steps, dx, 1));
}

dp_status dp_compose_fused_swiglu_scale_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = dp_compose_input(steps, DP_FUSED_SWIGLU_SCALE_BWD_X);
    const dp_value dout = dp_compose_input(steps, DP_FUSED_SWIGLU_SCALE_BWD_DOUT);
    const dp_value scaled = DO(MULTIPLY, dout, row_scales(steps, DP_FUSED_SWIGLU_SCALE_BWD_SCALE));
    dp_compose_store(steps, DO(FUSED_SWIGLU_BWD, scaled, x), DP_FUSED_SWIGLU_SCALE_BWD_DX);
    return dp_compose_store(steps, DO(SUM, DO(MULTIPLY, dout, DO(SWIGLU, x)), AXES(1)),
                            DP_FUSED_SWIGLU_SCALE_BWD_DSCALE);
}

/* The first or the second element of each of a head's pairs. */
static dp_value pair_part(dp_composer *steps, dp_value heads, int64_t which)
{
    if (steps->call->args[DP_ROPE_STYLE].as.integer == DP_ROPE_HALF)
        return half_of(steps, heads, which);
    dp_tensor view = dp_of(dp_slice(steps, heads, 2, which, dp_of(heads).shape[2] / 2));
    view.strides[2] *= 2;
    return dp_compose_keep(steps, view);
}

static dp_value angles(dp_composer *steps, uint32_t table)
{
    const dp_value *args = steps->call->args;
    return dp_insert(
        steps, dp_compose_as(steps, DO(EMBEDDING, args[DP_ROPE_POSITIONS], args[table]), DP_F32),
        1);
}

/* The gradient has the same arguments, and turns the other way. */
dp_status dp_compose_rope(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = dp_compose_input(steps, DP_ROPE_X);
    const dp_value cosine = angles(steps, DP_ROPE_COS);
    const dp_value sine =
        call->op == DP_OP_ROPE ? angles(steps, DP_ROPE_SIN) : DO(NEG, angles(steps, DP_ROPE_SIN));
    const dp_value a = pair_part(steps, x, 0);
    const dp_value b = pair_part(steps, x, 1);
    const dp_value first = DO(SUBTRACT, DO(MULTIPLY, a, cosine), DO(MULTIPLY, b, sine));
    const dp_value second = DO(ADD, DO(MULTIPLY, b, cosine), DO(MULTIPLY, a, sine));
    dp_compose_put(steps, first, pair_part(steps, call->args[DP_ROPE_OUT], 0));
    return dp_compose_put(steps, second, pair_part(steps, call->args[DP_ROPE_OUT], 1));
}

/* The primitive is the bare product of a[M, K] and b[K, N], with their batch axes. */
dp_status dp_compose_matmul(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    dp_value a = dp_compose_input(steps, DP_MATMUL_A);
    dp_value b = dp_compose_input(steps, DP_MATMUL_B);
    a = call->args[DP_MATMUL_TRANSPOSE_A].as.integer ? dp_move_axis(steps, a, -1, -2) : a;
    b = call->args[DP_MATMUL_TRANSPOSE_B].as.integer ? dp_move_axis(steps, b, -1, -2) : b;
    dp_value product = DO(MATMUL, a, b);
    if (dp_given(call->args[DP_MATMUL_BIAS]))
        product = DO(ADD, product,
                     dp_compose_as(steps, call->args[DP_MATMUL_BIAS], dp_of(product).dtype));
    return dp_compose_store(
        steps, dp_compose_activate(steps, call->args[DP_MATMUL_ACTIVATION].as.integer, product),
        DP_MATMUL_OUT);
}
