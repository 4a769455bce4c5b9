/* Operators whose results are as long as their data says: masked_select and nonzero. */
#include "define.h"

enum { X, MASK, SELECTED, SELECTED_COUNT };

static const dp_arg_def select_args[] = {
    [X] = INPUT("x", "any shape"),
    [MASK] = INPUT("mask", "bool; broadcasts with x"),
    [SELECTED] = OUTPUT("out", "[n], for the n elements of the broadcast shape"),
    [SELECTED_COUNT] = OUTPUT("count", "i64 []: how many were selected"),
};

static bool find_shape(const dp_value *args, dp_tensor *out_shape)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *mask = args[MASK].as.tensor;
    return dp_broadcast_shapes(x, mask, 0, out_shape) ||
           dp_refuse("x has shape %s and mask has %s, which do not broadcast",
                     dp_shape_format(x->rank, x->shape).text,
                     dp_shape_format(mask->rank, mask->shape).text);
}

static dp_status select_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_tensor both = {0};
    int64_t count = 1;
    if (!dp_expect_dtype("mask", args[MASK].as.tensor, DP_BOOL, DP_BOOL) ||
        !find_shape(args, &both))
        return DP_ERROR_INVALID_ARGUMENT;
    for (int32_t axis = 0; axis < both.rank; axis++)
        if (__builtin_mul_overflow(count, both.shape[axis], &count))
            return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the size of out overflows");
    outputs[SELECTED] = dp_tensor_make(NULL, args[X].as.tensor->dtype, SHAPE(count));
    outputs[SELECTED_COUNT] = (dp_tensor){.dtype = DP_I64};
    return DP_OK;
}

static dp_status select_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, SELECTED);
    dp_tensor both = {0};
    if (!find_shape(call->args, &both))
        return DP_ERROR_INVALID_ARGUMENT;
    const dp_tensor x = dp_view_broadcast(dp_call_tensor(call, X), &both, 0);
    const dp_tensor mask = dp_view_broadcast(dp_call_tensor(call, MASK), &both, 0);
    int64_t found = 0;
    for (int64_t i = 0; i < out->shape[0]; i++)
        if (dp_get_int(&mask, i))
            dp_move(out, found++, &x, i, 1);
    dp_set_int(dp_call_tensor(call, SELECTED_COUNT), 0, found);
    for (int64_t i = found; i < out->shape[0]; i++)
        dp_set(out, i, 0);
    return DP_OK;
}

static const dp_op_case select_cases[] = {
    CASE("small", "x=[5,67]:edges mask=bool[5,67]:integers(0,1)"),
    CASE("known", "x=[4]:ramp(1,1) mask=bool[4]:values(0,1,0,1) out:expect(2,4,0,0) "
                  "count:expect(2) @dtypes(i16)"),
    CASE("rows", "x=[7,48]:edges mask=bool[7,1]:integers(0,1)"),
    CASE("both_broadcast", "x=[3,1,9] mask=bool[5,1]:integers(0,1) @dtypes(f32,u8)"),
    CASE("scalar", "x=[] mask=bool[]:values(1) count:expect(1)"),
    CASE("empty", "x=[3,0] mask=bool[1]:values(1) count:expect(0)"),
    CASE("none", "x=[130] mask=bool[130]:values(0) out:expect(0) count:expect(0) @dtypes(f16)"),
    CASE("all", "x=[8200]:fixed mask=bool[8200]:values(1) count:expect(8200) @dtypes(f64)"),
    CASE("long", "x=[3,23001]:fixed mask=bool[3,23001]:integers(0,1):put(9000,30000,0) "
                 "@dtypes(bf16)"),
    BENCHMARK("half", "x=[{8192},4096] mask=bool[{8192},4096]:integers(0,1)"),
};

const dp_op_def dp_def_masked_select = {
    OPERATOR(masked_select, select_args),
    .doc = "The elements of x where `mask` is true, in row-major order, followed by zeros.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = select_infer,
    .reference = select_reference,
    .compose = dp_compose_masked_select,
    CASES(select_cases),
};

enum { PLACES = X + 1, PLACE_COUNT };

static const dp_arg_def nonzero_args[] = {
    [X] = INPUT("x", "any shape"),
    [PLACES] = OUTPUT("out", "i64 [n, rank], for the n elements of x"),
    [PLACE_COUNT] = OUTPUT("count", "i64 []: how many are not zero"),
};

static dp_status nonzero_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[PLACES] =
        (dp_tensor){.dtype = DP_I64, .rank = 2, .shape = {dp_tensor_count(x), x->rank}};
    outputs[PLACE_COUNT] = (dp_tensor){.dtype = DP_I64};
    return DP_OK;
}

static dp_status nonzero_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *out = dp_call_tensor(call, PLACES);
    int64_t found = 0;
    for (int64_t i = 0; i < out->shape[0]; i++) {
        if (dp_get(x, i) == 0)
            continue;
        for (int32_t axis = 0; axis < x->rank; axis++)
            dp_set_int(out, found * x->rank + axis,
                       i / dp_count_axes(x, axis + 1, x->rank) % x->shape[axis]);
        found++;
    }
    dp_set_int(dp_call_tensor(call, PLACE_COUNT), 0, found);
    for (int64_t i = found * x->rank; i < dp_tensor_count(out); i++)
        dp_set_int(out, i, -1);
    return DP_OK;
}

static const dp_op_case nonzero_cases[] = {
    CASE("small", "x=[5,67]:integers(0,1)"),
    CASE("known", "x=[2,2]:values(0,1,1,0) out:expect(0,1,1,0,-1,-1,-1,-1) count:expect(2)"),
    CASE("edges", "x=[400]:edges:put(100,200,0)"),
    CASE("zeros_and_nan", "x=[4]:values(-0.0,nan,0,inf) out:expect(1,3,-1,-1) "
                          "@dtypes(floats,f8e4m3,f8e5m2)"),
    CASE("rank_8", "x=[2,1,3,2,1,2,2,3]:integers(0,1) @dtypes(bool,f32)"),
    CASE("scalar", "x=[]:values(1) count:expect(1)"),
    CASE("empty", "x=[3,0] count:expect(0)"),
    CASE("none", "x=[130]:values(0) out:expect(-1) count:expect(0) @dtypes(bool)"),
    CASE("long", "x=[3,13001]:integers(0,1):put(9000,20000,0):put(20000,30000,1) @dtypes(bool)"),
    BENCHMARK("half", "x=[{8192},4096]:integers(0,1)"),
};

const dp_op_def dp_def_nonzero = {
    OPERATOR(nonzero, nonzero_args),
    .doc = "The indices of each element of x that is not zero, in row-major order, followed by "
           "rows of −1. NaN is not zero, and −0 is.",
    .dtypes = dp_all_dtypes,
    .infer = nonzero_infer,
    .reference = nonzero_reference,
    .compose = dp_compose_nonzero,
    CASES(nonzero_cases),
};
