/* fp8_gemm and fp8_gemm_masked. */
#include "product.h"

enum { A, A_SCALE, B, B_SCALE, C, DTYPE, OUT };

static const dp_arg_def gemm_args[] = {
    [A] = INPUT("a", "f8e4m3 [M, K]"),
    [A_SCALE] = INPUT("a_scale", "f32 [M, ⌈K/128⌉]"),
    [B] = INPUT("b", "f8e4m3 [N, K]"),
    [B_SCALE] = INPUT("b_scale", "f32 [⌈N/128⌉, ⌈K/128⌉], or [N, ⌈K/128⌉] for blocks of 1×128"),
    [C] = OPTIONAL_INPUT("c", "[M, N], in f32 or `dtype`"),
    [DTYPE] = FP8_DTYPE_OPTION,
    [OUT] = OUTPUT("out", "[M, N]", .may_alias = BIT(C)),
};

static dp_status gemm_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *a = args[A].as.tensor;
    const dp_tensor *b = args[B].as.tensor;
    const dp_tensor *b_scale = args[B_SCALE].as.tensor;
    const dp_dtype dtype = (dp_dtype)args[DTYPE].as.integer;
    if (!dp_expect_rank("a", a, 2, 2) || !dp_expect_rank("b", b, 2, 2) ||
        !dp_expect_rank("b_scale", b_scale, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_tensor_make(NULL, dtype, SHAPE(a->shape[0], b->shape[0]));
    return dp_verdict(
        dp_expect_shape("b", b, SHAPE(b->shape[0], a->shape[1]), "with rows as long as a's") &&
        dp_expect_fp8("a", a, "a_scale", args[A_SCALE].as.tensor, 1) &&
        dp_expect_fp8("b", b, "b_scale", b_scale,
                      b_scale->shape[0] == b->shape[0] ? 1 : DP_BLOCK) &&
        dp_expect_dtype("c", args[C].as.tensor, DP_F32, dtype) &&
        dp_expect_shape("c", args[C].as.tensor, 2, outputs[OUT].shape, "that of the product"));
}

static dp_status compute_gemm(const dp_value *args, const dp_tensor *out, dp_product_goal goal)
{
    const dp_product product = {.a = *args[A].as.tensor,
                                .a_scale = *args[A_SCALE].as.tensor,
                                .b = *args[B].as.tensor,
                                .b_scale = *args[B_SCALE].as.tensor,
                                .c = dp_view_range(args[C].as.tensor, 0, out->shape[0]),
                                .out = *out};
    return dp_product_compute(&product, goal);
}

static dp_status gemm_reference(const dp_call *call)
{
    return compute_gemm(call->args, dp_call_tensor(call, OUT), DP_PRODUCT_RESULT);
}

static dp_status gemm_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute_gemm(args, &bounds[OUT], DP_PRODUCT_BOUND);
}

static void gemm_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_tensor *a = args[A].as.tensor;
    cost->operations = dp_product_operations(a->shape[0], args[B].as.tensor->shape[0], a->shape[1]);
}

