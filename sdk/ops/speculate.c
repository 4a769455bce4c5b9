/* speculate_pre_process. */
#include "define.h"

#include <inttypes.h>

enum {
    INPUT_IDS,
    SEQ_LENS,
    DRAFT_TOKENS,
    SEQ_LENS_ENCODER,
    TOKEN_NUM,
    IDS,
    TOKEN_ROWS,
    SUMS_Q,
    SUMS_K,
    OUTPUT_SUMS,
    OUTPUT_ROWS,
    OUTPUT_COUNT
};

static const dp_arg_def pack_args[] = {
    [INPUT_IDS] = INPUT("input_ids", "i64 [B, S]"),
    [SEQ_LENS] = INPUT("seq_lens", "i32 [B]"),
    [DRAFT_TOKENS] = INPUT("draft_tokens", "i64 [B, D]"),
    [SEQ_LENS_ENCODER] = INPUT("seq_lens_encoder", "i32 [B]"),
    [TOKEN_NUM] = ARG(DP_VALUE_INT, 0, "token_num", "the sum of seq_lens"),
    [IDS] = OUTPUT("ids_remove_padding", "i64 [token_num]: the tokens, packed"),
    [TOKEN_ROWS] = OUTPUT("batch_id_per_token", "i32 [token_num]: the row of each"),
    [SUMS_Q] = OUTPUT("cu_seqlens_q", "i32 [B + 1]: running sums of seq_lens, from 0"),
    [SUMS_K] = OUTPUT("cu_seqlens_k", "the same as cu_seqlens_q"),
    [OUTPUT_SUMS] =
        OUTPUT("cu_seq_lens_q_output", "i32 [B + 1]: running sums of the output lengths"),
    [OUTPUT_ROWS] = OUTPUT("batch_id_per_token_output",
                           "i32 [token_num]: the row of each output token, then −1"),
    [OUTPUT_COUNT] = OUTPUT("real_output_token_num", "i32 [1]: the number of output tokens"),
};

static bool expect_per_row(const dp_value *args, uint32_t index, dp_dtype dtype, int32_t rank)
{
    const char *name = pack_args[index].name;
    const dp_tensor *tensor = args[index].as.tensor;
    const int64_t shape[] = {args[INPUT_IDS].as.tensor->shape[0], tensor->shape[1]};
    return dp_expect_dtype(name, tensor, dtype, dtype) &&
           dp_expect_rank(name, tensor, rank, rank) &&
           dp_expect_shape(name, tensor, rank, shape, "with as many rows as input_ids");
}

static dp_status pack_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *input_ids = args[INPUT_IDS].as.tensor;
    const int64_t tokens = args[TOKEN_NUM].as.integer;
    if (!dp_expect_rank("input_ids", input_ids, 2, 2) ||
        !expect_per_row(args, SEQ_LENS, DP_I32, 1) ||
        !expect_per_row(args, DRAFT_TOKENS, DP_I64, 2) ||
        !expect_per_row(args, SEQ_LENS_ENCODER, DP_I32, 1))
        return DP_ERROR_INVALID_ARGUMENT;
    if (tokens < 0 || tokens > INT32_MAX)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "token_num is %" PRId64 ", but must be from 0 to %d", tokens, INT32_MAX);
    outputs[IDS] = dp_tensor_make(NULL, DP_I64, SHAPE(tokens));
    outputs[TOKEN_ROWS] = outputs[OUTPUT_ROWS] = dp_tensor_make(NULL, DP_I32, SHAPE(tokens));
    outputs[SUMS_Q] = outputs[SUMS_K] = outputs[OUTPUT_SUMS] =
        dp_tensor_make(NULL, DP_I32, SHAPE(input_ids->shape[0] + 1));
    outputs[OUTPUT_COUNT] = dp_tensor_make(NULL, DP_I32, SHAPE(1));
    return DP_OK;
}

static const dp_tensor *source_of(const dp_call *call, int64_t row)
{
    const dp_tensor *drafts = dp_call_tensor(call, DRAFT_TOKENS);
    const bool drafted =
        drafts->shape[1] > 0 && dp_get_int(dp_call_tensor(call, SEQ_LENS_ENCODER), row) <= 0;
    return drafted ? drafts : dp_call_tensor(call, INPUT_IDS);
}

