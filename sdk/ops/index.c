/* Operators that look elements up by index. */
#include "define.h"

enum { X, WEIGHT, OUT };

static const dp_arg_def embedding_args[] = {
    [X] = INPUT("x", "i32 or i64, of rank 7 at most"),
    [WEIGHT] = INPUT("weight", "[V, D]"),
    [OUT] = OUTPUT("out", "x's shape, then D"),
};

static dp_status embedding_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *weight = args[WEIGHT].as.tensor;
    if (!dp_expect_dtype("x", x, DP_I32, DP_I64) || !dp_expect_rank("x", x, 0, DP_MAX_RANK - 1) ||
        !dp_expect_rank("weight", weight, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_shaped_like(x, weight->dtype);
    outputs[OUT].shape[outputs[OUT].rank++] = weight->shape[1];
    return DP_OK;
}

static dp_status embedding_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *weight = dp_call_tensor(call, WEIGHT);
    const int64_t width = weight->shape[1];
    for (int64_t i = 0; i < dp_tensor_count(x); i++) {
        const int64_t row = dp_get_int(x, i);
        if (row < 0 || row >= weight->shape[0])
            dp_call_fault(call, DP_FAULT_INDEX);
        else
            dp_move(dp_call_tensor(call, OUT), i * width, weight, row * width, width);
    }
    return DP_OK;
}

static void embedding_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->bytes = dp_tensor_bytes(args[X].as.tensor) + 2 * dp_tensor_bytes(args[OUT].as.tensor);
}

static const dp_op_case embedding_cases[] = {
    CASE("small", "x=i32[7]:integers(0,10) weight=[11,67]"),
    CASE("rank_2", "x=i64[3,5]:integers(0,49) weight=[50,768]"),
    CASE("scalar", "x=i64[]:values(3) weight=[4,4096]"),
    CASE("both_ends", "x=i32[2]:values(0,69999) weight=[70000,2]"),
    CASE("many_tokens", "x=i32[70000]:integers(0,4) weight=[5,1]"),
    CASE("no_tokens", "x=i32[0] weight=[4,8]"),
    CASE("no_columns", "x=i32[3]:values(1) weight=[4,0]"),
    CASE("index_too_large", "x=i32[3]:values(0,4,1) weight=[4,16] @fault(index)"),
    CASE("index_negative", "x=i64[3]:values(0,1,-1) weight=[4,16] @fault(index)"),
    CASE("index_past_2_32", "x=i64[1]:values(4294967297) weight=[4,16] @fault(index)"),
    BENCHMARK("prefill", "x=i32[{8192}]:distinct(0,{32767}) weight=[{32768},4096]"),
};

const dp_op_def dp_def_embedding = {
    OPERATOR(embedding, embedding_args),
    .doc = "The rows of `weight` that x names. An index outside 0 to V − 1 is an index fault.",
    .flags = DP_OP_KEEPS_BITS,
    .dtype_arg = WEIGHT,
    .dtypes = dp_float_dtypes,
    .infer = embedding_infer,
    .reference = embedding_reference,
    .cost = embedding_cost,
    CASES(embedding_cases),
};
