/* full, which the core also uses to make a tensor of a number. */
#include "define.h"

enum { VALUE, LENGTHS, DTYPE, OUT };

static const dp_arg_def full_args[] = {
    [VALUE] = SCALAR("value", "every element"),
    [LENGTHS] = ARG(DP_VALUE_INTS, 0, "shape", "of the result"),
    [DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "of the result"),
    [OUT] = OUTPUT("out", "`shape`, in `dtype`"),
};

static dp_status full_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(
        dp_expect_shape_attribute(&args[LENGTHS], (dp_dtype)args[DTYPE].as.integer, &outputs[OUT]));
}

static dp_status full_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const dp_value *value = &call->args[VALUE];
    const int64_t count = dp_tensor_count(out);
    for (int64_t i = 0; i < count; i++) {
        if (value->kind == DP_VALUE_FLOAT)
            dp_set(out, i, value->as.real);
        else
            dp_set_int(out, i, value->as.integer);
    }
    return DP_OK;
}

static const dp_op_case full_cases[] = {
    CASE("small", "value=1 shape=5,67 out:expect(1)"),
    CASE("zeros", "value=0 shape=3,4,128 out:expect(0)"),
    CASE("scalar", "value=1 shape="),
    CASE("empty", "value=1 shape=3,0"),
    CASE("fraction", "value=-0.1 shape=33 @dtypes(floats,f8e4m3,f8e5m2)"),
    CASE("nan", "value=nan shape=33 @dtypes(floats)"),
    CASE("negative", "value=-77 shape=2,33 out:expect(-77) @dtypes(i8,i16,i32,i64)"),
    CASE("past_2_53", "value=9007199254740993 shape=9 @dtypes(i64)"),
    CASE("long", "value=3 shape=3,40001 @dtypes(bf16)"),
    BENCHMARK("bandwidth", "value=1 shape={8192},8192"),
};

const dp_op_def dp_def_full = {
    OPERATOR(full, full_args),   .doc = "A tensor of one value.", .dtype_arg = DTYPE,
    .flags = DP_OP_PRIMITIVE,    .dtypes = dp_all_dtypes,         .infer = full_infer,
    .reference = full_reference, .compose = dp_compose_fill,      CASES(full_cases),
};
