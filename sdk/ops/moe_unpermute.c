/* The operators that follow moe_permute's `rows`: moe_unpermute and both gradients. */
#include "define.h"

#include <inttypes.h>
#include <stdlib.h>

#define ROWS_DOC "i32 or i64 [T, k], as `moe_permute` gives"
#define WEIGHTS_DOC "f32 [T, k]; 1 if left out"
#define ROWS_RULE " A row of −1 is skipped, and any other outside 0 to M − 1 is an index fault."

static bool expect_rows(const dp_tensor *rows, const dp_tensor *weights)
{
    return dp_expect_rank("rows", rows, 2, 2) && dp_expect_dtype("rows", rows, DP_I32, DP_I64) &&
           dp_expect_dtype("weights", weights, DP_F32, DP_F32) &&
           dp_expect_shape("weights", weights, 2, rows->shape, "that of rows");
}

static bool check_rows(const dp_call *call, const dp_tensor *rows, int64_t count)
{
    for (int64_t i = 0; i < dp_tensor_count(rows); i++) {
        if (dp_get_int(rows, i) < -1 || dp_get_int(rows, i) >= count) {
            dp_call_fault(call, DP_FAULT_INDEX);
            return false;
        }
    }
    return true;
}

/* Writes each token's sum to `sums` and its tolerance to `bounds`. Either may be NULL. */
static void sum_rows(const dp_tensor *x, const dp_tensor *rows, const dp_tensor *weights,
                     const dp_tensor *sums, const dp_tensor *bounds)
{
    const int64_t width = x->shape[1];
    const int64_t k = rows->shape[1];
    for (int64_t index = 0; index < rows->shape[0] * width; index++) {
        double sum = 0;
        double magnitudes = 0;
        for (int64_t i = index / width * k; i < (index / width + 1) * k; i++) {
            const int64_t row = dp_get_int(rows, i);
            const double term =
                row < 0 ? 0 : dp_get_or(weights, i, 1) * dp_get(x, row * width + index % width);
            sum += term;
            magnitudes += fabs(term);
        }
        dp_set(sums, index, sum);
        dp_set(bounds, index, magnitudes * dp_sum_error(k));
    }
}

/* Only the rows that are named are read. */
static void count_named_rows(const dp_tensor *x, const dp_tensor *rows, dp_op_cost *cost)
{
    cost->bytes -= dp_tensor_bytes(x);
    for (int64_t i = 0; i < dp_tensor_count(rows); i++)
        if (dp_get_int(rows, i) >= 0)
            cost->bytes += (uint64_t)(x->shape[1] * dp_dtype_bytes(x->dtype));
}

enum { X, ROWS, WEIGHTS, OUT };

static const dp_arg_def unpermute_args[] = {
    [X] = INPUT("x", "[M, D]"),
    [ROWS] = INPUT("rows", ROWS_DOC),
    [WEIGHTS] = OPTIONAL_INPUT("weights", WEIGHTS_DOC),
    [OUT] = OUTPUT("out", "[T, D]"),
};

static dp_status unpermute_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *rows = args[ROWS].as.tensor;
    if (!dp_expect_rank("x", x, 2, 2) || !expect_rows(rows, args[WEIGHTS].as.tensor))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_tensor_make(NULL, x->dtype, SHAPE(rows->shape[0], x->shape[1]));
    return DP_OK;
}

static dp_status unpermute_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *rows = dp_call_tensor(call, ROWS);
    if (check_rows(call, rows, x->shape[0]))
        sum_rows(x, rows, dp_call_tensor(call, WEIGHTS), dp_call_tensor(call, OUT), NULL);
    return DP_OK;
}

static dp_status unpermute_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    sum_rows(args[X].as.tensor, args[ROWS].as.tensor, args[WEIGHTS].as.tensor, NULL, &bounds[OUT]);
    return DP_OK;
}

/* moe_permute_bwd starts with the same two arguments. */
static void unpermute_cost(const dp_value *args, dp_op_cost *cost)
{
    count_named_rows(args[X].as.tensor, args[ROWS].as.tensor, cost);
}

#define BENCHMARK_ROWS "rows=i32[{4096},8]:distinct(0,{32767})"

