/* Reductions. */
#include "define.h"

enum { X, AXIS, KEEPDIMS, OUT };

static const dp_arg_def argmax_args[] = {
    [X] = INPUT("x", "not empty along what is searched"),
    [AXIS] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "axis",
                 "left out, all of x is searched in row-major order"),
    [KEEPDIMS] = BOOL_OPTION("keepdims", false, "searched axes stay, with length 1"),
    [OUT] = OUTPUT("out", "i64, x's shape without the searched axes"),
};

static dp_status argmax_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const bool flat = args[AXIS].kind == DP_VALUE_NONE;
    if (!flat && !dp_expect_axis(args[AXIS].as.integer, x))
        return DP_ERROR_INVALID_ARGUMENT;
    dp_tensor *out = &outputs[OUT];
    *out = (dp_tensor){.dtype = DP_I64};
    for (int32_t axis = 0; axis < x->rank; axis++) {
        const bool searched = flat || axis == dp_axis_index(args[AXIS].as.integer, x);
        if (searched && x->shape[axis] == 0)
            return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                           "x has shape %s, and an empty axis has no maximum",
                           dp_shape_format(x->rank, x->shape).text);
        if (!searched || args[KEEPDIMS].as.integer)
            out->shape[out->rank++] = searched ? 1 : x->shape[axis];
    }
    return DP_OK;
}

static int64_t find_largest(const dp_tensor *x, int64_t first, int64_t length)
{
    int64_t best = 0;
    double largest = dp_get(x, first);
    for (int64_t i = 1; i < length && !isnan(largest); i++) {
        const double value = dp_get(x, first + i);
        if (value > largest || isnan(value)) {
            largest = value;
            best = i;
        }
    }
    return best;
}

static dp_status argmax_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    dp_tensor x = *dp_call_tensor(call, X);
    int64_t length = dp_tensor_count(&x);
    if (call->args[AXIS].kind != DP_VALUE_NONE) {
        x = dp_view_axis_last(&x, dp_axis_index(call->args[AXIS].as.integer, &x));
        length = dp_last_length(&x);
    }
    for (int64_t row = 0; row < dp_tensor_count(out); row++)
        dp_set_int(out, row, find_largest(&x, row * length, length));
    return DP_OK;
}

const dp_op_def dp_def_argmax = {
    OPERATOR(16, "argmax", argmax_args),
    .doc = "The index of the first NaN, or else of the first of the largest values.",
    .dtypes = dp_float_dtypes,
    .infer = argmax_infer,
    .reference = argmax_reference,
};
