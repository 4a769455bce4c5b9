/* The gradients of swiglu and fused_swiglu_scale. The first is the second with a scale of 1. */
#include "activation.h"
#include "swiglu.h"

typedef struct gradient {
    const dp_tensor *x;
    const dp_tensor *scale; /* NULL together with dscale */
    const dp_tensor *dout;
    const dp_tensor *dx;
    const dp_tensor *dscale;
} gradient;

static bool expect_dout(const dp_tensor *x, const dp_tensor *dout)
{
    dp_tensor half;
    return dp_swiglu_expect_halves(x, &half) && dp_expect_same_dtype("dout", dout, "x", x) &&
           dp_expect_shape("dout", dout, half.rank, half.shape, "x's with half its last axis");
}

static dp_status differentiate(gradient with)
{
    const int64_t half = dp_last_length(with.dout);
    const int64_t rows = dp_count_axes(with.x, 0, with.x->rank - 1);
    for (int64_t row = 0; row < rows; row++) {
        const double scale = dp_get_or(with.scale, row, 1);
        double dscale = 0;
        for (int64_t i = row * half; i < (row + 1) * half; i++) {
            const int64_t gate = dp_swiglu_gate_index(i, half);
            const double g = dp_get(with.x, gate);
            const double v = dp_get(with.x, gate + half);
            const double dout = dp_get(with.dout, i);
            const double sigma = dp_sigmoid(g);
            dp_set(with.dx, gate, dout * scale * v * sigma * (1 + g * (1 - sigma)));
            dp_set(with.dx, gate + half, dout * scale * g * sigma);
            dscale += dout * g * sigma * v;
        }
        dp_set(with.dscale, row, dscale);
    }
    return DP_OK;
}

/* dg is 0 near g = -1.28, where its two terms cancel, so its error goes by the terms. */
static dp_status bound_gradient(gradient with, const dp_tensor *dx_bound,
                                const dp_tensor *dscale_bound)
{
    const int64_t half = dp_last_length(with.dout);
    for (int64_t row = 0; row < dp_count_axes(with.x, 0, with.x->rank - 1); row++) {
        const double scale = fabs(dp_get_or(with.scale, row, 1));
        double dscale_error = 0;
        for (int64_t i = row * half; i < (row + 1) * half; i++) {
            const int64_t gate = dp_swiglu_gate_index(i, half);
            const double g = dp_get(with.x, gate);
            const double term =
                fabs(dp_get(with.dout, i) * dp_get(with.x, gate + half)) * dp_sigmoid(g);
            dp_set(dx_bound, gate, term * scale * (1 + fabs(g)) * dp_exp_error(g));
            dp_allow_share(dx_bound, with.dx, gate + half, dp_exp_error(g));
            dscale_error += term * fabs(g) * (dp_exp_error(g) + dp_sum_error(half));
        }
        dp_set(dscale_bound, row, dscale_error);
    }
    return DP_OK;
}

enum { PLAIN_DOUT, PLAIN_X, PLAIN_DX };

static const dp_arg_def plain_args[] = {
    [PLAIN_DOUT] = INPUT("dout", "[..., H]"),
    [PLAIN_X] = INPUT("x", "[..., 2H]: the gates g, then the values v"),
    [PLAIN_DX] = OUTPUT("dx", "as x: dg, then dv"),
};

static gradient plain_gradient(const dp_value *args)
{
    return (gradient){.x = args[PLAIN_X].as.tensor,
                      .dout = args[PLAIN_DOUT].as.tensor,
                      .dx = args[PLAIN_DX].as.tensor};
}

static dp_status plain_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[PLAIN_X].as.tensor;
    outputs[PLAIN_DX] = dp_shaped_like(x, x->dtype);
    return dp_verdict(expect_dout(x, args[PLAIN_DOUT].as.tensor));
}

static dp_status plain_reference(const dp_call *call)
{
    return differentiate(plain_gradient(call->args));
}

static dp_status plain_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return bound_gradient(plain_gradient(args), &bounds[PLAIN_DX], NULL);
}

