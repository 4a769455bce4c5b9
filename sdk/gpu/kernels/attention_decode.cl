/* paged_attention for few new tokens. A block takes one split of one token's keys, for a bundle of
 * heads that share them. A team spans a head, and has a few keys and values in flight. A group's
 * further bundles run in neighbouring blocks and meet in the cache. */
#include "functions.h"
#include "paging.h"
#include "team.h"

/* That a team reads at once: wider elements take more registers. */
GPU_FUNCTION int keys_in_flight(int form)
{
    return form == GPU_ANY ? 1 : form == GPU_F32 ? GPU_GROUP / 2 : GPU_GROUP;
}

/* A softmax so far: the greatest logit, and sums weighted relative to it. */
typedef struct running_softmax {
    float most, weight;
    float sums[GPU_HEAD_PART];
} running_softmax;

/* Turns the logits into weights. */
GPU_FUNCTION void weigh(int form, running_softmax *state, const int *present, float *logits)
{
    const float earlier = state->most;
    GPU_UNROLL
    for (int key = 0; key < keys_in_flight(form); key++)
        state->most = present[key] ? gpu_max(state->most, logits[key]) : state->most;
    const float fade = exponential(form, earlier - state->most);
    state->weight *= fade;
    GPU_UNROLL
    for (int i = 0; i < GPU_HEAD_PART; i++)
        state->sums[i] *= fade;
    GPU_UNROLL
    for (int key = 0; key < keys_in_flight(form); key++) {
        logits[key] = present[key] ? exponential(form, logits[key] - state->most) : 0.0f;
        state->weight += logits[key];
    }
}

/* The keys and heads of a block, and a thread's part of each. */
typedef struct bundle {
    int32_t sequence, kv_head, heads, column;
    uint32_t end;
    float q[GPU_BUNDLE][GPU_HEAD_PART];
    running_softmax states[GPU_BUNDLE];
} bundle;

/* The products of one key, for each head, go to column `key`. */
GPU_FUNCTION void multiply_key(int form, const bundle *of, const head_part *part, int key,
                               float products[GPU_BUNDLE][GPU_GROUP])
{
    float k[GPU_HEAD_PART];
    unpack_part(form, part, k);
    GPU_UNROLL
    for (int head = 0; head < GPU_BUNDLE; head++) {
        products[head][key] = 0.0f;
        GPU_UNROLL
        for (int i = 0; i < GPU_HEAD_PART; i++)
            products[head][key] += of->q[head][i] * k[i];
    }
}

/* Over the team, and scaled. Within a sub-group, the shuffles for a head's keys overlap. */
GPU_FUNCTION void sum_logits(const gpu_paged_args *args, GPU_SHARED float *shared, int form,
                             int32_t heads, float logits[GPU_BUNDLE][GPU_GROUP])
{
    const uint32_t size = 1u << args->space.team_shift;
    GPU_UNROLL
    for (int head = 0; head < GPU_BUNDLE; head++) {
        if (head >= heads)
            continue;
        GPU_NO_UNROLL
        for (uint32_t step = 1; size <= GPU_LANES && step < size; step *= 2) {
            GPU_UNROLL
            for (int key = 0; key < keys_in_flight(form); key++)
                logits[head][key] += gpu_float_from_bits(
                    gpu_shuffle_xor(gpu_bits_from_float(logits[head][key]), step));
        }
        GPU_UNROLL
        for (int key = 0; key < keys_in_flight(form); key++) {
            if (size > GPU_LANES)
                logits[head][key] = team_reduce(TEAM_SUM, size, shared, logits[head][key]);
            logits[head][key] *= args->scale;
        }
    }
}

GPU_FUNCTION void add_value(int form, bundle *of, const head_part *part, int key,
                            float weights[GPU_BUNDLE][GPU_GROUP])
{
    float v[GPU_HEAD_PART];
    unpack_part(form, part, v);
    GPU_UNROLL
    for (int i = 0; i < GPU_BUNDLE * GPU_HEAD_PART; i++)
        of->states[i / GPU_HEAD_PART].sums[i % GPU_HEAD_PART] +=
            weights[i / GPU_HEAD_PART][key] * v[i % GPU_HEAD_PART];
}

