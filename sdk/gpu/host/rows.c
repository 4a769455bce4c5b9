/* The norms. */
#include "operators.h"

static int32_t axis_of(const gpu_plan *plan, uint32_t attribute, const dp_tensor *tensor)
{
    const int64_t axis = plan->call->args[attribute].as.integer;
    return (int32_t)(axis < 0 ? axis + tensor->rank : axis);
}

static gpu_norm_args *begin_norm(gpu_plan *plan, uint32_t x, int32_t row_rank, uint32_t eps,
                                 uint32_t out)
{
    gpu_norm_args *args = GPU_BEGIN(plan, norm, gpu_tensor(plan, x), row_rank);
    args->eps = (float)plan->call->args[eps].as.real;
    args->count = (float)args->space.columns;
    gpu_bind(plan, &args->x, x);
    gpu_bind(plan, &args->out, out);
    return args;
}

dp_status gpu_plan_layer_norm(gpu_plan *plan)
{
    const dp_tensor *x = gpu_tensor(plan, DP_LAYER_NORM_X);
    const int32_t axis = axis_of(plan, DP_LAYER_NORM_AXIS, x);
    gpu_norm_args *args =
        begin_norm(plan, DP_LAYER_NORM_X, axis, DP_LAYER_NORM_EPS, DP_LAYER_NORM_OUT);
    gpu_bind(plan, &args->weight, DP_LAYER_NORM_WEIGHT);
    gpu_bind(plan, &args->bias, DP_LAYER_NORM_BIAS);
    gpu_bind_rows(plan, &args->mean, DP_LAYER_NORM_MEAN);
    gpu_bind_rows(plan, &args->variance, DP_LAYER_NORM_VARIANCE);
    gpu_merge_axes(plan);
    const uint32_t form = gpu_form(plan, x->dtype, 0);
    if (form != GPU_ANY && args->space.columns <= gpu_width(form) * GPU_BLOCK * GPU_HELD_PACKS)
        return gpu_end_teams(plan, "norm/short_layer_norm", x->dtype, 0, GPU_HELD_PACKS);
    return gpu_end_teams(plan, "norm/layer_norm", x->dtype, 0, GPU_GROUP);
}

static dp_status end_rms(gpu_plan *plan, const char *kernel, dp_dtype dtype)
{
    const gpu_space *space = gpu_current(plan)->space;
    gpu_merge_axes(plan);
    const uint32_t form = gpu_form(plan, dtype, 0);
    if (form != GPU_ANY && space->row_rank <= 1 &&
        space->rows <= gpu_device_of(plan)->compute_units &&
        space->columns <= gpu_width(form) * GPU_BLOCK * GPU_GROUP)
        return gpu_end(plan, "norm/few_rms_norm", form, space->rows);
    return gpu_end_teams(plan, kernel, dtype, 0, GPU_GROUP);
}

dp_status gpu_plan_rms_norm(gpu_plan *plan)
{
    const dp_tensor *x = gpu_tensor(plan, DP_RMS_NORM_X);
    gpu_norm_args *args =
        begin_norm(plan, DP_RMS_NORM_X, x->rank - 1, DP_RMS_NORM_EPS, DP_RMS_NORM_OUT);
    gpu_bind(plan, &args->weight, DP_RMS_NORM_WEIGHT);
    return end_rms(plan, "norm/rms_norm", x->dtype);
}

dp_status gpu_plan_add_rms_norm(gpu_plan *plan)
{
    const dp_tensor *x = gpu_tensor(plan, DP_ADD_RMS_NORM_X);
    gpu_norm_args *args =
        begin_norm(plan, DP_ADD_RMS_NORM_X, x->rank - 1, DP_ADD_RMS_NORM_EPS, DP_ADD_RMS_NORM_OUT);
    gpu_bind(plan, &args->residual, DP_ADD_RMS_NORM_RESIDUAL);
    gpu_bind(plan, &args->sum, DP_ADD_RMS_NORM_SUM);
    gpu_bind(plan, &args->weight, DP_ADD_RMS_NORM_WEIGHT);
    return end_rms(plan, "norm/add_rms_norm", x->dtype);
}
