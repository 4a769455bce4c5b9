/* A convolution as the product of its windows and its filters. A block of windows is gathered just
 * before it is multiplied, and its sums are finished while they are in the cache.
 *
 * Filters that fit the second-level cache stream past a few pixels at a time, so that x and `out`
 * are each passed through once and in order. Larger ones meet as many pixels as fit there. */
#include "conv/filters.h"
#include "conv/finish.h"
#include "conv/kernels.h"
#include "conv/windows.h"
#include "matmul/block.h"
#include "pool.h"

enum { SMALL_FILTER_BYTES = 600 << 10, FEW_PIXELS = 96, WIDE_STRIP = 256, NARROW_STRIP = 64 };

typedef struct {
    cpu_conv conv;
    cpu_matmul_plan plan;
    cpu_matrix filters; /* if packed, only `data` counts */
    int64_t strip;      /* how many channels are finished at a time */
    int64_t tasks;      /* each is a range of the plan's */
    char *scratch;
} forward_job;

static void stage(const forward_job *job, const cpu_matmul_place *place, char *scratch,
                  const cpu_slice *slice)
{
    const cpu_conv *conv = &job->conv;
    const dp_dtype dtype = cpu_staged_dtype(&job->plan);
    const int64_t width = dp_dtype_bytes(dtype), pitch = job->plan.a_row * 4;
    const cpu_matrix windows = {scratch, dtype, place->rows, slice->depth, pitch / width, 1};
    /* A step of bf16 holds two k, and its panels are padded. */
    if (conv->x.dtype == DP_BF16 && slice->depth % PAIR_DEPTH != 0)
        for (int64_t row = 0; row < place->rows; row++)
            for (int64_t byte = 0; byte < PAIR_DEPTH * width; byte += sizeof(vfloat))
                vstore(scratch + row * pitch + slice->depth / PAIR_DEPTH * PAIR_DEPTH * width +
                           byte,
                       vsplat(0));
    PER_ISA(cpu_gather_windows)(&windows, conv, place->batch, place->row, slice->k);
}

static cpu_block block_of(const forward_job *job, const cpu_matmul_place *place, int64_t column)
{
    const cpu_matmul_shape *shape = &job->plan.shape;
    const int64_t columns = cpu_min(job->strip, place->column + place->columns - column);
    cpu_block block = {.b = job->filters, .out = {.rows = place->rows, .columns = columns}};
    if (shape->packed)
        block.b.data =
            cpu_moved(block.b.data, (place->batch * cpu_group_panels(&job->conv) + column / PANEL) *
                                        cpu_panel_bytes(shape->dtype, shape->depth));
    else
        block.b = cpu_matrix_block(block.b, 0, shape->depth, place->batch * shape->columns + column,
                                   columns);
    return block;
}

static void convolve_block(const forward_job *job, cpu_matmul_place place, char *scratch)
{
    const cpu_matmul_plan *plan = &job->plan;
    const cpu_matmul_shape *shape = &plan->shape;
    place.rows = cpu_min(place.rows, shape->rows - place.row);
    place.columns = cpu_min(place.columns, shape->columns - place.column);
    cpu_slice slice = cpu_first_slice(plan, scratch);
    slice.c_row = cpu_min(slice.c_row, job->strip + PANEL);
    for (int64_t column = place.column; column < place.column + place.columns;
         column += job->strip) {
        const cpu_block block = block_of(job, &place, column);
        slice.k = 0;
        do {
            slice.depth = cpu_min(plan->block_depth, shape->depth - slice.k);
            slice.accumulate = slice.k > 0;
            if (column == place.column)
                stage(job, &place, scratch, &slice);
            PER_ISA(cpu_add_slice)(plan, &block, &slice);
            slice.k += slice.depth;
        } while (slice.k < shape->depth);
        const cpu_conv_sums sums = {slice.sums,
                                    slice.c_row,
                                    place.row,
                                    place.rows,
                                    place.batch * shape->columns + column,
                                    block.out.columns};
        PER_ISA(cpu_finish_pixels)(&job->conv, &sums);
    }
}

static void convolve_task(const void *data, int64_t task, int thread)
{
    const forward_job *job = data;
    const int64_t end = cpu_share(job->plan.tasks, job->tasks, task + 1);
    for (int64_t block = cpu_share(job->plan.tasks, job->tasks, task); block < end; block++)
        convolve_block(job, cpu_place_task(&job->plan, block),
                       job->scratch + thread * job->plan.thread_bytes);
}

static void plan_job(forward_job *job, bool packed)
{
    const cpu_conv *conv = &job->conv;
    const bool small = cpu_filter_bytes(conv) / conv->groups <= SMALL_FILTER_BYTES;
    const cpu_matmul_shape shape = {.batches = conv->groups,
                                    .rows = conv->out.shape[IMAGE] * cpu_pixels(&conv->out),
                                    .columns = cpu_group_filters(conv),
                                    .depth = cpu_conv_depth(conv),
                                    .dtype = conv->out.dtype,
                                    .packed = packed,
                                    .max_rows = packed && small ? FEW_PIXELS : 0};
    cpu_plan_matmul(conv->call->context, &shape, &job->plan);
    job->strip = shape.depth > job->plan.block_depth ? job->plan.c_row
                 : small                             ? WIDE_STRIP
                                                     : NARROW_STRIP;
    const double work = (double)dp_tensor_count(&conv->out) * (double)(shape.depth + PANEL);
    job->tasks = cpu_min(job->plan.tasks,
                         cpu_pool_split(work < 1e18 ? (int64_t)work : INT64_MAX, 128 << 10));
}

/* Filters that few blocks of pixels read are packed by those, piece by piece. */
static dp_status find_filters(forward_job *job, cpu_conv_rooms *rooms)
{
    const cpu_conv *conv = &job->conv;
    if (conv->weight.layout != 0) {
        job->filters.data = conv->weight.data;
        plan_job(job, true);
        return DP_OK;
    }
    plan_job(job, false);
    if (cpu_conv_depth(conv) == 0 ||
        (job->plan.row_blocks <= 2 && PER_ISA(cpu_filter_matrix)(conv, &job->filters)))
        return DP_OK;
    plan_job(job, true);
    const dp_status status = cpu_room_reserve(&rooms->filters, cpu_filter_bytes(conv));
    job->filters.data = rooms->filters.data;
    return status == DP_OK ? PER_ISA(cpu_pack_filters)(conv, &rooms->threads, job->filters.data)
                           : status;
}

dp_status PER_ISA(cpu_convolve)(const cpu_conv *conv, cpu_conv_rooms *rooms)
{
    if (cpu_has_small_groups(conv))
        return PER_ISA(cpu_convolve_depthwise)(conv, &rooms->threads);
    forward_job job = {.conv = *conv};
    dp_status status = find_filters(&job, rooms);
    const int64_t bytes = job.plan.thread_bytes * (job.tasks > 1 ? cpu_pool_threads() : 1);
    if (status == DP_OK)
        status = cpu_room_reserve(&rooms->threads, bytes + 4 * conv->out.shape[CHANNEL]);
    if (status != DP_OK)
        return status;
    job.scratch = rooms->threads.data;
    PER_ISA(cpu_widen_bias)(&job.conv, (float *)(job.scratch + bytes));
    cpu_pool_run(convolve_task, &job, job.tasks);
    return DP_OK;
}
