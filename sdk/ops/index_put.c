/* Writing or adding values by index: index_put and put_along_axis. */
#include "scatter.h"

#define PUT_DOC                                                                                    \
    " A number is first rounded to x's dtype."                                                     \
    " Without `accumulate`, an element that is named twice gets one of its values, and which may " \
    "vary. Other elements keep their bits, and if `out` is x they are not "                        \
    "touched. " INDEX_RULE_DOC " " SCATTER_SUM_DOC
#define ACCUMULATE_OPTION                                                                          \
    BOOL_OPTION("accumulate", false, "add to x instead; not for bool or the 8-bit floats")

enum { X, INDICES, VALUES };

static void hold_number(const dp_value *number, dp_dtype dtype, dp_scatter *scatter)
{
    scatter->values.data = &scatter->number;
    scatter->values.dtype = dtype;
    if (number->kind == DP_VALUE_FLOAT)
        dp_store(dtype, &scatter->number, 0, number->as.real);
    else
        dp_store_int(dtype, &scatter->number, 0, number->as.integer);
}

/* Completes a scatter that has its lookup. */
static bool describe(const dp_value *args, bool accumulate, const dp_value *out,
                     dp_scatter *scatter)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *places = &scatter->lookup.places;
    const dp_tensor values = dp_view_operand(&args[VALUES]);
    dp_tensor both = {0};
    if (accumulate && dp_dtype_bytes(x->dtype) == 1 && x->dtype != DP_U8 && x->dtype != DP_I8)
        return dp_refuse("x has dtype %s, which cannot accumulate", dp_dtype_name(x->dtype));
    if (!dp_broadcast_shapes(places, &values, 0, &both) || both.rank != places->rank ||
        memcmp(both.shape, places->shape, sizeof both.shape) != 0)
        return dp_refuse(
            "values has shape %s, which does not broadcast to the %s that indices names",
            dp_shape_format(values.rank, values.shape).text,
            dp_shape_format(places->rank, places->shape).text);
    *scatter = (dp_scatter){.lookup = scatter->lookup,
                            .start = x,
                            .out = dp_value_tensor(out),
                            .values = dp_view_broadcast(&values, places, 0),
                            .accumulate = accumulate,
                            .alpha = dp_int(1)};
    if (args[VALUES].kind != DP_VALUE_TENSOR)
        hold_number(&args[VALUES], x->dtype, scatter);
    return dp_expect_same_dtype("values", dp_value_tensor(&args[VALUES]), "x", x);
}

enum { PUT_ACCUMULATE = VALUES + 1, PUT_OUT };

static const dp_arg_def put_args[] = {
    [X] = INPUT("x", "of rank K or more"),
    [INDICES] = INPUT("indices", "i32 or i64 [..., K]: each row indexes x's first K axes"),
    [VALUES] = OPERAND("values", "broadcasts to the shape of `indices` without K, followed by "
                                 "x's other axes"),
    [PUT_ACCUMULATE] = ACCUMULATE_OPTION,
    [PUT_OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static bool describe_put(const dp_value *args, dp_scatter *out_scatter)
{
    return dp_lookup_leading(args[X].as.tensor, args[INDICES].as.tensor, &out_scatter->lookup) &&
           describe(args, args[PUT_ACCUMULATE].as.integer, &args[PUT_OUT], out_scatter);
}

static dp_status put_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_scatter scatter;
    outputs[PUT_OUT] = *args[X].as.tensor;
    return dp_verdict(describe_put(args, &scatter));
}

static dp_status put_reference(const dp_call *call)
{
    dp_scatter scatter;
    return describe_put(call->args, &scatter) ? dp_scatter_run(call, &scatter)
                                              : DP_ERROR_INVALID_ARGUMENT;
}

static dp_status put_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    dp_scatter scatter;
    return describe_put(args, &scatter) ? dp_scatter_bound(&scatter, dtype, &bounds[PUT_OUT])
                                        : DP_ERROR_INVALID_ARGUMENT;
}

static const dp_op_case put_cases[] = {
    CASE("small", "x=[11,67]:edges indices=i32[7,1]:distinct(-11,-1) values=[7,67]:edges"),
    CASE("known", "x=[2,2]:values(0) indices=i64[2,2]:values(0,-1,1,0) values=[2]:values(5,6) "
                  "out:expect(0,5,6,0) @dtypes(i16)"),
    CASE("packs", "x=[12,12,16]:edges indices=i64[2,3,2]:distinct(0,11) values=[3,16]:edges"),
    CASE("elements", "x=[9,9,9]:edges indices=i32[3,3]:distinct(0,8) values=[3]:edges"),
    CASE("number", "x=[5,4,32] indices=i64[30,2]:integers(-4,3) values=1"),
    CASE("one_place", "x=[3,4] indices=i64[2]:values(-1,2) values=[] @dtypes(f32,u8)"),
    CASE("sum_of_rows", "x=[3,3,24] indices=i64[14,2]:integers(-3,2) values=[14,24] "
                        "accumulate=true @dtypes(floats,integers)"),
    CASE("sum_of_elements", "x=[7,9] indices=i32[150,2]:integers(-7,6) values=[150] "
                            "accumulate=true @dtypes(floats,integers)"),
    FLAGGED_CASE(DP_CASE_EXACT, "rounded_once",
                 "x=[2]:values(2048) indices=i32[256,1]:values(0,1) values=0.5 accumulate=true "
                 "out:expect(2112) @dtypes(floats)"),
    CASE("no_indices", "x=[4,8] indices=i32[0,1] values=[8]"),
    CASE("many", "x=[30000] indices=i32[20000,1]:distinct(0,29999) values=[20000] @dtypes(i16)"),
    CASE("index_too_large", "x=[4,3,16] indices=i32[2,2]:values(3,2,0,3) values=[16] "
                            "@fault(index)"),
    CASE("index_too_small", "x=[4,3] indices=i64[2,2]:values(-5,0,0,0) values=1 accumulate=true "
                            "@fault(index) @dtypes(f32,bf16,i8)"),
    BENCHMARK("rows", "x=[{16384},4096] indices=i64[{8192},1]:distinct(0,{16383}) "
                      "values=[{8192},4096]"),
};

