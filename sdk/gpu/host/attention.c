/* paged_attention. Lengths are on the device, so the kernel is chosen from the shapes alone. */
#include "operators.h"

#include <math.h>

enum {
    LARGEST_COUNT = 1 << 30, /* leaves the kernels' 32-bit counters room to step past an end */
    TILED_TOKENS = 32,       /* for each sequence, on average, from which tiles pay */
    MOST_SPLITS = 32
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

static gpu_attention_args *begin_attention(gpu_plan *plan)
{
    const dp_tensor *q = gpu_tensor(plan, DP_PAGED_ATTENTION_Q);
    const int64_t *cache = plan->call->args[DP_PAGED_ATTENTION_K_CACHE].as.tensor->shape;
    const int64_t *tables = plan->call->args[DP_PAGED_ATTENTION_BLOCK_TABLES].as.tensor->shape;
    const dp_value *scale = &plan->call->args[DP_PAGED_ATTENTION_SCALE];
    const dp_tensor like = {.rank = 4, .shape = {1, q->shape[0], q->shape[1], q->shape[2]}};
    gpu_attention_args *args = GPU_BEGIN(plan, attention, &like, 3);
    gpu_bind(plan, &args->q, DP_PAGED_ATTENTION_Q);
    gpu_bind(plan, &args->k_cache, DP_PAGED_ATTENTION_K_CACHE);
    gpu_bind(plan, &args->v_cache, DP_PAGED_ATTENTION_V_CACHE);
    gpu_bind(plan, &args->out, DP_PAGED_ATTENTION_OUT);
    gpu_bind_table(plan, &args->block_tables, DP_PAGED_ATTENTION_BLOCK_TABLES);
    gpu_bind_table(plan, &args->cu_seqlens_q, DP_PAGED_ATTENTION_CU_SEQLENS_Q);
    gpu_bind_table(plan, &args->kv_lens, DP_PAGED_ATTENTION_KV_LENS);
    gpu_bind_address(plan, &args->partial, GPU_SCRATCH);
    args->longest = tables[1] * cache[2];
    args->tokens = (int32_t)q->shape[0];
    args->heads = (int32_t)q->shape[1];
    args->heads_per_kv_head = (int32_t)(q->shape[1] / cache[1]);
    args->sequences = (int32_t)tables[0];
    args->pages = (int32_t)cache[0];
    args->page_size = (int32_t)cache[2];
    args->scale =
        (float)(scale->kind == DP_VALUE_NONE ? 1 / sqrt((double)q->shape[2]) : scale->as.real);
    return args;
}

/* Enough to fill the device, if the longest possible sequence has a round of keys for each. */
static int32_t count_splits(const gpu_plan *plan, const gpu_attention_args *args)
{
    const int64_t rounds =
        gpu_divide_up(args->longest, GPU_GROUP * GPU_BLOCK >> args->space.team_shift);
    const int64_t wanted = gpu_full_threads(plan) / (args->space.rows * GPU_BLOCK);
    const int64_t splits = wanted < rounds ? wanted : rounds;
    if (splits < 1)
        return 1;
    return splits < MOST_SPLITS ? (int32_t)splits : MOST_SPLITS;
}

dp_status gpu_plan_paged_attention(gpu_plan *plan)
{
    gpu_attention_args *args = begin_attention(plan);
    const int64_t rows = args->space.rows;
    const int64_t columns = args->space.columns;
    const uint32_t form = gpu_form(plan, gpu_tensor(plan, DP_PAGED_ATTENTION_Q)->dtype, 0);
    if (form != GPU_ANY && columns <= 2 * GPU_TILE &&
        args->tokens >= (int64_t)TILED_TOKENS * args->sequences) {
        const int64_t tiles = args->tokens / GPU_TILE + args->sequences + 1;
        return gpu_end(plan, "attention_prefill/attend_tile", form, tiles * args->heads);
    }

    args->space.team_shift = gpu_team_shift(gpu_divide_up(columns, GPU_HEAD_PART));
    args->splits = count_splits(plan, args);
    const dp_status status =
        gpu_end(plan, "attention_decode/attend_token", form, rows * args->splits);
    if (status != DP_OK || args->splits == 1)
        return status;
    plan->scratch_bytes = (uint64_t)(rows * args->splits * (columns + 2)) * sizeof(float);
    begin_attention(plan)->splits = args->splits;
    return gpu_end(plan, "attention_decode/merge_splits", GPU_ANY,
                   gpu_divide_up(rows * columns, GPU_BLOCK));
}
