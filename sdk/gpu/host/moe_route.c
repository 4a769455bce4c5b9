/* moe_route and its gradient. */
#include "operators.h"
#include "stack.h"

#include <kernels/moe_args.h>

enum { LOGITS_OF_A_THREAD = 4 }; /* until the team is as large as it may be */

static gpu_route_args *begin_route(gpu_plan *plan, uint32_t logits, uint32_t experts,
                                   uint32_t renormalize)
{
    gpu_route_args *args = GPU_BEGIN(plan, route, gpu_tensor(plan, logits), 1);
    const int64_t team = gpu_divide_up(args->space.columns, LOGITS_OF_A_THREAD);
    args->space.team_shift = gpu_team_shift(team < GPU_MOE_TEAM ? team : GPU_MOE_TEAM);
    args->k = (int32_t)gpu_tensor(plan, experts)->shape[1];
    args->renormalize = plan->call->args[renormalize].as.integer != 0;
    gpu_bind_stack(plan, &args->logits, logits);
    gpu_bind_stack(plan, &args->experts, experts);
    return args;
}

static dp_status end_route(gpu_plan *plan, const char *kernel)
{
    const gpu_space *space = gpu_current(plan)->space;
    return gpu_end(plan, kernel, GPU_ANY,
                   gpu_divide_up(space->rows, GPU_BLOCK >> space->team_shift));
}

dp_status gpu_plan_moe_route(gpu_plan *plan)
{
    gpu_route_args *args =
        begin_route(plan, DP_MOE_ROUTE_LOGITS, DP_MOE_ROUTE_EXPERTS, DP_MOE_ROUTE_RENORMALIZE);
    gpu_bind_stack(plan, &args->weights, DP_MOE_ROUTE_WEIGHTS);
    return end_route(plan, "moe_route/route");
}

dp_status gpu_plan_moe_route_bwd(gpu_plan *plan)
{
    gpu_route_args *args = begin_route(plan, DP_MOE_ROUTE_BWD_LOGITS, DP_MOE_ROUTE_BWD_EXPERTS,
                                       DP_MOE_ROUTE_BWD_RENORMALIZE);
    gpu_bind_stack(plan, &args->weights, DP_MOE_ROUTE_BWD_DWEIGHTS);
    gpu_bind_stack(plan, &args->dlogits, DP_MOE_ROUTE_BWD_DLOGITS);
    return end_route(plan, "moe_route/route_bwd");
}
