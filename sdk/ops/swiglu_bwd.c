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

const dp_op_def dp_def_fused_swiglu_bwd = {
    OPERATOR(6, "fused_swiglu_bwd", plain_args),
    .doc = "The gradient of `swiglu`: dg = dout·v·σ(g)·(1 + g·(1 − σ(g))) and dv = dout·g·σ(g).",
    .dtypes = dp_float_dtypes,
    .infer = plain_infer,
    .reference = plain_reference,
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

const dp_op_def dp_def_fused_swiglu_scale_bwd = {
    OPERATOR(8, "fused_swiglu_scale_bwd", scaled_args),
    .doc =
        "The gradient of `fused_swiglu_scale`: dx is `fused_swiglu_bwd` of dout·scale, and dscale "
        "is each row's Σ dout·g·σ(g)·v.",
    .dtypes = dp_float_dtypes,
    .infer = scaled_infer,
    .reference = scaled_reference,
};
