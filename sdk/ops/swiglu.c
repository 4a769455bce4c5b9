/* swiglu and fused_swiglu_scale. */
#include "swiglu.h"
#include "activation.h"

bool dp_swiglu_expect_halves(const dp_tensor *x, dp_tensor *out_half)
{
    if (!dp_expect_rank("x", x, 1, DP_MAX_RANK))
        return false;
    *out_half = dp_shaped_like(x, x->dtype);
    out_half->shape[x->rank - 1] /= 2;
    return dp_last_length(x) % 2 == 0 ||
           dp_refuse("x has shape %s, but its last axis must be even: the gates, then the values",
                     dp_shape_format(x->rank, x->shape).text);
}

bool dp_swiglu_expect_scale(const dp_tensor *x, const dp_tensor *scale)
{
    return dp_expect_rank("x", x, 2, 2) && dp_expect_dtype("scale", scale, DP_F32, x->dtype) &&
           dp_expect_shape("scale", scale, scale->rank == 2 ? 2 : 1,
                           (const int64_t[]){x->shape[0], 1}, "one value for each row of x");
}

enum { X, Y, BIAS, OUT };

static const dp_arg_def swiglu_args[] = {
    [X] = INPUT("x", "[..., 2H]: the gates g, then the values v; with y, the gates alone"),
    [Y] = OPTIONAL_INPUT("y", "the values, as x"),
    [BIAS] = OPTIONAL_INPUT("bias", "as long as x's last axis; added to x first"),
    [OUT] = OUTPUT("out", "[..., H]; with y, as x", .may_alias = BIT(X) | BIT(Y)),
};

static dp_status swiglu_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *y = args[Y].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(
        dp_expect_rank("x", x, 1, DP_MAX_RANK) &&
        (y ? dp_expect_like("y", y, "x", x) : dp_swiglu_expect_halves(x, &outputs[OUT])) &&
        dp_expect_row_of_x("bias", args[BIAS].as.tensor, x));
}

static double biased_x(const dp_value *args, int64_t index)
{
    const dp_tensor *x = args[X].as.tensor;
    return dp_get(x, index) + dp_get_or(args[BIAS].as.tensor, index % dp_last_length(x), -0.0);
}

static double swiglu_gate(const dp_value *args, int64_t index)
{
    const int64_t half = dp_last_length(args[OUT].as.tensor);
    return biased_x(args, args[Y].as.tensor ? index : dp_swiglu_gate_index(index, half));
}

static dp_status swiglu_reference(const dp_call *call)
{
    const dp_tensor *y = dp_call_tensor(call, Y);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const int64_t half = dp_last_length(out);
    const int64_t count = dp_tensor_count(out);
    for (int64_t i = 0; i < count; i++) {
        const double value =
            y ? dp_get(y, i) : biased_x(call->args, dp_swiglu_gate_index(i, half) + half);
        dp_set(out, i, dp_silu(swiglu_gate(call->args, i)) * value);
    }
    return DP_OK;
}

static dp_status swiglu_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *out = args[OUT].as.tensor;
    for (int64_t i = 0; i < dp_tensor_count(out); i++)
        dp_allow_share(&bounds[OUT], out, i, dp_exp_error(swiglu_gate(args, i)));
    return DP_OK;
}

static const dp_op_case swiglu_cases[] = {
    CASE("small", "x=[5,134]:normal(0,2)"),
    CASE("bias", "x=[2,3,256] bias=[256]"),
    CASE("odd_bias", "x=[3,70] bias=[70]"),
    CASE("split", "x=[5,67] y=[5,67]"),
    CASE("split_bias", "x=[4,512] y=[4,512] bias=[512]"),
    CASE("one_pair", "x=[2]"),
    CASE("decode", "x=[1,28672]"),
    CASE("many_rows", "x=[1031,48]"),
    CASE("far_gates", "x=[8]:values(-200,-60,100,200,1,2,3,-1)"),
    CASE("no_rows", "x=[0,8]"),
    CASE("no_columns", "x=[3,0]"),
    BENCHMARK("bandwidth", "x=[{4096},28672]"),
};

const dp_op_def dp_def_swiglu = {
    OPERATOR(swiglu, swiglu_args), .doc = "g·σ(g)·v, where σ is the sigmoid.",
    .dtypes = dp_float_dtypes,     .infer = swiglu_infer,
    .reference = swiglu_reference, .compose = dp_compose_swiglu,
    .tolerance = swiglu_tolerance, CASES(swiglu_cases),
};

enum { SCALED_X, SCALED_SCALE, SCALED_OUT };

static const dp_arg_def scaled_args[] = {
    [SCALED_X] = INPUT("x", "[R, 2H]: the gates g, then the values v"),
    [SCALED_SCALE] = INPUT("scale", SWIGLU_SCALE_DOC),
    [SCALED_OUT] = OUTPUT("out", "[R, H]"),
};

static dp_status scaled_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[SCALED_X].as.tensor;
    return dp_verdict(dp_swiglu_expect_scale(x, args[SCALED_SCALE].as.tensor) &&
                      dp_swiglu_expect_halves(x, &outputs[SCALED_OUT]));
}

static dp_status scaled_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, SCALED_X);
    const dp_tensor *out = dp_call_tensor(call, SCALED_OUT);
    const int64_t half = out->shape[1];
    for (int64_t i = 0; i < out->shape[0] * half; i++) {
        const int64_t gate = dp_swiglu_gate_index(i, half);
        const double scale = dp_get(dp_call_tensor(call, SCALED_SCALE), i / half);
        dp_set(out, i, dp_silu(dp_get(x, gate)) * dp_get(x, gate + half) * scale);
    }
    return DP_OK;
}

static dp_status scaled_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *out = args[SCALED_OUT].as.tensor;
    for (int64_t i = 0; i < dp_tensor_count(out); i++) {
        const double gate =
            dp_get(args[SCALED_X].as.tensor, dp_swiglu_gate_index(i, out->shape[1]));
        dp_allow_share(&bounds[SCALED_OUT], out, i, dp_exp_error(gate));
    }
    return DP_OK;
}

static const dp_op_case scaled_cases[] = {
    CASE("small", "x=[5,134]:normal(0,2) scale=f32[5]"),
    CASE("own_dtype_column", "x=[6,512] scale=[6,1]"),
    CASE("long", "x=[2,34816] scale=f32[2,1]"),
    CASE("many_rows", "x=[70000,2] scale=[70000]"),
    CASE("no_rows", "x=[0,8] scale=f32[0]"),
    CASE("no_columns", "x=[3,0] scale=f32[3]"),
    CASE("known", "x=[1,2]:values(1,2) scale=f32[1]:values(0.5) out:expect(0.731059):within(1e-6)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,34816]:put(243712,261120,1):put(261120,278528,2) scale=f32[8]:put(7,8,1) "
                 "out:expect(1.462117):from(121856) @rows(65536) @dtypes(bf16)"),
    BENCHMARK("bandwidth", "x=[{4096},28672] scale=f32[{4096}]"),
};

const dp_op_def dp_def_fused_swiglu_scale = {
    OPERATOR(fused_swiglu_scale, scaled_args),
    .doc = "g·σ(g)·v, times the row's scale.",
    .dtypes = dp_float_dtypes,
    .infer = scaled_infer,
    .reference = scaled_reference,
    .compose = dp_compose_fused_swiglu_scale,
    .tolerance = scaled_tolerance,
    CASES(scaled_cases),
};
