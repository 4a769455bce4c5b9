/* cumsum. */
#include "reduction.h"

enum { X, AXIS, OUT };

static const dp_arg_def cumsum_args[] = {
    [X] = INPUT("x", "rank 1 or more"),
    [AXIS] = INT_OPTION("axis", -1, "the axis along which the sums run"),
    [OUT] = OUTPUT("out", "x's shape; x's dtype if that is a float, else i64", .may_alias = BIT(X)),
};

static dp_status cumsum_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_shaped_like(x, dp_total_dtype(x->dtype));
    return dp_verdict(dp_expect_axis(args[AXIS].as.integer, x));
}

static dp_tensor view_along_axis(const dp_value *args, const dp_tensor *tensor)
{
    return dp_view_axis_last(tensor, dp_axis_index(args[AXIS].as.integer, tensor));
}

static dp_status cumsum_reference(const dp_call *call)
{
    const dp_tensor x = view_along_axis(call->args, dp_call_tensor(call, X));
    const dp_tensor out = view_along_axis(call->args, dp_call_tensor(call, OUT));
    const int64_t length = dp_last_length(&x);
    for (int64_t first = 0; first < dp_tensor_count(&x); first += length) {
        long double real = 0;
        uint64_t integer = 0;
        for (int64_t i = first; i < first + length; i++) {
            if (dp_dtype_is_float(x.dtype))
                dp_set(&out, i, (double)(real += dp_get(&x, i)));
            else
                dp_set_wrapped(&out, i, integer += (uint64_t)dp_get_int(&x, i));
        }
    }
    return DP_OK;
}

static dp_status cumsum_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    const dp_tensor x = view_along_axis(args, args[X].as.tensor);
    const dp_tensor bound = view_along_axis(args, &bounds[OUT]);
    const int64_t length = dp_last_length(&x);
    for (int64_t first = 0; first < dp_tensor_count(&x); first += length) {
        double magnitude = 0;
        for (int64_t i = 0; i < length; i++) {
            magnitude += fabs(dp_get(&x, first + i));
            dp_set(&bound, first + i, magnitude * dp_total_error(dtype, i + 1));
        }
    }
    return DP_OK;
}

static const dp_op_case cumsum_cases[] = {
    CASE("small", "x=[5,67]:normal(0,9)"),
    CASE("aligned_rows", "x=[7,272]:normal(0,9)"),
    CASE("first_axis", "x=[37,40]:normal(0,9) axis=0"),
    CASE("middle_axis", "x=[3,21,9]:normal(0,9) axis=-2"),
    CASE("length_1", "x=[7,1]:normal(0,9)"),
    CASE("no_rows", "x=[0,8]"),
    CASE("no_columns", "x=[3,0]"),
    CASE("wraps", "x=[2,100]:edges @dtypes(integers)"),
    CASE("infinity_spares_earlier_sums",
         "x=[2,200]:put(77,78,inf):put(299,300,nan) @dtypes(floats)"),
    CASE("many_rows", "x=[66000,2] @dtypes(f32)"),
    FLAGGED_CASE(DP_CASE_EXACT, "long_rows", "x=[2,35008]:integers(-3,3):fixed @dtypes(bf16)"),
    FLAGGED_CASE(DP_CASE_EXACT, "vector", "x=[70001]:integers(0,3):fixed @dtypes(f32,f64,i32)"),
    FLAGGED_CASE(DP_CASE_EXACT, "long_columns",
                 "x=[1801,40]:integers(-3,3):fixed axis=0 @dtypes(f16,i8)"),
    CASE("narrow_vector", "x=[70002]:edges:fixed @dtypes(u8,i16)"),
    CASE("narrow_rows", "x=[300,300]:edges:fixed @dtypes(i8,i32)"),
    CASE("wide_columns", "x=[9,8200] axis=0 @dtypes(f32)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[8,34816] @rows(65536) @dtypes(bf16)"),
    BENCHMARK("rows", "x=[{16384},4096]"),
    BENCHMARK("columns", "x=[{16384},4096] axis=0"),
    BENCHMARK("vector", "x=[{67108864}]"),
};

const dp_op_def dp_def_cumsum = {
    OPERATOR(cumsum, cumsum_args),
    .doc = "Running sums along `axis`, each including its own element. Integers wrap.",
    .flags = DP_OP_PRIMITIVE,
    .dtypes = dp_plain_dtypes,
    .infer = cumsum_infer,
    .reference = cumsum_reference,
    .tolerance = cumsum_tolerance,
    CASES(cumsum_cases),
};
