/* fp8_quant, fp8_dequant and fused_swiglu_scale_fp8_quant. */
#include "fp8.h"
#include "activation.h"
#include "swiglu.h"

#include <inttypes.h>

/* The f32 scales of a matrix, or of each of several, in blocks of `block_rows` × 128. */
static dp_tensor scales_for(const dp_tensor *matrix, int64_t block_rows)
{
    dp_tensor blocks = *matrix;
    int64_t *sides = &blocks.shape[matrix->rank - 2];
    sides[0] = dp_count_blocks(sides[0], block_rows);
    sides[1] = dp_count_blocks(sides[1], DP_BLOCK);
    return dp_shaped_like(&blocks, DP_F32);
}

bool dp_expect_fp8(const char *name, const dp_tensor *matrix, const char *scale_name,
                   const dp_tensor *scale, int64_t block_rows)
{
    const dp_tensor scales = scales_for(matrix, block_rows);
    return dp_expect_dtype(name, matrix, DP_F8E4M3, DP_F8E4M3) &&
           dp_expect_dtype(scale_name, scale, DP_F32, DP_F32) &&
           dp_expect_shape(scale_name, scale, scales.rank, scales.shape,
                           block_rows == 1 ? "one value for each block of 1×128"
                                           : "one value for each block of 128×128");
}

static bool expect_block_rows(int64_t block_rows)
{
    return block_rows == 1 || block_rows == DP_BLOCK ||
           dp_refuse("block_rows is %" PRId64 ", but must be 1 or 128", block_rows);
}

static float scale_for(double amax, bool pow2)
{
    const float scale = (amax < FP8_LEAST_AMAX ? FP8_LEAST_AMAX : (float)amax) / FP8_LARGEST;
    int exponent;
    if (!pow2 || !isfinite(scale) || frexpf(scale, &exponent) == 0.5F)
        return scale;
    return ldexpf(1, exponent);
}

/* The elements that share a scale: `rows` runs of `columns`, one `pitch` after the other. */
typedef struct block {
    int64_t first;
    int64_t rows;
    int64_t columns;
    int64_t pitch;
} block;

static block find_block(const dp_tensor *matrix, int64_t block_rows, int64_t number)
{
    const int64_t rows = matrix->shape[matrix->rank - 2];
    const int64_t pitch = dp_last_length(matrix);
    const int64_t across = dp_count_blocks(pitch, DP_BLOCK);
    const int64_t down = dp_count_blocks(rows, block_rows);
    const int64_t row = number / across % down * block_rows;
    const int64_t column = number % across * DP_BLOCK;
    return (block){.first = (number / across / down * rows + row) * pitch + column,
                   .rows = dp_clamp_int(rows - row, 0, block_rows),
                   .columns = dp_clamp_int(pitch - column, 0, DP_BLOCK),
                   .pitch = pitch};
}

static int64_t index_in(const block *of, int64_t place)
{
    return of->first + place / of->columns * of->pitch + place % of->columns;
}

#define BLOCK_ROWS_OPTION INT_OPTION("block_rows", 1, "the rows of a block: 1 or 128")
#define POW2_OPTION BOOL_OPTION("pow2", false, "rounds each scale up to a power of two")
#define SCALE_DOC "f32 [⌈M/block_rows⌉, ⌈K/128⌉], after G if there is one"

enum { X, BLOCK_ROWS, POW2, Q, SCALE };

static const dp_arg_def quant_args[] = {
    [X] = INPUT("x", "[M, K] or [G, M, K]"),
    [BLOCK_ROWS] = BLOCK_ROWS_OPTION,
    [POW2] = POW2_OPTION,
    [Q] = OUTPUT("q", "f8e4m3, x's shape"),
    [SCALE] = OUTPUT("scale", SCALE_DOC),
};

static dp_status quant_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    if (!dp_expect_rank("x", x, 2, 3) || !expect_block_rows(args[BLOCK_ROWS].as.integer))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[Q] = dp_shaped_like(x, DP_F8E4M3);
    outputs[SCALE] = scales_for(x, args[BLOCK_ROWS].as.integer);
    return DP_OK;
}

