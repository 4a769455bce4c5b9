/* Queues a planned call: its kernel, and for a gradient the sum of the groups' sums. */
#include <host/plan.h>

#include "plan.h"

static uint64_t address_of(const dp_call *call, enum rows_role role)
{
    const dp_tensor *tensor = rows_tensor(call, role);
    return tensor ? (uintptr_t)tensor->data : 0;
}

dp_status rows_run(const dp_call *call)
{
    const rows_plan *plan = call->plan;
    rows_args args = plan->args;
    args.x.address = address_of(call, ROWS_X);
    args.dout.address = address_of(call, ROWS_DOUT);
    args.out.address = address_of(call, ROWS_OUT);
    args.weight = address_of(call, ROWS_WEIGHT);
    args.bias = address_of(call, ROWS_BIAS);
    args.mean = address_of(call, ROWS_MEAN);
    args.variance = address_of(call, ROWS_VARIANCE);
    for (int i = 0; i < 2; i++) {
        args.totals[i] = address_of(call, ROWS_DWEIGHT + i);
        args.sums[i] = args.totals[i] ? (uintptr_t)call->scratch + i * plan->sums_bytes : 0;
    }
    void *values[] = {&args};
    const dp_status status =
        cuda_launch_grid(call->context, call->stream, &plan->kernel, plan->grid, values);
    if (status != DP_OK || !plan->sums_bytes)
        return status;
    const int64_t blocks = gpu_divide_up(args.columns / 4, ROWS_SUM_THREADS / args.sum_lanes);
    const cuda_grid sums = {.blocks = {(uint32_t)blocks, args.totals[1] ? 2 : 1},
                            .threads = ROWS_SUM_THREADS};
    return cuda_launch_grid(call->context, call->stream, &plan->add_groups, sums, values);
}