static bool lengths_agree(const dp_call *call)
{
    const dp_tensor *lengths = dp_call_tensor(call, SEQ_LENS);
    int64_t total = 0;
    for (int64_t row = 0; row < lengths->shape[0]; row++) {
        const int64_t length = dp_get_int(lengths, row);
        if (length < 0 || length > source_of(call, row)->shape[1])
            return false;
        total += length;
    }
    return total == call->args[TOKEN_NUM].as.integer;
}

static void fill(const dp_call *call, uint32_t output, int64_t first, int64_t count, int64_t value)
{
    for (int64_t i = first; i < first + count; i++)
        dp_set_int(dp_call_tensor(call, output), i, value);
}

static void record_sums(const dp_call *call, int64_t place, int64_t tokens, int64_t outputs)
{
    fill(call, SUMS_Q, place, 1, tokens);
    fill(call, SUMS_K, place, 1, tokens);
    fill(call, OUTPUT_SUMS, place, 1, outputs);
}

static dp_status pack_reference(const dp_call *call)
{
    const dp_tensor *lengths = dp_call_tensor(call, SEQ_LENS);
    int64_t tokens = 0;
    int64_t outputs = 0;
    if (!lengths_agree(call)) {
        dp_call_fault(call, DP_FAULT_LENGTH);
        return DP_OK;
    }
    record_sums(call, 0, 0, 0);
    for (int64_t row = 0; row < lengths->shape[0]; row++) {
        const dp_tensor *source = source_of(call, row);
        const int64_t length = dp_get_int(lengths, row);
        const bool encoding = dp_get_int(dp_call_tensor(call, SEQ_LENS_ENCODER), row) != 0;
        const int64_t output_length = length > 0 && encoding ? 1 : length;
        dp_move(dp_call_tensor(call, IDS), tokens, source, row * source->shape[1], length);
        fill(call, TOKEN_ROWS, tokens, length, row);
        fill(call, OUTPUT_ROWS, outputs, output_length, row);
        tokens += length;
        outputs += output_length;
        record_sums(call, row + 1, tokens, outputs);
    }
    fill(call, OUTPUT_ROWS, outputs, tokens - outputs, -1);
    fill(call, OUTPUT_COUNT, 0, 1, outputs);
    return DP_OK;
}

static const dp_dtype token_dtypes[] = {DP_I64, 0};

/* Of both sources, only the tokens that are packed are read. */
static void pack_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->bytes += dp_tensor_bytes(args[IDS].as.tensor);
    cost->bytes -= dp_tensor_bytes(args[INPUT_IDS].as.tensor);
    cost->bytes -= dp_tensor_bytes(args[DRAFT_TOKENS].as.tensor);
}

