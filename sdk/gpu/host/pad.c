/* pad. */
#include "bundles.h"
#include "operators.h"
#include "pad_pieces.h"
#include "runs.h"

#include <stdlib.h>

/* Both tensors, with their axes as out lies in memory. */
typedef struct padding {
    gpu_pair pair; /* x has out's shape */
    gpu_border borders[GPU_MAX_RANK];
} padding;

static gpu_border border_of(const dp_call *call, int32_t axis)
{
    gpu_pad_piece pieces[GPU_PAD_PIECES];
    gpu_pad_pieces(call->args, axis, pieces);
    const int64_t length = call->args[DP_PAD_X].as.tensor->shape[axis];
    const int64_t before = pieces[GPU_PAD_KEPT].target - pieces[GPU_PAD_KEPT].source;
    const int64_t turn = pieces[GPU_PAD_BEFORE].step;
    return (gpu_border){before, length, pieces[GPU_PAD_BEFORE].source + before * turn,
                        turn ? pieces[GPU_PAD_AFTER].source - length * turn : length - 1};
}

static int is_plain(const padding *job, int32_t axis)
{
    return job->borders[axis].before == 0 && job->borders[axis].length == job->pair.out.shape[axis];
}

static int continues(const padding *job, int32_t outer, int32_t inner)
{
    const dp_tensor *x = &job->pair.x, *out = &job->pair.out;
    return is_plain(job, outer) && is_plain(job, inner) &&
           x->strides[outer] == x->strides[inner] * out->shape[inner] &&
           out->strides[outer] == out->strides[inner] * out->shape[inner];
}

static void set_axis(padding *job, int32_t axis, int64_t length, int64_t x_stride,
                     int64_t out_stride)
{
    job->pair.x.shape[axis] = job->pair.out.shape[axis] = length;
    job->pair.x.strides[axis] = x_stride;
    job->pair.out.strides[axis] = out_stride;
    job->pair.x.rank = job->pair.out.rank = axis + 1;
}

/* Joins the axis to the one before it where neither is padded. */
static void append_axis(padding *job, const dp_call *call, int32_t own)
{
    const dp_tensor *x = dp_call_tensor(call, DP_PAD_X), *out = dp_call_tensor(call, DP_PAD_OUT);
    const int32_t axis = job->pair.out.rank;
    job->borders[axis] = border_of(call, own);
    set_axis(job, axis, out->shape[own], x->strides[own], out->strides[own]);
    if (is_plain(job, axis) && out->shape[own] == 1) {
        job->pair.x.rank = job->pair.out.rank = axis;
    } else if (axis > 0 && continues(job, axis - 1, axis)) {
        job->borders[axis - 1].length *= out->shape[own];
        set_axis(job, axis - 1, job->borders[axis - 1].length, x->strides[own], out->strides[own]);
    }
}

static padding arrange(const gpu_plan *plan)
{
    const dp_tensor *out = gpu_tensor(plan, DP_PAD_OUT);
    padding job = {.pair = gpu_pair_of(plan, DP_PAD_X, DP_PAD_OUT)};
    job.pair.x.rank = job.pair.out.rank = 0;
    for (uint32_t left = (1U << out->rank) - 1; left;) {
        int32_t next = __builtin_ctz(left);
        for (int32_t axis = next; axis < out->rank; axis++)
            if (left >> axis & 1 && llabs(out->strides[axis]) > llabs(out->strides[next]))
                next = axis;
        left &= ~(1U << next);
        append_axis(&job, plan->call, next);
    }
    if (job.pair.out.rank == 0) {
        set_axis(&job, 0, 1, 1, 1);
        job.borders[0] = (gpu_border){.length = 1};
    }
    return job;
}

/* Elements of the last axis go together if all its borders lie between the items. */
static int64_t item_width(const padding *job, int fills)
{
    const int32_t last = job->pair.out.rank - 1;
    const gpu_border *border = &job->borders[last];
    gpu_pair pair = job->pair;
    for (int32_t axis = 0; axis < last; axis++)
        pair.x.shape[axis] = job->borders[axis].length;
    if (!fills && !is_plain(job, last))
        return 1;
    return gpu_alignment((uint64_t)(gpu_item_width(&pair) | border->before | border->length));
}

dp_status gpu_plan_pad(gpu_plan *plan)
{
    const int64_t mode = plan->call->args[DP_PAD_MODE].as.integer;
    padding job = arrange(plan);
    dp_tensor *x = &job.pair.x, *out = &job.pair.out;
    const int32_t last = out->rank - 1;
    const int64_t width = item_width(&job, mode == DP_PAD_CONSTANT);
    const int64_t bytes = dp_dtype_bytes(out->dtype);
    set_axis(&job, last, out->shape[last] / width, x->strides[last] * width,
             out->strides[last] * width);
    job.borders[last].before /= width;
    job.borders[last].length /= width;
    gpu_pad_args *args = GPU_BEGIN(plan, pad, out, out->rank);
    for (int32_t axis = 0; axis <= last; axis++) {
        args->borders[axis] = job.borders[axis];
        x->shape[axis] = job.borders[axis].length;
    }
    gpu_bind_view(plan, &args->x, DP_PAD_X, x);
    gpu_bind_view(plan, &args->out, DP_PAD_OUT, out);
    gpu_bind_value(plan, &args->value, out->dtype, DP_PAD_VALUE);
    args->repeat = UINT64_MAX / (UINT64_MAX >> (64 - 8 * bytes));
    args->turn = mode == DP_PAD_CIRCULAR ? 1 : mode == DP_PAD_REFLECT ? -1 : 0;
    args->fills = mode == DP_PAD_CONSTANT;
    gpu_plan_walk(plan, &args->walk, GPU_PAD_STEPS(width * bytes));
    args->x_step = gpu_walk_step(&args->space, &args->walk, &args->x);
    args->out_step = gpu_walk_step(&args->space, &args->walk, &args->out);
    return gpu_end_sized(plan, "pad/pad", width * bytes,
                         gpu_divide_up(args->space.rows, GPU_BLOCK));
}
