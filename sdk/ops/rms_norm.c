/* rms_norm and add_rms_norm. */
#include "define.h"

typedef struct norm {
    const dp_tensor *x;
    const dp_tensor *residual; /* NULL together with sum */
    const dp_tensor *weight;
    double eps;
    const dp_tensor *out;
    const dp_tensor *sum;
} norm;

static dp_status check(norm of)
{
    return dp_verdict(dp_expect_rank("x", of.x, 1, DP_MAX_RANK) &&
                      dp_expect_like("residual", of.residual, "x", of.x) &&
                      dp_expect_row_of_x("weight", of.weight, of.x) && dp_expect_epsilon(of.eps));
}

static double summed(const norm *of, int64_t index)
{
    return dp_get(of->x, index) + dp_get_or(of->residual, index, -0.0);
}

static dp_status normalise(norm of)
{
    const int64_t length = dp_last_length(of.x);
    for (int64_t first = 0; first < dp_tensor_count(of.x); first += length) {
        double squares = 0;
        for (int64_t i = 0; i < length; i++) {
            const double value = summed(&of, first + i);
            squares += value * value;
        }
        const double root = sqrt(squares / (double)length + of.eps);
        for (int64_t i = 0; i < length; i++) {
            const double value = summed(&of, first + i);
            dp_set(of.out, first + i, value / root * dp_get_or(of.weight, i, 1));
            dp_set(of.sum, first + i, value);
        }
    }
    return DP_OK;
}

static dp_status bound_norm(const dp_tensor *out, const dp_tensor *bound)
{
    const double share = dp_sum_error(dp_last_length(out)) + 8 * F32_ROUNDING;
    for (int64_t i = 0; i < dp_tensor_count(out); i++)
        dp_allow_share(bound, out, i, share);
    return DP_OK;
}

enum { PLAIN_X, PLAIN_WEIGHT, PLAIN_EPS, PLAIN_OUT };

static const dp_arg_def plain_args[] = {
    [PLAIN_X] = INPUT("x", "[..., N]"),
    [PLAIN_WEIGHT] = OPTIONAL_INPUT("weight", "[N]"),
    [PLAIN_EPS] = FLOAT_OPTION("eps", 1e-6, "not negative"),
    [PLAIN_OUT] = OUTPUT("out", "as x", .may_alias = BIT(PLAIN_X)),
};

static norm plain_norm(const dp_value *args)
{
    return (norm){.x = args[PLAIN_X].as.tensor,
                  .weight = args[PLAIN_WEIGHT].as.tensor,
                  .eps = args[PLAIN_EPS].as.real,
                  .out = args[PLAIN_OUT].as.tensor};
}

static dp_status plain_infer(const dp_value *args, dp_tensor *outputs)
{
    const norm of = plain_norm(args);
    outputs[PLAIN_OUT] = dp_shaped_like(of.x, of.x->dtype);
    return check(of);
}

static dp_status plain_reference(const dp_call *call)
{
    return normalise(plain_norm(call->args));
}

static dp_status plain_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return bound_norm(args[PLAIN_OUT].as.tensor, &bounds[PLAIN_OUT]);
}

static const dp_op_case plain_cases[] = {
    CASE("small", "x=[5,67] weight=[67]"),
    CASE("bare", "x=[2,3,576]"),
    CASE("decode", "x=[1,4096] weight=[4096] eps=1e-5"),
    CASE("rows", "x=[9,8192] weight=[8192]"),
    CASE("wide_rows", "x=[140,4096] weight=[4096] @dtypes(bf16)"),
    CASE("length_1", "x=[7,1] weight=[1]"),
    CASE("many_rows", "x=[70000,2]"),
    CASE("long", "x=[2,20001] weight=[20001]"),
    CASE("longest", "x=[1,131072]"),
    CASE("small_values", "x=[3,128]:normal(0,1e-3)"),
    CASE("large_values", "x=[3,256]:uniform(-6e4,6e4)"),
    CASE("zeros", "x=[2,16]:values(0) out:expect(0)"),
    CASE("no_rows", "x=[0,8] weight=[8]"),
    CASE("no_columns", "x=[3,0]"),
    CASE("known_columns",
         "x=[2,2]:values(3,4,6,8):strides(3,1) out:expect(0.8485,1.1314):within(5e-5)"),
    CASE("known_odd_offset", "x=[3584]:values(1):offset(1) out:expect(1)"),
    BENCHMARK("bandwidth", "x=[{16384},4096] weight=[4096]"),
};

const dp_op_def dp_def_rms_norm = {
    OPERATOR(rms_norm, plain_args), .doc = "x/√(mean(x²) + eps)·weight, over the last axis.",
    .dtypes = dp_float_dtypes,      .infer = plain_infer,
    .reference = plain_reference,   .compose = dp_compose_rms_norm,
    .tolerance = plain_tolerance,   CASES(plain_cases),
};

enum { X, RESIDUAL, WEIGHT, EPS, OUT, SUM };

static const dp_arg_def added_args[] = {
    [X] = INPUT("x", "[..., N]"),
    [RESIDUAL] = INPUT("residual", "as x"),
    [WEIGHT] = OPTIONAL_INPUT("weight", "[N]"),
    [EPS] = FLOAT_OPTION("eps", 1e-6, "not negative"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X) | BIT(RESIDUAL)),
    [SUM] = OUTPUT("sum", "as x", .may_alias = BIT(X) | BIT(RESIDUAL)),
};

static norm added_norm(const dp_value *args)
{
    return (norm){args[X].as.tensor, args[RESIDUAL].as.tensor, args[WEIGHT].as.tensor,
                  args[EPS].as.real, args[OUT].as.tensor,      args[SUM].as.tensor};
}

static dp_status added_infer(const dp_value *args, dp_tensor *outputs)
{
    const norm of = added_norm(args);
    outputs[OUT] = outputs[SUM] = dp_shaped_like(of.x, of.x->dtype);
    return check(of);
}

static dp_status added_reference(const dp_call *call)
{
    return normalise(added_norm(call->args));
}

static dp_status added_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return bound_norm(args[OUT].as.tensor, &bounds[OUT]);
}

static const dp_op_case added_cases[] = {
    CASE("small", "x=[5,67] residual=[5,67] weight=[67]"),
    CASE("bare", "x=[2,3,576] residual=[2,3,576] eps=0.1"),
    CASE("decode", "x=[1,4096] residual=[1,4096]:normal(0,30) weight=[4096] eps=1e-5"),
    CASE("rows", "x=[5,8192] residual=[5,8192] weight=[8192]"),
    CASE("wide_rows", "x=[140,4096] residual=[140,4096] weight=[4096] @dtypes(bf16)"),
    CASE("length_1", "x=[7,1] residual=[7,1]"),
    CASE("many_rows", "x=[1031,24] residual=[1031,24]"),
    CASE("long", "x=[2,20001] residual=[2,20001] weight=[20001]"),
    CASE("longest", "x=[1,131072] residual=[1,131072]"),
    CASE("no_rows", "x=[0,8] residual=[0,8] weight=[8]"),
    BENCHMARK("bandwidth", "x=[{16384},4096] residual=[{16384},4096] weight=[4096]"),
};

const dp_op_def dp_def_add_rms_norm = {
    OPERATOR(add_rms_norm, added_args),
    .doc = "sum = x + residual, and out is `rms_norm` of that sum before it is rounded.",
    .dtypes = dp_float_dtypes,
    .infer = added_infer,
    .reference = added_reference,
    .compose = dp_compose_add_rms_norm,
    .tolerance = added_tolerance,
    CASES(added_cases),
};
