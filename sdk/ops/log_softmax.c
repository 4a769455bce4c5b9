/* log_softmax. */
#include "log_softmax.h"

#include "define.h"

dp_normaliser dp_normaliser_of(const dp_tensor *row)
{
    const int64_t length = row->shape[0];
    double largest = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < length; i++)
        largest = fmax(largest, dp_get(row, i));
    for (int64_t i = 0; i < length; i++)
        sum += exp(dp_get(row, i) - largest);
    /* The terms that matter are within log(length) of the largest. */
    const double exponent = fabs(largest) + log((double)length);
    return (dp_normaliser){largest, log(sum), dp_exp_error(exponent) + dp_sum_error(length)};
}

enum { X, AXIS, OUT };

static const dp_arg_def log_softmax_args[] = {
    [X] = INPUT("x", "rank 1 or more"),
    [AXIS] = INT_OPTION("axis", -1, "the axis whose exponentials sum to 1"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static dp_status log_softmax_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(dp_expect_axis(args[AXIS].as.integer, x));
}

/* Writes the result to `target`, or with `bounding` its tolerance. */
static dp_status walk_rows(const dp_value *args, const dp_tensor *target, bool bounding)
{
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, target);
    const dp_tensor x = dp_view_axis_last(args[X].as.tensor, axis);
    const dp_tensor out = dp_view_axis_last(target, axis);
    for (int64_t row = 0; row < dp_count_axes(&x, 0, x.rank - 1); row++) {
        const dp_tensor from = dp_view_row(&x, row);
        const dp_tensor to = dp_view_row(&out, row);
        const dp_normaliser by = dp_normaliser_of(&from);
        for (int64_t i = 0; i < from.shape[0]; i++) {
            const double value = dp_get(&from, i) - by.largest - by.log_sum;
            dp_set(&to, i, bounding ? by.error + 3 * F32_ROUNDING * fabs(value) : value);
        }
    }
    return DP_OK;
}

static dp_status log_softmax_reference(const dp_call *call)
{
    return walk_rows(call->args, dp_call_tensor(call, OUT), false);
}

static dp_status log_softmax_tolerance(const dp_value *args, dp_dtype dtype,
                                       const dp_tensor *bounds)
{
    (void)dtype;
    return walk_rows(args, &bounds[OUT], true);
}

static const dp_op_case log_softmax_cases[] = {
    CASE("small", "x=[5,67]:normal(0,3)"),
    CASE("rows", "x=[9,128]:normal(0,3)"),
    CASE("wide", "x=[2,4096]:normal(0,3) @dtypes(f32,bf16)"),
    CASE("first_axis", "x=[37,40] axis=0"),
    CASE("middle_axis", "x=[3,70,7] axis=-2"),
    CASE("long_first_axis", "x=[1100,24] axis=0 @dtypes(bf16)"),
    CASE("length_1", "x=[7,1] out:expect(0)"),
    CASE("vocabulary", "x=[2,33001]:normal(0,3) @dtypes(f16)"),
    CASE("large_logits", "x=[4,259]:normal(1000,8)"),
    CASE("far_apart", "x=[3]:values(0,-200,-32768) out:expect(0,-200,-32768)"),
    CASE("masked_start", "x=[2,700]:put(0,650,-inf):put(701,1400,-inf)"),
    CASE("masked_row", "x=[3,40]:put(80,120,-inf) out:expect(nan):from(80)"),
    CASE("no_rows", "x=[0,8]"),
    CASE("no_columns", "x=[3,0]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[3,32768] @rows(65600) @dtypes(bf16)"),
    BENCHMARK("bandwidth", "x=[{16384},4096]"),
};

const dp_op_def dp_def_log_softmax = {
    OPERATOR(log_softmax, log_softmax_args),
    .doc = "x − max − log Σ exp(x − max) along `axis`. An element of −inf stays −inf. A row that "
           "holds NaN or +inf, or nothing but −inf, gives NaN throughout.",
    .dtypes = dp_float_dtypes,
    .infer = log_softmax_infer,
    .reference = log_softmax_reference,
    .compose = dp_compose_softmax,
    .tolerance = log_softmax_tolerance,
    CASES(log_softmax_cases),
};
