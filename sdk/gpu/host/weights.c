/* weight_quant and weight_only_linear. */
#include "operators.h"
#include "stack.h"

#include <kernels/weight_args.h>

enum {
    THREAD_ITEMS = 4, /* of a span or a row, where there is enough to fill the device */
    MOST_THIN_ROWS = 4 * GPU_THIN_ROWS
};

static int64_t group_within(const gpu_plan *plan, uint32_t source, int64_t k)
{
    const int64_t group = plan->call->args[source].as.integer;
    return group < k || k == 0 ? group : k;
}

/* Of teams that each share `items` items. */
static uint32_t team_shift_for(const gpu_plan *plan, int64_t teams, int64_t items)
{
    uint32_t shift = gpu_team_shift(gpu_divide_up(items, THREAD_ITEMS));
    while (shift < gpu_team_shift(items) && teams << shift < gpu_full_threads(plan))
        shift++;
    return shift;
}

dp_status gpu_plan_weight_quant(gpu_plan *plan)
{
    const dp_tensor *w = gpu_tensor(plan, DP_WEIGHT_QUANT_W);
    const int64_t bits = plan->call->args[DP_WEIGHT_QUANT_BITS].as.integer, k = w->shape[1];
    const int64_t group = group_within(plan, DP_WEIGHT_QUANT_GROUP, k);
    const int64_t span = bits == 4 && group % 2 && group < k ? 2 * group : group;
    const dp_tensor *spans = GPU_SPACE(w->shape[0], gpu_divide_up(k, span));
    gpu_weight_quant_args *args = GPU_BEGIN(plan, weight_quant, spans, 1);
    args->k = k;
    args->group = group;
    args->span = span;
    args->bits = bits;
    gpu_bind_stack(plan, &args->w, DP_WEIGHT_QUANT_W);
    gpu_bind_stack(plan, &args->q, DP_WEIGHT_QUANT_Q);
    gpu_bind_stack(plan, &args->scale, DP_WEIGHT_QUANT_SCALE);

    const uint32_t form = gpu_dtype(w->dtype);
    const int has_runs =
        group % GPU_CODE_RUN == 0 && gpu_has_items(w, gpu_width(form)) &&
        gpu_has_items(gpu_tensor(plan, DP_WEIGHT_QUANT_Q), GPU_CODE_RUN * bits / 8);
    const int64_t teams = args->space.rows * args->space.columns;
    args->space.team_shift =
        team_shift_for(plan, teams, gpu_divide_up(span, has_runs ? GPU_CODE_RUN : 8 / bits));
    return gpu_end(plan, "weight_quant/weight_quant", has_runs ? form : GPU_ANY,
                   gpu_divide_up(teams, GPU_BLOCK >> args->space.team_shift));
}

static dp_status end_thin(gpu_plan *plan, gpu_weight_linear_args *args, int64_t group)
{
    const dp_tensor *x = gpu_tensor(plan, DP_WEIGHT_ONLY_LINEAR_X);
    const uint32_t form = gpu_dtype(x->dtype);
    const int64_t pack = 8 * GPU_PACK_BYTES / args->bits;
    const int has_packs = group % pack == 0 && gpu_has_items(x, gpu_width(form)) &&
                          gpu_has_items(gpu_tensor(plan, DP_WEIGHT_ONLY_LINEAR_Q), GPU_PACK_BYTES);
    const int64_t teams = gpu_divide_up(args->n, GPU_THIN_WEIGHTS);
    const int64_t bands = gpu_divide_up(args->space.rows, GPU_THIN_ROWS);
    args->space.team_shift = team_shift_for(plan, teams * bands, args->k / (has_packs ? pack : 1));
    return gpu_end(plan, "weight_linear/thin", has_packs ? form : GPU_ANY,
                   bands * gpu_divide_up(teams, GPU_BLOCK >> args->space.team_shift));
}

dp_status gpu_plan_weight_only_linear(gpu_plan *plan)
{
    const dp_value *values = plan->call->args;
    const dp_tensor *x = gpu_tensor(plan, DP_WEIGHT_ONLY_LINEAR_X);
    const dp_tensor *out = gpu_tensor(plan, DP_WEIGHT_ONLY_LINEAR_OUT);
    dp_tensor rows = *out;
    rows.rank--;
    gpu_weight_linear_args *args = GPU_BEGIN(plan, weight_linear, &rows, rows.rank);
    args->n = out->shape[rows.rank];
    args->k = x->shape[rows.rank];
    args->x_step = gpu_byte_stride(x, rows.rank);
    args->out_step = gpu_byte_stride(out, rows.rank);
    args->bits = (int32_t)values[DP_WEIGHT_ONLY_LINEAR_BITS].as.integer;
    args->activation = (int32_t)values[DP_WEIGHT_ONLY_LINEAR_ACTIVATION].as.integer;
    const int64_t group = group_within(plan, DP_WEIGHT_ONLY_LINEAR_GROUP, args->k);
    args->by_group = gpu_divider_of(group);
    gpu_bind_rows(plan, &args->x, DP_WEIGHT_ONLY_LINEAR_X);
    gpu_bind_rows(plan, &args->out, DP_WEIGHT_ONLY_LINEAR_OUT);
    gpu_bind_stack(plan, &args->q, DP_WEIGHT_ONLY_LINEAR_Q);
    gpu_bind_stack(plan, &args->scale, DP_WEIGHT_ONLY_LINEAR_SCALE);
    gpu_bind_stack(plan, &args->bias, DP_WEIGHT_ONLY_LINEAR_BIAS);
    gpu_merge_axes(plan);
    if (args->space.rows <= MOST_THIN_ROWS)
        return end_thin(plan, args, group);
    return gpu_end(plan, "weight_linear/tiled", GPU_ANY,
                   gpu_divide_up(args->space.rows, GPU_TILE) * gpu_divide_up(args->n, GPU_TILE));
}
