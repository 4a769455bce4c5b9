/* weight_only_linear: turns a call into the tasks of a product's plan, and packs q. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "matmul/quantised.h"
#include "matmul/word_panels.h"
#include "pool.h"
#include "views.h"

typedef struct {
    cpu_matmul_plan plan;
    cpu_quantised_block whole;
    char *scratch;
} linear_job;

static const char *accepts(const dp_call *call)
{
    const uint64_t layout = dp_call_tensor(call, DP_WEIGHT_ONLY_LINEAR_Q)->layout;
    return layout == 0 || layout == LAYOUT_WORD_PANELS ? NULL : "q was packed for another operator";
}

static void multiply_task(const void *data, int64_t task, int thread)
{
    const linear_job *job = data;
    const cpu_matmul_place place = cpu_place_task(&job->plan, task);
    cpu_quantised_block part = job->whole;
    cpu_block *block = &part.block;
    block->a = cpu_matrix_block(block->a, place.row, place.rows, 0, INT64_MAX);
    block->out = cpu_matrix_block(block->out, place.row, place.rows, place.column, place.columns);
    if (job->plan.shape.packed)
        block->b.data += place.column / PANEL * cpu_word_panel_bytes(block->b.columns);
    else
        block->b = cpu_matrix_rows(block->b, place.column, block->out.columns);
    part.scale = cpu_matrix_rows(part.scale, place.column, block->out.columns);
    if (block->bias.data)
        block->bias = cpu_row_from(block->bias, place.column);
    char *scratch = job->scratch + thread * job->plan.thread_bytes;
    PER_ISA(cpu_multiply_quantised)(&job->plan, &part, scratch);
}

static dp_status multiply(const dp_call *call, const dp_tensor *x, const dp_tensor *out)
{
    const dp_tensor *q = call->args[DP_WEIGHT_ONLY_LINEAR_Q].as.tensor;
    const dp_tensor *bias = dp_call_tensor(call, DP_WEIGHT_ONLY_LINEAR_BIAS);
    const cpu_block block = {cpu_matrix_of(x, 0), cpu_matrix_of(q, 0), cpu_matrix_of(out, 0),
                             bias ? cpu_tensor_row(bias, 1, NULL) : (cpu_row){0},
                             call->args[DP_WEIGHT_ONLY_LINEAR_ACTIVATION].as.integer};
    linear_job job = {.whole = {block,
                                cpu_matrix_of(dp_call_tensor(call, DP_WEIGHT_ONLY_LINEAR_SCALE), 0),
                                (int)call->args[DP_WEIGHT_ONLY_LINEAR_BITS].as.integer}};
    const cpu_matmul_shape shape = {.batches = 1,
                                    .rows = block.out.rows,
                                    .columns = block.out.columns,
                                    .depth = block.a.columns,
                                    .dtype = block.a.dtype,
                                    .packed = q->layout != 0,
                                    .group = call->args[DP_WEIGHT_ONLY_LINEAR_GROUP].as.integer};
    PER_ISA(cpu_plan_quantised)(call->context, shape, &job.plan);

    const int64_t threads = job.plan.tasks > 1 ? cpu_pool_threads() : 1;
    void *scratch = NULL;
    const dp_status status =
        dp_call_scratch(call, (uint64_t)(threads * job.plan.thread_bytes), &scratch);
    if (status != DP_OK)
        return status;
    job.scratch = scratch;
    cpu_pool_run(multiply_task, &job, job.plan.tasks);
    return DP_OK;
}

/* With the last axis first, so that cpu_flatten joins the others. */
static dp_tensor last_axis_first(const dp_tensor *tensor)
{
    dp_tensor view = *tensor;
    for (int32_t turn = 1; turn < view.rank; turn++)
        view = cpu_view_axis_last(&view, 0);
    return view;
}

static dp_status run(const dp_call *call)
{
    const dp_tensor x = last_axis_first(call->args[DP_WEIGHT_ONLY_LINEAR_X].as.tensor);
    const dp_tensor out = last_axis_first(call->args[DP_WEIGHT_ONLY_LINEAR_OUT].as.tensor);
    if (dp_tensor_count(&out) == 0)
        return DP_OK;
    dp_tensor flat_x, flat_out;
    dp_status status = cpu_flatten(call, &x, 1, true, &flat_x);
    if (status == DP_OK)
        status = cpu_flatten(call, &out, 1, false, &flat_out);
    if (status != DP_OK)
        return status;
    const dp_tensor x_rows = last_axis_first(&flat_x), out_rows = last_axis_first(&flat_out);
    status = multiply(call, &x_rows, &out_rows);
    if (status == DP_OK)
        cpu_unflatten(&out, &flat_out);
    return status;
}

static uint64_t pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    const dp_tensor *q = call->args[index].as.tensor;
    if (index != DP_WEIGHT_ONLY_LINEAR_Q || q->layout != 0)
        return 0;
    const int64_t bytes = cpu_divide_up(q->shape[0], PANEL) * cpu_word_panel_bytes(q->shape[1]);
    if (!cpu_is_worth_packing(q, (uint64_t)bytes))
        return 0;
    packed->layout = LAYOUT_WORD_PANELS;
    return (uint64_t)bytes;
}

typedef struct {
    cpu_matrix q;
    char *panels;
} pack_job;

static void pack_panel(const void *data, int64_t panel, int thread)
{
    (void)thread;
    const pack_job *job = data;
    const cpu_matrix rows = cpu_matrix_block(job->q, panel * PANEL, PANEL, 0, INT64_MAX);
    PER_ISA(cpu_pack_words)(job->panels + panel * cpu_word_panel_bytes(rows.columns), &rows);
}

static dp_status pack(const dp_call *call, uint32_t index, const dp_tensor *packed)
{
    const pack_job job = {cpu_matrix_of(dp_call_tensor(call, index), 0), packed->data};
    cpu_walk_numbers(pack_panel, &job, cpu_divide_up(job.q.rows, PANEL), PANEL * job.q.columns);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_weight_only_kernels)[] = {
    DP_KERNEL(WEIGHT_ONLY_LINEAR, .dtypes = cpu_float_dtypes, .accepts = accepts, .run = run,
              .packed_args = 1 << DP_WEIGHT_ONLY_LINEAR_Q, .pack_size = pack_size, .pack = pack),
    {0},
};
