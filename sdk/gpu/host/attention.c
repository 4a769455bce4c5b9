/* paged_attention. Lengths are on the device, so the launches are sized for any lengths, and each
 * kernel takes the sequences that suit it. */
#include "operators.h"

#include <math.h>

#include <kernels/paging_args.h>

enum {
    LARGEST_COUNT = 1 << 30, /* leaves the kernels' 32-bit counters room to step past an end */
    TILED_TOKENS = 32,       /* of a sequence, from which tiles pay */
    WAVES = 2                /* of blocks, into which long sequences are cut */
};

const char *gpu_accepts_paged_attention(const dp_call *call)
{
    const int64_t *q = call->args[DP_PAGED_ATTENTION_Q].as.tensor->shape;
    const int64_t *cache = call->args[DP_PAGED_ATTENTION_K_CACHE].as.tensor->shape;
    const int64_t *tables = call->args[DP_PAGED_ATTENTION_BLOCK_TABLES].as.tensor->shape;
    if (q[2] > GPU_BLOCK * GPU_HEAD_PART)
        return "a head has more than 2048 elements";
    const int64_t counts[] = {q[0], q[1], cache[0], cache[2], tables[0], tables[1]};
    for (size_t i = 0; i < DP_COUNT_OF(counts); i++)
        if (counts[i] > LARGEST_COUNT)
            return "an axis is longer than 2^30";
    return NULL;
}

/* What all launches of a call agree on. */
typedef struct division {
    int64_t bundles, shares, tiled_tokens;
    uint64_t schedule, partial; /* offsets in scratch memory */
} division;

/* Over `rows` tokens, or slots. */
static gpu_paged_args *begin_attention(gpu_plan *plan, const division *of, int64_t rows)
{
    const int64_t *q = plan->call->args[DP_PAGED_ATTENTION_Q].as.tensor->shape;
    const int64_t *cache = plan->call->args[DP_PAGED_ATTENTION_K_CACHE].as.tensor->shape;
    const int64_t *tables = plan->call->args[DP_PAGED_ATTENTION_BLOCK_TABLES].as.tensor->shape;
    const dp_value *scale = &plan->call->args[DP_PAGED_ATTENTION_SCALE];
    const dp_tensor like = {.rank = 4, .shape = {1, rows, q[1], q[2]}};
    gpu_paged_args *args = GPU_BEGIN(plan, paged, &like, 3);
    gpu_bind(plan, &args->q, DP_PAGED_ATTENTION_Q);
    gpu_bind(plan, &args->k_cache, DP_PAGED_ATTENTION_K_CACHE);
    gpu_bind(plan, &args->v_cache, DP_PAGED_ATTENTION_V_CACHE);
    gpu_bind(plan, &args->out, DP_PAGED_ATTENTION_OUT);
    gpu_bind_table(plan, &args->block_tables, DP_PAGED_ATTENTION_BLOCK_TABLES);
    gpu_bind_table(plan, &args->cu_seqlens_q, DP_PAGED_ATTENTION_CU_SEQLENS_Q);
    gpu_bind_table(plan, &args->kv_lens, DP_PAGED_ATTENTION_KV_LENS);
    gpu_bind_address(plan, &args->schedule, GPU_SCRATCH)->offset = (int64_t)of->schedule;
    gpu_bind_address(plan, &args->partial, GPU_SCRATCH)->offset = (int64_t)of->partial;
    args->space.team_shift = gpu_team_shift(gpu_divide_up(q[2], GPU_HEAD_PART));
    args->longest = tables[1] * cache[2];
    args->tokens = (int32_t)q[0];
    args->heads = (int32_t)q[1];
    args->heads_per_kv_head = (int32_t)(q[1] / cache[1]);
    args->sequences = (int32_t)tables[0];
    args->pages = (int32_t)cache[0];
    args->page_size = (int32_t)cache[2];
    args->tiled_tokens = (int32_t)of->tiled_tokens;
    args->shares = (int32_t)of->shares;
    args->bundles = (int32_t)of->bundles;
    args->scale = (float)(scale->kind == DP_VALUE_NONE ? 1 / sqrt((double)q[2]) : scale->as.real);
    args->by_page_size = gpu_divider_of(cache[2]);
    return args;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Cutting adds at most one task for each share, and a token that is cut has at most twice as many
 * slots as it adds. A split has at least a block's round of keys. */
static dp_status plan_tasks(gpu_plan *plan, division *of, const gpu_paged_args *args, uint32_t form)
{
    const int64_t tokens = least(args->tokens, (args->sequences + 1) * (of->tiled_tokens - 1));
    const int64_t rounds =
        gpu_divide_up(args->longest, GPU_GROUP * GPU_BLOCK >> args->space.team_shift);
    const int64_t added =
        rounds > 1 ? least(of->shares, tokens * least(rounds, GPU_MOST_SPLITS)) : 0;
    const int64_t slot_floats = args->heads * (args->space.columns + 2);
    of->partial = gpu_reserve(plan, (uint64_t)(2 * added * slot_floats) * sizeof(float));
    begin_attention(plan, of, args->tokens);
    const dp_status status =
        gpu_end(plan, "attention_decode/attend_token", form,
                (tokens + added) * (args->heads / args->heads_per_kv_head) * of->bundles);
    if (status != DP_OK || added == 0)
        return status;
    const gpu_space *slots = &begin_attention(plan, of, 2 * added)->space;
    return gpu_end(plan, "attention_splits/merge_splits", GPU_ANY,
                   gpu_divide_up(slots->rows * slots->columns, GPU_BLOCK));
}

/* Tasks can take any sequence. A batch without more tokens than sequences seldom has one for tiles,
 * so it is spared their launch. */
dp_status gpu_plan_paged_attention(gpu_plan *plan)
{
    const dp_tensor *q = plan->call->args[DP_PAGED_ATTENTION_Q].as.tensor;
    const int64_t kv_heads = plan->call->args[DP_PAGED_ATTENTION_K_CACHE].as.tensor->shape[1];
    const int64_t sequences = plan->call->args[DP_PAGED_ATTENTION_KV_LENS].as.tensor->shape[0];
    division of = {.bundles = gpu_divide_up(q->shape[1] / kv_heads, GPU_BUNDLE)};
    of.shares = gpu_divide_up(WAVES * gpu_full_threads(plan), GPU_BLOCK * kv_heads * of.bundles);
    of.schedule = gpu_reserve(plan, (uint64_t)(sequences + 2) * sizeof(gpu_paged_share));

    gpu_paged_args *args = begin_attention(plan, &of, q->shape[0]);
    const uint32_t form = gpu_form(plan, q->dtype, 0);
    const int has_tiles = form != GPU_ANY && q->shape[2] <= 2 * GPU_TILE &&
                          q->shape[0] >= TILED_TOKENS && q->shape[0] > sequences;
    of.tiled_tokens = args->tiled_tokens = has_tiles ? TILED_TOKENS : INT32_MAX;
    dp_status status = gpu_end(plan, "attention_splits/share_keys", GPU_ANY, 1);
    if (status == DP_OK)
        status = plan_tasks(plan, &of, args, form);
    if (status != DP_OK || !has_tiles)
        return status;
    begin_attention(plan, &of, q->shape[0]);
    return gpu_end(plan, "attention_prefill/attend_tile", form,
                   (q->shape[0] / GPU_TILE + sequences + 1) * q->shape[1]);
}
