/* speculate_pre_process. A block packs one row. Each block sums all the lengths for itself, which
 * costs less than a second launch at the batch sizes of serving. One more block writes the totals.
 */
#include "team.h"

GPU_FUNCTION GPU_GLOBAL int32_t *entry(const gpu_table *table, int64_t index)
{
    return &GPU_AT(int32_t, table_at(table, index, 0));
}

GPU_FUNCTION int is_drafted(const gpu_speculate_args *args, int64_t row)
{
    return args->draft_width > 0 && *entry(&args->seq_lens_encoder, row) <= 0;
}

GPU_FUNCTION int64_t output_length(const gpu_speculate_args *args, int64_t row)
{
    const int32_t length = *entry(&args->seq_lens, row);
    return length > 0 && *entry(&args->seq_lens_encoder, row) != 0 ? 1 : length;
}

typedef struct length_sums {
    int64_t tokens, outputs, bad_rows;
} length_sums;

/* Of the rows before `end`. */
GPU_FUNCTION length_sums sum_lengths(const gpu_speculate_args *args, GPU_SHARED float *shared,
                                     int64_t end)
{
    length_sums sums = {0, 0, 0};
    for (int64_t row = gpu_thread(); row < end; row += GPU_BLOCK) {
        const int32_t length = *entry(&args->seq_lens, row);
        const int64_t width = is_drafted(args, row) ? args->draft_width : args->input_width;
        sums.tokens += length;
        sums.outputs += output_length(args, row);
        sums.bad_rows += length < 0 || length > width;
    }
    sums.tokens = team_reduce_integers(TEAM_SUM, GPU_BLOCK, shared, sums.tokens);
    sums.outputs = team_reduce_integers(TEAM_SUM, GPU_BLOCK, shared, sums.outputs);
    sums.bad_rows = team_reduce_integers(TEAM_SUM, GPU_BLOCK, shared, sums.bad_rows);
    return sums;
}

GPU_FUNCTION void pack_row(const gpu_speculate_args *args, int64_t row, length_sums before)
{
    const gpu_table *source = is_drafted(args, row) ? &args->draft_tokens : &args->input_ids;
    const int64_t length = *entry(&args->seq_lens, row);
    const int64_t outputs = output_length(args, row);
    for (int64_t i = gpu_thread(); i < length; i += GPU_BLOCK) {
        GPU_AT(int64_t, table_at(&args->ids, before.tokens + i, 0)) =
            GPU_AT(int64_t, table_at(source, row, i));
        *entry(&args->token_rows, before.tokens + i) = (int32_t)row;
        if (i < outputs)
            *entry(&args->output_rows, before.outputs + i) = (int32_t)row;
    }
}

GPU_FUNCTION void speculate_pre_process(const gpu_speculate_args *args, GPU_SHARED float *shared,
                                        int form)
{
    const int64_t row = block_index(&args->space);
    const length_sums all = sum_lengths(args, shared, args->batch);
    const length_sums before = sum_lengths(args, shared, row);
    if (all.bad_rows || all.tokens != args->token_num) {
        if (row == 0 && gpu_thread() == 0)
            report_fault(&args->space, GPU_FAULT_LENGTH);
        return;
    }
    if (gpu_thread() == 0) {
        *entry(&args->cu_seqlens_q, row) = (int32_t)before.tokens;
        *entry(&args->cu_seqlens_k, row) = (int32_t)before.tokens;
        *entry(&args->cu_outputs, row) = (int32_t)before.outputs;
    }
    if (row < args->batch) {
        pack_row(args, row, before);
        return;
    }
    for (int64_t i = all.outputs + gpu_thread(); i < all.tokens; i += GPU_BLOCK)
        *entry(&args->output_rows, i) = -1;
    if (gpu_thread() == 0)
        *entry(&args->output_count, 0) = (int32_t)all.outputs;
}
GPU_ANY_ENTRY(speculate_pre_process, gpu_speculate_args, GPU_TEAM_WORDS, 64)