static dp_status quant_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *scales = dp_call_tensor(call, SCALE);
    for (int64_t number = 0; number < dp_tensor_count(scales); number++) {
        const block of = find_block(x, call->args[BLOCK_ROWS].as.integer, number);
        double amax = 0;
        for (int64_t i = 0; i < of.rows * of.columns; i++)
            amax = dp_larger_magnitude(amax, dp_get(x, index_in(&of, i)));
        const float scale = scale_for(amax, call->args[POW2].as.integer);
        dp_set(scales, number, scale);
        for (int64_t i = 0; i < of.rows * of.columns; i++)
            dp_set(dp_call_tensor(call, Q), index_in(&of, i),
                   (float)dp_get(x, index_in(&of, i)) / scale);
    }
    return DP_OK;
}

static const dp_op_case quant_cases[] = {
    CASE("small", "x=[5,256]:normal(0,3)"),
    CASE("partial", "x=[3,333]"),
    CASE("pow2", "x=[9,400]:normal(0,30) pow2=true"),
    CASE("one_column", "x=[7,1]"),
    CASE("squares", "x=[128,256] block_rows=128"),
    CASE("partial_squares", "x=[131,137] block_rows=128 pow2=true"),
    CASE("matrices", "x=[3,2,144]"),
    CASE("matrices_of_squares", "x=[2,130,16] block_rows=128"),
    CASE("edges", "x=[300,3]:edges"),
    CASE("edges_pow2", "x=[300,2]:edges pow2=true"),
    CASE("ties", "x=[8,128]:integers(-448,448):put(0,1,448):put(128,129,-896):put(256,257,672)"),
    CASE("tiny", "x=[2,128]:normal(0,1e-6)"),
    CASE("zeros", "x=[2,130]:values(0) q:expect(0):within(0) "
                  "scale:expect(2.2321428e-7):within(1e-13)"),
    CASE("known", "x=[1,4]:values(7,-3.5,1,0) q:expect(448,-224,64,0) scale:expect(0.015625)"),
    CASE("known_pow2", "x=[2,2]:values(448,3,450,3) pow2=true q:expect(448,3,224,1.5) "
                       "scale:expect(1,2) @dtypes(f32,f16)"),
    CASE("many_rows", "x=[70000,2] @dtypes(bf16)"),
    CASE("no_rows", "x=[0,128]"),
    CASE("no_columns", "x=[3,0]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[8,32896] @rows(65536) @dtypes(bf16)"),
    BENCHMARK("activations", "x=[{16384},7168]"),
    BENCHMARK("weights", "x=[{16384},7168] block_rows=128"),
};

const dp_op_def dp_def_fp8_quant = {
    OPERATOR(fp8_quant, quant_args),
    .doc = "For each block of `block_rows` × 128 elements, scale = max(amax, 1e-4)/448 and q = "
           "x/scale, where amax is the block's largest magnitude. Both are f32 divisions, so every "
           "device gives the same bits. Blocks at the edges may be partial. A NaN makes its "
           "block's scale and q NaN. An infinity makes the scale infinite, and its own q NaN.",
    .dtypes = dp_float_dtypes,
    .infer = quant_infer,
    .reference = quant_reference,
    .compose = dp_compose_fp8_quant,
    CASES(quant_cases),
};

enum { DEQUANT_Q, DEQUANT_SCALE, DEQUANT_BLOCK_ROWS, DTYPE, OUT };

static const dp_arg_def dequant_args[] = {
    [DEQUANT_Q] = INPUT("q", "f8e4m3 [M, K] or [G, M, K]"),
    [DEQUANT_SCALE] = INPUT("scale", SCALE_DOC),
    [DEQUANT_BLOCK_ROWS] = BLOCK_ROWS_OPTION,
    [DTYPE] = FP8_DTYPE_OPTION,
    [OUT] = OUTPUT("out", "q's shape"),
};

static dp_status dequant_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *q = args[DEQUANT_Q].as.tensor;
    const int64_t block_rows = args[DEQUANT_BLOCK_ROWS].as.integer;
    outputs[OUT] = dp_shaped_like(q, (dp_dtype)args[DTYPE].as.integer);
    return dp_verdict(dp_expect_rank("q", q, 2, 3) && expect_block_rows(block_rows) &&
                      dp_expect_fp8("q", q, "scale", args[DEQUANT_SCALE].as.tensor, block_rows));
}

