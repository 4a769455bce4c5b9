/* adamw. */
#include "operators.h"

#include <kernels/train_args.h>
#include <math.h>

enum { PACK = 8, LEAST_BULK = 4096 }; /* in elements */

static void set_step(const dp_call *call, void *parameter)
{
    gpu_adamw_args *args = parameter;
    const double step = fmax((double)call->args[DP_ADAMW_STEP].as.integer, 1);
    const double lr = call->args[DP_ADAMW_LR].as.real;
    args->kept = (float)(1 - lr * call->args[DP_ADAMW_WEIGHT_DECAY].as.real);
    args->step_size = (float)(lr / (1 - pow(call->args[DP_ADAMW_BETA1].as.real, step)));
    args->correction = (float)(1 / sqrt(1 - pow(call->args[DP_ADAMW_BETA2].as.real, step)));
}

static gpu_space *begin(gpu_plan *plan)
{
    const dp_value *values = plan->call->args;
    gpu_adamw_args *args = GPU_BEGIN(plan, adamw, gpu_tensor(plan, DP_ADAMW_PARAM), 0);
    args->beta1 = (float)values[DP_ADAMW_BETA1].as.real;
    args->rest1 = (float)(1 - values[DP_ADAMW_BETA1].as.real);
    args->beta2 = (float)values[DP_ADAMW_BETA2].as.real;
    args->rest2 = (float)(1 - values[DP_ADAMW_BETA2].as.real);
    args->eps = (float)values[DP_ADAMW_EPS].as.real;
    gpu_bind(plan, &args->param, DP_ADAMW_PARAM);
    gpu_bind(plan, &args->grad, DP_ADAMW_GRAD);
    gpu_bind(plan, &args->exp_avg, DP_ADAMW_EXP_AVG);
    gpu_bind(plan, &args->exp_avg_sq, DP_ADAMW_EXP_AVG_SQ);
    gpu_update_with(plan, set_step);
    gpu_merge_all_axes(plan);
    return &args->space;
}

/* The last few elements of a long run get a launch of their own, so that the rest go in packs. */
dp_status gpu_plan_adamw(gpu_plan *plan)
{
    const dp_dtype dtype = gpu_tensor(plan, DP_ADAMW_PARAM)->dtype;
    gpu_space *space = begin(plan);
    const int64_t tail =
        space->rank == 1 && space->columns > LEAST_BULK ? space->columns % PACK : 0;
    if (tail)
        space->shape[0] = space->columns -= tail;
    const dp_status status = gpu_end_packs(plan, "adamw/adamw", dtype, 0);
    if (status != DP_OK || !tail)
        return status;
    space = begin(plan);
    const gpu_launch *launch = gpu_current(plan);
    for (uint32_t i = 0; i < launch->binding_count; i++)
        launch->bindings[i].offset +=
            (space->columns - tail) * launch->bindings[i].operand->strides[0];
    space->shape[0] = space->columns = tail;
    return gpu_end(plan, "adamw/adamw", GPU_ANY, 1);
}
