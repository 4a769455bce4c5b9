/* softmax. */
#include "define.h"

enum { X, AXIS, OUT };

static const dp_arg_def softmax_args[] = {
    [X] = INPUT("x", "rank 1 or more"),
    [AXIS] = INT_OPTION("axis", -1, "the axis that sums to 1"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static dp_status softmax_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(dp_expect_axis(args[AXIS].as.integer, x));
}

static dp_status softmax_reference(const dp_call *call)
{
    const int32_t axis = dp_axis_index(call->args[AXIS].as.integer, dp_call_tensor(call, X));
    const dp_tensor x = dp_view_axis_last(dp_call_tensor(call, X), axis);
    const dp_tensor out = dp_view_axis_last(dp_call_tensor(call, OUT), axis);
    const int64_t length = dp_last_length(&x);
    for (int64_t first = 0; first < dp_tensor_count(&x); first += length) {
        double largest = -INFINITY;
        double sum = 0;
        for (int64_t i = first; i < first + length; i++)
            largest = fmax(largest, dp_get(&x, i));
        for (int64_t i = first; i < first + length; i++)
            sum += exp(dp_get(&x, i) - largest);
        for (int64_t i = first; i < first + length; i++)
            dp_set(&out, i, exp(dp_get(&x, i) - largest) / sum);
    }
    return DP_OK;
}

/* A fast exp may scale x and the maximum by log2(e) before it subtracts them. */
static dp_status softmax_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *out = args[OUT].as.tensor;
    const int64_t length = out->shape[dp_axis_index(args[AXIS].as.integer, out)];
    for (int64_t i = 0; i < dp_tensor_count(out); i++) {
        const double exponent = fabs(log(dp_get(out, i))) + fabs(dp_get(args[X].as.tensor, i));
        dp_allow_share(&bounds[OUT], out, i, dp_exp_error(exponent) + 2 * dp_sum_error(length));
    }
    return DP_OK;
}

static const dp_op_case softmax_cases[] = {
    CASE("small", "x=[5,67]:normal(0,3)"),
    CASE("rows", "x=[9,1024]:normal(0,3)"),
    CASE("first_axis", "x=[37,65] axis=0"),
    CASE("middle_axis", "x=[3,130,8] axis=-2"),
    CASE("length_1", "x=[7,1]"),
    CASE("many_rows", "x=[70000,2]"),
    CASE("vocabulary", "x=[2,50257]:normal(0,3)"),
    CASE("longest", "x=[1,131072]"),
    CASE("large_logits", "x=[4,259]:normal(1000,8)"),
    CASE("very_negative", "x=[2,100]:normal(-30000,20)"),
    CASE("masked_start", "x=[2,5000]:put(0,4500,-inf):put(5001,10000,-inf)"),
    CASE("masked_row", "x=[3,40]:put(80,120,-inf) out:expect(nan):from(80)"),
    CASE("no_rows", "x=[0,8]"),
    CASE("no_columns", "x=[3,0]"),
    BENCHMARK("bandwidth", "x=[{16384},4096]"),
};

const dp_op_def dp_def_softmax = {
    OPERATOR(softmax, softmax_args),
    .doc = "exp(x − max)/Σ exp(x − max) along `axis`. An element of −inf gives 0. A row that holds "
           "NaN or +inf, or nothing but −inf, gives NaN throughout.",
    .dtypes = dp_float_dtypes,
    .infer = softmax_infer,
    .reference = softmax_reference,
    .compose = dp_compose_softmax,
    .tolerance = softmax_tolerance,
    CASES(softmax_cases),
};