static dp_status dequant_reference(const dp_call *call)
{
    const dp_tensor *q = dp_call_tensor(call, DEQUANT_Q);
    const dp_tensor *scales = dp_call_tensor(call, DEQUANT_SCALE);
    for (int64_t number = 0; number < dp_tensor_count(scales); number++) {
        const block of = find_block(q, call->args[DEQUANT_BLOCK_ROWS].as.integer, number);
        const float scale = (float)dp_get(scales, number);
        for (int64_t i = 0; i < of.rows * of.columns; i++)
            dp_set(dp_call_tensor(call, OUT), index_in(&of, i),
                   (float)dp_get(q, index_in(&of, i)) * scale);
    }
    return DP_OK;
}

static const dp_op_case dequant_cases[] = {
    CASE("small", "q=f8e4m3[5,256]:normal(0,100) scale=f32[5,2]"),
    CASE("partial", "q=f8e4m3[3,333]:edges scale=f32[3,3]"),
    CASE("squares", "q=f8e4m3[128,256] scale=f32[1,2] block_rows=128"),
    CASE("partial_squares", "q=f8e4m3[131,137] scale=f32[2,2] block_rows=128"),
    CASE("matrices", "q=f8e4m3[3,2,144] scale=f32[3,2,2]"),
    CASE("matrices_of_squares", "q=f8e4m3[2,130,16] scale=f32[2,2,1] block_rows=128"),
    CASE("known", "q=f8e4m3[1,3]:values(448,-224,0.001953125) scale=f32[1,1]:values(0.5) "
                  "out:expect(224,-112,0.0009765625):within(0)"),
    CASE("many_rows", "q=f8e4m3[70000,2] scale=f32[70000,1] @dtypes(bf16)"),
    CASE("no_rows", "q=f8e4m3[0,128] scale=f32[0,1]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "q=f8e4m3[8,32896] scale=f32[8,257] @rows(65536) @dtypes(bf16)"),
    BENCHMARK("activations", "q=f8e4m3[{16384},7168] scale=f32[{16384},56]"),
};

const dp_op_def dp_def_fp8_dequant = {
    OPERATOR(fp8_dequant, dequant_args),
    .doc = "q times its block's scale, in f32.",
    .dtype_arg = DTYPE,
    .dtypes = dp_float_dtypes,
    .infer = dequant_infer,
    .reference = dequant_reference,
    .compose = dp_compose_fp8_dequant,
    CASES(dequant_cases),
};

enum { FUSED_X, FUSED_SCALE, FUSED_POW2, FUSED_Q, FUSED_Q_SCALE };

static const dp_arg_def fused_args[] = {
    [FUSED_X] = INPUT("x", "[R, 2H]: the gates g, then the values v"),
    [FUSED_SCALE] = INPUT("scale", SWIGLU_SCALE_DOC),
    [FUSED_POW2] = POW2_OPTION,
    [FUSED_Q] = OUTPUT("q", "f8e4m3 [R, H]"),
    [FUSED_Q_SCALE] = OUTPUT("q_scale", "f32 [R, ⌈H/128⌉]"),
};

static dp_status fused_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[FUSED_X].as.tensor;
    if (!dp_swiglu_expect_scale(x, args[FUSED_SCALE].as.tensor) ||
        !dp_swiglu_expect_halves(x, &outputs[FUSED_Q]))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[FUSED_Q].dtype = DP_F8E4M3;
    outputs[FUSED_Q_SCALE] = scales_for(&outputs[FUSED_Q], 1);
    return DP_OK;
}

/* A block before it is quantised, with the relative error that f32 may give each value. */
typedef struct activations {
    block place;
    double values[DP_BLOCK];
    double errors[DP_BLOCK];
} activations;

static activations activate(const dp_value *args, int64_t number)
{
    const dp_tensor *x = args[FUSED_X].as.tensor;
    const int64_t half = x->shape[1] / 2;
    activations made = {.place = find_block(args[FUSED_Q].as.tensor, 1, number)};
    const double scale = dp_get(args[FUSED_SCALE].as.tensor, made.place.first / half);
    for (int64_t i = 0; i < made.place.columns; i++) {
        const int64_t gate = dp_swiglu_gate_index(made.place.first + i, half);
        made.values[i] = dp_silu(dp_get(x, gate)) * dp_get(x, gate + half) * scale;
        made.errors[i] = fmin(dp_exp_error(dp_get(x, gate)), 1);
    }
    return made;
}