static const dp_op_case plain_cases[] = {
    CASE("small", "dout=[5,67] x=[5,134]:normal(0,2)"),
    CASE("rank_3", "dout=[2,3,256] x=[2,3,512]"),
    CASE("one_pair", "dout=[1] x=[2]"),
    CASE("long", "dout=[2,17408] x=[2,34816]"),
    CASE("many_rows", "dout=[1031,24] x=[1031,48]"),
    CASE("far_gates", "dout=[4]:values(1) x=[8]:values(-200,-60,100,200,1,2,3,-1)"),
    CASE("no_rows", "dout=[0,4] x=[0,8]"),
    BENCHMARK("bandwidth", "dout=[{4096},14336] x=[{4096},28672]"),
};

const dp_op_def dp_def_fused_swiglu_bwd = {
    OPERATOR(fused_swiglu_bwd, plain_args),
    .doc = "The gradient of `swiglu`: dg = dout·v·σ(g)·(1 + g·(1 − σ(g))) and dv = dout·g·σ(g).",
    .dtypes = dp_float_dtypes,
    .infer = plain_infer,
    .reference = plain_reference,
    .compose = dp_compose_fused_swiglu_bwd,
    .tolerance = plain_tolerance,
    CASES(plain_cases),
};

enum { X, SCALE, DOUT, DX, DSCALE };

static const dp_arg_def scaled_args[] = {
    [X] = INPUT("x", "[R, 2H]: the gates g, then the values v"),
    [SCALE] = INPUT("scale", SWIGLU_SCALE_DOC),
    [DOUT] = INPUT("dout", "[R, H]"),
    [DX] = OUTPUT("dx", "as x: dg, then dv"),
    [DSCALE] = OUTPUT("dscale", "as scale"),
};

static gradient scaled_gradient(const dp_value *args)
{
    return (gradient){args[X].as.tensor, args[SCALE].as.tensor, args[DOUT].as.tensor,
                      args[DX].as.tensor, args[DSCALE].as.tensor};
}

static dp_status scaled_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *scale = args[SCALE].as.tensor;
    outputs[DX] = dp_shaped_like(x, x->dtype);
    outputs[DSCALE] = dp_shaped_like(scale, scale->dtype);
    return dp_verdict(dp_swiglu_expect_scale(x, scale) && expect_dout(x, args[DOUT].as.tensor));
}

static dp_status scaled_reference(const dp_call *call)
{
    return differentiate(scaled_gradient(call->args));
}

static dp_status scaled_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return bound_gradient(scaled_gradient(args), &bounds[DX], &bounds[DSCALE]);
}

static const dp_op_case scaled_cases[] = {
    CASE("small", "x=[5,134]:normal(0,2) scale=f32[5] dout=[5,67]"),
    CASE("own_dtype_column", "x=[6,512] scale=[6,1] dout=[6,256]"),
    CASE("long", "x=[2,34816] scale=f32[2,1] dout=[2,17408]"),
    CASE("many_rows", "x=[70000,2] scale=[70000] dout=[70000,1]"),
    CASE("zero_scale", "x=[2,64] scale=f32[2]:values(0) dout=[2,32]"),
    CASE("no_rows", "x=[0,8] scale=f32[0] dout=[0,4]"),
    CASE("no_columns", "x=[3,0] scale=f32[3] dout=[3,0] dscale:expect(0)"),
    CASE("known",
         "x=[1,2]:values(1,2) scale=f32[1]:values(0.5) dout=[1,1]:values(1) "
         "dx:expect(0.927671,0.365529):within(1.5e-6) dscale:expect(1.462117):within(1.5e-6)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,34816] scale=f32[8] dout=[8,17408] @rows(65536) @dtypes(bf16)"),
    BENCHMARK("bandwidth", "x=[{4096},28672] scale=f32[{4096}] dout=[{4096},14336]"),
};

const dp_op_def dp_def_fused_swiglu_scale_bwd = {
    OPERATOR(fused_swiglu_scale_bwd, scaled_args),
    .doc =
        "The gradient of `fused_swiglu_scale`: dx is `fused_swiglu_bwd` of dout·scale, and dscale "
        "is each row's Σ dout·g·σ(g)·v.",
    .dtypes = dp_float_dtypes,
    .infer = scaled_infer,
    .reference = scaled_reference,
    .compose = dp_compose_fused_swiglu_scale_bwd,
    .tolerance = scaled_tolerance,
    CASES(scaled_cases),
};
