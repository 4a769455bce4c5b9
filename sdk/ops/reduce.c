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

static const dp_op_case argmax_cases[] = {
    CASE("small", "x=[5,67] axis=-1"),
    CASE("flat", "x=[3,5,41]"),
    CASE("flat_keepdims", "x=[4,9] keepdims=true"),
    CASE("first_axis", "x=[37,65] axis=0 keepdims=true"),
    CASE("middle_axis", "x=[3,130,8] axis=1"),
    CASE("scalar", "x=[] out:expect(0)"),
    CASE("length_1", "x=[7,1] axis=1 out:expect(0)"),
    CASE("many_rows", "x=[70000,2] axis=1"),
    CASE("vocabulary", "x=[2,50257] axis=-1"),
    CASE("longest_last", "x=[131072]:put(131071,131072,9) out:expect(131071)"),
    CASE("ties", "x=[6,1031]:integers(-3,3) axis=1"),
    CASE("far_ties", "x=[1,70001]:put(69000,69001,9):put(4100,4101,9):put(33000,33002,9) axis=1 "
                     "out:expect(4100)"),
    CASE("signed_zeros", "x=[3]:values(-1,-0.0,0) out:expect(1)"),
    CASE("all_negative", "x=[3,300]:uniform(-9,-1) axis=1"),
    CASE("all_minus_infinity", "x=[2,300]:values(-inf) axis=1 out:expect(0)"),
    CASE("first_nan",
         "x=[70001]:put(5,6,inf):put(4100,4102,nan):put(65000,65001,nan) out:expect(4100)"),
    CASE("no_rows", "x=[0,8] axis=1"),
    BENCHMARK("vocabulary_8b", "x=[1,{128256}] axis=-1"),
    BENCHMARK("bandwidth", "x=[{4096},16384] axis=-1"),
};

const dp_op_def dp_def_argmax = {
    OPERATOR(argmax, argmax_args),
    .doc = "The index of the first NaN, or else of the first of the largest values.",
    .dtypes = dp_float_dtypes,
    .infer = argmax_infer,
    .reference = argmax_reference,
    CASES(argmax_cases),
};
