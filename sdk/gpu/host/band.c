/* full, eye, tril and triu: each keeps a band of diagonals, and zeroes the rest. */
#include "operators.h"
#include "runs.h"
#include "view.h"

#include <devplug/numeric.h>

/* Keeps the diagonals from `lowest` to `highest` of matrices with `height` rows. */
static gpu_runs_args *begin_band(gpu_plan *plan, const gpu_pair *pair, int64_t height,
                                 int64_t lowest, int64_t highest)
{
    const int64_t bytes = dp_dtype_bytes(pair->out.dtype);
    const int64_t columns = pair->out.shape[pair->out.rank - 1];
    gpu_runs_args *args = gpu_begin_runs(plan, pair, gpu_item_width(pair));
    args->height = height;
    args->by_height = gpu_divider_of(height);
    args->element_bytes = bytes;
    args->begin = dp_clamp_int(lowest, -height, columns) * bytes;
    args->end = (dp_clamp_int(highest, -height, columns) + 1) * bytes;
    args->repeat = UINT64_MAX / (UINT64_MAX >> (64 - 8 * bytes));
    gpu_merge_axes(plan);
    return args;
}

static dp_status end_band(gpu_plan *plan)
{
    return gpu_end_runs(plan, "copy/band", gpu_current(plan)->space->item_bytes);
}

static dp_status add_fill(gpu_plan *plan, const gpu_pair *pair)
{
    gpu_runs_args *args = begin_band(plan, pair, 1, INT64_MIN, INT64_MAX);
    gpu_bind_value(plan, &args->value, pair->out.dtype, DP_FULL_VALUE);
    return end_band(plan);
}

dp_status gpu_plan_full(gpu_plan *plan)
{
    gpu_pair pair = gpu_pair_of(plan, DP_FULL_OUT, DP_FULL_OUT), rest;
    gpu_simplify(&pair);
    const dp_status status = gpu_split_ragged(&pair, &rest) ? add_fill(plan, &rest) : DP_OK;
    return status == DP_OK ? add_fill(plan, &pair) : status;
}

/* Matrices that lie by columns are taken transposed. Without x, the band is ones. */
static dp_status plan_diagonals(gpu_plan *plan, gpu_pair pair, int64_t lowest, int64_t highest)
{
    const int32_t down = pair.out.rank - 2;
    const int turned = pair.out.strides[down] == 1 && pair.out.strides[down + 1] != 1;
    lowest = lowest < -INT64_MAX ? -INT64_MAX : lowest;
    highest = highest < -INT64_MAX ? -INT64_MAX : highest;
    if (turned) {
        pair.x = gpu_view_axis_last(&pair.x, down);
        pair.out = gpu_view_axis_last(&pair.out, down);
    }
    gpu_runs_args *args = begin_band(plan, &pair, pair.out.shape[down], turned ? -highest : lowest,
                                     turned ? -lowest : highest);
    _Alignas(8) char one[8] = {0};
    dp_store(pair.out.dtype, one, 0, 1);
    memcpy(&args->value, one, sizeof one);
    return end_band(plan);
}

dp_status gpu_plan_eye(gpu_plan *plan)
{
    const int64_t k = plan->call->args[DP_EYE_K].as.integer;
    return plan_diagonals(plan, gpu_pair_of(plan, DP_EYE_OUT, DP_EYE_OUT), k, k);
}

dp_status gpu_plan_tril(gpu_plan *plan)
{
    return plan_diagonals(plan, gpu_pair_of(plan, DP_TRIL_X, DP_TRIL_OUT), INT64_MIN,
                          plan->call->args[DP_TRIL_K].as.integer);
}

dp_status gpu_plan_triu(gpu_plan *plan)
{
    return plan_diagonals(plan, gpu_pair_of(plan, DP_TRIU_X, DP_TRIU_OUT),
                          plan->call->args[DP_TRIU_K].as.integer, INT64_MAX);
}
