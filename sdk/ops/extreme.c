/* max, min, any and all. */
#include "reduction.h"

enum { X = REDUCE_X, OUT = REDUCE_OUT };

static const dp_arg_def extreme_args[] = {
    REDUCTION_ARGS("not empty along what is reduced", "x's dtype"),
};

static dp_status extreme_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    return dp_verdict(dp_reduction_infer(args, x->dtype, outputs) == DP_OK &&
                      dp_expect_terms(x, dp_reduced_axes(args), "maximum or minimum"));
}

static dp_status move_extremes(const dp_call *call, int sign)
{
    const dp_terms terms = dp_reduction_terms(call->args);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t row = 0; row < dp_tensor_count(out); row++)
        dp_move(out, row, &terms.x, row * terms.length + dp_find_extreme(&terms, row, sign), 1);
    return DP_OK;
}

static dp_status max_reference(const dp_call *call)
{
    return move_extremes(call, 1);
}

static dp_status min_reference(const dp_call *call)
{
    return move_extremes(call, -1);
}

/* The value must be equal, but a zero may have either sign. */
static dp_status extreme_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)args, (void)dtype, (void)bounds;
    return DP_OK;
}

static const dp_op_case extreme_cases[] = {
    REDUCTION_CASES(":normal(50,20)", ":normal(50,20)"),
    FLAGGED_CASE(DP_CASE_EXACT, "edges", "x=[100,3]:edges axes=1"),
    FLAGGED_CASE(DP_CASE_EXACT, "edges_in_columns", "x=[3,104]:edges axes=0"),
    CASE("all_negative", "x=[3,300]:uniform(-99,-9) axes=1"),
    CASE("all_minus_infinity", "x=[2,100]:values(-inf) axes=1 out:expect(-inf) @dtypes(floats)"),
    CASE("all_infinity", "x=[2,100]:values(inf) axes=1 out:expect(inf) @dtypes(floats)"),
    CASE("nan_first", "x=[300]:put(0,1,nan) out:expect(nan) @dtypes(floats)"),
    BENCHMARK("rows", "x=[{16384},4096] axes=1"),
};

const dp_op_def dp_def_max = {
    OPERATOR(max, extreme_args),
    .doc = "The largest element along `axes`, or NaN if there is one. Of 0 and −0 it is either.",
    .flags = DP_OP_PRIMITIVE,
    .dtypes = dp_plain_dtypes,
    .infer = extreme_infer,
    .reference = max_reference,
    .tolerance = extreme_tolerance,
    CASES(extreme_cases),
};

const dp_op_def dp_def_min = {
    OPERATOR(min, extreme_args),
    .doc = "The smallest element along `axes`, or NaN if there is one. Of 0 and −0 it is either.",
    .dtypes = dp_plain_dtypes,
    .infer = extreme_infer,
    .reference = min_reference,
    .compose = dp_compose_reduction,
    .tolerance = extreme_tolerance,
    CASES(extreme_cases),
};

static const dp_arg_def truth_args[] = {
    REDUCTION_ARGS("whatever is not zero is true, NaN included", "bool"),
};

static dp_status truth_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_reduction_infer(args, DP_BOOL, outputs);
}

/* One term that is `decisive` makes the result so. */
static dp_status find_truth(const dp_call *call, bool decisive)
{
    const dp_terms terms = dp_reduction_terms(call->args);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t row = 0; row < dp_tensor_count(out); row++) {
        bool found = false;
        for (int64_t i = 0; i < terms.length && !found; i++)
            found = (dp_get(&terms.x, row * terms.length + i) != 0) == decisive;
        dp_set_int(out, row, found == decisive);
    }
    return DP_OK;
}

static dp_status any_reference(const dp_call *call)
{
    return find_truth(call, true);
}

static dp_status all_reference(const dp_call *call)
{
    return find_truth(call, false);
}

/* `rare` decides a result, and `usual` does not. */
#define TRUTH_CASES(usual, rare)                                                                   \
    CASE("small", "x=[5,67]:values(" usual "):put(66,68," rare "):put(300,301," rare ") axes=-1"), \
        CASE("aligned_rows", "x=[7,272]:values(" usual "):put(543,545," rare ") axes=1"),          \
        CASE("first_axis", "x=[37,48]:values(" usual "):put(5,6," rare "):put(1775,1776," rare     \
                           ") axes=0 keepdims=true"),                                              \
        CASE("alternate_axes", "x=[2,9,2,8]:integers(0,1) axes=0,2"),                              \
        CASE("no_axes", "x=[3,5]:integers(0,1) axes="), CASE("scalar", "x=[]"),                    \
        CASE("no_rows", "x=[0,8] axes=1"), CASE("no_terms", "x=[2,0,4] axes=1"),                   \
        CASE("edges", "x=[300,1]:edges axes=1"),                                                   \
        CASE("minus_zero", "x=[2,64]:values(-0.0) axes=1 out:expect(0) @dtypes(floats)"),          \
        CASE("nan", "x=[2,64]:values(nan) axes=1 out:expect(1) @dtypes(floats)"),                  \
        CASE("long_rows",                                                                          \
             "x=[2,70000]:values(" usual "):put(69999,70000," rare ") axes=1 @dtypes(bool,f32)"),  \
        CASE("long_columns",                                                                       \
             "x=[1801,48]:values(" usual "):put(86400,86403," rare ") axes=0 @dtypes(bool)"),      \
        BENCHMARK("rows", "x=[{16384},4096]:values(" usual ") axes=1")

static const dp_op_case any_cases[] = {TRUTH_CASES("0", "2")};
static const dp_op_case all_cases[] = {TRUTH_CASES("2", "0")};

const dp_op_def dp_def_any = {
    OPERATOR(any, truth_args),
    .doc = "Whether some element along `axes` is true; false if there are none.",
    .dtypes = dp_plain_dtypes,
    .infer = truth_infer,
    .reference = any_reference,
    .compose = dp_compose_reduction,
    CASES(any_cases),
};

const dp_op_def dp_def_all = {
    OPERATOR(all, truth_args),
    .doc = "Whether every element along `axes` is true; true if there are none.",
    .dtypes = dp_plain_dtypes,
    .infer = truth_infer,
    .reference = all_reference,
    .compose = dp_compose_reduction,
    CASES(all_cases),
};
