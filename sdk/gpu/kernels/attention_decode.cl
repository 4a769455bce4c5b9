/* paged_attention for few new tokens, bound by the latency of memory. A block takes one head of one
 * token, and one split of its keys, so that even a single token fills the GPU. A team spans a head
 * and has GPU_GROUP keys and values in flight. Heads that share keys run in neighbouring blocks and
 * meet in the cache. If there are several splits, a second kernel merges them. */
#include "functions.h"
#include "paging.h"
#include "team.h"

/* A softmax so far: the greatest logit, and sums weighted relative to it. */
typedef struct running_softmax {
    float most, weight;
    float sums[GPU_HEAD_PART];
} running_softmax;

GPU_FUNCTION void absorb(int form, running_softmax *state, const float *logits, const int *present,
                         float values[GPU_GROUP][GPU_HEAD_PART])
{
    const float earlier = state->most;
    GPU_UNROLL
    for (int key = 0; key < GPU_GROUP; key++)
        state->most = present[key] ? gpu_max(state->most, logits[key]) : state->most;
    const float fade = exponential(form, earlier - state->most);
    state->weight *= fade;
    GPU_UNROLL
    for (int i = 0; i < GPU_HEAD_PART; i++)
        state->sums[i] *= fade;
    GPU_UNROLL
    for (int key = 0; key < GPU_GROUP; key++) {
        const float weight = present[key] ? exponential(form, logits[key] - state->most) : 0.0f;
        state->weight += weight;
        GPU_UNROLL
        for (int i = 0; i < GPU_HEAD_PART; i++)
            state->sums[i] += weight * values[key][i];
    }
}

/* The keys of a block, and a thread's part of each. */
typedef struct key_range {
    int32_t sequence, kv_head, column;
    uint32_t end;
} key_range;

GPU_FUNCTION void attend_to_group(const gpu_attention_args *args, GPU_SHARED float *shared,
                                  int form, key_range range, uint32_t first, const float *q,
                                  running_softmax *state)
{
    const uint32_t shift = args->space.team_shift;
    paged_key places[GPU_GROUP];
    float keys[GPU_GROUP][GPU_HEAD_PART], values[GPU_GROUP][GPU_HEAD_PART], logits[GPU_GROUP];
    int present[GPU_GROUP];
    int any_outside = 0;
    GPU_UNROLL
    for (int key = 0; key < GPU_GROUP; key++)
        places[key] = look_up_key(args, range.sequence,
                                  first + ((key * GPU_BLOCK + gpu_thread()) >> shift), range.end);
    GPU_UNROLL
    for (int key = 0; key < GPU_GROUP; key++) {
        present[key] = has_key(args, places[key]);
        any_outside |= is_outside(args, places[key]);
        load_part(present[key], form, cached_row(args, &args->k_cache, places[key], range.kv_head),
                  range.column, keys[key]);
        load_part(present[key], form, cached_row(args, &args->v_cache, places[key], range.kv_head),
                  range.column, values[key]);
    }
    GPU_UNROLL
    for (int key = 0; key < GPU_GROUP; key++) {
        float product = 0.0f;
        GPU_UNROLL
        for (int i = 0; i < GPU_HEAD_PART; i++)
            product += q[i] * keys[key][i];
        logits[key] = team_reduce(TEAM_SUM, 1u << shift, shared, product) * args->scale;
    }
    absorb(form, state, logits, present, values);
    if (any_outside && range.column == 0)
        report_fault(&args->space, GPU_FAULT_INDEX);
}

/* The sums, then `most` and `weight`. */
GPU_FUNCTION GPU_GLOBAL float *partial_of(const gpu_attention_args *args, int64_t row,
                                          int32_t split)
{
    return (GPU_GLOBAL float *)args->partial +
           (row * args->splits + split) * (args->space.columns + 2);
}

/* Adds up the teams' states. */
GPU_FUNCTION void finish_split(const gpu_attention_args *args, GPU_SHARED float *shared, int form,
                               const running_softmax *state, int64_t token, int32_t head,
                               int32_t split)
{
    const uint32_t size = 1u << args->space.team_shift;
    const int64_t columns = args->space.columns;
    const float most = team_reduce(TEAM_MAX, GPU_BLOCK, shared, state->most);
    const float fade = exponential(form, state->most - most);
    const float weight = team_reduce(TEAM_SUM, GPU_BLOCK, shared,
                                     gpu_thread() & (size - 1) ? 0.0f : state->weight * fade);
    GPU_UNROLL
    for (int i = 0; i < GPU_HEAD_PART; i++)
        shared[gpu_thread() * GPU_HEAD_PART + i] = state->sums[i] * fade;
    gpu_barrier();

    GPU_GLOBAL float *partial = partial_of(args, token * args->heads + head, split);
    for (uint32_t column = gpu_thread(); column < columns; column += GPU_BLOCK) {
        float sum = 0.0f;
        for (uint32_t i = column; i < GPU_BLOCK * GPU_HEAD_PART; i += size * GPU_HEAD_PART)
            sum += shared[i];
        if (args->splits > 1)
            partial[column] = sum;
        else
            write_head_element(args, head_row(args, &args->out, token, head), column, sum, weight);
    }
    if (args->splits > 1 && gpu_thread() == 0) {
        partial[columns] = most;
        partial[columns + 1] = weight;
    }
}

GPU_FUNCTION void attend_token(const gpu_attention_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t task = block_index(space) / args->heads;
    const int32_t head = (int32_t)(block_index(space) - task * args->heads);
    const int64_t token = task / args->splits;
    const int32_t split = (int32_t)(task - token * args->splits);
    const int32_t column = (gpu_thread() & ((1u << space->team_shift) - 1)) * GPU_HEAD_PART;
    float q[GPU_HEAD_PART];
    load_part(1, form, head_row(args, &args->q, token, head), column, q);

    const paged_sequence sequence = find_sequence(args, token, 0);
    const key_range range = {sequence.index, head / args->heads_per_kv_head, column,
                             (uint32_t)visible_keys(args, sequence, token)};
    const uint32_t round = GPU_GROUP * GPU_BLOCK >> space->team_shift;
    running_softmax state = {GPU_LOWEST, 0.0f, {0.0f}};
    GPU_NO_UNROLL
    for (uint32_t first = split * round; first < range.end; first += args->splits * round)
        attend_to_group(args, shared, form, range, first, q, &state);
    finish_split(args, shared, form, &state, token, head, split);
    check_lengths(args);
}
GPU_ENTRIES(attend_token, gpu_attention_args, GPU_BLOCK *GPU_HEAD_PART, 128)

GPU_FUNCTION void merge_splits(const gpu_attention_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t columns = args->space.columns;
    int64_t row, column;
    if (!take_columns(&args->space, 1, &row, &column))
        return;
    float most = GPU_LOWEST;
    float sum = 0.0f;
    float weight = 0.0f;
    GPU_UNROLL_SOME
    for (int32_t split = 0; split < args->splits; split++) {
        GPU_GLOBAL const float *partial = partial_of(args, row, split);
        const float greater = gpu_max(most, partial[columns]);
        const float fade = gpu_exp(most - greater);
        const float share = gpu_exp(partial[columns] - greater);
        sum = sum * fade + partial[column] * share;
        weight = weight * fade + partial[columns + 1] * share;
        most = greater;
    }
    write_head_element(args, row_of(&args->space, &args->out, row), column, sum, weight);
}
GPU_ANY_ENTRY(merge_splits, gpu_attention_args, 1, 64)
