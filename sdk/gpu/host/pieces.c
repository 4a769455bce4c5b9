#include "pieces.h"

enum {
    RAGGED_SHIFT = 4,    /* a team that has a thread for each element outside the packs */
    SHORTEST_RAGGED = 96 /* columns, below which most of such a team would idle */
};

static int is_misaligned_alike(const gpu_launch *launch)
{
    const int32_t row_rank = launch->space->row_rank;
    const gpu_operand *model = NULL;
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const gpu_binding *binding = &launch->bindings[i];
        if (!binding->alignment)
            continue;
        model = model ? model : binding->operand;
        if (binding->alignment < GPU_PACK_BYTES ||
            binding->operand->strides[row_rank] != binding->item_bytes)
            return 0;
        for (int32_t axis = 0; axis < row_rank; axis++)
            if ((binding->operand->strides[axis] - model->strides[axis]) % GPU_PACK_BYTES != 0)
                return 0;
    }
    return 1;
}

uint32_t gpu_piece_form(gpu_plan *plan, dp_dtype dtype)
{
    const gpu_launch *launch = gpu_current(plan);
    gpu_merge_axes(plan);
    if (launch->space->columns >= SHORTEST_RAGGED && is_misaligned_alike(launch))
        return gpu_dtype(dtype);
    return gpu_form(plan, dtype, 0);
}

int64_t gpu_choose_piece(gpu_plan *plan, uint32_t form, int inputs)
{
    gpu_space *space = gpu_current(plan)->space;
    const int64_t held = GPU_PIECE_PACKS(form, inputs) * gpu_width(form);
    const int is_ragged = form != GPU_ANY && gpu_form(plan, DP_F32, 0) == GPU_ANY;
    /* Two neighbouring packs make up the least that memory transfers. */
    const uint32_t least = is_ragged ? RAGGED_SHIFT : form != GPU_ANY && space->columns > 8;
    const uint32_t shift = gpu_team_shift(gpu_divide_up(space->columns, held));
    space->team_shift = shift > least ? shift : least;
    return held << space->team_shift;
}

gpu_shares gpu_cut(int64_t total, int64_t unit, int64_t most)
{
    const int64_t length = gpu_divide_up(total, unit * most) * unit;
    const int64_t count = gpu_divide_up(total, length);
    return (gpu_shares){length, count, gpu_divider_of(count)};
}