static const dp_op_case gemm_cases[] = {
    CASE("small", "a=f8e4m3[5,256] a_scale=f32[5,2]" SCALES " b=f8e4m3[24,256] "
                  "b_scale=f32[1,2]" SCALES),
    CASE("one_row",
         "a=f8e4m3[1,384]:normal(0,100) a_scale=f32[1,3]:uniform(0.001,0.01):no_infinity "
         "b=f8e4m3[136,384] b_scale=f32[2,3]" SCALES),
    CASE("odd", "a=f8e4m3[67,131] a_scale=f32[67,2]" SCALES " b=f8e4m3[35,131] "
                "b_scale=f32[1,2]" SCALES),
    CASE("one_column", "a=f8e4m3[9,144] a_scale=f32[9,2]" SCALES " b=f8e4m3[1,144] "
                       "b_scale=f32[1,2]" SCALES),
    CASE("row_scales", "a=f8e4m3[20,272] a_scale=f32[20,3]" SCALES " b=f8e4m3[40,272] "
                       "b_scale=f32[40,3]" SCALES " c=f32[20,40]"),
    CASE("added", "a=f8e4m3[7,128] a_scale=f32[7,1]" SCALES " b=f8e4m3[33,128] "
                  "b_scale=f32[1,1]" SCALES " c=[7,33]:normal(0,10)"),
    CASE("tiles", "a=f8e4m3[257,400] a_scale=f32[257,4]" SCALES " b=f8e4m3[264,400] "
                  "b_scale=f32[3,4]" SCALES " @dtypes(bf16)"),
    CASE("all_values", "a=f8e4m3[256,1]:edges a_scale=f32[256,1]" SCALES
                       " b=f8e4m3[16,1]:edges b_scale=f32[1,1]" SCALES " @dtypes(f32)"),
    EXACT("integers", "a=f8e4m3[70,640]" WHOLE " a_scale=f32[70,5]" POWERS
                      " b=f8e4m3[200,640]" WHOLE " b_scale=f32[2,5]" POWERS),
    EXACT("integers_row_scales",
          "a=f8e4m3[130,256]" WHOLE " a_scale=f32[130,2]" POWERS " b=f8e4m3[136,256]" WHOLE
          " b_scale=f32[136,2]" POWERS " c=f32[130,136]" WHOLE " @dtypes(f32)"),
    /* The sums pass 2^14, where matrix units that never promote to f32 drop the ones. */
    EXACT("promoted", "a=f8e4m3[2,16384]:integers(1,3):fixed a_scale=f32[2,128]:values(1) "
                      "b=f8e4m3[3,16384]:integers(1,3):fixed b_scale=f32[1,128]:values(1) "
                      "@dtypes(f32)"),
    CASE("zero_blocks", "a=f8e4m3[3,256]:values(0) a_scale=f32[3,2]:values(2.2321428e-7) "
                        "b=f8e4m3[16,256] b_scale=f32[1,2] out:expect(0):within(0)"),
    CASE("known",
         "a=f8e4m3[1,256]:values(2) a_scale=f32[1,2]:values(0.5,3) "
         "b=f8e4m3[2,256]:values(-1) b_scale=f32[1,2]:values(1,0.25) c=f32[1,2]:values(0,64) "
         "out:expect(-320,-256)"),
    CASE("depth_0", "a=f8e4m3[3,0] a_scale=f32[3,0] b=f8e4m3[5,0] b_scale=f32[1,0] c=[3,5]"),
    CASE("no_rows", "a=f8e4m3[0,128] a_scale=f32[0,1] b=f8e4m3[8,128] b_scale=f32[1,1]"),
    CASE("many_rows", "a=f8e4m3[70000,16]:fixed a_scale=f32[70000,1]:fixed b=f8e4m3[2,16]:fixed "
                      "b_scale=f32[1,1]:fixed @dtypes(bf16)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "a=f8e4m3[8,16] a_scale=f32[8,1] b=f8e4m3[32896,16] b_scale=f32[257,1] "
                 "@rows(65536) @dtypes(bf16)"),
    BENCHMARK("decode", "a=f8e4m3[64,7168] a_scale=f32[64,56] b=f8e4m3[{4096},7168] "
                        "b_scale=f32[{32},56]"),
    BENCHMARK("prefill", "a=f8e4m3[{4096},7168] a_scale=f32[{4096},56] b=f8e4m3[{4096},7168] "
                         "b_scale=f32[{32},56]"),
};

const dp_op_def dp_def_fp8_gemm = {
    OPERATOR(fp8_gemm, gemm_args),
    .doc = "c + Σ a_scale·b_scale·(a·bᵀ) over the blocks of 128 along K. Within a block a device "
           "may add at the precision of its matrix units, which keep at least 13 bits of fraction. "
           "The blocks and c are summed in f32. It is fastest where K is dense in a and b.",
    .dtype_arg = DTYPE,
    .dtypes = dp_float_dtypes,
    .infer = gemm_infer,
    .reference = gemm_reference,
    .compose = dp_compose_fp8_gemm,
    .tolerance = gemm_tolerance,
    .cost = gemm_cost,
    CASES(gemm_cases),
};

enum { ROWS = C };

static const dp_arg_def masked_args[] = {
    [A] = INPUT("a", "f8e4m3 [G, M, K]"),
    [A_SCALE] = INPUT("a_scale", "f32 [G, M, ⌈K/128⌉]"),
    [B] = INPUT("b", "f8e4m3 [G, N, K]"),
    [B_SCALE] = INPUT("b_scale", "f32 [G, ⌈N/128⌉, ⌈K/128⌉]"),
    [ROWS] = INPUT("rows", "i32 or i64 [G]: how many rows of each group count"),
    [DTYPE] = FP8_DTYPE_OPTION,
    [OUT] = OUTPUT("out", "[G, M, N]"),
};

static dp_status masked_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *a = args[A].as.tensor;
    const dp_tensor *b = args[B].as.tensor;
    const dp_tensor *rows = args[ROWS].as.tensor;
    if (!dp_expect_rank("a", a, 3, 3) || !dp_expect_rank("b", b, 3, 3))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_tensor_make(NULL, (dp_dtype)args[DTYPE].as.integer,
                                  SHAPE(a->shape[0], a->shape[1], b->shape[1]));
    return dp_verdict(dp_expect_shape("b", b, SHAPE(a->shape[0], b->shape[1], a->shape[2]),
                                      "with a's groups, and rows as long as a's") &&
                      dp_expect_fp8("a", a, "a_scale", args[A_SCALE].as.tensor, 1) &&
                      dp_expect_fp8("b", b, "b_scale", args[B_SCALE].as.tensor, DP_BLOCK) &&
                      dp_expect_dtype("rows", rows, DP_I32, DP_I64) &&
                      dp_expect_shape("rows", rows, SHAPE(a->shape[0]), "one for each group"));
}

static dp_tensor first_rows(const dp_tensor *matrices, int64_t group, int64_t count)
{
    const dp_tensor matrix = dp_view_at(matrices, group);
    return dp_view_range(&matrix, 0, count);
}

