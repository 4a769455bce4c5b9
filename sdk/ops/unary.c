/* Elementwise operators of one tensor. */
#include "activation.h"
#include "define.h"

static dp_status apply(const dp_tensor *x, const dp_tensor *out, double (*function)(double))
{
    const int64_t count = dp_tensor_count(x);
    for (int64_t i = 0; i < count; i++)
        dp_set(out, i, function(dp_get(x, i)));
    return DP_OK;
}

enum { GELU_X, GELU_APPROXIMATE, GELU_OUT };

static const char *const gelu_forms[] = {"none", "tanh", NULL};

static const dp_arg_def gelu_args[] = {
    [GELU_X] = INPUT("x", "any shape"),
    [GELU_APPROXIMATE] = CHOICE_OPTION("approximate", "gelu", gelu_forms, "how Φ is computed"),
    [GELU_OUT] = OUTPUT("out", "as x", .may_alias = BIT(GELU_X)),
};

static dp_status gelu_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[GELU_X].as.tensor;
    outputs[GELU_OUT] = dp_shaped_like(x, x->dtype);
    return DP_OK;
}

static dp_status gelu_reference(const dp_call *call)
{
    return apply(dp_call_tensor(call, GELU_X), dp_call_tensor(call, GELU_OUT),
                 call->args[GELU_APPROXIMATE].as.integer ? dp_gelu_tanh : dp_gelu);
}

static dp_status gelu_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *x = args[GELU_X].as.tensor;
    for (int64_t i = 0; i < dp_tensor_count(x); i++)
        dp_set(&bounds[GELU_OUT], i, dp_activation_error(dp_get(x, i)));
    return DP_OK;
}

static const dp_op_case gelu_cases[] = {
    CASE("small", "x=[5,67]:normal(0,2)"),
    CASE("tanh", "x=[5,67]:normal(0,2) approximate=tanh"),
    CASE("long", "x=[3,32768]:uniform(-12,12)"),
    CASE("long_tanh", "x=[3,32768]:uniform(-12,12) approximate=tanh"),
    CASE("far", "x=[8]:values(0,1e-3,-1e-3,40,-40,6e4,-6e4,100)"),
    CASE("far_tanh", "x=[8]:values(0,1e-3,-1e-3,40,-40,6e4,-6e4,100) approximate=tanh"),
    CASE("scalar", "x=[]"),
    CASE("empty", "x=[2,0]"),
    BENCHMARK("bandwidth", "x=[{8192},8192] approximate=tanh"),
};

const dp_op_def dp_def_gelu = {
    OPERATOR(gelu, gelu_args),
    .doc = "x·Φ(x), where Φ is the normal distribution function. With `tanh`, Φ(x) is "
           "(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2.",
    .dtypes = dp_float_dtypes,
    .infer = gelu_infer,
    .reference = gelu_reference,
    .tolerance = gelu_tolerance,
    CASES(gelu_cases),
};
