#include "matmul/parts.h"
#include "pool.h"

typedef struct {
    cpu_part_function *function;
    const cpu_part *parts;
    int64_t count, tasks, thread_bytes;
    char *scratch;
} parts_job;

dp_status cpu_new_parts(const dp_call *call, int64_t count, cpu_part **out_parts)
{
    uint64_t bytes;
    if (__builtin_mul_overflow(count, sizeof(cpu_part), &bytes))
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for the plans of so many groups");
    void *memory = NULL;
    const dp_status status = dp_call_scratch(call, bytes, &memory);
    *out_parts = memory;
    return status;
}

static cpu_matmul_shape shape_of(const cpu_part *part)
{
    cpu_matmul_shape shape = {
        .batches = 1, .rows = part->out.rows, .columns = part->out.columns, .dtype = DP_F32};
    for (const cpu_span *span = part->terms; span; span = span->next)
        shape.depth += span->count;
    if (shape.depth > 0)
        shape.dtype = part->a.dtype;
    return shape;
}

/* The parts of a call have the same columns. */
static double work_of(const cpu_matmul_shape *shape)
{
    return (double)shape->rows * (double)(shape->depth + 1);
}

/* Each part is planned as one of a batch of its like, so that it is cut by its share of the work.
 */
static void plan_parts(const cpu_device *device, cpu_part *parts, parts_job *job)
{
    double work = 0;
    for (cpu_part *part = parts; part < parts + job->count; part++) {
        part->plan.shape = shape_of(part);
        work += work_of(&part->plan.shape);
    }
    for (cpu_part *part = parts; part < parts + job->count; part++) {
        cpu_matmul_shape shape = part->plan.shape;
        const double batches = work / work_of(&shape);
        shape.batches = batches < INT32_MAX ? (int64_t)batches : INT32_MAX;
        cpu_plan_matmul(device, &shape, &part->plan);
        part->first_task = job->tasks;
        job->tasks += part->plan.row_blocks * part->plan.column_blocks;
        job->thread_bytes = cpu_max(job->thread_bytes, part->plan.thread_bytes);
    }
}

static void part_task(const void *data, int64_t task, int thread)
{
    const parts_job *job = data;
    const cpu_part *part = job->parts;
    for (int64_t left = job->count; left > 1; left -= left / 2)
        if (part[left / 2].first_task <= task)
            part += left / 2;
    job->function(part, cpu_place_task(&part->plan, task - part->first_task),
                  job->scratch + thread * job->thread_bytes);
}

dp_status cpu_run_parts(const dp_call *call, cpu_part_function *function, cpu_part *parts,
                        int64_t count)
{
    parts_job job = {.function = function, .parts = parts, .count = count};
    plan_parts(call->context, parts, &job);
    const int64_t threads = job.tasks > 1 ? cpu_pool_threads() : 1;
    void *scratch = NULL;
    const dp_status status =
        dp_call_scratch(call, (uint64_t)(threads * job.thread_bytes), &scratch);
    if (status != DP_OK)
        return status;
    job.scratch = scratch;
    cpu_pool_run(part_task, &job, job.tasks);
    return DP_OK;
}
