/* speculate_verify. */
#include "define.h"

#include <inttypes.h>

enum { TARGET, STARTS, DRAFTS, END_TOKENS, MAX_TOKENS, ACCEPTED, COUNTS, STOPS };

static const dp_arg_def verify_args[] = {
    [TARGET] = INPUT("target_tokens", "i64 [N]: what the target model chose at each output token"),
    [STARTS] =
        INPUT("cu_seqlens", "i32 [B + 1]: running sums of the rows' numbers of those, from 0"),
    [DRAFTS] = INPUT("draft_tokens", "i64 [B, D]: the last accepted token, then the draft's"),
    [END_TOKENS] = OPTIONAL_INPUT("end_tokens", "i64 [E]"),
    [MAX_TOKENS] = OPTIONAL_INPUT("max_tokens", "i32 [B]: how many more each row may emit"),
    [ACCEPTED] = OUTPUT("accept_tokens", "i64 [B, max(D, 1)]: the emitted tokens, then −1"),
    [COUNTS] = OUTPUT("accept_num", "i32 [B]: their number"),
    [STOPS] = OUTPUT("stop_flags", "bool [B]: the row has emitted an end token, or max_tokens"),
};

static bool expect_kind(const dp_value *args, uint32_t index, dp_dtype dtype, int32_t rank)
{
    return dp_expect_dtype(verify_args[index].name, args[index].as.tensor, dtype, dtype) &&
           dp_expect_rank(verify_args[index].name, args[index].as.tensor, rank, rank);
}

static dp_status verify_infer(const dp_value *args, dp_tensor *outputs)
{
    if (!expect_kind(args, TARGET, DP_I64, 1) || !expect_kind(args, STARTS, DP_I32, 1) ||
        !expect_kind(args, DRAFTS, DP_I64, 2) || !expect_kind(args, END_TOKENS, DP_I64, 1) ||
        !expect_kind(args, MAX_TOKENS, DP_I32, 1))
        return DP_ERROR_INVALID_ARGUMENT;
    const int64_t *shape = args[DRAFTS].as.tensor->shape;
    outputs[ACCEPTED] = dp_tensor_make(NULL, DP_I64, SHAPE(shape[0], shape[1] ? shape[1] : 1));
    outputs[COUNTS] = dp_tensor_make(NULL, DP_I32, SHAPE(shape[0]));
    outputs[STOPS] = dp_tensor_make(NULL, DP_BOOL, SHAPE(shape[0]));
    return dp_verdict(dp_expect_shape("cu_seqlens", args[STARTS].as.tensor, SHAPE(shape[0] + 1),
                                      "one more than the rows of draft_tokens") &&
                      dp_expect_shape("max_tokens", args[MAX_TOKENS].as.tensor, SHAPE(shape[0]),
                                      "one for each row of draft_tokens"));
}

static bool is_end(const dp_tensor *end_tokens, int64_t token)
{
    for (int64_t i = 0; end_tokens && i < end_tokens->shape[0]; i++)
        if (dp_get_int(end_tokens, i) == token)
            return true;
    return false;
}

/* False for a row that deserves a fault. */
static bool verify_row(const dp_value *args, int64_t row)
{
    const dp_tensor *limits = args[MAX_TOKENS].as.tensor;
    const int64_t width = args[ACCEPTED].as.tensor->shape[1];
    const int64_t first = dp_get_int(args[STARTS].as.tensor, row);
    const int64_t length = dp_get_int(args[STARTS].as.tensor, row + 1) - first;
    const int64_t limit = limits ? dp_get_int(limits, row) : INT64_MAX;
    if ((row == 0 && first != 0) || length < 0 || length > width || limit < 0 ||
        first + length > args[TARGET].as.tensor->shape[0])
        return false;
    int64_t count = 0;
    bool ended = false;
    for (int64_t token = 0; count < length && count < limit && !ended; count++) {
        if (count > 0 && token != dp_get_int(args[DRAFTS].as.tensor, row * width + count))
            break;
        token = dp_get_int(args[TARGET].as.tensor, first + count);
        ended = is_end(args[END_TOKENS].as.tensor, token);
        dp_set_int(args[ACCEPTED].as.tensor, row * width + count, token);
    }
    for (int64_t place = count; place < width; place++)
        dp_set_int(args[ACCEPTED].as.tensor, row * width + place, -1);
    dp_set_int(args[COUNTS].as.tensor, row, count);
    dp_set_int(args[STOPS].as.tensor, row, ended || count == limit);
    return true;
}

static dp_status verify_reference(const dp_call *call)
{
    for (int64_t row = 0; row < call->args[DRAFTS].as.tensor->shape[0]; row++) {
        if (!verify_row(call->args, row)) {
            dp_call_fault(call, DP_FAULT_LENGTH);
            break;
        }
    }
    return DP_OK;
}

static const dp_dtype token_dtypes[] = {DP_I64, 0};

#define TWO_ROWS "target_tokens=[6]:integers(0,1) draft_tokens=[2,3]:integers(0,1) "

