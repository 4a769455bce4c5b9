/* Elementwise operators of two tensors. They share their arguments and their shape rule. */
#include "define.h"

enum { X, Y, OUT };

static const dp_arg_def binary_args[] = {
    [X] = INPUT("x", "any shape"),
    [Y] = INPUT("y", "broadcasts with x"),
    [OUT] = OUTPUT("out", "the broadcast shape", .may_alias = BIT(X) | BIT(Y)),
};

static dp_status binary_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *y = args[Y].as.tensor;
    outputs[OUT].dtype = x->dtype;
    if (!dp_broadcast_shapes(x, y, 0, &outputs[OUT]))
        return dp_fail(
            DP_ERROR_INVALID_ARGUMENT, "x has shape %s and y has %s, which do not broadcast",
            dp_shape_format(x->rank, x->shape).text, dp_shape_format(y->rank, y->shape).text);
    return dp_verdict(dp_expect_same_dtype("y", y, "x", x));
}

static dp_status apply(const dp_call *call, double (*function)(double, double))
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const dp_tensor x = dp_view_broadcast(dp_call_tensor(call, X), out, 0);
    const dp_tensor y = dp_view_broadcast(dp_call_tensor(call, Y), out, 0);
    const int64_t count = dp_tensor_count(out);
    for (int64_t i = 0; i < count; i++)
        dp_set(out, i, function(dp_get(&x, i), dp_get(&y, i)));
    return DP_OK;
}

static double add(double x, double y)
{
    return x + y;
}

static dp_status add_reference(const dp_call *call)
{
    return apply(call, add);
}

static const dp_op_case add_cases[] = {
    CASE("small", "x=[5,67] y=[5,67]"),
    CASE("scalars", "x=[] y=[]"),
    CASE("scalar_y", "x=[4,33] y=[]"),
    CASE("row", "x=[7,256] y=[256]"),
    CASE("column", "x=[7,1] y=[7,129]"),
    CASE("outer", "x=[3,1,5,1] y=[4,1,9]"),
    CASE("rank_8", "x=[2,1,2,3,1,2,2,3] y=[3,2,1,2,2,1,3]"),
    CASE("empty", "x=[0,5] y=[1,5]"),
    CASE("long", "x=[3,40000] y=[3,40000]"),
    CASE("edges", "x=[2,1024]:edges y=[2,1024]:edges"),
    BENCHMARK("bandwidth", "x=[{8192},8192] y=[{8192},8192]"),
};

const dp_op_def dp_def_add = {
    OPERATOR(add, binary_args), .doc = "x + y.",  .dtypes = dp_float_dtypes, .infer = binary_infer,
    .reference = add_reference, CASES(add_cases),
};
