/* The gradients of layer_norm and rms_norm. */
#include "operators.h"

#include <kernels/train_args.h>

enum { NO_ARGUMENT = DP_MAX_ARGS };

/* Where an operator has its arguments. */
typedef struct places {
    uint32_t dout, x, mean, variance, weight, eps, dx;
    uint32_t sums[2]; /* dweight and dbias */
    int32_t axis;     /* the first that is normalised */
} places;

/* What the launches share. The sums are offsets into scratch memory. */
typedef struct division {
    uint32_t form;
    int is_wide;
    int64_t tiles, groups;
    int64_t row_sums, column_sums[2];
} division;

static const dp_tensor *tensor_at(const gpu_plan *plan, uint32_t index)
{
    return index == NO_ARGUMENT ? NULL : gpu_tensor(plan, index);
}

static gpu_norm_bwd_args *begin(gpu_plan *plan, const places *at)
{
    gpu_norm_bwd_args *args = GPU_BEGIN(plan, norm_bwd, gpu_tensor(plan, at->x), at->axis);
    args->eps = (float)plan->call->args[at->eps].as.real;
    args->share = (float)(1 / (double)args->space.columns);
    gpu_bind(plan, &args->dout, at->dout);
    gpu_bind(plan, &args->x, at->x);
    gpu_bind(plan, &args->weight, at->weight);
    gpu_bind(plan, &args->dx, at->dx);
    gpu_bind_rows_view(plan, &args->mean, at->mean, tensor_at(plan, at->mean));
    gpu_bind_rows_view(plan, &args->variance, at->variance, tensor_at(plan, at->variance));
    gpu_merge_axes(plan);
    return args;
}

/* The registers of a compute unit hold two blocks, or one of the wide kernel. */
static division divide(gpu_plan *plan, const places *at, gpu_space *space)
{
    division cut = {.form = gpu_form(plan, gpu_tensor(plan, at->x)->dtype, 0)};
    const int64_t narrow = GPU_NORM_COLUMNS(cut.form);
    cut.is_wide = cut.form != GPU_ANY && gpu_divide_up(space->columns, narrow * GPU_BLOCK) == 2;
    const int64_t held = narrow << cut.is_wide;
    cut.tiles = gpu_divide_up(space->columns, held * GPU_BLOCK);
    space->team_shift = gpu_team_shift(gpu_divide_up(space->columns, held));
    const int64_t fitting = (int64_t)gpu_device_of(plan)->compute_units * (cut.is_wide ? 1 : 2);
    const int64_t wanted = fitting > cut.tiles ? fitting / cut.tiles : 1;
    const int64_t row_sets = gpu_divide_up(space->rows, GPU_BLOCK >> space->team_shift);
    cut.groups = row_sets < wanted ? row_sets : wanted;
    if (cut.tiles > 1)
        cut.row_sums =
            (int64_t)gpu_reserve(plan, 2 * sizeof(float) * (uint64_t)(space->rows * cut.tiles));
    for (int i = 0; i < 2; i++)
        if (tensor_at(plan, at->sums[i]))
            cut.column_sums[i] =
                (int64_t)gpu_reserve(plan, sizeof(float) * (uint64_t)(cut.groups * space->columns));
    return cut;
}

static dp_status end(gpu_plan *plan, const places *at, const division *cut, gpu_norm_bwd_args *args,
                     int32_t phases)
{
    uint64_t *const sums[] = {&args->weight_sums, &args->bias_sums};
    args->tiles = (int32_t)cut->tiles;
    args->groups = (int32_t)cut->groups;
    args->phases = phases;
    if (cut->tiles > 1)
        gpu_bind_address(plan, &args->row_sums, GPU_SCRATCH)->offset = cut->row_sums;
    for (int i = 0; i < 2 && phases & GPU_APPLY; i++)
        if (tensor_at(plan, at->sums[i]))
            gpu_bind_address(plan, sums[i], GPU_SCRATCH)->offset = cut->column_sums[i];
    return gpu_end(plan, cut->is_wide ? "norm_bwd/wide_norm_bwd" : "norm_bwd/norm_bwd", cut->form,
                   cut->tiles * cut->groups);
}

static dp_status plan_column_sums(gpu_plan *plan, const places *at, const division *cut)
{
    const dp_tensor *outs[] = {tensor_at(plan, at->sums[0]), tensor_at(plan, at->sums[1])};
    if (!outs[0] && !outs[1])
        return DP_OK;
    gpu_sum_columns_args *args = GPU_BEGIN(plan, sum_columns, outs[0] ? outs[0] : outs[1], 0);
    args->groups = cut->groups;
    for (int i = 0; i < 2; i++) {
        gpu_bind_view(plan, &args->outs[i], at->sums[i], outs[i]);
        gpu_bind_address(plan, &args->sums[i], GPU_SCRATCH)->offset = cut->column_sums[i];
    }
    gpu_merge_axes(plan);
    return gpu_end(plan, "norm_bwd/sum_columns", GPU_ANY,
                   2 * gpu_divide_up(args->space.columns, GPU_SUM_COLUMNS));
}

static dp_status plan_gradient(gpu_plan *plan, const places *at)
{
    gpu_norm_bwd_args *args = begin(plan, at);
    const division cut = divide(plan, at, &args->space);
    dp_status status = end(plan, at, &cut, args, GPU_MEASURE | (cut.tiles > 1 ? 0 : GPU_APPLY));
    if (status == DP_OK && cut.tiles > 1) {
        args = begin(plan, at);
        args->space.team_shift = gpu_team_shift(GPU_BLOCK);
        status = end(plan, at, &cut, args, GPU_APPLY);
    }
    return status == DP_OK ? plan_column_sums(plan, at, &cut) : status;
}

dp_status gpu_plan_layer_norm_bwd(gpu_plan *plan)
{
    return plan_gradient(plan, &(places){DP_LAYER_NORM_BWD_DOUT,
                                         DP_LAYER_NORM_BWD_X,
                                         DP_LAYER_NORM_BWD_MEAN,
                                         DP_LAYER_NORM_BWD_VARIANCE,
                                         DP_LAYER_NORM_BWD_WEIGHT,
                                         DP_LAYER_NORM_BWD_EPS,
                                         DP_LAYER_NORM_BWD_DX,
                                         {DP_LAYER_NORM_BWD_DWEIGHT, DP_LAYER_NORM_BWD_DBIAS},
                                         gpu_tensor(plan, DP_LAYER_NORM_BWD_MEAN)->rank});
}

dp_status gpu_plan_rms_norm_bwd(gpu_plan *plan)
{
    return plan_gradient(plan, &(places){DP_RMS_NORM_BWD_DOUT,
                                         DP_RMS_NORM_BWD_X,
                                         NO_ARGUMENT,
                                         NO_ARGUMENT,
                                         DP_RMS_NORM_BWD_WEIGHT,
                                         DP_RMS_NORM_BWD_EPS,
                                         DP_RMS_NORM_BWD_DX,
                                         {DP_RMS_NORM_BWD_DWEIGHT, NO_ARGUMENT},
                                         gpu_tensor(plan, DP_RMS_NORM_BWD_X)->rank - 1});
}