static const dp_op_case unpermute_cases[] = {
    CASE("small", "x=[20,64] rows=i32[5,2]:distinct(-1,19) weights=f32[5,2]"),
    CASE("odd", "x=[9,37] rows=i64[7,3]:integers(-1,8)"),
    CASE("wide", "x=[6,2056] rows=i32[2,11]:integers(-1,5) weights=f32[2,11]"),
    CASE("known", "x=[3,2]:values(1,2,nan,nan,10,20) rows=i32[2,2]:values(2,0,-1,-1) "
                  "weights=f32[2,2]:values(0.5,2,nan,inf) out:expect(7,14,0,0)"),
    CASE("many_tokens", "x=[4,2]:fixed rows=i32[70000,1]:integers(-1,3) @dtypes(bf16)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,32896] rows=i32[8,2]:integers(-1,6) @rows(65536) @dtypes(bf16)"),
    CASE("no_choices", "x=[4,8] rows=i32[3,0]:values(0) out:expect(0)"),
    CASE("no_rows", "x=[0,8] rows=i32[3,2]:values(-1) out:expect(0)"),
    CASE("row_too_large", "x=[4,8] rows=i32[1,2]:values(0,4) @fault(index)"),
    CASE("row_negative", "x=[4,8] rows=i32[1,2]:values(-2,0) @fault(index)"),
    CASE("row_past_2_32", "x=[4,8] rows=i64[1,1]:values(4294967297) @fault(index)"),
    BENCHMARK("deepseek_v3", "x=[{32768},7168] " BENCHMARK_ROWS " weights=f32[{4096},8]"),
};

const dp_op_def dp_def_moe_unpermute = {
    OPERATOR(moe_unpermute, unpermute_args),
    .doc = "out[t] = Σ weights[t, j]·x[rows[t, j]], summed in f32." ROWS_RULE,
    .dtypes = dp_float_dtypes,
    .infer = unpermute_infer,
    .reference = unpermute_reference,
    .compose = dp_compose_moe_unpermute,
    .tolerance = unpermute_tolerance,
    .cost = unpermute_cost,
    CASES(unpermute_cases),
};

enum { DOUT = X, DSCALE = WEIGHTS, PERMUTE_DX, PERMUTE_DWEIGHTS };

static const dp_arg_def permute_bwd_args[] = {
    [DOUT] = INPUT("dout", "[M, D]"),
    [ROWS] = INPUT("rows", ROWS_DOC),
    [DSCALE] = OPTIONAL_INPUT("dscale", "f32 [M]; 0 if left out"),
    [PERMUTE_DX] = OUTPUT("dx", "[T, D]"),
    [PERMUTE_DWEIGHTS] = OPTIONAL_OUTPUT("dweights", "f32 [T, k]"),
};

static dp_status permute_bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    const dp_tensor *rows = args[ROWS].as.tensor;
    const dp_tensor *dscale = args[DSCALE].as.tensor;
    if (!dp_expect_rank("dout", dout, 2, 2) || !expect_rows(rows, NULL))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[PERMUTE_DX] = dp_tensor_make(NULL, dout->dtype, SHAPE(rows->shape[0], dout->shape[1]));
    outputs[PERMUTE_DWEIGHTS] = dp_shaped_like(rows, DP_F32);
    return dp_verdict(
        dp_expect_dtype("dscale", dscale, DP_F32, DP_F32) &&
        dp_expect_shape("dscale", dscale, SHAPE(dout->shape[0]), "one value for each row of dout"));
}

static dp_status permute_bwd_reference(const dp_call *call)
{
    const dp_tensor *dout = dp_call_tensor(call, DOUT);
    const dp_tensor *rows = dp_call_tensor(call, ROWS);
    if (!check_rows(call, rows, dout->shape[0]))
        return DP_OK;
    sum_rows(dout, rows, NULL, dp_call_tensor(call, PERMUTE_DX), NULL);
    for (int64_t i = 0; i < dp_tensor_count(rows); i++) {
        const int64_t row = dp_get_int(rows, i);
        dp_set(dp_call_tensor(call, PERMUTE_DWEIGHTS), i,
               row < 0 ? 0 : dp_get_or(dp_call_tensor(call, DSCALE), row, 0));
    }
    return DP_OK;
}

static dp_status permute_bwd_tolerance(const dp_value *args, dp_dtype dtype,
                                       const dp_tensor *bounds)
{
    (void)dtype;
    sum_rows(args[DOUT].as.tensor, args[ROWS].as.tensor, NULL, NULL, &bounds[PERMUTE_DX]);
    return DP_OK;
}

