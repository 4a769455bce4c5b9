/* The attention kernels. For paged_attention, checks the tables and cuts the queries into tasks. */
#include "attention/attend.h"
#include "attention/tiles.h"
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"
#include "views.h"

#include <math.h>

typedef struct {
    const dp_call *call;
    const dp_tensor *starts, *lengths, *tables;
    cpu_queries shared;
    int64_t sequences, tokens;
    int64_t task_tokens, token_blocks, head_blocks;
} attention_job;

static const int32_t *pages_of(const attention_job *job, int64_t sequence)
{
    return (const int32_t *)job->tables->data + sequence * job->tables->strides[0];
}

/* The DP_FAULT_* of a sequence whose start is sound, or 0. */
static uint32_t check_sequence(const attention_job *job, int64_t sequence)
{
    const int64_t *cache_shape = job->shared.k_cache->shape;
    const int64_t end = cpu_index_at(job->starts, sequence + 1);
    const int64_t queries = end - cpu_index_at(job->starts, sequence);
    if (queries == 0)
        return 0;
    const int64_t length = cpu_index_at(job->lengths, sequence);
    const int64_t pages = cpu_divide_up(length, cache_shape[2]);
    if (queries < 0 || end > job->shared.q->shape[0] || length < queries ||
        pages > job->tables->shape[1])
        return DP_FAULT_LENGTH;
    for (int64_t index = 0; index < pages; index++) {
        const int32_t page = pages_of(job, sequence)[index * job->shared.page_stride];
        if (page < 0 || page >= cache_shape[0])
            return DP_FAULT_INDEX;
    }
    return 0;
}

static int64_t sequence_of(const attention_job *job, int64_t token)
{
    int64_t low = 0, high = job->sequences;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        if (cpu_index_at(job->starts, middle) <= token)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Late tokens see the most keys, so they go first. A block of tokens may span sequences. */
static void attend_task(const void *data, int64_t task, int thread)
{
    const attention_job *job = data;
    cpu_queries queries = job->shared;
    const int64_t *shape = queries.q->shape;
    float *scratch = (float *)job->call->scratch + thread * PER_ISA(cpu_attend_scratch)(shape[2]);
    queries.first_head = task % job->head_blocks * queries.heads;
    queries.cache_head = queries.first_head / (shape[1] / queries.k_cache->shape[1]);
    queries.first_token = (job->token_blocks - 1 - task / job->head_blocks) * job->task_tokens;
    const int64_t end = cpu_min(queries.first_token + job->task_tokens, job->tokens);
    for (; queries.first_token < end; queries.first_token += queries.tokens) {
        const int64_t sequence = sequence_of(job, queries.first_token);
        const int64_t left = cpu_index_at(job->starts, sequence + 1) - queries.first_token;
        queries.tokens = cpu_min(left, end - queries.first_token);
        queries.visible = cpu_index_at(job->lengths, sequence) - left + 1;
        queries.pages = pages_of(job, sequence);
        PER_ISA(cpu_attend)(&queries, scratch);
    }
}

/* Heads that share a cache head stay in one task, unless threads would go without. */
static void cut_into_tasks(attention_job *job)
{
    const int64_t heads = job->shared.q->shape[1];
    const int64_t group = heads / job->shared.k_cache->shape[1];
    for (int64_t together = cpu_min(group, MAX_QUERIES); together > 0; together--) {
        if (group % together != 0)
            continue;
        job->shared.heads = together;
        job->task_tokens = job->tokens > 2 * job->sequences ? MAX_QUERIES / together : 1;
        job->token_blocks = cpu_divide_up(job->tokens, job->task_tokens);
        job->head_blocks = heads / together;
        if (job->token_blocks * job->head_blocks >= cpu_pool_threads())
            return;
    }
}

static void clear_rows_from(const dp_tensor *out, int64_t token)
{
    if (token == out->shape[0])
        return;
    uint64_t nothing = 0;
    const dp_tensor zero = {.data = &nothing, .dtype = out->dtype};
    dp_tensor rest = *out;
    rest.data = cpu_tensor_row(out, 3, (const int64_t[]){token, 0}).data;
    rest.shape[0] -= token;
    cpu_copy_tensor(&rest, &zero);
}

static dp_status run(const dp_call *call)
{
    const dp_tensor *q = call->args[DP_PAGED_ATTENTION_Q].as.tensor;
    const dp_tensor *tables = call->args[DP_PAGED_ATTENTION_BLOCK_TABLES].as.tensor;
    const dp_value *scale = &call->args[DP_PAGED_ATTENTION_SCALE];
    attention_job job = {
        .call = call,
        .starts = call->args[DP_PAGED_ATTENTION_CU_SEQLENS_Q].as.tensor,
        .lengths = call->args[DP_PAGED_ATTENTION_KV_LENS].as.tensor,
        .tables = tables,
        .sequences = tables->shape[0],
        .shared = {.q = q,
                   .out = call->args[DP_PAGED_ATTENTION_OUT].as.tensor,
                   .k_cache = call->args[DP_PAGED_ATTENTION_K_CACHE].as.tensor,
                   .v_cache = call->args[DP_PAGED_ATTENTION_V_CACHE].as.tensor,
                   .page_stride = tables->strides[1],
                   .scale = (float)(scale->kind == DP_VALUE_NONE ? 1 / sqrt((double)q->shape[2])
                                                                 : scale->as.real)}};
    uint32_t fault = cpu_index_at(job.starts, 0) == 0 ? 0 : DP_FAULT_LENGTH;
    for (int64_t sequence = 0; sequence < job.sequences && !fault; sequence++)
        fault = check_sequence(&job, sequence);
    if (fault) {
        dp_call_fault(call, fault);
        return DP_OK;
    }
    job.tokens = cpu_index_at(job.starts, job.sequences);
    cut_into_tasks(&job);
    cpu_pool_run(attend_task, &job, job.token_blocks * job.head_blocks);
    clear_rows_from(job.shared.out, job.tokens);
    return DP_OK;
}

static dp_status prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    (void)out_plan;
    const int64_t head_size = dp_call_tensor(call, DP_PAGED_ATTENTION_Q)->shape[2];
    *out_scratch_bytes =
        (uint64_t)(cpu_pool_threads() * PER_ISA(cpu_attend_scratch)(head_size)) * sizeof(float);
    return DP_OK;
}

#define TILED(op, direction)                                                                       \
    DP_KERNEL(op, .dtypes = cpu_float_dtypes, .run = PER_ISA(cpu_attention_##direction),           \
              .data = &(const dp_op){DP_OP_##op})

const dp_kernel PER_ISA(cpu_attention_kernels)[] = {
    DP_KERNEL(PAGED_ATTENTION, .dtypes = cpu_float_dtypes, .run = run, .prepare = prepare),
    TILED(ATTENTION, forward),
    TILED(ATTENTION_BWD, backward),
    TILED(ATTENTION_VARLEN, forward),
    TILED(ATTENTION_VARLEN_BWD, backward),
    {0},
};
