/* moe_permute. */
#include "moe_route.h"

#include <inttypes.h>
#include <stdlib.h>

enum { X, EXPERTS, WEIGHTS, NUM_EXPERTS, OUT, GROUP, ROWS, SCALE, COUNTS };

static const dp_arg_def permute_args[] = {
    [X] = INPUT("x", "[T, D]"),
    [EXPERTS] = INPUT("experts", "i32 or i64 [T, k]; −1 is unrouted"),
    [WEIGHTS] = OPTIONAL_INPUT("weights", "f32 [T, k]; 1 if left out"),
    [NUM_EXPERTS] = ARG(DP_VALUE_INT, 0, "num_experts", "E"),
    [OUT] = OUTPUT("out", "[M, D], where M = 128·(n + ⌊(T·k − n)/128⌋) and n = min(E, T·k)"),
    [GROUP] = OUTPUT("group", "i32 [M]: each row's expert, or −1 for padding"),
    [ROWS] = OUTPUT("rows", "i32 [T, k]: where each choice went, or −1"),
    [SCALE] = OPTIONAL_OUTPUT("scale", "f32 [M]: each row's weight, or 0 for padding"),
    [COUNTS] = OPTIONAL_OUTPUT("counts", "i32 [E]: each expert's rows, without padding"),
};

static dp_status permute_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *experts = args[EXPERTS].as.tensor;
    const int64_t count = args[NUM_EXPERTS].as.integer;
    /* Each expert costs a counter, however small the tensors are. */
    if (count < 0 || count > 1 << 24)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "num_experts is %" PRId64 ", but must be from 0 to 2^24", count);
    if (!dp_expect_rank("x", x, 2, 2) || !dp_expect_rank("experts", experts, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    const int64_t choices = dp_tensor_count(experts);
    if (choices > INT32_MAX || dp_moe_most_rows(choices, count) > INT32_MAX)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "experts has %" PRId64 " elements, which need more rows than i32 can number",
                       choices);
    const int64_t rows = dp_moe_most_rows(choices, count);
    outputs[OUT] = dp_tensor_make(NULL, x->dtype, SHAPE(rows, x->shape[1]));
    outputs[GROUP] = dp_tensor_make(NULL, DP_I32, SHAPE(rows));
    outputs[ROWS] = dp_shaped_like(experts, DP_I32);
    outputs[SCALE] = dp_tensor_make(NULL, DP_F32, SHAPE(rows));
    outputs[COUNTS] = dp_tensor_make(NULL, DP_I32, SHAPE(count));
    return dp_verdict(
        dp_expect_dtype("experts", experts, DP_I32, DP_I64) &&
        dp_expect_shape("experts", experts, SHAPE(x->shape[0], experts->shape[1]),
                        "with a row for each token of x") &&
        dp_expect_dtype("weights", args[WEIGHTS].as.tensor, DP_F32, DP_F32) &&
        dp_expect_shape("weights", args[WEIGHTS].as.tensor, 2, experts->shape, "that of experts"));
}

/* Leaves each expert's first row in `next`, which starts as 0. */
static bool find_first_rows(const dp_call *call, int64_t *next)
{
    const dp_tensor *experts = dp_call_tensor(call, EXPERTS);
    const int64_t count = call->args[NUM_EXPERTS].as.integer;
    for (int64_t i = 0; i < dp_tensor_count(experts); i++) {
        const int64_t expert = dp_get_int(experts, i);
        if (expert < -1 || expert >= count) {
            dp_call_fault(call, DP_FAULT_INDEX);
            return false;
        }
        if (expert >= 0)
            next[expert]++;
    }
    for (int64_t expert = 0, first = 0; expert < count; expert++) {
        const int64_t rows = next[expert];
        dp_set(dp_call_tensor(call, COUNTS), expert, (double)rows);
        next[expert] = first;
        first += dp_count_blocks(rows, DP_BLOCK) * DP_BLOCK;
    }
    return true;
}

