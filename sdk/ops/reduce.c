/* sum, mean, prod and logsumexp. References add in long double, so that f64 is judged fairly. */
#include "reduction.h"

enum { X = REDUCE_X, OUT = REDUCE_OUT };

static const dp_arg_def total_args[] = {
    REDUCTION_ARGS("any shape", "x's dtype if that is a float, else i64"),
};

static const dp_arg_def real_args[] = {REDUCTION_ARGS("any shape", "x's dtype")};

static dp_status total_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_reduction_infer(args, dp_total_dtype(args[X].as.tensor->dtype), outputs);
}

typedef long double row_function(const dp_terms *terms, int64_t first);

static dp_status reduce_reals(const dp_call *call, row_function *reduce)
{
    const dp_terms terms = dp_reduction_terms(call->args);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t row = 0; row < dp_tensor_count(out); row++)
        dp_set(out, row, (double)reduce(&terms, row * terms.length));
    return DP_OK;
}

static dp_status reduce_integers(const dp_call *call, bool multiply)
{
    const dp_terms terms = dp_reduction_terms(call->args);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t row = 0; row < dp_tensor_count(out); row++) {
        uint64_t total = multiply;
        for (int64_t i = 0; i < terms.length; i++) {
            const uint64_t term = (uint64_t)dp_get_int(&terms.x, row * terms.length + i);
            total = multiply ? total * term : total + term;
        }
        dp_set_wrapped(out, row, total);
    }
    return DP_OK;
}

static long double sum_row(const dp_terms *terms, int64_t first)
{
    long double sum = 0;
    for (int64_t i = 0; i < terms->length; i++)
        sum += dp_get(&terms->x, first + i);
    return sum;
}

static dp_status sum_reference(const dp_call *call)
{
    return dp_dtype_is_float(dp_call_tensor(call, X)->dtype) ? reduce_reals(call, sum_row)
                                                             : reduce_integers(call, false);
}

static dp_status bound_sums(const dp_value *args, dp_dtype dtype, const dp_tensor *bound,
                            bool averaged)
{
    const dp_terms terms = dp_reduction_terms(args);
    const double share = dp_total_error(dtype, terms.length);
    for (int64_t row = 0; row < dp_tensor_count(bound); row++) {
        double magnitude = 0;
        for (int64_t i = 0; i < terms.length; i++)
            magnitude += fabs(dp_get(&terms.x, row * terms.length + i));
        dp_set(bound, row, share * magnitude / (averaged ? (double)terms.length : 1));
    }
    return DP_OK;
}

static dp_status sum_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return bound_sums(args, dtype, &bounds[OUT], false);
}

static const dp_op_case sum_cases[] = {
    REDUCTION_CASES(":normal(0,9)", ":normal(0,9)"),
    CASE("no_terms", "x=[2,0,4] axes=1 out:expect(0)"),
    FLAGGED_CASE(DP_CASE_EXACT, "every_lane",
                 "x=[128]:ramp(1,1) out:expect(8256) @dtypes(floats,u8,i16,i32,i64)"),
    FLAGGED_CASE(DP_CASE_EXACT, "rounds_once",
                 "x=[70000]:values(1) out:expect(70000) @dtypes(bf16,bool)"),
    FLAGGED_CASE(DP_CASE_EXACT, "every_row",
                 "x=[1801,40]:integers(0,3):fixed axes=0 @dtypes(f32,u8)"),
    CASE("wraps", "x=[4,300]:edges axes=1 @dtypes(integers)"),
    CASE("wraps_in_columns", "x=[30,48]:edges axes=0 @dtypes(integers)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[8,34816] axes=1 @rows(65536) @dtypes(bf16)"),
    BENCHMARK("rows", "x=[{16384},4096] axes=1"),
    BENCHMARK("short_rows", "x=[{1048576},64] axes=1"),
    BENCHMARK("whole", "x=[{8192},8192]"),
    BENCHMARK("columns", "x=[{16384},4096] axes=0"),
};

const dp_op_def dp_def_sum = {
    OPERATOR(sum, total_args),  .doc = "The sum along `axes`, or 0 of no terms. Integers wrap.",
    .flags = DP_OP_PRIMITIVE,   .dtypes = dp_plain_dtypes,
    .infer = total_infer,       .reference = sum_reference,
    .tolerance = sum_tolerance, CASES(sum_cases),
};

static long double mean_row(const dp_terms *terms, int64_t first)
{
    return terms->length ? sum_row(terms, first) / (long double)terms->length : NAN;
}

static dp_status mean_reference(const dp_call *call)
{
    return reduce_reals(call, mean_row);
}

static dp_status mean_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return bound_sums(args, dtype, &bounds[OUT], true);
}

static const dp_op_case mean_cases[] = {
    REDUCTION_CASES(":normal(1,1)", ":normal(1,1)"),
    CASE("no_terms", "x=[2,0,4] axes=1 out:expect(nan)"),
    CASE("sum_past_f16", "x=[2,300]:values(60000) axes=1 out:expect(60000) @dtypes(f16)"),
    BENCHMARK("rows", "x=[{16384},4096] axes=1"),
};

