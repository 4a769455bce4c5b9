/* elementwise_chain. One that reduces puts its terms on a stage in the cache, as whole rows or as a
 * part of one, and the reductions' own loops take them from there. */
#include "chain/blocks.h"
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"
#include "reduce/fold.h"

extern map_loop *const PER_ISA(cpu_truth_loops)[], *const PER_ISA(cpu_f32_loops)[];
extern map_loop *const PER_ISA(cpu_i16_loops)[];

enum { STAGE = 4096 /* elements */ };

/* A piece is what the stage takes at once. */
typedef struct {
    const dp_call *call;
    cpu_reducer reducer;
    cpu_row out;
    int64_t rows, rows_per_piece, pieces, tasks;
} reduce_job;

static void fold_rows(const reduce_job *job, cpu_row terms, int64_t first, int64_t count)
{
    const cpu_reducer *reducer = &job->reducer;
    const int64_t length = reducer->lines.length;
    if (length <= CPU_SHORT_LINE) {
        const cpu_strip strip = {.x = {terms.data, length, terms.dtype, false},
                                 .out = cpu_row_from(job->out, first),
                                 .count = count,
                                 .end = length};
        PER_ISA(cpu_reduce_float_strip)(reducer, &strip);
        return;
    }
    for (int64_t row = 0; row < count; row++) {
        cpu_partial all = reducer->start;
        PER_ISA(cpu_fold_floats)(reducer, cpu_row_from(terms, row * length), length, 0, &all);
        PER_ISA(cpu_write_reduced)(reducer, cpu_row_from(job->out, first + row), all);
    }
}

static void reduce_piece(const reduce_job *job, cpu_chain_worker *worker, cpu_row stage,
                         int64_t piece)
{
    const cpu_reducer *reducer = &job->reducer;
    const int64_t length = reducer->lines.length, parts = reducer->lines.parts;
    if (parts == 1) {
        const int64_t first = piece * job->rows_per_piece;
        const int64_t count = cpu_min(job->rows_per_piece, job->rows - first);
        cpu_chain_evaluate(worker, first * length, count * length, stage.data);
        fold_rows(job, stage, first, count);
        return;
    }
    const int64_t begin = piece % parts * STAGE, count = cpu_min(STAGE, length - begin);
    cpu_chain_evaluate(worker, piece / parts * length + begin, count, stage.data);
    reducer->partials[piece] = reducer->start;
    PER_ISA(cpu_fold_floats)(reducer, stage, count, 0, &reducer->partials[piece]);
}

static void reduce_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const reduce_job *job = data;
    const int64_t end = cpu_share(job->pieces, job->tasks, task + 1);
    _Alignas(64) char stage[(STAGE + MAP_STEP) * sizeof(float)];
    cpu_chain_worker worker;
    cpu_chain_start(&worker, job->call);
    for (int64_t piece = cpu_share(job->pieces, job->tasks, task); piece < end; piece++)
        reduce_piece(job, &worker, (cpu_row){stage, 1, job->reducer.lines.terms.dtype, false},
                     piece);
}

static void join_parts(const reduce_job *job)
{
    const cpu_reducer *reducer = &job->reducer;
    const cpu_partial *next = reducer->partials;
    for (int64_t row = 0; row < job->rows; row++) {
        cpu_partial all = *next++;
        for (int64_t part = 1; part < reducer->lines.parts; part++)
            cpu_join(reducer->kind.how, true, &all, *next++);
        PER_ISA(cpu_write_reduced)(reducer, cpu_row_from(job->out, row), all);
    }
}

static cpu_reducer reducer_of(const cpu_chain_plan *plan)
{
    const dp_op op = plan->program.reduction;
    const fold how = op == DP_OP_MAX || op == DP_OP_MIN ? FOLD_EXTREME : FOLD_ADD;
    const dp_dtype dtype = plan->passes[plan->pass_count - 1].dtype;
    return (cpu_reducer){.kind = {how, op == DP_OP_MIN, op == DP_OP_MEAN},
                         .lines = {.terms = dp_tensor_make(NULL, dtype, 1, &plan->row_length),
                                   .length = plan->row_length,
                                   .parts = cpu_divide_up(plan->row_length, STAGE)},
                         .is_real = true,
                         .start = cpu_fold_start(how, true)};
}

/* `out` is contiguous. */
static dp_status reduce_into(const dp_call *call, const dp_tensor *out)
{
    const cpu_chain_plan *plan = call->plan;
    reduce_job job = {.call = call,
                      .reducer = reducer_of(plan),
                      .out = {out->data, 1, out->dtype, false},
                      .rows = dp_tensor_count(out)};
    const int64_t fitting = cpu_max(1, cpu_min(STAGE / plan->row_length, CPU_STRIP));
    job.rows_per_piece = fitting > LANES ? fitting - fitting % LANES : fitting;
    job.pieces = cpu_divide_up(job.rows, job.rows_per_piece) * job.reducer.lines.parts;
    job.tasks = cpu_min(job.pieces, cpu_chain_tasks(plan));
    if (job.reducer.lines.parts > 1) {
        void *memory;
        const dp_status status =
            dp_call_scratch(call, (uint64_t)job.pieces * sizeof(cpu_partial), &memory);
        if (status != DP_OK)
            return status;
        job.reducer.partials = memory;
    }
    cpu_pool_run(reduce_task, &job, job.tasks);
    if (job.reducer.partials)
        join_parts(&job);
    return DP_OK;
}

static dp_status run_chain(const dp_call *call)
{
    const cpu_chain_plan *plan = call->plan;
    const dp_tensor *out = call->args[CHAIN_ARG_OUT].as.tensor;
    if (!plan->program.reduction) {
        cpu_chain_map(call);
        return DP_OK;
    }
    if (dp_tensor_is_contiguous(out) && !chain_may_overwrite_terms(call->args, &plan->program))
        return reduce_into(call, out);
    dp_tensor results = dp_tensor_make(NULL, out->dtype, out->rank, out->shape);
    dp_status status = dp_call_scratch(call, dp_tensor_bytes(&results), &results.data);
    if (status == DP_OK)
        status = reduce_into(call, &results);
    if (status == DP_OK)
        cpu_copy_tensor(out, &results);
    return status;
}

const dp_kernel PER_ISA(cpu_chain_kernels)[] = {
    DP_KERNEL(ELEMENTWISE_CHAIN, .dtypes = cpu_float_dtypes,
              .data = &(const cpu_chain_loops){PER_ISA(cpu_f32_loops), PER_ISA(cpu_truth_loops),
                                               PER_ISA(cpu_i16_loops)},
              .scalar_args = (1U << CHAIN_OPERANDS) - 1, .accepts = cpu_chain_accepts,
              .prepare = cpu_chain_prepare, .run = run_chain, .release = cpu_chain_release),
    {0},
};