/* The block's scale if every value errs in `direction`: −1, 0 or 1. */
static float scale_of(const activations *of, double direction, bool pow2)
{
    double amax = 0;
    for (int64_t i = 0; i < of->place.columns; i++)
        amax = dp_larger_magnitude(amax, of->values[i] * (1 + direction * of->errors[i]));
    return scale_for(amax, pow2);
}

static dp_status fused_reference(const dp_call *call)
{
    const dp_tensor *scales = dp_call_tensor(call, FUSED_Q_SCALE);
    for (int64_t number = 0; number < dp_tensor_count(scales); number++) {
        const activations of = activate(call->args, number);
        const float scale = scale_of(&of, 0, call->args[FUSED_POW2].as.integer);
        dp_set(scales, number, scale);
        for (int64_t i = 0; i < of.place.columns; i++)
            dp_set(dp_call_tensor(call, FUSED_Q), of.place.first + i, of.values[i] / scale);
    }
    return DP_OK;
}

static double to_e4m3(double value)
{
    return dp_small_float_decode(DP_F8E4M3, dp_small_float_encode(DP_F8E4M3, value));
}

static double farther(double from, double one, double other)
{
    return fmax(fabs(one - from), fabs(other - from));
}

/* q must be the reference's, unless its value is so near the middle between two that it may tip. */
static dp_status fused_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *scales = args[FUSED_Q_SCALE].as.tensor;
    for (int64_t number = 0; number < dp_tensor_count(scales); number++) {
        const activations of = activate(args, number);
        const double low = scale_of(&of, -1, args[FUSED_POW2].as.integer);
        const double high = scale_of(&of, 1, args[FUSED_POW2].as.integer);
        dp_set(&bounds[FUSED_Q_SCALE], number, farther(dp_get(scales, number), low, high));
        for (int64_t i = 0; i < of.place.columns; i++)
            dp_set(&bounds[FUSED_Q], of.place.first + i,
                   farther(dp_get(args[FUSED_Q].as.tensor, of.place.first + i),
                           to_e4m3(of.values[i] * (1 - of.errors[i]) / high),
                           to_e4m3(of.values[i] * (1 + of.errors[i]) / low)));
    }
    return DP_OK;
}

#define FINITE ":no_infinity"

static const dp_op_case fused_cases[] = {
    CASE("small", "x=[5,512]:normal(0,2)" FINITE " scale=f32[5]" FINITE),
    CASE("partial", "x=[3,666]" FINITE " scale=[3,1]" FINITE),
    CASE("pow2", "x=[9,288]:normal(0,5)" FINITE " scale=f32[9]" FINITE " pow2=true"),
    CASE("padding", "x=[2,256] scale=f32[2]:values(0) q:expect(0):within(0) "
                    "q_scale:expect(2.2321428e-7):within(1e-13)"),
    CASE("known", "x=[1,4]:values(1,1,2,-1) scale=f32[1]:values(0.5) q:expect(448,-224) "
                  "q_scale:expect(0.00163183):within(1e-8)"),
    CASE("many_rows", "x=[70000,2]:fixed scale=[70000]:fixed @dtypes(bf16)"),
    CASE("no_rows", "x=[0,256] scale=f32[0]"),
    CASE("no_columns", "x=[3,0] scale=f32[3]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[8,34816] scale=f32[8] @rows(65536) @dtypes(bf16)"),
    BENCHMARK("experts", "x=[{32768},4096] scale=f32[{32768}]"),
};

const dp_op_def dp_def_fused_swiglu_scale_fp8_quant = {
    OPERATOR(fused_swiglu_scale_fp8_quant, fused_args),
    .doc = "`fp8_quant` in blocks of 1×128 of what `fused_swiglu_scale` gives, which stays in f32 "
           "between the two.",
    .dtypes = dp_float_dtypes,
    .infer = fused_infer,
    .reference = fused_reference,
    .compose = dp_compose_fused_swiglu_scale_fp8_quant,
    .tolerance = fused_tolerance,
    CASES(fused_cases),
};