static const dp_op_case permute_bwd_cases[] = {
    CASE("small", "dout=[20,64] rows=i32[5,2]:distinct(-1,19) dscale=f32[20] dweights"),
    CASE("odd", "dout=[30,37] rows=i64[7,3]:integers(-1,29)"),
    CASE("no_dscale", "dout=[4,8] rows=i32[2,2]:values(3,-1,0,1) dweights:expect(0)"),
    CASE("known", "dout=[3,1]:values(1,nan,10) rows=i32[2,2]:values(2,0,-1,-1) "
                  "dscale=f32[3]:values(5,nan,7) dx:expect(11,0) dweights:expect(7,5,0,0)"),
    CASE("no_columns", "dout=[4,0] rows=i32[2,2]:values(3,-1,0,1) dscale=f32[4] dweights"),
    CASE("row_too_large",
         "dout=[4,8] rows=i32[1,2]:values(0,4) dscale=f32[4] dweights @fault(index)"),
    BENCHMARK("deepseek_v3", "dout=[{32768},7168] " BENCHMARK_ROWS),
};

const dp_op_def dp_def_moe_permute_bwd = {
    OPERATOR(moe_permute_bwd, permute_bwd_args),
    .doc = "The gradients of `moe_permute`'s x and weights: dx[t] = Σ dout[rows[t, j]], summed in "
           "f32, and dweights = dscale[rows], or 0 where unrouted." ROWS_RULE,
    .dtypes = dp_float_dtypes,
    .infer = permute_bwd_infer,
    .reference = permute_bwd_reference,
    .compose = dp_compose_moe_permute_bwd,
    .tolerance = permute_bwd_tolerance,
    .cost = unpermute_cost,
    CASES(permute_bwd_cases),
};

enum { BWD_X = ROWS + 1, BWD_WEIGHTS, DX, DWEIGHTS };

static const dp_arg_def unpermute_bwd_args[] = {
    [DOUT] = INPUT("dout", "[T, D]"),
    [ROWS] = INPUT("rows", ROWS_DOC),
    [BWD_X] = INPUT("x", "[M, D]; its values are read only for dweights"),
    [BWD_WEIGHTS] = OPTIONAL_INPUT("weights", WEIGHTS_DOC),
    [DX] = OUTPUT("dx", "as x"),
    [DWEIGHTS] = OPTIONAL_OUTPUT("dweights", "f32 [T, k]"),
};

static dp_status unpermute_bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    const dp_tensor *rows = args[ROWS].as.tensor;
    const dp_tensor *x = args[BWD_X].as.tensor;
    outputs[DX] = dp_shaped_like(x, x->dtype);
    outputs[DWEIGHTS] = dp_shaped_like(rows, DP_F32);
    return dp_verdict(dp_expect_rank("x", x, 2, 2) &&
                      expect_rows(rows, args[BWD_WEIGHTS].as.tensor) &&
                      dp_expect_same_dtype("x", x, "dout", dout) &&
                      dp_expect_shape("dout", dout, SHAPE(rows->shape[0], x->shape[1]),
                                      "with the tokens of rows and the width of x"));
}

/* Writes dweights to `sums` and their tolerances to `bounds`. Either may be NULL. */
static void sum_dweights(const dp_value *args, const dp_tensor *sums, const dp_tensor *bounds)
{
    const dp_tensor *rows = args[ROWS].as.tensor;
    const dp_tensor *x = args[BWD_X].as.tensor;
    const int64_t width = x->shape[1];
    for (int64_t i = 0; i < dp_tensor_count(rows); i++) {
        const int64_t row = dp_get_int(rows, i);
        double sum = 0;
        double magnitudes = 0;
        for (int64_t d = 0; row >= 0 && d < width; d++) {
            const double term = dp_get(args[DOUT].as.tensor, i / rows->shape[1] * width + d) *
                                dp_get(x, row * width + d);
            sum += term;
            magnitudes += fabs(term);
        }
        dp_set(sums, i, sum);
        dp_set(bounds, i, magnitudes * dp_sum_error(width));
    }
}

