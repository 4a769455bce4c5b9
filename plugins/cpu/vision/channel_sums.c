/* A task sums some of the places of some channels: short runs in f32, and those in double. The
 * parts of a channel are joined in order. Memory bounds it. */
#include "vision/channel_sums.h"
#include "pool.h"
#include "vector/access.h"
#include "views.h"

#include <stdlib.h>

enum { GRAIN = 32768, RUN = 16 };

typedef struct {
    dp_tensor x, dout; /* [N, C, places]; dout may have no dtype */
    const float *centres;
    int32_t lane_axis;
    int64_t blocks, parts;
    cpu_channel_sum *sums; /* [parts, C] */
} sum_job;

INLINE cpu_row row_at(const dp_tensor *tensor, int32_t lane_axis, const int64_t *at)
{
    const int64_t *strides = tensor->strides;
    const int64_t offset = at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
    return (cpu_row){cpu_moved(tensor->data, offset * dp_dtype_bytes(tensor->dtype)),
                     strides[lane_axis], tensor->dtype, false};
}

INLINE void sum_places(dp_dtype dense, const sum_job *job, const int64_t *at, int64_t length,
                       cpu_channel_sum *sums)
{
    const cpu_row x = row_at(&job->x, 2, at), dout = row_at(&job->dout, 2, at);
    const float centre = job->centres[at[1]];
    row_sum plain = {0}, product = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat distance = load(dense, x, i, length) - centre;
        const vfloat term = dout.data ? load(dense, dout, i, length) : distance;
        sum_add(&plain, term, i, length);
        sum_add(&product, term * distance, i, length);
    }
    sums[at[1]].plain += sum_total(&plain);
    sums[at[1]].product += sum_total(&product);
}

/* At most RUN places, of the channels from at[1] up to `end`. */
INLINE void sum_lanes(dp_dtype dense, const sum_job *job, const int64_t *at, int64_t places,
                      int64_t end, cpu_channel_sum *sums)
{
    const int64_t length = end - at[1], width = dp_dtype_bytes(job->x.dtype);
    const cpu_row first_x = row_at(&job->x, 1, at), first_dout = row_at(&job->dout, 1, at);
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat centres = vload(job->centres + at[1] + i);
        cpu_row x = first_x, dout = first_dout;
        vfloat plain = {0}, product = {0};
        for (int64_t place = 0; place < places; place++) {
            const vfloat distance = load(dense, x, i, length) - centres;
            const vfloat term = dout.data ? load(dense, dout, i, length) : distance;
            plain += term;
            product = vfma(term, distance, product);
            x.data = cpu_moved(x.data, job->x.strides[2] * width);
            dout.data = cpu_moved(dout.data, job->dout.strides[2] * width);
        }
        cpu_channel_sum *own = sums + at[1] + i;
        for (int64_t lane = 0; lane < cpu_min(length - i, LANES); lane++) {
            own[lane].plain += plain[lane];
            own[lane].product += product[lane];
        }
    }
}

INLINE void sum_part(dp_dtype dense, const sum_job *job, int64_t task)
{
    const int64_t *shape = job->x.shape;
    const int64_t part = task / job->blocks, block = task % job->blocks;
    const int64_t unit = job->lane_axis == 1 ? LANES : 1, units = cpu_divide_up(shape[1], unit);
    const int64_t first = cpu_share(units, job->blocks, block) * unit;
    const int64_t end = cpu_min(cpu_share(units, job->blocks, block + 1) * unit, shape[1]);
    const int64_t stop = cpu_share(shape[0] * shape[2], job->parts, part + 1);
    cpu_channel_sum *sums = job->sums + part * shape[1];
    for (int64_t done = cpu_share(shape[0] * shape[2], job->parts, part); done < stop;) {
        int64_t at[] = {done / shape[2], first, done % shape[2]};
        int64_t length = cpu_min(stop - done, shape[2] - at[2]);
        if (job->lane_axis == 1) {
            length = cpu_min(length, RUN);
            sum_lanes(dense, job, at, length, end, sums);
        }
        for (; job->lane_axis == 2 && at[1] < end; at[1]++)
            sum_places(dense, job, at, length, sums);
        done += length;
    }
}

static void sum_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const sum_job *job = data;
    if (job->x.strides[job->lane_axis] != 1 ||
        (job->dout.data && job->dout.strides[job->lane_axis] != 1))
        sum_part(0, job, task);
    else if (job->x.dtype == DP_F32)
        sum_part(DP_F32, job, task);
    else if (job->x.dtype == DP_F16)
        sum_part(DP_F16, job, task);
    else
        sum_part(DP_BF16, job, task);
}

/* Where an image is one place, the batch's images become the places. */
static dp_status view_places(const dp_call *call, const dp_tensor *tensor, dp_tensor *view)
{
    const dp_status status = cpu_flatten(call, tensor, 2, true, view);
    if (status == DP_OK && view->shape[2] == 1) {
        view->shape[2] = view->shape[0];
        view->strides[2] = view->strides[0];
        view->shape[0] = 1;
    }
    return status;
}

/* Places are shared out first, since their runs are longer; but each part adds a row of sums. */
static void cut_into_tasks(sum_job *job)
{
    enum { LEAST_PLACES = 64 };
    const int64_t *shape = job->x.shape;
    const int64_t tasks = cpu_pool_split(dp_tensor_count(&job->x), GRAIN);
    job->lane_axis = shape[1] > 1 && llabs(job->x.strides[1]) < llabs(job->x.strides[2]) ? 1 : 2;
    job->parts = cpu_max(cpu_min(tasks, shape[0] * shape[2] / LEAST_PLACES), 1);
    job->blocks = cpu_max(cpu_min(tasks / job->parts, shape[1] / LANES), 1);
}

dp_status PER_ISA(cpu_sum_channels)(const dp_call *call, const dp_tensor *x, const dp_tensor *dout,
                                    const float *centres, const cpu_channel_sum **out_sums)
{
    const int64_t channels = x->shape[1];
    sum_job job = {.centres = centres};
    dp_status status = view_places(call, x, &job.x);
    if (status == DP_OK && dout)
        status = view_places(call, dout, &job.dout);
    if (status != DP_OK)
        return status;
    cut_into_tasks(&job);
    const size_t bytes = (size_t)(job.parts * channels) * sizeof *job.sums;
    status = dp_call_scratch(call, bytes, (void **)&job.sums);
    if (status != DP_OK)
        return status;
    memset(job.sums, 0, bytes);
    cpu_pool_run(sum_task, &job, job.parts * job.blocks);
    for (int64_t part = 1; part < job.parts; part++) {
        for (int64_t channel = 0; channel < channels; channel++) {
            job.sums[channel].plain += job.sums[part * channels + channel].plain;
            job.sums[channel].product += job.sums[part * channels + channel].product;
        }
    }
    *out_sums = job.sums;
    return DP_OK;
}
