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

const dp_op_def dp_def_softmax = {
    OPERATOR(12, "softmax", softmax_args),
    .doc = "exp(x − max)/Σ exp(x − max) along `axis`. An element of −inf gives 0. A row that holds "
           "NaN or +inf, or nothing but −inf, gives NaN throughout.",
    .dtypes = dp_float_dtypes,
    .infer = softmax_infer,
    .reference = softmax_reference,
};