static dp_status compute_masked(const dp_value *args, const dp_tensor *out, dp_product_goal goal)
{
    dp_status status = DP_OK;
    dp_fill_zeros(out);
    for (int64_t group = 0; status == DP_OK && group < out->shape[0]; group++) {
        const int64_t rows = dp_get_int(args[ROWS].as.tensor, group);
        const dp_product product = {.a = first_rows(args[A].as.tensor, group, rows),
                                    .a_scale = first_rows(args[A_SCALE].as.tensor, group, rows),
                                    .b = dp_view_at(args[B].as.tensor, group),
                                    .b_scale = dp_view_at(args[B_SCALE].as.tensor, group),
                                    .out = first_rows(out, group, rows)};
        status = dp_product_compute(&product, goal);
    }
    return status;
}

static dp_status masked_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t group = 0; group < out->shape[0]; group++) {
        const int64_t rows = dp_get_int(dp_call_tensor(call, ROWS), group);
        if (rows < 0 || rows > out->shape[1]) {
            dp_call_fault(call, DP_FAULT_LENGTH);
            return DP_OK;
        }
    }
    return compute_masked(call->args, out, DP_PRODUCT_RESULT);
}

static dp_status masked_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute_masked(args, &bounds[OUT], DP_PRODUCT_BOUND);
}

static void masked_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_tensor *b = args[B].as.tensor;
    for (int64_t group = 0; group < b->shape[0]; group++)
        cost->operations += dp_product_operations(dp_get_int(args[ROWS].as.tensor, group),
                                                  b->shape[1], b->shape[2]);
}

#define TWO_GROUPS "a=f8e4m3[2,4,128] a_scale=f32[2,4,1] b=f8e4m3[2,8,128] b_scale=f32[2,1,1] "

static const dp_op_case masked_cases[] = {
    CASE("small", "a=f8e4m3[3,6,256] a_scale=f32[3,6,2]" SCALES " b=f8e4m3[3,24,256] "
                  "b_scale=f32[3,1,2]" SCALES " rows=i32[3]:values(6,0,1)"),
    CASE("odd", "a=f8e4m3[2,67,131] a_scale=f32[2,67,2]" SCALES " b=f8e4m3[2,35,131] "
                "b_scale=f32[2,1,2]" SCALES " rows=i64[2]:values(65,30)"),
    EXACT("tiles",
          "a=f8e4m3[4,260,256]" WHOLE " a_scale=f32[4,260,2]" POWERS " b=f8e4m3[4,136,256]" WHOLE
          " b_scale=f32[4,2,2]" POWERS " rows=i32[4]:values(129,0,260,128) @dtypes(bf16,f32)"),
    EXACT("many_groups",
          "a=f8e4m3[70,3,16]" WHOLE " a_scale=f32[70,3,1]" POWERS " b=f8e4m3[70,8,16]" WHOLE
          " b_scale=f32[70,1,1]" POWERS " rows=i32[70]:integers(0,3) @dtypes(bf16)"),
    CASE("unused_rows_hold_nan",
         "a=f8e4m3[1,4,128]:put(128,512,nan) a_scale=f32[1,4,1]:put(1,4,nan) b=f8e4m3[1,8,128] "
         "b_scale=f32[1,1,1] rows=i32[1]:values(1) out:expect(0):from(8):within(0)"),
    CASE("all_empty", TWO_GROUPS "rows=i32[2]:values(0) out:expect(0):within(0)"),
    CASE("depth_0", "a=f8e4m3[2,3,0] a_scale=f32[2,3,0] b=f8e4m3[2,5,0] b_scale=f32[2,1,0] "
                    "rows=i32[2]:values(3,1) out:expect(0)"),
    CASE("too_many_rows", TWO_GROUPS "rows=i32[2]:values(4,5) @fault(length)"),
    CASE("negative_rows", TWO_GROUPS "rows=i32[2]:values(-1,2) @fault(length)"),
    CASE("rows_past_2_32", TWO_GROUPS "rows=i64[2]:values(1,4294967297) @fault(length)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "a=f8e4m3[8,1,1040] a_scale=f32[8,1,9] b=f8e4m3[8,128,1040] b_scale=f32[8,1,9] "
                 "rows=i32[8]:values(1) @rows(16384) @dtypes(bf16)"),
    BENCHMARK("decode", "a=f8e4m3[{8},256,7168] a_scale=f32[{8},256,56] b=f8e4m3[{8},4096,7168] "
                        "b_scale=f32[{8},32,56] rows=i32[{8}]:integers(64,192)"),
};

const dp_op_def dp_def_fp8_gemm_masked = {
    OPERATOR(fp8_gemm_masked, masked_args),
    .doc = "`fp8_gemm` of the first rows[g] rows of each group g with b[g]. The other rows of out "
           "are 0, whatever a holds there. A count below 0 or above M is a length fault. The host "
           "never reads `rows`.",
    .dtype_arg = DTYPE,
    .dtypes = dp_float_dtypes,
    .infer = masked_infer,
    .reference = masked_reference,
    .compose = dp_compose_fp8_gemm_masked,
    .tolerance = masked_tolerance,
    .cost = masked_cost,
    CASES(masked_cases),
};
