/* speculate_pre_process and speculate_verify. A batch is a few thousand tokens, so one thread does
 * it. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "move.h"
#include "views.h"

typedef struct {
    cpu_row tokens;
    int64_t length, capacity, outputs;
} sequence;

static sequence sequence_at(const dp_call *call, int64_t row)
{
    const dp_tensor *source = dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_DRAFT_TOKENS);
    const int64_t length =
        cpu_index_at(dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_SEQ_LENS), row);
    const int64_t encoded =
        cpu_index_at(dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_SEQ_LENS_ENCODER), row);
    if (source->shape[1] == 0 || encoded > 0)
        source = dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_INPUT_IDS);
    return (sequence){length > 0 ? cpu_tensor_row(source, 2, &row) : (cpu_row){0}, length,
                      source->shape[1], encoded != 0 ? cpu_min(length, 1) : length};
}

static void set_range(const dp_call *call, uint32_t output, int64_t begin, int64_t end,
                      int64_t value)
{
    const dp_tensor *vector = dp_call_tensor(call, output);
    for (int64_t index = begin; index < end; index++)
        ((int32_t *)vector->data)[index * vector->strides[0]] = (int32_t)value;
}

static bool lengths_fit(const dp_call *call, int64_t rows)
{
    int64_t left = call->args[DP_SPECULATE_PRE_PROCESS_TOKEN_NUM].as.integer;
    for (int64_t row = 0; row < rows; row++) {
        const sequence next = sequence_at(call, row);
        if (next.length < 0 || next.length > next.capacity)
            return false;
        left -= next.length;
    }
    return left == 0;
}

static void append_tokens(const dp_call *call, const sequence *next, int64_t place)
{
    if (next->length == 0)
        return;
    const dp_tensor *ids = dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_IDS_REMOVE_PADDING);
    const cpu_row target = cpu_row_from(cpu_tensor_row(ids, 1, NULL), place);
    cpu_copy_row(&target, &next->tokens, next->length);
}

static dp_status run_pre_process(const dp_call *call)
{
    const int64_t rows = dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_SEQ_LENS)->shape[0];
    if (!lengths_fit(call, rows)) {
        dp_call_fault(call, DP_FAULT_LENGTH);
        return DP_OK;
    }
    int64_t tokens = 0, outputs = 0;
    for (int64_t row = 0;; row++) {
        set_range(call, DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_Q, row, row + 1, tokens);
        set_range(call, DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_K, row, row + 1, tokens);
        set_range(call, DP_SPECULATE_PRE_PROCESS_CU_SEQ_LENS_Q_OUTPUT, row, row + 1, outputs);
        if (row == rows)
            break;
        const sequence next = sequence_at(call, row);
        append_tokens(call, &next, tokens);
        set_range(call, DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN, tokens, tokens + next.length,
                  row);
        set_range(call, DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN_OUTPUT, outputs,
                  outputs + next.outputs, row);
        tokens += next.length;
        outputs += next.outputs;
    }
    set_range(call, DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN_OUTPUT, outputs, tokens, -1);
    set_range(call, DP_SPECULATE_PRE_PROCESS_REAL_OUTPUT_TOKEN_NUM, 0, 1, outputs);
    return DP_OK;
}

static bool is_end(const dp_tensor *end_tokens, int64_t token)
{
    for (int64_t i = 0; end_tokens && i < end_tokens->shape[0]; i++)
        if (*(const int64_t *)cpu_element(end_tokens, i, 0) == token)
            return true;
    return false;
}

/* The row emits at most `most` of the target tokens from `first` on. Returns whether it ended. */
static bool accept_tokens(const dp_call *call, int64_t row, int64_t first, int64_t most,
                          int64_t *out_count)
{
    const dp_tensor *targets = call->args[DP_SPECULATE_VERIFY_TARGET_TOKENS].as.tensor;
    const dp_tensor *drafts = call->args[DP_SPECULATE_VERIFY_DRAFT_TOKENS].as.tensor;
    const dp_tensor *accepted = call->args[DP_SPECULATE_VERIFY_ACCEPT_TOKENS].as.tensor;
    bool ended = false;
    int64_t count = 0, token = 0;
    while (count < most && !ended && (count == 0 || token == cpu_index_in(drafts, row, count))) {
        token = *(const int64_t *)cpu_element(targets, first + count, 0);
        *(int64_t *)cpu_element(accepted, row, count++) = token;
        ended = is_end(dp_call_tensor(call, DP_SPECULATE_VERIFY_END_TOKENS), token);
    }
    *out_count = count;
    for (; count < accepted->shape[1]; count++)
        *(int64_t *)cpu_element(accepted, row, count) = -1;
    return ended;
}

static dp_status run_verify(const dp_call *call)
{
    const dp_tensor *starts = dp_call_tensor(call, DP_SPECULATE_VERIFY_CU_SEQLENS);
    const dp_tensor *limits = dp_call_tensor(call, DP_SPECULATE_VERIFY_MAX_TOKENS);
    const dp_tensor *stops = call->args[DP_SPECULATE_VERIFY_STOP_FLAGS].as.tensor;
    const int64_t *shape = call->args[DP_SPECULATE_VERIFY_ACCEPT_TOKENS].as.tensor->shape;
    const int64_t targets = call->args[DP_SPECULATE_VERIFY_TARGET_TOKENS].as.tensor->shape[0];
    for (int64_t row = 0, first = 0, end; row < shape[0]; row++, first = end) {
        const int64_t limit = limits ? cpu_index_at(limits, row) : INT64_MAX;
        end = cpu_index_at(starts, row + 1);
        if (cpu_index_at(starts, row) != first || end < first || end > targets ||
            end - first > shape[1] || limit < 0) {
            dp_call_fault(call, DP_FAULT_LENGTH);
            break;
        }
        int64_t count;
        const bool ended = accept_tokens(call, row, first, cpu_min(end - first, limit), &count);
        set_range(call, DP_SPECULATE_VERIFY_ACCEPT_NUM, row, row + 1, count);
        *(uint8_t *)cpu_element(stops, row, 0) = ended || count == limit;
    }
    return DP_OK;
}

const dp_kernel cpu_speculate_kernels[] = {
    DP_KERNEL(SPECULATE_PRE_PROCESS, .dtypes = (const dp_dtype[]){DP_I64, 0},
              .run = run_pre_process),
    DP_KERNEL(SPECULATE_VERIFY, .dtypes = (const dp_dtype[]){DP_I64, 0}, .run = run_verify),
    {0},
};
