/* speculate_verify. A team takes a row, and its threads try all the row's tokens at once. */
#include "team.h"

#include "sampling_args.h"

GPU_FUNCTION int64_t token_at(const gpu_table *table, int64_t row, int64_t column)
{
    return GPU_AT(int64_t, table_at(table, row, column));
}

GPU_FUNCTION GPU_GLOBAL int32_t *length_at(const gpu_table *table, int64_t row)
{
    return &GPU_AT(int32_t, table_at(table, row, 0));
}

GPU_FUNCTION int is_end(const gpu_verify_args *args, int64_t token)
{
    int found = 0;
    for (int64_t i = 0; i < args->end_count; i++)
        found |= token_at(&args->end_tokens, i, 0) == token;
    return found;
}

/* How many of the `length` target tokens from `start` on are emitted. Every thread takes part. */
GPU_FUNCTION int64_t count_emitted(const gpu_verify_args *args, GPU_SHARED float *shared,
                                   gpu_team team, int64_t start, int64_t length)
{
    int64_t count = length;
    for (int64_t next = team.first + 1; next < count; next += team.step) {
        const int64_t token = token_at(&args->target_tokens, start + next - 1, 0);
        if (token != token_at(&args->draft_tokens, team.row, next) || is_end(args, token))
            count = next;
    }
    return -team_reduce_integers(TEAM_MAX, team.size, shared, -count);
}

GPU_FUNCTION void speculate_verify(const gpu_verify_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_team team = join_team(&args->space, form);
    const int64_t start = *length_at(&args->cu_seqlens, team.row);
    const int64_t end = *length_at(&args->cu_seqlens, team.row + 1);
    const int64_t most =
        args->max_tokens.address ? *length_at(&args->max_tokens, team.row) : args->target_count + 1;
    const int is_faulty = start < 0 || (team.row == 0 && start != 0) || end < start ||
                          end > args->target_count || end - start > args->space.columns || most < 0;
    const int64_t count =
        count_emitted(args, shared, team, start, is_faulty ? 0 : smaller(end - start, most));
    for (int64_t i = team.first; i < team.end; i += team.step)
        GPU_AT(int64_t, table_at(&args->accept_tokens, team.row, i)) =
            i < count ? token_at(&args->target_tokens, start + i, 0) : -1;
    if (!team.leads)
        return;
    if (is_faulty)
        report_fault(&args->space, GPU_FAULT_LENGTH);
    *length_at(&args->accept_num, team.row) = (int32_t)count;
    GPU_AT(uint8_t, table_at(&args->stop_flags, team.row, 0)) =
        count == most ||
        (count > 0 && is_end(args, token_at(&args->target_tokens, start + count - 1, 0)));
}
GPU_ANY_ENTRY(speculate_verify, gpu_verify_args, GPU_TEAM_WORDS, 40)