static void place_rows(const dp_call *call, int64_t *next)
{
    const dp_tensor *experts = dp_call_tensor(call, EXPERTS);
    const dp_tensor *weights = dp_call_tensor(call, WEIGHTS);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const dp_tensor *scale = dp_call_tensor(call, SCALE);
    const int64_t width = out->shape[1];
    dp_fill_zeros(out);
    dp_fill_zeros(scale);
    for (int64_t row = 0; row < out->shape[0]; row++)
        dp_set_int(dp_call_tensor(call, GROUP), row, -1);
    for (int64_t i = 0; i < dp_tensor_count(experts); i++) {
        const int64_t expert = dp_get_int(experts, i);
        const int64_t row = expert < 0 ? -1 : next[expert]++;
        dp_set_int(dp_call_tensor(call, ROWS), i, row);
        if (row < 0)
            continue;
        dp_set_int(dp_call_tensor(call, GROUP), row, expert);
        dp_move(out, row * width, dp_call_tensor(call, X), i / experts->shape[1] * width, width);
        if (scale && weights)
            dp_move(scale, row, weights, i, 1);
        else
            dp_set(scale, row, 1);
    }
}

static dp_status permute_reference(const dp_call *call)
{
    const int64_t count = call->args[NUM_EXPERTS].as.integer;
    int64_t *next = calloc((size_t)count + 1, sizeof *next);
    if (!next)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " experts", count);
    if (find_first_rows(call, next))
        place_rows(call, next);
    free(next);
    return DP_OK;
}

static const dp_op_case permute_cases[] = {
    CASE("small", "x=[5,32] experts=i32[5,2]:integers(-1,2) weights=f32[5,2] num_experts=3 scale "
                  "counts"),
    CASE("odd", "x=[7,37] experts=i64[7,3]:integers(0,1) num_experts=2 scale"),
    CASE("tiles", "x=[300,8] experts=i32[300,2]:integers(-1,2) num_experts=3 counts"),
    CASE("wide", "x=[2,2056]:fixed experts=i32[2,2]:values(0,-1,0,0) num_experts=1 @dtypes(bf16)"),
    CASE("one_expert_takes_all", "x=[256,4] experts=i32[256,1]:values(2) num_experts=4 "
                                 "counts:expect(0,0,256,0) group:expect(-1):from(256)"),
    CASE("fills_every_tile", "x=[131,1] experts=i32[131,1]:values(1):put(0,1,2):put(1,2,0) "
                             "num_experts=3 counts:expect(1,129,1) group:expect(-1):from(385)"),
    CASE("many_experts", "x=[3,2] experts=i32[3,2]:distinct(0,4999) num_experts=5000 counts "
                         "@dtypes(bf16)"),
    CASE("known", "x=[3,1]:values(1,2,3) experts=i32[3,2]:values(2,0,-1,2,0,2) num_experts=3 "
                  "rows:expect(128,0,-1,129,1,130) counts:expect(2,0,3)"),
    CASE("unrouted", "x=[3,8] experts=i32[3,1]:values(-1) num_experts=2 out:expect(0):within(0) "
                     "group:expect(-1) rows:expect(-1) scale:expect(0)"),
    CASE("many_tokens", "x=[70000,1]:fixed experts=i32[70000,1]:integers(-1,39) "
                        "weights=f32[70000,1]:fixed num_experts=40 scale counts @dtypes(bf16)"),
    CASE("no_tokens", "x=[0,8] experts=i32[0,2]:values(0) num_experts=3 counts:expect(0)"),
    CASE("no_columns", "x=[3,0] experts=i32[3,1]:values(1,0,1) num_experts=2"),
    CASE("no_experts", "x=[3,8] experts=i32[3,1]:values(-1) num_experts=0 rows:expect(-1)"),
    CASE("expert_too_large", "x=[2,8] experts=i32[2,1]:values(0,2) num_experts=2 @fault(index)"),
    CASE("expert_negative", "x=[2,8] experts=i32[2,1]:values(-2,0) num_experts=2 @fault(index)"),
    CASE("expert_past_2_32",
         "x=[1,8] experts=i64[1,1]:values(4294967297) num_experts=2 @fault(index)"),
    BENCHMARK("deepseek_v3",
              "x=[{4096},7168] experts=i32[{4096},8]:integers(0,{31}) num_experts={32}"),
};

static const dp_dtype permute_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F8E4M3, 0};

const dp_op_def dp_def_moe_permute = {
    OPERATOR(moe_permute, permute_args),
    .doc = "A copy of a token's row for each of its choices, ordered by expert and then as in "
           "`experts`. Each expert's rows are padded with zeros to a multiple of 128, and one "
           "without rows takes none. M is the most that any routing needs, so the host reads "
           "nothing; the rest is padding too. An expert below −1 or from E on is an index fault.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = permute_dtypes,
    .infer = permute_infer,
    .reference = permute_reference,
    .compose = dp_compose_moe_permute,
    CASES(permute_cases),
};