GPU_FUNCTION void attend_to_round(const gpu_paged_args *args, GPU_SHARED float *shared, int form,
                                  bundle *of, uint32_t first)
{
    const uint32_t shift = args->space.team_shift;
    paged_key places[GPU_GROUP];
    head_part keys[GPU_GROUP], values[GPU_GROUP];
    float logits[GPU_BUNDLE][GPU_GROUP];
    int present[GPU_GROUP];
    int any_outside = 0;
    GPU_UNROLL
    for (int key = 0; key < keys_in_flight(form); key++)
        places[key] = look_up_key(args, of->sequence,
                                  first + ((key * GPU_BLOCK + gpu_thread()) >> shift), of->end);
    GPU_UNROLL
    for (int key = 0; key < keys_in_flight(form); key++) {
        present[key] = has_key(args, places[key]);
        any_outside |= is_outside(args, places[key]);
        fetch_part(present[key], form, cached_row(args, &args->k_cache, places[key], of->kv_head),
                   of->column, &keys[key]);
        fetch_part(present[key], form, cached_row(args, &args->v_cache, places[key], of->kv_head),
                   of->column, &values[key]);
    }
    GPU_UNROLL
    for (int key = 0; key < keys_in_flight(form); key++)
        multiply_key(form, of, &keys[key], key, logits);
    sum_logits(args, shared, form, of->heads, logits);
    GPU_UNROLL
    for (int head = 0; head < GPU_BUNDLE; head++)
        weigh(form, &of->states[head], present, logits[head]);
    GPU_UNROLL
    for (int key = 0; key < keys_in_flight(form); key++)
        add_value(form, of, &values[key], key, logits);
    if (any_outside && of->column == 0)
        report_fault(&args->space, GPU_FAULT_INDEX);
}

/* Adds up the teams' states for one head. `slot` is -1 if the token has no other split. */
GPU_FUNCTION void finish_head(const gpu_paged_args *args, GPU_SHARED float *shared, int form,
                              const running_softmax *state, int64_t token, int32_t head,
                              int32_t slot)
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

    for (uint32_t column = gpu_thread(); column < columns; column += GPU_BLOCK) {
        float sum = 0.0f;
        for (uint32_t i = column; i < GPU_BLOCK * GPU_HEAD_PART; i += size * GPU_HEAD_PART)
            sum += shared[i];
        if (slot >= 0)
            partial_of(args, slot, head)[column] = sum;
        else
            write_head_element(args, head_row(args, &args->out, token, head), column, sum, weight);
    }
    if (slot >= 0 && gpu_thread() == 0) {
        partial_of(args, slot, head)[columns] = most;
        partial_of(args, slot, head)[columns + 1] = weight;
    }
    gpu_barrier();
}

GPU_FUNCTION void attend_token(const gpu_paged_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int32_t all_bundles = args->heads / args->heads_per_kv_head * args->bundles;
    const int64_t task = block_index(space) / all_bundles;
    if (task >= start_of(args, args->sequences + 1, IN_TASKS))
        return;
    const paged_sequence sequence = find_sequence(args, task, IN_TASKS);
    const gpu_paged_share share = read_share(args, sequence.index);
    const int32_t own_task = (int32_t)task - share.first_task;
    const int64_t token = sequence.begin + own_task / share.splits;
    const int32_t own_bundle = (int32_t)(block_index(space) - task * all_bundles);
    const int32_t member = own_bundle % args->bundles * GPU_BUNDLE;

    bundle of;
    of.sequence = sequence.index;
    of.kv_head = own_bundle / args->bundles;
    of.heads = (int32_t)smaller(args->heads_per_kv_head - member, GPU_BUNDLE);
    of.column = (gpu_thread() & ((1u << space->team_shift) - 1)) * GPU_HEAD_PART;
    of.end = (uint32_t)visible_keys(args, sequence, token);
    const int32_t first_head = of.kv_head * args->heads_per_kv_head + member;
    const running_softmax empty = {GPU_LOWEST, 0.0f, {0.0f}};
    GPU_UNROLL
    for (int head = 0; head < GPU_BUNDLE; head++) {
        load_part(head < of.heads, form, head_row(args, &args->q, token, first_head + head),
                  of.column, of.q[head]);
        of.states[head] = empty;
    }

    const uint32_t round = keys_in_flight(form) * GPU_BLOCK >> space->team_shift;
    GPU_NO_UNROLL
    for (uint32_t key = own_task % share.splits * round; key < of.end; key += share.splits * round)
        attend_to_round(args, shared, form, &of, key);
    GPU_NO_UNROLL
    for (int head = 0; head < of.heads; head++) {
        finish_head(args, shared, form, &of.states[0], token, first_head + head,
                    share.splits > 1 ? share.first_slot + own_task : -1);
        GPU_UNROLL
        for (int later = 1; later < GPU_BUNDLE; later++)
            of.states[later - 1] = of.states[later];
    }
}
GPU_ENTRIES(attend_token, gpu_paged_args, GPU_BLOCK *GPU_HEAD_PART, 128)
