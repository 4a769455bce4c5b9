/* The gradients of softmax and log_softmax. */
#include "define.h"

enum { DOUT, OUT, AXIS, DX };

static const dp_arg_def gradient_args[] = {
    [DOUT] = INPUT("dout", "rank 1 or more"),
    [OUT] = INPUT("out", "as dout: the result of the forward operator"),
    [AXIS] = INT_OPTION("axis", -1, "as in the forward operator"),
    [DX] = OUTPUT("dx", "as dout", .may_alias = BIT(DOUT) | BIT(OUT)),
};

static dp_status gradient_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    outputs[DX] = dp_shaped_like(dout, dout->dtype);
    return dp_verdict(dp_expect_like("out", args[OUT].as.tensor, "dout", dout) &&
                      dp_expect_axis(args[AXIS].as.integer, dout));
}

typedef struct row_sum {
    double value;
    double error;
} row_sum;

static row_sum sum_row(const dp_tensor *dout, const dp_tensor *out, bool logarithm)
{
    double sum = 0;
    double magnitude = 0;
    for (int64_t i = 0; i < dout->shape[0]; i++) {
        const double term = dp_get(dout, i) * (logarithm ? 1 : dp_get(out, i));
        sum += term;
        magnitude += fabs(term);
    }
    return (row_sum){sum, magnitude * dp_sum_error(dout->shape[0])};
}

static double gradient(double dout, double out, row_sum sum, bool logarithm)
{
    return logarithm ? dout - exp(out) * sum.value : out * (dout - sum.value);
}

static double gradient_error(double dout, double out, row_sum sum, bool logarithm)
{
    if (!logarithm)
        return fabs(out) * (sum.error + 3 * F32_ROUNDING * (fabs(dout) + fabs(sum.value)));
    const double share = isfinite(out) ? dp_exp_error(out) : 0;
    return exp(out) * (sum.error + fabs(sum.value) * share) + 2 * F32_ROUNDING * fabs(dout);
}

static dp_status walk_rows(const dp_value *args, const dp_tensor *target, bool logarithm,
                           double (*element)(double, double, row_sum, bool))
{
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, target);
    const dp_tensor douts = dp_view_axis_last(args[DOUT].as.tensor, axis);
    const dp_tensor outs = dp_view_axis_last(args[OUT].as.tensor, axis);
    const dp_tensor targets = dp_view_axis_last(target, axis);
    for (int64_t row = 0; row < dp_count_axes(&douts, 0, douts.rank - 1); row++) {
        const dp_tensor dout = dp_view_row(&douts, row);
        const dp_tensor out = dp_view_row(&outs, row);
        const dp_tensor to = dp_view_row(&targets, row);
        const row_sum sum = sum_row(&dout, &out, logarithm);
        for (int64_t i = 0; i < to.shape[0]; i++)
            dp_set(&to, i, element(dp_get(&dout, i), dp_get(&out, i), sum, logarithm));
    }
    return DP_OK;
}

static dp_status plain_reference(const dp_call *call)
{
    return walk_rows(call->args, dp_call_tensor(call, DX), false, gradient);
}

static dp_status plain_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return walk_rows(args, &bounds[DX], false, gradient_error);
}

static const dp_op_case plain_cases[] = {
    CASE("small", "dout=[5,67] out=[5,67]:uniform(0,0.03)"),
    CASE("rows", "dout=[9,128] out=[9,128]:uniform(0,0.02)"),
    CASE("wide", "dout=[2,4096] out=[2,4096]:uniform(0,0.01) @dtypes(f32,bf16)"),
    CASE("first_axis", "dout=[37,40] out=[37,40]:uniform(0,0.1) axis=0"),
    CASE("middle_axis", "dout=[3,70,7] out=[3,70,7]:uniform(0,0.1) axis=-2"),
    CASE("long_first_axis", "dout=[1100,24] out=[1100,24]:uniform(0,0.01) axis=0 @dtypes(bf16)"),
    CASE("length_1", "dout=[7,1] out=[7,1]:values(1) dx:expect(0)"),
    CASE("vocabulary", "dout=[2,33000] out=[2,33000]:uniform(0,0.01) @dtypes(f16)"),
    CASE("no_rows", "dout=[0,8] out=[0,8]"),
    CASE("no_columns", "dout=[3,0] out=[3,0]"),
    CASE("known", "dout=[2]:values(1,0) out=[2]:values(0.25,0.75) dx:expect(0.1875,-0.1875)"),
    BENCHMARK("bandwidth", "dout=[{16384},4096] out=[{16384},4096]:uniform(0,0.0005)"),
};

const dp_op_def dp_def_softmax_bwd = {
    OPERATOR(softmax_bwd, gradient_args),
    .doc = "The gradient of `softmax`: dx = out·(dout − Σ dout·out), summed along `axis`.",
    .dtypes = dp_float_dtypes,
    .infer = gradient_infer,
    .reference = plain_reference,
    .compose = dp_compose_softmax_bwd,
    .tolerance = plain_tolerance,
    CASES(plain_cases),
};

static dp_status log_reference(const dp_call *call)
{
    return walk_rows(call->args, dp_call_tensor(call, DX), true, gradient);
}

static dp_status log_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return walk_rows(args, &bounds[DX], true, gradient_error);
}

static const dp_op_case log_cases[] = {
    CASE("small", "dout=[5,67] out=[5,67]:uniform(-8,-2)"),
    CASE("rows", "dout=[9,128] out=[9,128]:uniform(-8,-2)"),
    CASE("wide", "dout=[2,4096] out=[2,4096]:uniform(-12,-4) @dtypes(f32,bf16)"),
    CASE("first_axis", "dout=[37,40] out=[37,40]:uniform(-8,-2) axis=0"),
    CASE("middle_axis", "dout=[3,70,7] out=[3,70,7]:uniform(-8,-2) axis=-2"),
    CASE("long_first_axis", "dout=[1100,24] out=[1100,24]:uniform(-9,-4) axis=0 @dtypes(bf16)"),
    CASE("length_1", "dout=[7,1] out=[7,1]:values(0) dx:expect(0)"),
    CASE("vocabulary", "dout=[2,33001] out=[2,33001]:uniform(-14,-6) @dtypes(f16)"),
    CASE("no_rows", "dout=[0,8] out=[0,8]"),
    CASE("no_columns", "dout=[3,0] out=[3,0]"),
    CASE("masked", "dout=[2]:values(1,2) out=[2]:values(-inf,0) dx:expect(1,-1)"),
    BENCHMARK("bandwidth", "dout=[{16384},4096] out=[{16384},4096]:uniform(-12,-6)"),
};

const dp_op_def dp_def_log_softmax_bwd = {
    OPERATOR(log_softmax_bwd, gradient_args),
    .doc = "The gradient of `log_softmax`: dx = dout − exp(out)·Σ dout, summed along `axis`.",
    .dtypes = dp_float_dtypes,
    .infer = gradient_infer,
    .reference = log_reference,
    .compose = dp_compose_softmax_bwd,
    .tolerance = log_tolerance,
    CASES(log_cases),
};