static const dp_op_case verify_cases[] = {
    CASE("small", "target_tokens=[24]:integers(0,1) cu_seqlens=i32[7]:values(0,5,5,6,11,14,19) "
                  "draft_tokens=[6,5]:integers(0,1)"),
    CASE("known", "target_tokens=[10]:values(11,12,13,21,99,23,98,32,33,40) "
                  "cu_seqlens=i32[6]:values(0,3,6,9,10,10) "
                  "draft_tokens=[5,3]:values(10,11,12,20,21,22,30,31,32,7,40,7,7,7,7) "
                  "accept_tokens:expect(11,12,13,21,99,-1,98,-1,-1,40,-1,-1,-1,-1,-1) "
                  "accept_num:expect(3,2,1,1,0) stop_flags:expect(0)"),
    CASE("known_stops",
         "target_tokens=[15]:values(1,2,3,1,5,3,1,7,5,1,2,3,1,2,3) cu_seqlens=i32[6]:ramp(0,3) "
         "draft_tokens=[5,3]:values(5,1,2,0,1,5,0,1,2,0,1,2,0,1,2) end_tokens=[2]:values(9,5) "
         "max_tokens=i32[5]:values(4,4,4,2,0) "
         "accept_tokens:expect(1,2,3,1,5,-1,1,7,-1,1,2,-1,-1,-1,-1) accept_num:expect(3,2,2,2,0) "
         "stop_flags:expect(0,1,0,1,1)"),
    CASE("high_bits_differ", "target_tokens=[2]:values(4294967297,3) cu_seqlens=i32[2]:values(0,2) "
                             "draft_tokens=[1,2]:values(1) end_tokens=[1]:values(1) "
                             "accept_num:expect(1) stop_flags:expect(0)"),
    CASE("no_drafts", "target_tokens=[3]:integers(0,2) cu_seqlens=i32[4]:values(0,1,1,2) "
                      "draft_tokens=[3,0]:values(0) end_tokens=[1]:values(2)"),
    CASE("no_end_tokens", TWO_ROWS "cu_seqlens=i32[3]:ramp(0,3) end_tokens=[0]:values(0)"),
    CASE("no_targets", "target_tokens=[0]:values(0) cu_seqlens=i32[3]:values(0) "
                       "draft_tokens=[2,2]:values(0) accept_num:expect(0)"),
    CASE("no_rows",
         "target_tokens=[2]:values(0) cu_seqlens=i32[1]:values(0) draft_tokens=[0,2]:values(0)"),
    CASE("long_drafts",
         "target_tokens=[600]:values(4):put(450,451,5) cu_seqlens=i32[3]:ramp(0,300) "
         "draft_tokens=[2,300]:values(4) accept_num:expect(300,151)"),
    CASE("many_rows", "target_tokens=[10000]:integers(0,2) cu_seqlens=i32[2501]:ramp(0,4) "
                      "draft_tokens=[2500,4]:integers(0,1) end_tokens=[70]:ramp(71,-1) "
                      "max_tokens=i32[2500]:integers(0,5)"),
    CASE("sums_not_from_0", TWO_ROWS "cu_seqlens=i32[3]:values(1,3,5) @fault(length)"),
    CASE("sums_fall", TWO_ROWS "cu_seqlens=i32[3]:values(0,3,2) @fault(length)"),
    CASE("sums_far_below_0",
         TWO_ROWS "cu_seqlens=i32[3]:values(0,-2000000000,-1999999999) @fault(length)"),
    CASE("sums_past_targets", "target_tokens=[4]:values(0) cu_seqlens=i32[3]:ramp(0,3) "
                              "draft_tokens=[2,3]:values(0) @fault(length)"),
    CASE("longer_than_drafts", TWO_ROWS "cu_seqlens=i32[3]:values(0,1,5) @fault(length)"),
    CASE("negative_limit",
         TWO_ROWS "cu_seqlens=i32[3]:ramp(0,3) max_tokens=i32[2]:values(2,-1) @fault(length)"),
    BENCHMARK("drafts", "target_tokens=[{1024}]:integers(0,1) cu_seqlens=i32[{257}]:ramp(0,4) "
                        "draft_tokens=[{256},4]:integers(0,1)"),
};

const dp_op_def dp_def_speculate_verify = {
    OPERATOR(speculate_verify, verify_args),
    .doc =
        "Accepts draft tokens while they equal the target model's, then emits the target's next. "
        "`draft_tokens` is the input of [speculate_pre_process](#speculate_pre_process), and "
        "`cu_seqlens` its `cu_seq_lens_q_output`. "
        "A row with target tokens t emits t[0], and then each t[j] as long as t[j − 1] is "
        "draft_tokens[b, j]. "
        "It stops after an end token, or after max_tokens[b] tokens. So a prefill emits its one "
        "token, and an empty row none. "
        "Only the target's tokens are emitted, so sampling those keeps the target's "
        "distribution.\n\n"
        "It is a length fault if cu_seqlens does not start at 0, falls or passes N, if a row has "
        "more than max(D, 1) target tokens, or if a limit is negative.",
    .dtypes = token_dtypes,
    .infer = verify_infer,
    .reference = verify_reference,
    .compose = dp_compose_speculate_verify,
    CASES(verify_cases),
};
