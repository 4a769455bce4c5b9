#include "rows.h"
#include "blocks.h"
#include "pool.h"

#include <stdlib.h>

/* In elements: the least that is worth a task, what starting a row costs, and the unit in which
 * rows are cut so that each piece keeps the row's alignment. */
enum { GRAIN = 16384, ROW_COST = 32, PIECE = 1024, HEAVY_PIECE = 16 };
enum { ALIAS_PERIOD = 4096, ALIAS_REACH = 256 }; /* in bytes */

typedef struct {
    int64_t length;
    int64_t strides[CPU_MAX_OPERANDS];
} axis;

typedef struct {
    const cpu_walk *walk;
    int operands, rank;
    axis outer[DP_MAX_RANK]; /* the fastest first */
    axis inner;
    cpu_rows first;
    uint32_t streamed;
    int64_t piece_length, pieces_per_row, pieces, tasks;
} walk_job;

/* The axis that is `depth` places from the end. */
static axis axis_from_end(const walk_job *job, int depth)
{
    axis result = {.length = 1};
    for (int operand = 0; operand < job->operands; operand++) {
        const dp_tensor *tensor = job->walk->operands[operand];
        const int index = tensor ? tensor->rank - 1 - depth : -1;
        if (index < 0 || tensor->shape[index] == 1)
            continue;
        result.strides[operand] = tensor->strides[index];
        if (operand == 0)
            result.length = tensor->shape[index];
    }
    return result;
}

static void start_job(walk_job *job, const cpu_walk *walk, int first_depth)
{
    job->walk = walk;
    job->operands = CPU_MAX_OPERANDS;
    while (job->operands > 1 && !walk->operands[job->operands - 1])
        job->operands--;
    job->rank = 0;
    for (int depth = first_depth; depth < walk->operands[0]->rank; depth++) {
        job->outer[job->rank] = axis_from_end(job, depth);
        job->rank += job->outer[job->rank].length != 1;
    }
}

static void sort_by_first_operand(walk_job *job)
{
    for (int sorted = 1; sorted < job->rank; sorted++) {
        const axis moved = job->outer[sorted];
        int place = sorted;
        for (; place > 0 && llabs(job->outer[place - 1].strides[0]) > llabs(moved.strides[0]);
             place--)
            job->outer[place] = job->outer[place - 1];
        job->outer[place] = moved;
    }
}

static bool continues(const axis *fast, const axis *slow)
{
    for (int operand = 0; operand < CPU_MAX_OPERANDS; operand++)
        if (slow->strides[operand] != fast->strides[operand] * fast->length)
            return false;
    return true;
}

static void merge_axes(walk_job *job)
{
    int kept = 0;
    for (int index = 0; index < job->rank; index++) {
        if (kept > 0 && continues(&job->outer[kept - 1], &job->outer[index]))
            job->outer[kept - 1].length *= job->outer[index].length;
        else
            job->outer[kept++] = job->outer[index];
    }
    job->rank = kept;
}

static void describe_first_rows(walk_job *job)
{
    const cpu_walk *walk = job->walk;
    job->first = (cpu_rows){.call = walk->call,
                            .user = walk->user,
                            .length = job->inner.length,
                            .dense = walk->operands[0]->dtype};
    job->streamed = 0;
    for (int operand = 0; operand < job->operands; operand++) {
        const dp_tensor *tensor = walk->operands[operand];
        if (!tensor)
            continue;
        const int64_t stride = job->inner.strides[operand];
        job->first.row[operand] = (cpu_row){tensor->data, stride, tensor->dtype, false};
        if (!(walk->scalars >> operand & 1) && (stride != 1 || tensor->dtype != job->first.dense))
            job->first.dense = 0;
        if ((walk->outputs >> operand & 1) && dp_tensor_bytes(tensor) >= CPU_STREAMING_BYTES)
            job->streamed |= 1U << operand;
    }
}

/* With two streamed rows, Zen 3 is up to seven times slower if one lies just ahead of an input, in
 * the lowest 12 bits of their addresses. Only the first row is streamed then. */