const dp_op_def dp_def_mean = {
    OPERATOR(mean, real_args),
    .doc = "The sum along `axes` over the number of its terms, or NaN of none.",
    .dtypes = dp_real_dtypes,
    .infer = total_infer,
    .reference = mean_reference,
    .compose = dp_compose_reduction,
    .tolerance = mean_tolerance,
    CASES(mean_cases),
};

static long double prod_row(const dp_terms *terms, int64_t first)
{
    long double product = 1;
    for (int64_t i = 0; i < terms->length; i++)
        product *= dp_get(&terms->x, first + i);
    return product;
}

static dp_status prod_reference(const dp_call *call)
{
    return dp_dtype_is_float(dp_call_tensor(call, X)->dtype) ? reduce_reals(call, prod_row)
                                                             : reduce_integers(call, true);
}

/* In whatever order, there is one rounding for each factor. */
static dp_status prod_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    const double share = (double)(dp_reduction_terms(args).length + 1) * dp_rounding(dtype);
    for (int64_t row = 0; row < dp_tensor_count(&bounds[OUT]); row++)
        dp_allow_share(&bounds[OUT], args[OUT].as.tensor, row, share);
    return DP_OK;
}

static const dp_op_case prod_cases[] = {
    REDUCTION_CASES(":uniform(0.7,1.35)", ":uniform(0.98,1.02)"),
    CASE("no_terms", "x=[2,0,4] axes=1 out:expect(1)"),
    CASE("signs", "x=[40,5]:integers(-4,4) axes=1"),
    CASE("odd_in_columns", "x=[30,48]:values(3,127,-5,1,101,-127,9) axes=0 @dtypes(i8,i16)"),
    CASE("wraps", "x=[4,300]:values(3,7,-5,1,101,-1,9) axes=1 @dtypes(i8,i16,i32,i64)"),
    CASE("wraps_in_columns", "x=[30,48]:integers(1,99) axes=0 @dtypes(integers)"),
    BENCHMARK("rows", "x=[{16384},4096]:uniform(0.98,1.02) axes=1"),
};

const dp_op_def dp_def_prod = {
    OPERATOR(prod, total_args),
    .doc = "The product along `axes`, or 1 of no factors. Integers wrap. Floats are multiplied "
           "in any order, so a part of the product may overflow although the whole would not.",
    .dtypes = dp_plain_dtypes,
    .infer = total_infer,
    .reference = prod_reference,
    .compose = dp_compose_reduction,
    .tolerance = prod_tolerance,
    CASES(prod_cases),
};

static long double logsumexp_row(const dp_terms *terms, int64_t first)
{
    double largest = -INFINITY;
    long double sum = 0;
    for (int64_t i = 0; i < terms->length; i++)
        largest = fmax(largest, dp_get(&terms->x, first + i));
    const double shift = isinf(largest) ? 0 : largest;
    for (int64_t i = 0; i < terms->length; i++)
        sum += exp(dp_get(&terms->x, first + i) - shift);
    return shift + logl(sum);
}

static dp_status logsumexp_reference(const dp_call *call)
{
    return reduce_reals(call, logsumexp_row);
}

/* The sum's relative error is the logarithm's absolute one. The terms that count are within
 * log(length) of the largest, and that is as near to the result. */
static dp_status logsumexp_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    const int64_t length = dp_reduction_terms(args).length;
    for (int64_t row = 0; row < dp_tensor_count(&bounds[OUT]); row++) {
        const double exponent = fabs(dp_get(args[OUT].as.tensor, row)) + log((double)length);
        dp_set(&bounds[OUT], row,
               dp_exp_error(exponent) / F32_ROUNDING * dp_rounding(dtype) +
                   dp_total_error(dtype, length));
    }
    return DP_OK;
}

static const dp_op_case logsumexp_cases[] = {
    REDUCTION_CASES(":normal(0,3)", ":normal(0,3)"),
    CASE("no_terms", "x=[2,0,4] axes=1 out:expect(-inf)"),
    CASE("large_logits", "x=[4,259]:normal(1000,8) axes=1"),
    CASE("very_negative", "x=[100,8]:normal(-30000,20) axes=0"),
    CASE("rising", "x=[2,1000]:ramp(-900,1) axes=1"),
    CASE("masked_start", "x=[2,1000]:put(0,900,-inf):put(1001,2000,-inf) axes=1"),
    CASE("masked_rows", "x=[3,40]:values(-inf) axes=1 out:expect(-inf)"),
    CASE("two_infinities", "x=[300]:put(7,9,inf):put(200,201,inf) out:expect(inf)"),
    CASE("nan_and_infinity", "x=[300]:put(7,8,nan):put(200,201,inf) out:expect(nan)"),
    BENCHMARK("rows", "x=[{16384},4096] axes=1"),
};

const dp_op_def dp_def_logsumexp = {
    OPERATOR(logsumexp, real_args),
    .doc = "log Σ exp(x) along `axes`, without overflow. No terms, or none but −inf, give −inf. A "
           "NaN gives NaN, and else +inf gives +inf.",
    .dtypes = dp_real_dtypes,
    .infer = total_infer,
    .reference = logsumexp_reference,
    .compose = dp_compose_reduction,
    .tolerance = logsumexp_tolerance,
    CASES(logsumexp_cases),
};
