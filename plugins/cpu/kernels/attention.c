/* The attention kernels. For paged_attention, checks the tables and cuts the queries into tasks.
 * A sequence that would keep one thread busy after the others are done has its keys cut too. */
#include "attention/attend.h"
#include "attention/tiles.h"
#include "by_number.h"
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"
#include "views.h"

#include <math.h>

/* The fewest keys that are worth a task, and how many tasks even out the threads. */
enum { PART_KEYS = 256, TASKS_PER_THREAD = 4 };

typedef struct {
    const dp_call *call;
    const dp_tensor *starts, *lengths, *tables;
    cpu_queries shared;
    int64_t sequences, tokens;
    int64_t task_tokens, token_blocks, head_blocks;
    int64_t task_keys;  /* a sequence with more is cut into parts */
    int64_t part_tasks; /* of all such sequences */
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

static int64_t queries_of(const attention_job *job, int64_t sequence)
{
    return cpu_index_at(job->starts, sequence + 1) - cpu_index_at(job->starts, sequence);
}

/* 0 for a sequence without queries, whose length may be anything. */
static int64_t keys_of(const attention_job *job, int64_t sequence)
{
    return queries_of(job, sequence) > 0 ? cpu_index_at(job->lengths, sequence) : 0;
}

static int64_t blocks_of(const attention_job *job, int64_t sequence)
{
    return cpu_divide_up(queries_of(job, sequence), job->task_tokens) * job->head_blocks;
}

static int64_t most_parts(const attention_job *job, int64_t sequence)
{
    return cpu_max((keys_of(job, sequence) - queries_of(job, sequence)) / PART_KEYS, 1);
}

static int64_t parts_of(const attention_job *job, int64_t sequence)
{
    const int64_t keys = keys_of(job, sequence);
    return keys <= job->task_keys
               ? 1
               : cpu_min(cpu_divide_up(keys, job->task_keys), most_parts(job, sequence));
}

static int64_t part_tasks_of(const attention_job *job, int64_t sequence)
{
    const int64_t parts = parts_of(job, sequence);
    return parts > 1 ? parts * blocks_of(job, sequence) : 0;
}

/* Up to `tokens` tokens from `token` on, within their sequence. */
static cpu_queries queries_at(const attention_job *job, int64_t sequence, int64_t token,
                              int64_t tokens, int64_t head_block)
{
    cpu_queries queries = job->shared;
    const int64_t left = cpu_index_at(job->starts, sequence + 1) - token;
    queries.first_head = head_block * queries.heads;
    queries.cache_head = queries.first_head / (queries.q->shape[1] / queries.k_cache->shape[1]);
    queries.first_token = token;
    queries.tokens = cpu_min(left, tokens);
    queries.end_key = cpu_index_at(job->lengths, sequence);
    queries.visible = queries.end_key - left + 1;
    queries.pages = pages_of(job, sequence);
    return queries;
}

/* The partial results follow the threads' own memory. */
static float *scratch_of(const attention_job *job, int thread)
{
    return (float *)job->call->scratch +
           thread * PER_ISA(cpu_attend_scratch)(job->shared.q->shape[2]);
}

static cpu_queries part_at(const attention_job *job, int64_t task, int64_t *out_parts)
{
    int64_t sequence = 0, own = task;
    for (; own >= part_tasks_of(job, sequence); sequence++)
        own -= part_tasks_of(job, sequence);
    const int64_t parts = *out_parts = parts_of(job, sequence);
    const int64_t block = own / parts, part = own % parts;
    const int64_t token =
        cpu_index_at(job->starts, sequence) + block / job->head_blocks * job->task_tokens;
    cpu_queries queries =
        queries_at(job, sequence, token, job->task_tokens, block % job->head_blocks);
    /* The cuts fall among the keys that all of these queries see. */
    queries.first_key = cpu_share(queries.visible, parts, part);
    if (part < parts - 1)
        queries.end_key = cpu_share(queries.visible, parts, part + 1);
    queries.partial =
        scratch_of(job, cpu_pool_threads()) + task * cpu_partial_floats(queries.q->shape[2]);
    return queries;
}

/* Late tokens see the most keys, so they go first. A block of tokens may span sequences. */
static void attend_block(const attention_job *job, int64_t block, float *scratch)
{
    int64_t token = (job->token_blocks - 1 - block / job->head_blocks) * job->task_tokens;
    const int64_t end = cpu_min(token + job->task_tokens, job->tokens);
    while (token < end) {
        const int64_t sequence = sequence_of(job, token);
        const cpu_queries queries =
            queries_at(job, sequence, token, end - token, block % job->head_blocks);
        if (parts_of(job, sequence) == 1)
            PER_ISA(cpu_attend)(&queries, scratch);
        token += queries.tokens;
    }
}

static void attend_task(const void *data, int64_t task, int thread)
{
    const attention_job *job = data;
    if (task >= job->part_tasks) {
        attend_block(job, task - job->part_tasks, scratch_of(job, thread));
        return;
    }
    int64_t parts;
    const cpu_queries queries = part_at(job, task, &parts);
    PER_ISA(cpu_attend)(&queries, scratch_of(job, thread));
}

static void join_parts(const void *job, int64_t task, int thread)
{
    (void)thread;
    int64_t parts;
    const cpu_queries queries = part_at(job, task, &parts);
    if (queries.first_key == 0)
        PER_ISA(cpu_join_partials)(&queries, parts);
}

static int64_t wanted_tasks(void)
{
    return cpu_pool_threads() > 1 ? TASKS_PER_THREAD * cpu_pool_threads() : 1;
}

/* Heads that share a cache head stay in one task, unless threads would go without. */
static void cut_into_tasks(attention_job *job)
{
    const int64_t heads = job->shared.q->shape[1];
    const int64_t group = heads / job->shared.k_cache->shape[1];
    int64_t parts = 1;
    for (int64_t sequence = 0; sequence < job->sequences; sequence++)
        parts = cpu_max(parts, most_parts(job, sequence));
    for (int64_t together = cpu_min(group, MAX_QUERIES); together > 0; together--) {
        if (group % together != 0)
            continue;
        job->shared.heads = together;
        job->task_tokens = job->tokens > 2 * job->sequences ? MAX_QUERIES / together : 1;
        job->token_blocks = cpu_divide_up(job->tokens, job->task_tokens);
        job->head_blocks = heads / together;
        if (job->token_blocks * job->head_blocks * parts >= cpu_pool_threads())
            return;
    }
}

/* A part has over half of task_keys, so there are fewer than twice the wanted tasks of them. */
static void cut_long_sequences(attention_job *job)
{
    int64_t work = 0;
    for (int64_t sequence = 0; sequence < job->sequences; sequence++)
        work += blocks_of(job, sequence) * keys_of(job, sequence);
    job->task_keys = cpu_max(cpu_divide_up(work, wanted_tasks()), PART_KEYS);
    for (int64_t sequence = 0; sequence < job->sequences; sequence++)
        job->part_tasks += part_tasks_of(job, sequence);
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
        .task_tokens = 1,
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
    cut_long_sequences(&job);
    cpu_pool_run(attend_task, &job, job.part_tasks + job.token_blocks * job.head_blocks);
    cpu_walk_numbers(join_parts, &job, job.part_tasks,
                     cpu_min(job.task_tokens, job.tokens) * job.shared.heads * q->shape[2]);
    clear_rows_from(job.shared.out, job.tokens);
    return DP_OK;
}

static dp_status prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    (void)out_plan;
    const int64_t head_size = dp_call_tensor(call, DP_PAGED_ATTENTION_Q)->shape[2];
    const int64_t floats = cpu_pool_threads() * PER_ISA(cpu_attend_scratch)(head_size) +
                           2 * wanted_tasks() * cpu_partial_floats(head_size);
    *out_scratch_bytes = (uint64_t)floats * sizeof(float);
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
