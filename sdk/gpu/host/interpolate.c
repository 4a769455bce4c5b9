/* interpolate. */
#include "bundles.h"
#include "operators.h"
#include "resize_taps.h"

#include <math.h>

enum { X = DP_INTERPOLATE_X, OUT = DP_INTERPOLATE_OUT };

/* `from_last` is 0 for the width. */
static gpu_resize_axis describe_axis(const dp_call *call, int32_t from_last)
{
    const dp_tensor *x = dp_call_tensor(call, X), *out = dp_call_tensor(call, OUT);
    const int32_t own = x->rank - 1 - from_last;
    if (own < 2)
        return (gpu_resize_axis){0};
    const gpu_resize_side side = gpu_resize_side_of(&call->args[DP_INTERPOLATE_MODE], x, out, own);
    return (gpu_resize_axis){.shift = side.before,
                             .ratio = side.step,
                             .back = side.after,
                             .lowest = side.taps == 4 && side.after > 0 ? -INFINITY : 0,
                             .last = (int32_t)(side.input - 1),
                             .blends = 1};
}

dp_status gpu_plan_interpolate(gpu_plan *plan)
{
    const uint32_t sources[] = {OUT, X};
    const int64_t mode = plan->call->args[DP_INTERPOLATE_MODE].as.integer;
    gpu_images images = gpu_choose_images(plan, sources, DP_COUNT_OF(sources));
    gpu_resize_args *args =
        gpu_begin_pixels(plan, GPU_ARGS_BYTES(gpu_resize_args), &images, gpu_tensor(plan, OUT), 1);
    gpu_bind_image(plan, &args->x, &images, X);
    gpu_bind_image(plan, &args->out, &images, OUT);
    args->across = describe_axis(plan->call, 0);
    args->down = describe_axis(plan->call, 1);
    args->deep = describe_axis(plan->call, 2);
    if (mode < DP_INTERPOLATE_LINEAR && images.bundles.dtype == DP_F16)
        images.bundles.dtype = DP_BF16;
    return gpu_end_bundles(plan,
                           mode == DP_INTERPOLATE_CUBIC    ? "interpolate/cubic"
                           : mode == DP_INTERPOLATE_LINEAR ? "interpolate/linear"
                                                           : "interpolate/nearest",
                           &images.bundles, gpu_divide_up(args->pixels.space.rows, GPU_BLOCK));
}

const char *gpu_accepts_interpolate(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X), *out = dp_call_tensor(call, OUT);
    for (int32_t axis = 2; axis < x->rank; axis++)
        if (x->shape[axis] > GPU_LONGEST_SIDE || out->shape[axis] > GPU_LONGEST_SIDE)
            return "a spatial axis is longer than 2^29";
    return NULL;
}