const dp_op_def dp_def_index_put = {
    OPERATOR(index_put, put_args),
    .doc = "x, with `values` written where the rows of `indices` say." PUT_DOC,
    .flags = DP_OP_PRIMITIVE | DP_OP_UNORDERED,
    .dtypes = dp_all_dtypes,
    .infer = put_infer,
    .reference = put_reference,
    .tolerance = put_tolerance,
    CASES(put_cases),
};

enum { AXIS = VALUES + 1, ALONG_ACCUMULATE, ALONG_OUT };

static const dp_arg_def along_args[] = {
    [X] = INPUT("x", "of rank 1 or more"),
    [INDICES] = INPUT("indices", "i32 or i64, of x's rank; broadcasts with x except along `axis`"),
    [VALUES] = OPERAND("values", "broadcasts to the shape that `take_along_axis` gives"),
    [AXIS] = INT_OPTION("axis", -1, "the axis of x that they index"),
    [ALONG_ACCUMULATE] = ACCUMULATE_OPTION,
    [ALONG_OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static bool describe_along(const dp_value *args, dp_scatter *out_scatter)
{
    return dp_lookup_along(args[X].as.tensor, args[INDICES].as.tensor, args[AXIS].as.integer,
                           &out_scatter->lookup) &&
           describe(args, args[ALONG_ACCUMULATE].as.integer, &args[ALONG_OUT], out_scatter);
}

static dp_status along_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_scatter scatter;
    outputs[ALONG_OUT] = *args[X].as.tensor;
    return dp_verdict(describe_along(args, &scatter));
}

static dp_status along_reference(const dp_call *call)
{
    dp_scatter scatter;
    return describe_along(call->args, &scatter) ? dp_scatter_run(call, &scatter)
                                                : DP_ERROR_INVALID_ARGUMENT;
}

static dp_status along_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    dp_scatter scatter;
    return describe_along(args, &scatter) ? dp_scatter_bound(&scatter, dtype, &bounds[ALONG_OUT])
                                          : DP_ERROR_INVALID_ARGUMENT;
}

static const dp_op_case along_cases[] = {
    CASE("small", "x=[5,67]:edges indices=i64[5,13]:distinct(-67,-1) values=[5,13]:edges"),
    CASE("known", "x=[2,2]:values(0) indices=i32[2,1]:values(-1,0) values=[2,1]:values(5,6) "
                  "out:expect(0,5,6,0) @dtypes(i16)"),
    CASE("first_axis", "x=[40,9]:edges indices=i32[4,9]:distinct(0,39) values=[9]:edges axis=0"),
    CASE("indices_broadcast",
         "x=[3,9,16]:edges indices=i64[3,3,1]:distinct(0,8) values=[3,3,16]:edges axis=1"),
    CASE("number", "x=[6,19] indices=i32[1,30]:integers(-19,18) values=1"),
    CASE("sum", "x=[5,33] indices=i64[5,50]:integers(-33,32) values=[5,50] accumulate=true "
                "@dtypes(floats,integers)"),
    CASE("sum_first_axis", "x=[4,21] indices=i32[9,21]:integers(-4,3) values=[9,21] axis=0 "
                           "accumulate=true @dtypes(f32,bf16,i16)"),
    CASE("sum_of_rows", "x=[2,5,16] indices=i32[2,7,1]:integers(-5,4) values=[2,7,16] axis=1 "
                        "accumulate=true @dtypes(f32,f16,u8)"),
    CASE("x_broadcasts", "x=[1,19] indices=i32[4,8]:integers(-19,18) values=[4,8] accumulate=true "
                         "@dtypes(f64,bf16,i32)"),
    CASE("no_indices", "x=[4,8] indices=i32[4,0] values=[]"),
    CASE("long", "x=[3,7001] indices=i64[3,12000]:integers(-7001,7000) values=[3,12000] "
                 "accumulate=true @dtypes(bf16)"),
    CASE("index_too_large", "x=[2,4] indices=i32[2,2]:values(0,1,4,2) values=[2,2] @fault(index)"),
    CASE("index_too_small", "x=[2,4] indices=i64[1,4]:values(0,1,-3,1) values=1 axis=0 "
                            "accumulate=true @fault(index) @dtypes(f32,bf16,i8)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,34816]:edges indices=i32[8,64]:distinct(0,34815) values=[8,64]:edges "
                 "@rows(65536) @dtypes(u8)"),
    BENCHMARK("last_axis", "x=[{8192},4096] indices=i64[{8192},4096]:integers(0,4095) "
                           "values=[{8192},4096]"),
};

const dp_op_def dp_def_put_along_axis = {
    OPERATOR(put_along_axis, along_args),
    .doc = "x, with `values` written to the elements that `take_along_axis` would read." PUT_DOC,
    .flags = DP_OP_UNORDERED,
    .dtypes = dp_all_dtypes,
    .infer = along_infer,
    .reference = along_reference,
    .compose = dp_compose_put_along_axis,
    .tolerance = along_tolerance,
    CASES(along_cases),
};
