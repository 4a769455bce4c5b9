/* nms: a sort, and then the rounds of kernels/nms.cl. */
#include "lines.h"
#include "operators.h"

#include <kernels/vision_args.h>

typedef struct suppression {
    gpu_plan *plan;
    int64_t total;
    int64_t order, clashes, beaten; /* offsets in scratch memory */
} suppression;

static gpu_nms_args *begin_round(const suppression *job, int64_t first)
{
    gpu_plan *plan = job->plan;
    gpu_nms_args *args = GPU_BEGIN(plan, nms, gpu_tensor(plan, DP_NMS_BOXES), 1);
    gpu_bind(plan, &args->boxes, DP_NMS_BOXES);
    gpu_bind_rows(plan, &args->categories, DP_NMS_CATEGORIES);
    gpu_bind_rows(plan, &args->indices, DP_NMS_INDICES);
    gpu_bind_address(plan, &args->count, DP_NMS_COUNT);
    gpu_bind_address(plan, &args->order, GPU_SCRATCH)->offset = job->order;
    gpu_bind_address(plan, &args->clashes, GPU_SCRATCH)->offset = job->clashes;
    gpu_bind_address(plan, &args->beaten, GPU_SCRATCH)->offset = job->beaten;
    args->first = first;
    args->end = first + GPU_NMS_ROUND < job->total ? first + GPU_NMS_ROUND : job->total;
    args->total = job->total;
    args->tiles = (uint32_t)gpu_divide_up(args->end - first, GPU_BLOCK);
    args->threshold = (float)plan->call->args[DP_NMS_THRESHOLD].as.real;
    return args;
}

static dp_status add_settling(const suppression *job, int64_t first)
{
    begin_round(job, first);
    return gpu_end(job->plan, "nms/settle", GPU_ANY, 1);
}

static dp_status add_round(const suppression *job, int64_t first)
{
    const int64_t tiles = begin_round(job, first)->tiles;
    const dp_status status =
        gpu_end(job->plan, "nms/compare", GPU_ANY,
                tiles * (tiles * GPU_BLOCK / 32 + (first ? GPU_NMS_SHARES : 0)));
    return status == DP_OK ? add_settling(job, first) : status;
}

dp_status gpu_plan_nms(gpu_plan *plan)
{
    const dp_tensor *scores = gpu_tensor(plan, DP_NMS_SCORES);
    suppression job = {.plan = plan, .total = scores->shape[0]};
    if (job.total == 0)
        return add_settling(&job, 0);
    const dp_tensor order = gpu_reserve_tensor(plan, DP_I64, 1, scores->shape);
    job.order = (int64_t)(uintptr_t)order.data;
    job.clashes = (int64_t)gpu_reserve(plan, GPU_NMS_ROUND * GPU_NMS_ROUND / 8);
    job.beaten = (int64_t)gpu_reserve(plan, GPU_NMS_ROUND * sizeof(uint32_t));
    dp_status status = gpu_add_falling_order(plan, DP_NMS_SCORES, &order);
    for (int64_t first = 0; first < job.total && status == DP_OK; first += GPU_NMS_ROUND)
        status = add_round(&job, first);
    return status;
}

const char *gpu_accepts_nms(const dp_call *call)
{
    return dp_call_tensor(call, DP_NMS_SCORES)->shape[0] <= INT32_MAX
               ? NULL
               : "there are 2^31 boxes or more";
}