static void spread_rows(const dp_call *call, bool *named)
{
    const dp_tensor *rows = dp_call_tensor(call, ROWS);
    const dp_tensor *dx = dp_call_tensor(call, DX);
    const int64_t width = dx->shape[1];
    dp_fill_zeros(dx);
    for (int64_t i = 0; i < dp_tensor_count(rows); i++) {
        const int64_t row = dp_get_int(rows, i);
        if (row < 0)
            continue;
        if (named[row])
            dp_call_fault(call, DP_FAULT_GROUPING);
        named[row] = true;
        for (int64_t d = 0; d < width; d++)
            dp_set(dx, row * width + d,
                   dp_get_or(dp_call_tensor(call, BWD_WEIGHTS), i, 1) *
                       dp_get(dp_call_tensor(call, DOUT), i / rows->shape[1] * width + d));
    }
}

static dp_status unpermute_bwd_reference(const dp_call *call)
{
    const int64_t count = dp_call_tensor(call, DX)->shape[0];
    if (!check_rows(call, dp_call_tensor(call, ROWS), count))
        return DP_OK;
    bool *named = calloc((size_t)count + 1, sizeof *named);
    if (!named)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " rows", count);
    spread_rows(call, named);
    free(named);
    if (dp_call_tensor(call, DWEIGHTS))
        sum_dweights(call->args, dp_call_tensor(call, DWEIGHTS), NULL);
    return DP_OK;
}

static dp_status unpermute_bwd_tolerance(const dp_value *args, dp_dtype dtype,
                                         const dp_tensor *bounds)
{
    (void)dtype;
    if (args[DWEIGHTS].as.tensor)
        sum_dweights(args, NULL, &bounds[DWEIGHTS]);
    return DP_OK;
}

static void unpermute_bwd_cost(const dp_value *args, dp_op_cost *cost)
{
    if (args[DWEIGHTS].as.tensor)
        count_named_rows(args[BWD_X].as.tensor, args[ROWS].as.tensor, cost);
    else
        cost->bytes -= dp_tensor_bytes(args[BWD_X].as.tensor);
}

static const dp_op_case unpermute_bwd_cases[] = {
    CASE("small", "dout=[5,64] rows=i32[5,2]:distinct(-1,19) x=[20,64] weights=f32[5,2] dweights"),
    CASE("odd", "dout=[7,37] rows=i64[7,3]:distinct(-1,29) x=[30,37]"),
    CASE("wide", "dout=[2,2056] rows=i32[2,2]:values(4,-1,0,2) x=[5,2056] dweights"),
    CASE("known", "dout=[2,2]:values(1,2,nan,nan) rows=i32[2,2]:values(2,0,-1,-1) "
                  "x=[3,2]:values(1,1,nan,nan,10,20) weights=f32[2,2]:values(0.5,2,nan,nan) "
                  "dx:expect(2,4,0,0,0.5,1) dweights:expect(50,3,0,0)"),
    CASE("many_rows", "dout=[3,2]:fixed rows=i32[3,1]:values(69999,0,65536) x=[70000,2]:fixed "
                      "@dtypes(bf16)"),
    CASE("no_tokens", "dout=[0,8] rows=i32[0,2]:values(0) x=[4,8] dx:expect(0)"),
    CASE("no_rows", "dout=[2,8] rows=i32[2,1]:values(-1) x=[0,8] dweights:expect(0)"),
    CASE("no_columns", "dout=[2,0] rows=i32[2,1]:values(1,0) x=[4,0] dweights:expect(0)"),
    CASE("row_too_large", "dout=[1,8] rows=i32[1,2]:values(0,4) x=[4,8] dweights @fault(index)"),
    CASE("row_twice", "dout=[2,8] rows=i32[2,2]:values(0,3,1,3) x=[4,8] @fault(grouping)"),
    BENCHMARK("deepseek_v3", "dout=[{4096},7168] " BENCHMARK_ROWS " x=[{32768},7168]"),
};

const dp_op_def dp_def_moe_unpermute_bwd = {
    OPERATOR(moe_unpermute_bwd, unpermute_bwd_args),
    .doc = "The gradients of `moe_unpermute`: dx[rows[t, j]] = weights[t, j]·dout[t], with 0 in "
           "the other rows, and dweights[t, j] = dout[t]·x[rows[t, j]], or 0 where unrouted. A row "
           "that is named twice is a grouping fault." ROWS_RULE,
    .dtypes = dp_float_dtypes,
    .infer = unpermute_bwd_infer,
    .reference = unpermute_bwd_reference,
    .compose = dp_compose_moe_unpermute_bwd,
    .tolerance = unpermute_bwd_tolerance,
    .cost = unpermute_bwd_cost,
    CASES(unpermute_bwd_cases),
};
