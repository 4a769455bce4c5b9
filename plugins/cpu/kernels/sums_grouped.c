/* Sums of 16-bit floats: runs are grouped by their target, and each group is added up in f32. */
#include "kernels/sums.h"
#include "pool.h"
#include "vector/access.h"

/* The runs of one target are a chain, in their order. */
typedef struct run_link {
    const char *values;
    struct run_link *next;
} run_link;

typedef struct {
    char *target;
    run_link *first, *last;
} chain;

typedef struct {
    const cpu_lookup *lookup;
    dp_dtype dtype;
    float alpha;
    run_link *links;
    chain *chains;
    chain **buckets; /* a hash table by target, which is at most half full */
    int bucket_bits;
    int64_t link_count, chain_count;
    int64_t pieces, tasks; /* a task takes pieces of chains, PIECE columns wide */
} grouping;

enum { PIECE = 4096, GRAIN = 32768, AHEAD = 32 };

static uint64_t first_bucket(const grouping *job, const char *target)
{
    return (uintptr_t)target * UINT64_C(0x9e3779b97f4a7c15) >> (64 - job->bucket_bits);
}

static void link_runs(const cpu_runs *runs)
{
    grouping *job = runs->user;
    const uint64_t mask = (UINT64_C(1) << job->bucket_bits) - 1;
    for (int64_t i = 0; i < runs->count; i++)
        __builtin_prefetch(&job->buckets[first_bucket(job, runs->tables[i])]);
    for (int64_t i = 0; i < runs->count; i++) {
        run_link *link = &job->links[job->link_count++];
        uint64_t bucket = first_bucket(job, runs->tables[i]);
        *link = (run_link){runs->values[i], NULL};
        while (job->buckets[bucket] && job->buckets[bucket]->target != runs->tables[i])
            bucket = (bucket + 1) & mask;
        chain *found = job->buckets[bucket];
        if (found) {
            found->last->next = link;
            found->last = link;
        } else {
            job->buckets[bucket] = &job->chains[job->chain_count++];
            *job->buckets[bucket] = (chain){runs->tables[i], link, link};
        }
    }
}

INLINE void sum_piece(dp_dtype dense, const grouping *job, const chain *runs, int64_t first)
{
    const cpu_lookup_axis *run = &job->lookup->run;
    const int64_t length = cpu_min(run->length - first, PIECE);
    const cpu_row target = {runs->target + first * run->table, run->table / 2, job->dtype, false};
    const vfloat alpha = vsplat(job->alpha);
    vfloat sums[PIECE / LANES];
    for (const run_link *link = runs->first; link; link = link->next) {
        const cpu_row values = {(char *)link->values + first * run->values, run->values / 2,
                                job->dtype, false};
        const bool starts = link == runs->first, ends = !link->next;
        for (int64_t i = 0; i < length; i += LANES) {
            const vfloat sum = (starts ? load(dense, target, i, length) : sums[i / LANES]) +
                               alpha * load(dense, values, i, length);
            if (ends)
                store(dense, target, i, length, sum);
            else
                sums[i / LANES] = sum;
        }
    }
}

INLINE vfloat widen_one(dp_dtype dtype, const char *element)
{
    const vshort bits = *(const uint16_t *)element + (vshort){0};
    return dtype == DP_F16 ? vfrom_f16(bits) : vfrom_bf16(bits);
}

/* Runs of one element, whose targets are asked for well ahead. */
INLINE void sum_elements(dp_dtype dtype, const grouping *job, int64_t begin, int64_t end)
{
    for (const chain *runs = job->chains + begin; runs < job->chains + end; runs++) {
        if (job->chains + end - runs > AHEAD)
            __builtin_prefetch(runs[AHEAD].target);
        vfloat sum = widen_one(dtype, runs->target);
        for (const run_link *link = runs->first; link; link = link->next)
            sum += job->alpha * widen_one(dtype, link->values);
        *(uint16_t *)runs->target = (dtype == DP_F16 ? vto_f16(sum) : vto_bf16(sum))[0];
    }
}

static void sum_element_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const grouping *job = data;
    const int64_t begin = cpu_share(job->chain_count, job->tasks, task);
    const int64_t end = cpu_share(job->chain_count, job->tasks, task + 1);
    if (job->dtype == DP_F16)
        sum_elements(DP_F16, job, begin, end);
    else
        sum_elements(DP_BF16, job, begin, end);
}

static void sum_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const grouping *job = data;
    const cpu_lookup_axis *run = &job->lookup->run;
    const bool dense = run->table == 2 && run->values == 2;
    const int64_t all = job->chain_count * job->pieces, end = cpu_share(all, job->tasks, task + 1);
    for (int64_t piece = cpu_share(all, job->tasks, task); piece < end; piece++) {
        const chain *runs = &job->chains[piece / job->pieces];
        const int64_t first = piece % job->pieces * PIECE;
        if (runs + 4 < job->chains + job->chain_count) {
            __builtin_prefetch(runs[4].target);
            __builtin_prefetch(runs[4].first->values);
        }
        if (!dense)
            sum_piece(0, job, runs, first);
        else if (job->dtype == DP_F16)
            sum_piece(DP_F16, job, runs, first);
        else
            sum_piece(DP_BF16, job, runs, first);
    }
}

dp_status PER_ISA(cpu_add_groups)(const cpu_lookup *lookup, dp_dtype dtype, float alpha)
{
    const int64_t runs = cpu_lookup_runs(lookup);
    grouping job = {.lookup = lookup,
                    .dtype = dtype,
                    .alpha = alpha,
                    .bucket_bits = 65 - __builtin_clzll((uint64_t)runs | 1),
                    .pieces = cpu_divide_up(lookup->run.length, PIECE)};
    const uint64_t bucket_bytes = sizeof(void *) << job.bucket_bits;
    void *memory = NULL;
    const dp_status status = dp_call_scratch(
        lookup->call, (uint64_t)runs * (sizeof(run_link) + sizeof(chain)) + bucket_bytes, &memory);
    if (status != DP_OK)
        return status;
    job.links = memory;
    job.chains = (chain *)(job.links + runs);
    job.buckets = (chain **)memset(job.chains + runs, 0, bucket_bytes);
    cpu_lookup_walk(lookup, &(cpu_visitor){.runs = link_runs}, &job);
    job.tasks = cpu_pool_split(job.link_count * (lookup->run.length + LANES), GRAIN);
    cpu_pool_run(lookup->run.length == 1 ? sum_element_task : sum_task, &job, job.tasks);
    return DP_OK;
}
