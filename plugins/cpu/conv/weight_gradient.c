/* The gradient of the weight is the product of the transposed `out` and the windows, with the
 * pixels as its depth. A task owns a block of it and runs through all pixels, so its sums repeat.
 */
#include "conv/filters.h"
#include "conv/kernels.h"
#include "conv/windows.h"
#include "matmul/block.h"
#include "matmul/stage.h"
#include "pool.h"

/* Windows are gathered in strips of this many columns. */
enum { STRIP = 2 * PACKED_PANELS * PANEL };

typedef struct {
    cpu_conv conv;
    cpu_matmul_plan plan;
    cpu_matrix gradients, result; /* each with a row for each filter */
    int64_t thread_bytes;
    char *scratch;
} gradient_job;

static void add_pixels(const gradient_job *job, const cpu_matmul_place *place, cpu_slice slice,
                       int64_t pixel, char *scratch)
{
    for (int64_t column = 0; column < place->columns; column += STRIP, slice.sums += STRIP) {
        const int64_t columns = cpu_min(STRIP, place->columns - column);
        const cpu_block block = {.b = {scratch + job->plan.thread_bytes, job->conv.x.dtype,
                                       slice.depth, columns, STRIP, 1},
                                 .out = {.rows = place->rows, .columns = columns}};
        if (slice.depth > 0)
            PER_ISA(cpu_gather_windows)
        (&block.b, &job->conv, place->batch, pixel, place->column + column);
        PER_ISA(cpu_add_slice)(&job->plan, &block, &slice);
    }
}

static void gradient_task(const void *data, int64_t task, int thread)
{
    const gradient_job *job = data;
    const cpu_matmul_plan *plan = &job->plan;
    char *scratch = job->scratch + thread * job->thread_bytes;
    cpu_matmul_place place = cpu_place_task(plan, task);
    place.rows = cpu_min(place.rows, plan->shape.rows - place.row);
    place.columns = cpu_min(place.columns, plan->shape.columns - place.column);
    const int64_t filter = place.batch * plan->shape.rows + place.row;
    cpu_slice slice = cpu_first_slice(plan, scratch);
    if (plan->shape.depth == 0)
        add_pixels(job, &place, slice, 0, scratch);
    for (int64_t pixel = 0; pixel < plan->shape.depth; pixel += slice.depth) {
        const cpu_matrix a =
            cpu_matrix_block(job->gradients, filter, place.rows, pixel, plan->block_depth);
        PER_ISA(cpu_stage_rows)(scratch, plan->a_row * 4, cpu_staged_dtype(plan), &a);
        slice.depth = a.columns;
        slice.accumulate = pixel > 0;
        add_pixels(job, &place, slice, pixel, scratch);
    }
    const cpu_block block = {
        .out = cpu_matrix_block(job->result, filter, place.rows, place.column, place.columns)};
    for (int64_t row = 0; row < place.rows; row++)
        PER_ISA(cpu_finish_row)(&block, slice.sums + row * slice.c_row, row);
}

static dp_status find_matrices(gradient_job *job)
{
    cpu_conv *conv = &job->conv;
    int64_t stride;
    dp_status status = DP_OK;
    if (!cpu_has_even_pixels(&conv->out, IMAGE, &stride)) {
        status = cpu_make_channels_last(conv->call, true, &conv->out);
        stride = conv->out.shape[CHANNEL];
    }
    job->gradients = (cpu_matrix){conv->out.data,
                                  conv->out.dtype,
                                  conv->out.shape[CHANNEL],
                                  conv->out.shape[IMAGE] * cpu_pixels(&conv->out),
                                  1,
                                  stride};
    if (status == DP_OK && !PER_ISA(cpu_filter_matrix)(conv, &job->result)) {
        status = cpu_make_channels_last(conv->call, false, &conv->weight);
        PER_ISA(cpu_filter_matrix)(conv, &job->result);
    }
    job->result = cpu_matrix_transposed(job->result);
    return status;
}

dp_status PER_ISA(cpu_weight_gradient)(const cpu_conv *conv, cpu_room *room)
{
    if (cpu_has_small_groups(conv))
        return PER_ISA(cpu_depthwise_gradient)(conv, room);
    gradient_job job = {.conv = *conv};
    dp_status status = find_matrices(&job);
    if (status != DP_OK)
        return status;
    const cpu_matmul_shape shape = {.batches = conv->groups,
                                    .rows = cpu_group_filters(conv),
                                    .columns = cpu_conv_depth(conv),
                                    .depth = job.gradients.columns,
                                    .dtype = conv->x.dtype};
    cpu_plan_matmul(conv->call->context, &shape, &job.plan);
    job.thread_bytes =
        job.plan.thread_bytes + job.plan.block_depth * STRIP * dp_dtype_bytes(shape.dtype);
    status =
        cpu_room_reserve(room, job.thread_bytes * (job.plan.tasks > 1 ? cpu_pool_threads() : 1));
    if (status != DP_OK)
        return status;
    job.scratch = room->data;
    cpu_pool_run(gradient_task, &job, job.plan.tasks);
    cpu_write_back(&conv->weight, &job.conv.weight);
    return DP_OK;
}
