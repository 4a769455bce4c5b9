/* speculate_pre_process. A batch is a few thousand tokens, so one thread does it. */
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

const dp_kernel cpu_speculate_kernels[] = {
    DP_KERNEL(SPECULATE_PRE_PROCESS, .dtypes = (const dp_dtype[]){DP_I64, 0},
              .run = run_pre_process),
    {0},
};
