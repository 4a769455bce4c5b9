/* Operators in which each output element depends on the same place of the inputs. */
#include "operators.h"

static gpu_map_args *begin_map(gpu_plan *plan, uint32_t x, uint32_t out)
{
    gpu_map_args *args = GPU_BEGIN(plan, map, gpu_tensor(plan, out), 0);
    gpu_bind(plan, &args->x, x);
    gpu_bind(plan, &args->out, out);
    return args;
}

dp_status gpu_plan_add(gpu_plan *plan)
{
    gpu_map_args *args = begin_map(plan, DP_ADD_X, DP_ADD_OUT);
    gpu_bind(plan, &args->y, DP_ADD_Y);
    gpu_merge_all_axes(plan);
    return gpu_end_packs(plan, "elementwise/add", gpu_tensor(plan, DP_ADD_OUT)->dtype, 0);
}

dp_status gpu_plan_gelu(gpu_plan *plan)
{
    const int64_t approximate = plan->call->args[DP_GELU_APPROXIMATE].as.integer;
    gpu_map_args *args = begin_map(plan, DP_GELU_X, DP_GELU_OUT);
    args->activation = approximate == DP_GELU_TANH ? GPU_GELU_TANH : GPU_GELU;
    gpu_merge_all_axes(plan);
    return gpu_end_packs(plan, "elementwise/activate", gpu_tensor(plan, DP_GELU_OUT)->dtype, 0);
}