static void avoid_aliases(const walk_job *job, cpu_rows *rows)
{
    const uint32_t inputs = ~(job->walk->outputs | job->walk->scalars);
    const uint32_t later = job->streamed & (job->streamed - 1);
    bool is_near = false;
    for (int out = 0; out < job->operands; out++)
        for (int in = 0; rows->row[out].streamed && in < job->operands; in++) {
            const uintptr_t lead =
                ((uintptr_t)rows->row[out].data - (uintptr_t)rows->row[in].data) % ALIAS_PERIOD;
            is_near |= (inputs >> in & 1) && rows->row[in].data && lead > 0 && lead < ALIAS_REACH;
        }
    for (int out = 0; is_near && out < job->operands; out++)
        rows->row[out].streamed &= !(later >> out & 1);
}

static void visit(const walk_job *job, cpu_rows *rows, const int64_t *position, int64_t column)
{
    for (int operand = 0; operand < job->operands; operand++) {
        const cpu_row *first = &job->first.row[operand];
        if (!first->data)
            continue;
        int64_t offset = column * first->stride;
        for (int index = 0; index < job->rank; index++)
            offset += position[index] * job->outer[index].strides[operand];
        cpu_row *row = &rows->row[operand];
        row->data = first->data + offset * dp_dtype_bytes(first->dtype);
        row->streamed =
            (job->streamed >> operand & 1) && (uintptr_t)row->data % CPU_CACHE_LINE == 0;
    }
    if (job->streamed & (job->streamed - 1))
        avoid_aliases(job, rows);
    job->walk->function(rows);
}

static void walk_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const walk_job *job = data;
    const int64_t begin = cpu_share(job->pieces, job->tasks, task);
    int64_t left = cpu_share(job->pieces, job->tasks, task + 1) - begin;
    int64_t piece = begin % job->pieces_per_row, row = begin / job->pieces_per_row;
    int64_t position[DP_MAX_RANK] = {0};
    for (int index = 0; index < job->rank; index++) {
        position[index] = row % job->outer[index].length;
        row /= job->outer[index].length;
    }
    cpu_rows rows = job->first;
    for (; left > 0; piece = 0) {
        const int64_t end = cpu_min(piece + left, job->pieces_per_row);
        const int64_t column = piece * job->piece_length;
        rows.length =
            (end < job->pieces_per_row ? end * job->piece_length : job->inner.length) - column;
        visit(job, &rows, position, column);
        left -= end - piece;
        for (int index = 0; index < job->rank && ++position[index] == job->outer[index].length;)
            position[index++] = 0;
    }
    if (job->streamed)
        cpu_finish_streaming();
}

/* Heavy elements stand for runs, of which fewer make a task. */
static int64_t piece_length(const cpu_walk *walk)
{
    return walk->weight > GRAIN / PIECE ? HEAVY_PIECE : PIECE;
}

static void run_job(walk_job *job, int64_t pieces_per_row)
{
    job->piece_length = piece_length(job->walk);
    int64_t rows = 1;
    for (int index = 0; index < job->rank; index++)
        rows *= job->outer[index].length;
    describe_first_rows(job);
    job->pieces_per_row = pieces_per_row;
    job->pieces = rows * pieces_per_row;
    job->tasks =
        cpu_min(job->pieces,
                cpu_pool_split(
                    rows * (job->inner.length * cpu_max(job->walk->weight, 1) + ROW_COST), GRAIN));
    cpu_pool_run(walk_task, job, job->tasks);
}

void cpu_walk_rows(const cpu_walk *walk)
{
    walk_job job;
    start_job(&job, walk, 1);
    merge_axes(&job);
    job.inner = axis_from_end(&job, 0);
    run_job(&job, 1);
}

void cpu_walk_elements(const cpu_walk *walk)
{
    walk_job job;
    start_job(&job, walk, 0);
    sort_by_first_operand(&job);
    merge_axes(&job);
    job.inner = (axis){.length = 1};
    if (job.rank > 0) {
        job.inner = job.outer[0];
        job.rank--;
        memmove(job.outer, job.outer + 1, (size_t)job.rank * sizeof(axis));
    }
    run_job(&job, cpu_divide_up(job.inner.length, piece_length(walk)));
}
