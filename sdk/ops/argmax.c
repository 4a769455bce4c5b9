/* argmax and argmin. */
#include "reduction.h"

enum { X, AXIS, KEEPDIMS, OUT };

static const dp_arg_def search_args[] = {
    [X] = INPUT("x", "not empty along what is searched"),
    [AXIS] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "axis",
                 "left out, all of x is searched in row-major order"),
    [KEEPDIMS] = BOOL_OPTION("keepdims", false, "searched axes stay, with length 1"),
    [OUT] = OUTPUT("out", "i64, x's shape without the searched axes"),
};

static uint32_t searched_axes(const dp_value *args)
{
    const dp_tensor *x = args[X].as.tensor;
    return args[AXIS].kind == DP_VALUE_NONE ? BIT(x->rank) - 1
                                            : BIT(dp_axis_index(args[AXIS].as.integer, x));
}

static dp_status search_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    if (args[AXIS].kind != DP_VALUE_NONE && !dp_expect_axis(args[AXIS].as.integer, x))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = (dp_tensor){.dtype = DP_I64};
    dp_reduced_shape(x, searched_axes(args), args[KEEPDIMS].as.integer, &outputs[OUT]);
    return dp_verdict(dp_expect_terms(x, searched_axes(args), "maximum or minimum"));
}

static dp_status search(const dp_call *call, int sign)
{
    const dp_terms terms = dp_view_terms(dp_call_tensor(call, X), searched_axes(call->args));
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t row = 0; row < dp_tensor_count(out); row++)
        dp_set_int(out, row, dp_find_extreme(&terms, row, sign));
    return DP_OK;
}

static dp_status argmax_reference(const dp_call *call)
{
    return search(call, 1);
}

static dp_status argmin_reference(const dp_call *call)
{
    return search(call, -1);
}

/* `wins` is the sign of the numbers that are sought, and `loses` the other. */
#define SEARCH_CASES(wins, loses)                                                                  \
    CASE("small", "x=[5,67]:normal(50,20) axis=-1"), CASE("flat", "x=[3,5,41]:normal(50,20)"),     \
        CASE("flat_keepdims", "x=[4,9] keepdims=true"),                                            \
        CASE("first_axis", "x=[37,40]:normal(50,20) axis=0 keepdims=true"),                        \
        CASE("middle_axis", "x=[3,50,9] axis=1"), CASE("scalar", "x=[] out:expect(0)"),            \
        CASE("length_1", "x=[7,1] axis=1 out:expect(0)"), CASE("edges", "x=[100,3]:edges axis=1"), \
        CASE("many_rows", "x=[66000,2] axis=1 @dtypes(f32)"),                                      \
        CASE("vocabulary", "x=[2,50257] axis=-1 @dtypes(bf16)"),                                   \
        CASE("long_columns", "x=[1801,40]:integers(-99,99) axis=0 @dtypes(f16,i32)"),              \
        CASE("longest_last",                                                                       \
             "x=[131072]:put(131071,131072," wins "9) out:expect(131071) @dtypes(bf16)"),          \
        CASE("packed_columns", "x=[37,48]:integers(0,40) axis=0"),                                 \
        CASE("edges_in_columns", "x=[5,112]:edges axis=0"),                                        \
        CASE("long_narrow_columns", "x=[1801,32]:integers(-120,120) axis=0 @dtypes(i8,i16)"),      \
        CASE("long_narrow_row",                                                                    \
             "x=[140001]:put(139000,139002," wins "99) out:expect(139000) @dtypes(i8,i16)"),       \
        CASE("ties", "x=[2,1032]:integers(-3,3) axis=1"),                                          \
        CASE("far_ties",                                                                           \
             "x=[1,70001]:put(69000,69001," wins "9):put(4100,4101," wins                          \
             "9):put(33000,33002," wins "9) axis=1 out:expect(4100) @dtypes(f32,i64)"),            \
        CASE("signed_zeros",                                                                       \
             "x=[3]:values(" loses "1," loses "0.0," wins "0.0) out:expect(1) @dtypes(floats)"),   \
        CASE("one_sign", "x=[3,300]:normal(" loses "50,9) axis=1"),                                \
        CASE("all_worst", "x=[2,304]:values(" loses "inf) axis=1 out:expect(0)"),                  \
        CASE("first_nan",                                                                          \
             "x=[70001]:put(5,6," wins                                                             \
             "inf):put(4100,4102,nan):put(65000,65001,nan) out:expect(4100) @dtypes(f32,f16)"),    \
        CASE("no_rows", "x=[0,8] axis=1"), BENCHMARK("bandwidth", "x=[{4096},16384] axis=-1")

static const dp_op_case argmax_cases[] = {
    SEARCH_CASES("", "-"),
    BENCHMARK("vocabulary_8b", "x=[1,{128256}] axis=-1"),
};

static const dp_op_case argmin_cases[] = {SEARCH_CASES("-", "")};

const dp_op_def dp_def_argmax = {
    OPERATOR(argmax, search_args),
    .doc = "The index of the first NaN, or else of the first of the largest values.",
    .dtypes = dp_plain_dtypes,
    .infer = search_infer,
    .reference = argmax_reference,
    .compose = dp_compose_search,
    CASES(argmax_cases),
};

const dp_op_def dp_def_argmin = {
    OPERATOR(argmin, search_args),
    .doc = "The index of the first NaN, or else of the first of the smallest values.",
    .dtypes = dp_plain_dtypes,
    .infer = search_infer,
    .reference = argmin_reference,
    .compose = dp_compose_search,
    CASES(argmin_cases),
};
