/* cross_entropy and its gradient. */
#include "operators.h"
#include "pieces.h"

/* Where an operator has its arguments. `weight` is followed by the three attributes. */
typedef struct places {
    uint32_t x, target, weight, lse, loss;
} places;

static int64_t reduction_of(const gpu_plan *plan, const places *at)
{
    return plan->call->args[at->weight + 3].as.integer;
}

static gpu_loss_args *begin(gpu_plan *plan, const places *at)
{
    const dp_value *attributes = &plan->call->args[at->weight + 1];
    const dp_tensor *weight = gpu_tensor(plan, at->weight);
    gpu_loss_args *args = GPU_BEGIN(plan, loss, gpu_tensor(plan, at->x), 1);
    args->ignore_index = attributes[0].as.integer;
    args->kept = (float)(1 - attributes[1].as.real);
    args->spread = (float)(attributes[1].as.real / (double)args->space.columns);
    args->averages = reduction_of(plan, at) == DP_REDUCTION_MEAN;
    gpu_bind(plan, &args->x, at->x);
    gpu_bind_rows(plan, &args->target, at->target);
    gpu_bind_rows(plan, &args->lse, at->lse);
    gpu_bind_rows(plan, &args->loss, at->loss);
    if (weight) {
        args->weight_dtype = gpu_dtype(weight->dtype);
        gpu_bind_table(plan, &args->weight, at->weight);
    }
    return args;
}

dp_status gpu_plan_cross_entropy(gpu_plan *plan)
{
    static const places at = {DP_CROSS_ENTROPY_X, DP_CROSS_ENTROPY_TARGET, DP_CROSS_ENTROPY_WEIGHT,
                              DP_CROSS_ENTROPY_LSE, DP_CROSS_ENTROPY_OUT};
    gpu_loss_args *args = begin(plan, &at);
    const uint32_t form = gpu_piece_form(plan, gpu_tensor(plan, at.x)->dtype);
    gpu_choose_piece(plan, form, 1);
    const int64_t blocks = gpu_divide_up(args->space.rows, GPU_BLOCK >> args->space.team_shift);
    const dp_status status = gpu_end(plan, "cross_entropy/row_losses", form, blocks);
    if (status != DP_OK || reduction_of(plan, &at) == DP_REDUCTION_NONE)
        return status;
    const int64_t totals = (int64_t)gpu_reserve(plan, 2 * sizeof(float) * (uint64_t)blocks);
    gpu_bind_address(plan, &args->totals, GPU_SCRATCH)->offset = totals;

    args = begin(plan, &at);
    args->total_count = blocks;
    gpu_bind_address(plan, &args->totals, GPU_SCRATCH)->offset = totals;
    return gpu_end(plan, "cross_entropy/total_loss", GPU_ANY, 1);
}

dp_status gpu_plan_cross_entropy_bwd(gpu_plan *plan)
{
    static const places at = {DP_CROSS_ENTROPY_BWD_X, DP_CROSS_ENTROPY_BWD_TARGET,
                              DP_CROSS_ENTROPY_BWD_WEIGHT, DP_CROSS_ENTROPY_BWD_LSE,
                              DP_CROSS_ENTROPY_BWD_DOUT};
    const int is_uneven = gpu_tensor(plan, at.weight) &&
                          plan->call->args[DP_CROSS_ENTROPY_BWD_LABEL_SMOOTHING].as.real > 0;
    const int has_totals = is_uneven || reduction_of(plan, &at) == DP_REDUCTION_MEAN;
    const int64_t totals = has_totals ? (int64_t)gpu_reserve(plan, 2 * sizeof(float)) : 0;
    if (has_totals) {
        gpu_loss_args *args = begin(plan, &at);
        gpu_bind_address(plan, &args->totals, GPU_SCRATCH)->offset = totals;
        const dp_status status = gpu_end(plan, "cross_entropy/total_weights", GPU_ANY, 1);
        if (status != DP_OK)
            return status;
    }
    gpu_loss_args *args = begin(plan, &at);
    gpu_bind(plan, &args->dx, DP_CROSS_ENTROPY_BWD_DX);
    if (has_totals)
        gpu_bind_address(plan, &args->totals, GPU_SCRATCH)->offset = totals;
    const uint32_t form = is_uneven ? GPU_ANY : gpu_piece_form(plan, gpu_tensor(plan, at.x)->dtype);
    const int64_t columns = args->space.columns;
    args->shares = gpu_cut(columns, gpu_choose_piece(plan, form, 1), columns);
    return gpu_end(
        plan, "cross_entropy/loss_gradient", form,
        gpu_divide_up(args->space.rows * args->shares.count, GPU_BLOCK >> args->space.team_shift));
}