static const dp_op_case pack_cases[] = {
    CASE(
        "small",
        "input_ids=[4,9]:integers(0,1e12) seq_lens=i32[4]:values(2,7,0,3) "
        "draft_tokens=[4,3]:integers(0,1e12) seq_lens_encoder=i32[4]:values(0,7,0,0) token_num=12"),
    CASE("known",
         "input_ids=[2,4]:values(100,101,102,103,200,201,202,203) seq_lens=i32[2]:values(3,2) "
         "draft_tokens=[2,4]:values(10,11,12,13,20,21,22,23) seq_lens_encoder=i32[2]:values(0,5) "
         "token_num=5 ids_remove_padding:expect(10,11,12,200,201) "
         "batch_id_per_token:expect(0,0,0,1,1) cu_seqlens_q:expect(0,3,5) "
         "cu_seqlens_k:expect(0,3,5) batch_id_per_token_output:expect(0,0,0,1,-1) "
         "real_output_token_num:expect(4)"),
    CASE("known_sums",
         "input_ids=[6,16]:integers(0,1e12) seq_lens=i32[6]:values(0,1,5,4,1,8) "
         "draft_tokens=[6,8]:integers(0,1e12) seq_lens_encoder=i32[6]:values(0,0,3,0,2,0) "
         "token_num=19 cu_seq_lens_q_output:expect(0,0,1,2,6,7,15)"),
    CASE("known_all_empty",
         "input_ids=[6,16]:integers(0,1e12) seq_lens=i32[6]:values(0) "
         "draft_tokens=[6,8]:integers(0,1e12) seq_lens_encoder=i32[6]:values(0,0,3,0,2,0) "
         "token_num=0 cu_seqlens_q:expect(0) cu_seqlens_k:expect(0) cu_seq_lens_q_output:expect(0) "
         "real_output_token_num:expect(0)"),
    CASE("no_drafts",
         "input_ids=[3,6]:integers(0,1e12) seq_lens=i32[3]:values(6,1,4) "
         "draft_tokens=[3,0]:integers(0,1e12) seq_lens_encoder=i32[3]:values(0,0,4) token_num=11"),
    CASE("negative_encoder_length",
         "input_ids=[2,2]:integers(0,1e12) seq_lens=i32[2]:values(4,3) "
         "draft_tokens=[2,4]:integers(0,1e12) seq_lens_encoder=i32[2]:values(-1,0) token_num=7"),
    CASE("long_prompt", "input_ids=[2,5000]:integers(0,1e12) seq_lens=i32[2]:values(4999,2) "
                        "draft_tokens=[2,2]:integers(0,1e12) "
                        "seq_lens_encoder=i32[2]:values(4999,0) token_num=5001"),
    CASE("many_rows", "input_ids=[2500,6]:integers(0,1e12) seq_lens=i32[2500]:values(3,0,6,1,4) "
                      "draft_tokens=[2500,4]:integers(0,1e12) "
                      "seq_lens_encoder=i32[2500]:values(0,0,6,0,0) token_num=7000"),
    CASE("no_rows",
         "input_ids=[0,4]:integers(0,1e12) seq_lens=i32[0]:values(0) "
         "draft_tokens=[0,2]:integers(0,1e12) seq_lens_encoder=i32[0]:values(0) token_num=0"),
    CASE("token_num_too_small", "input_ids=[2,400]:integers(0,1e12) seq_lens=i32[2]:values(3,400) "
                                "draft_tokens=[2,4]:integers(0,1e12) "
                                "seq_lens_encoder=i32[2]:values(0,400) token_num=4 @fault(length)"),
    CASE("token_num_too_large", "input_ids=[2,4]:integers(0,1e12) seq_lens=i32[2]:values(3,2) "
                                "draft_tokens=[2,4]:integers(0,1e12) "
                                "seq_lens_encoder=i32[2]:values(0,5) token_num=6 @fault(length)"),
    CASE("longer_than_drafts", "input_ids=[2,8]:integers(0,1e12) seq_lens=i32[2]:values(3,2) "
                               "draft_tokens=[2,2]:integers(0,1e12) "
                               "seq_lens_encoder=i32[2]:values(0,5) token_num=5 @fault(length)"),
    CASE("longer_than_inputs", "input_ids=[2,4]:integers(0,1e12) seq_lens=i32[2]:values(3,5) "
                               "draft_tokens=[2,8]:integers(0,1e12) "
                               "seq_lens_encoder=i32[2]:values(0,5) token_num=8 @fault(length)"),
    CASE("negative_length", "input_ids=[2,4]:integers(0,1e12) seq_lens=i32[2]:values(-1,4) "
                            "draft_tokens=[2,4]:integers(0,1e12) "
                            "seq_lens_encoder=i32[2]:values(0,5) token_num=3 @fault(length)"),
    BENCHMARK("drafts",
              "input_ids=[{256},64]:integers(0,128255) seq_lens=i32[{256}]:values(4) "
              "draft_tokens=[{256},4]:integers(0,128255) seq_lens_encoder=i32[{256}]:values(0) "
              "token_num={1024}"),
};

const dp_op_def dp_def_speculate_pre_process = {
    OPERATOR(speculate_pre_process, pack_args),
    .doc =
        "Packs a batch that mixes prefill and the checking of drafts. Row b gives its first "
        "seq_lens[b] tokens: from draft_tokens if D > 0 and seq_lens_encoder[b] ≤ 0, else from "
        "input_ids. Its output length is 0 if it is empty, 1 if its encoder length is not 0, and "
        "otherwise its length. A wrong token_num, a negative length or one beyond its source row "
        "is a length fault.",
    .dtypes = token_dtypes,
    .infer = pack_infer,
    .reference = pack_reference,
    .compose = dp_compose_speculate_pre_process,
    .cost = pack_cost,
    CASES(pack_cases),
};
