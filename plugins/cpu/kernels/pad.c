/* pad, in one pass along the result's fastest axis: each row is three runs of one row of x. */
#include "host/pad_pieces.h"
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"

#include <devplug/numeric.h>

#include <stdlib.h>

enum { GRAIN = 32768 };

typedef struct {
    gpu_pad_piece pieces[GPU_PAD_PIECES];
    int64_t length, out_stride, x_stride;
} pad_axis;

typedef struct {
    const dp_tensor *x, *out;
    int32_t rank;
    pad_axis axes[DP_MAX_RANK]; /* the fastest first */
    bool constant;
    _Alignas(double) char value[sizeof(double)];
    int64_t tasks;
} pad_job;

static bool is_unchanged(const pad_axis *axis)
{
    return axis->pieces[GPU_PAD_KEPT].count == axis->length &&
           axis->pieces[GPU_PAD_KEPT].source == 0;
}

/* Whether the runs of `slow` stay runs when `fast` becomes part of it. */
static bool can_join(const pad_job *job, const pad_axis *fast, const pad_axis *slow)
{
    return is_unchanged(fast) && (job->constant || is_unchanged(slow)) &&
           slow->out_stride == fast->out_stride * fast->length &&
           slow->x_stride == fast->x_stride * fast->length;
}

static void join(pad_axis *fast, const pad_axis *slow)
{
    for (int i = 0; i < GPU_PAD_PIECES; i++) {
        const gpu_pad_piece *piece = &slow->pieces[i];
        fast->pieces[i] = (gpu_pad_piece){piece->target * fast->length, piece->count * fast->length,
                                          piece->source * fast->length, 1};
    }
    fast->length *= slow->length;
}

static bool is_slower(const pad_axis *axis, const pad_axis *other)
{
    return other->length > 1 &&
           (axis->length == 1 || llabs(axis->out_stride) > llabs(other->out_stride));
}

static void order_axes(pad_job *job, const dp_value *args)
{
    pad_axis sorted[DP_MAX_RANK] = {{.pieces[GPU_PAD_KEPT].count = 1, .length = 1}};
    for (int32_t i = 0; i < job->x->rank; i++) {
        pad_axis axis = {.length = job->out->shape[i],
                         .out_stride = job->out->strides[i],
                         .x_stride = job->x->strides[i]};
        gpu_pad_pieces(args, i, axis.pieces);
        int32_t place = i;
        for (; place > 0 && is_slower(&sorted[place - 1], &axis); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = axis;
    }
    job->axes[0] = sorted[0];
    job->rank = 1;
    for (int32_t i = 1; i < job->x->rank; i++) {
        if (can_join(job, &job->axes[job->rank - 1], &sorted[i]))
            join(&job->axes[job->rank - 1], &sorted[i]);
        else
            job->axes[job->rank++] = sorted[i];
    }
}

/* Writes the row at `at`, from place at[0] up to `end`. */
static void pad_row(const pad_job *job, const int64_t *at, int64_t end)
{
    const dp_dtype dtype = job->out->dtype;
    const int64_t width = dp_dtype_bytes(dtype);
    int64_t target = 0, source = 0;
    bool outside = false;
    for (int32_t i = 1; i < job->rank; i++) {
        const gpu_pad_piece *pieces = job->axes[i].pieces;
        const int own =
            (at[i] >= pieces[GPU_PAD_KEPT].target) + (at[i] >= pieces[GPU_PAD_AFTER].target);
        outside |= own != GPU_PAD_KEPT;
        target += at[i] * job->axes[i].out_stride;
        source += (pieces[own].source + (at[i] - pieces[own].target) * pieces[own].step) *
                  job->axes[i].x_stride;
    }
    const pad_axis *axis = &job->axes[0];
    for (int i = 0; i < GPU_PAD_PIECES; i++) {
        const gpu_pad_piece *piece = &axis->pieces[i];
        const int64_t first = cpu_max(piece->target, at[0]);
        const int64_t count = cpu_min(piece->target + piece->count, end) - first;
        if (count <= 0)
            continue;
        const int64_t place = piece->source + (first - piece->target) * piece->step;
        const cpu_row to = {cpu_moved(job->out->data, (target + first * axis->out_stride) * width),
                            axis->out_stride, dtype, false};
        cpu_row from = {(char *)job->value, 0, dtype, false};
        if (!job->constant || (!outside && i == GPU_PAD_KEPT)) {
            from.data = cpu_moved(job->x->data, (source + place * axis->x_stride) * width);
            from.stride = piece->step * axis->x_stride;
        }
        cpu_copy_row(&to, &from, count);
    }
}

static void pad_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const pad_job *job = data;
    const int64_t total = dp_tensor_count(job->out);
    int64_t rest = cpu_share(total, job->tasks, task);
    int64_t left = cpu_share(total, job->tasks, task + 1) - rest;
    int64_t at[DP_MAX_RANK] = {0};
    for (int32_t i = 0; i < job->rank; i++) {
        at[i] = rest % job->axes[i].length;
        rest /= job->axes[i].length;
    }
    for (; left > 0; at[0] = 0) {
        const int64_t end = cpu_min(at[0] + left, job->axes[0].length);
        pad_row(job, at, end);
        left -= end - at[0];
        for (int32_t i = 1; i < job->rank && ++at[i] == job->axes[i].length; i++)
            at[i] = 0;
    }
}

static dp_status run_pad(const dp_call *call)
{
    const dp_value *value = &call->args[DP_PAD_VALUE];
    pad_job job = {.x = call->args[DP_PAD_X].as.tensor,
                   .out = call->args[DP_PAD_OUT].as.tensor,
                   .constant = call->args[DP_PAD_MODE].as.integer == DP_PAD_CONSTANT};
    if (value->kind == DP_VALUE_FLOAT)
        dp_store(job.out->dtype, job.value, 0, value->as.real);
    else
        dp_store_int(job.out->dtype, job.value, 0, value->as.integer);
    order_axes(&job, call->args);
    job.tasks = cpu_pool_split(dp_tensor_count(job.out), GRAIN);
    cpu_pool_run(pad_task, &job, job.tasks);
    return DP_OK;
}

const dp_kernel cpu_pad_kernels[] = {
    DP_KERNEL(PAD, .dtypes = cpu_all_dtypes, .run = run_pad),
    {0},
};
