/* layer_norm. */
#include "define.h"
#include "moments.h"

enum { X, WEIGHT, BIAS, EPS, AXIS, OUT, MEAN, VARIANCE };

static const dp_arg_def layer_norm_args[] = {
    [X] = INPUT("x", "rank 1 or more"),
    [WEIGHT] = OPTIONAL_INPUT("weight", "x.shape[axis:], in x's dtype or f32"),
    [BIAS] = OPTIONAL_INPUT("bias", "x.shape[axis:], in x's dtype or f32, the same as weight"),
    [EPS] = FLOAT_OPTION("eps", 1e-5, "not negative"),
    [AXIS] = INT_OPTION("axis", -1, "the first axis that is normalised"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
    [MEAN] = OPTIONAL_OUTPUT("mean", "f32, x.shape[:axis]"),
    [VARIANCE] = OPTIONAL_OUTPUT("variance", "f32, x.shape[:axis]; biased, and without eps"),
};

static bool expect_parameter(const char *name, const dp_tensor *tensor, const dp_tensor *x,
                             int32_t axis)
{
    return dp_expect_dtype(name, tensor, x->dtype, DP_F32) &&
           dp_expect_shape(name, tensor, x->rank - axis, x->shape + axis,
                           "the axes of x that are normalised");
}

static dp_status layer_norm_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *weight = args[WEIGHT].as.tensor;
    const dp_tensor *bias = args[BIAS].as.tensor;
    if (!dp_expect_axis(args[AXIS].as.integer, x))
        return DP_ERROR_INVALID_ARGUMENT;
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, x);
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    outputs[MEAN] = outputs[VARIANCE] = dp_tensor_make(NULL, DP_F32, axis, x->shape);
    return dp_verdict(expect_parameter("weight", weight, x, axis) &&
                      expect_parameter("bias", bias, x, axis) &&
                      dp_expect_same_dtype("bias", bias, "weight", weight) &&
                      dp_expect_epsilon(args[EPS].as.real));
}

static dp_status layer_norm_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const int32_t axis = dp_axis_index(call->args[AXIS].as.integer, x);
    const int64_t length = dp_count_axes(x, axis, x->rank);
    for (int64_t row = 0; row < dp_count_axes(x, 0, axis); row++) {
        const dp_moments of_row = dp_measure(x, row * length, length);
        const double spread = sqrt(of_row.variance + call->args[EPS].as.real);
        for (int64_t i = 0; i < length; i++) {
            const double normal = (dp_get(x, row * length + i) - of_row.mean) / spread;
            dp_set(dp_call_tensor(call, OUT), row * length + i,
                   normal * dp_get_or(dp_call_tensor(call, WEIGHT), i, 1) +
                       dp_get_or(dp_call_tensor(call, BIAS), i, 0));
        }
        dp_set(dp_call_tensor(call, MEAN), row, of_row.mean);
        dp_set(dp_call_tensor(call, VARIANCE), row, of_row.variance);
    }
    return DP_OK;
}

static dp_status layer_norm_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *x = args[X].as.tensor;
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, x);
    const int64_t length = dp_count_axes(x, axis, x->rank);
    for (int64_t row = 0; row < dp_count_axes(x, 0, axis); row++) {
        const dp_moments of_row = dp_measure(x, row * length, length);
        const dp_moments error = dp_moments_error(of_row, length);
        const double spread = sqrt(of_row.variance + args[EPS].as.real);
        const double share = error.variance / (2 * spread * spread) + 8 * F32_ROUNDING;
        for (int64_t i = 0; i < length; i++) {
            const double centred = fabs(dp_get(x, row * length + i) - of_row.mean);
            const double weight = fabs(dp_get_or(args[WEIGHT].as.tensor, i, 1));
            const double bias = fabs(dp_get_or(args[BIAS].as.tensor, i, 0));
            dp_set(&bounds[OUT], row * length + i,
                   (error.mean + centred * share) / spread * weight + 4 * F32_ROUNDING * bias);
        }
        dp_set(args[MEAN].as.tensor ? &bounds[MEAN] : NULL, row, error.mean);
        dp_set(args[VARIANCE].as.tensor ? &bounds[VARIANCE] : NULL, row, error.variance);
    }
    return DP_OK;
}

static const dp_op_case layer_norm_cases[] = {
    CASE("small", "x=[5,67] weight=[67] bias=[67] mean variance"),
    CASE("bare", "x=[3,768]"),
    CASE("weight_only", "x=[4,1031] weight=f32[1031] variance"),
    CASE("bias_only", "x=[2,3,64] bias=[64] eps=0.1 mean"),
    CASE("f32_parameters", "x=[9,4096] weight=f32[4096] bias=f32[4096] mean variance"),
    CASE("two_axes", "x=[3,5,24] weight=[5,24] bias=[5,24] axis=1 mean variance"),
    CASE("all_axes", "x=[3,4,5] weight=[3,4,5] axis=-3 mean variance"),
    CASE("length_1", "x=[7,1] weight=[1] bias=[1] mean variance"),
    CASE("many_rows", "x=[70000,3]"),
    CASE("long", "x=[2,20001] weight=[20001] bias=[20001]"),
    CASE("longest", "x=[1,131072] mean variance"),
    CASE("large_mean", "x=[4,1024]:normal(10000,1) mean variance @dtypes(f32)"),
    CASE("large_mean_long", "x=[2,20000]:normal(3000,1) mean variance @dtypes(f32)"),
    CASE("large_mean_narrow", "x=[4,1031]:normal(200,1) mean variance"),
    CASE("large_values", "x=[3,256]:uniform(-6e4,6e4) variance"),
    CASE("no_rows", "x=[0,8] weight=[8] mean"),
    CASE("no_columns", "x=[3,0] mean:expect(nan) variance:expect(nan)"),
    CASE("known", "x=[4]:ramp(40000,1) out:expect(-1.34164,-0.44721,0.44721,1.34164) @dtypes(f32)"),
    BENCHMARK("bandwidth", "x=[{16384},4096] weight=[4096] bias=[4096]"),
};

const dp_op_def dp_def_layer_norm = {
    OPERATOR(layer_norm, layer_norm_args),
    .doc = "(x − mean)/√(variance + eps)·weight + bias, over `axis` and all later axes. Where the "
           "mean is far larger than the spread, its error is that of a few f32 roundings of x.",
    .dtypes = dp_float_dtypes,
    .infer = layer_norm_infer,
    .reference = layer_norm_reference,
    .compose = dp_compose_layer_norm,
    .tolerance = layer_norm_tolerance,
    CASES(layer_norm_cases),
};
