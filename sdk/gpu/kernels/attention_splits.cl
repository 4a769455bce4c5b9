/* Around attention_decode.cl: one block first cuts the tokens' keys into splits, so that a long
 * sequence fills the GPU whatever the others' lengths, and afterwards the splits are merged. */
#include "paging.h"
#include "team.h"

/* The sequence's tokens that the tasks take. */
GPU_FUNCTION int32_t task_tokens(const gpu_paged_args *args, paged_sequence sequence)
{
    return is_tiled(args, sequence) ? 0 : sequence.end - sequence.begin;
}

/* A sequence's own numbers of tasks and slots, where a split has about `share` keys. */
GPU_FUNCTION gpu_paged_share demand_of(const gpu_paged_args *args, int32_t index, uint32_t share)
{
    const paged_sequence sequence = read_sequence(args, index);
    const int32_t tokens = task_tokens(args, sequence);
    const uint32_t wanted = tokens ? ((uint32_t)sequence.keys + share / 2) / share : 0;
    const int32_t splits = wanted < 1 ? 1 : (int32_t)smaller(wanted, GPU_MOST_SPLITS);
    const gpu_paged_share demand = {tokens * splits, splits > 1 ? tokens * splits : 0, splits};
    return demand;
}

GPU_FUNCTION void write_share(const gpu_paged_args *args, int32_t sequence, gpu_paged_share share)
{
    GPU_GLOBAL gpu_paged_share *kept = share_of(args, sequence);
    kept->first_task = share.first_task;
    kept->first_slot = share.first_slot;
    kept->splits = share.splits;
}

/* Also the one place where every sequence's lengths are checked. After a fault there are no tasks.
 */
GPU_FUNCTION void share_keys(const gpu_paged_args *args, GPU_SHARED float *shared, int form)
{
    const int32_t run = args->sequences / GPU_BLOCK + 1;
    const int32_t first = gpu_thread() * run;
    const int32_t end = (int32_t)smaller(first + run, args->sequences + 1);
    int64_t keys = 0;
    int is_wrong = 0;
    for (int32_t index = first; index < end; index++) {
        const paged_sequence sequence = read_sequence(args, index);
        is_wrong |= !sequence.is_valid;
        keys += is_wrong ? 0 : (int64_t)task_tokens(args, sequence) * sequence.keys;
    }
    is_wrong = team_reduce(TEAM_MAX, GPU_BLOCK, shared, (float)is_wrong) != 0.0f;
    keys = team_reduce_integers(TEAM_SUM, GPU_BLOCK, shared, is_wrong ? 0 : keys);
    const uint32_t round = GPU_GROUP * GPU_BLOCK >> args->space.team_shift;
    const uint32_t even = (uint32_t)smaller(keys / args->shares + 1, 0x7fffffff);
    const uint32_t share = even > round ? even : round;

    gpu_paged_share sums = {0, 0, 0};
    for (int32_t index = first; index < end && !is_wrong; index++) {
        const gpu_paged_share demand = demand_of(args, index, share);
        sums.first_task += demand.first_task;
        sums.first_slot += demand.first_slot;
    }
    GPU_SHARED int32_t *counts = (GPU_SHARED int32_t *)shared;
    counts[2 * gpu_thread()] = sums.first_task;
    counts[2 * gpu_thread() + 1] = sums.first_slot;
    gpu_barrier();
    gpu_paged_share next = {0, 0, 0};
    for (uint32_t thread = 0; first < end && thread < gpu_thread(); thread++) {
        next.first_task += counts[2 * thread];
        next.first_slot += counts[2 * thread + 1];
    }
    for (int32_t index = first; index < end && !is_wrong; index++) {
        const gpu_paged_share demand = demand_of(args, index, share);
        next.splits = demand.splits;
        write_share(args, index, next);
        next.first_task += demand.first_task;
        next.first_slot += demand.first_slot;
    }
    if (first < end && end > args->sequences) {
        write_share(args, end, next);
        if (is_wrong)
            report_fault(&args->space, GPU_FAULT_LENGTH);
    }
}
GPU_ANY_ENTRY(share_keys, gpu_paged_args, 2 * GPU_BLOCK, 64)

/* The space's tokens are slots here. The threads of a token's first slot merge all of its slots. */
GPU_FUNCTION void merge_splits(const gpu_paged_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t columns = args->space.columns;
    int64_t row, column;
    if (!take_columns(&args->space, 1, &row, &column))
        return;
    const int32_t slot = (int32_t)quotient_of(row, &args->space.by_shape[2]);
    const int32_t head = (int32_t)(row - (int64_t)slot * args->heads);
    if (slot >= start_of(args, args->sequences + 1, IN_SLOTS))
        return;
    const paged_sequence sequence = find_sequence(args, slot, IN_SLOTS);
    const gpu_paged_share share = read_share(args, sequence.index);
    if ((slot - share.first_slot) % share.splits != 0)
        return;
    float most = GPU_LOWEST;
    float sum = 0.0f;
    float weight = 0.0f;
    GPU_UNROLL_SOME
    for (int32_t split = 0; split < share.splits; split++) {
        GPU_GLOBAL const float *partial = partial_of(args, slot + split, head);
        const float greater = gpu_max(most, partial[columns]);
        const float fade = gpu_exp(most - greater);
        const float part = gpu_exp(partial[columns] - greater);
        sum = sum * fade + partial[column] * part;
        weight = weight * fade + partial[columns + 1] * part;
        most = greater;
    }
    const int64_t token = sequence.begin + (slot - share.first_slot) / share.splits;
    write_head_element(args, head_row(args, &args->out, token, head), column, sum, weight);
}
GPU_ANY_ENTRY(merge_splits, gpu_paged_args, 1, 64)
