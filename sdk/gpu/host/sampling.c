/* Operators that choose tokens. */
#include "operators.h"

#include <kernels/sampling_args.h>

enum {
    SHORT_ROW = 4096,    /* one block searches such a row without shortlists */
    BLOCKS_PER_UNIT = 4, /* that run at once */
    LIST_SHARE = 8       /* a shortlist has room for one in so many of a row's tokens */
};

static uint32_t bits_for(int64_t count)
{
    uint32_t bits = 0;
    while ((int64_t)1 << bits < count)
        bits++;
    return bits;
}

/* What all launches of a top_p_sampling share. */
static gpu_top_p_args describe_rows(const gpu_plan *plan)
{
    const dp_tensor *probs = gpu_tensor(plan, DP_TOP_P_SAMPLING_PROBS);
    const int64_t length = probs->shape[1], row_tiles = gpu_divide_up(length, GPU_TOKEN_TILE);
    const int64_t slots = (int64_t)gpu_device_of(plan)->compute_units * BLOCKS_PER_UNIT;
    const int64_t top_k = plan->call->args[DP_TOP_P_SAMPLING_TOP_K].as.integer;
    const int has_top_k = top_k > 0 && top_k < length;
    gpu_top_p_args shared = {.tiles = 1,
                             .has_top_k = (uint32_t)has_top_k,
                             .top_k = (uint32_t)(has_top_k ? top_k : length),
                             .index_bits = bits_for(length)};
    while (shared.tiles < GPU_MOST_TOKEN_TILES && shared.tiles < row_tiles &&
           probs->shape[0] * gpu_divide_up(row_tiles, shared.tiles) > slots)
        shared.tiles++;
    shared.parts = (uint32_t)gpu_divide_up(row_tiles, shared.tiles);
    shared.by_parts = gpu_divider_of(shared.parts);
    shared.capacity = (uint32_t)(length / LIST_SHARE);
    if (length > SHORT_ROW)
        shared.ranking_bytes =
            (int64_t)(sizeof(gpu_ranking) + sizeof(int64_t[2]) * shared.capacity);
    shared.unused_bits = probs->dtype == DP_BF16 ? 16 : probs->dtype == DP_F16 ? 13 : 0;
    shared.unit = (float)((int64_t)1 << (62 - shared.index_bits));
    return shared;
}

static gpu_space *begin_launch(gpu_plan *plan, const gpu_top_p_args *shared)
{
    gpu_top_p_args *args = GPU_BEGIN(plan, top_p, gpu_tensor(plan, DP_TOP_P_SAMPLING_PROBS), 1);
    const gpu_space space = args->space;
    *args = *shared;
    args->space = space;
    gpu_bind(plan, &args->probs, DP_TOP_P_SAMPLING_PROBS);
    gpu_bind_rows(plan, &args->p, DP_TOP_P_SAMPLING_P);
    gpu_bind_rows(plan, &args->u, DP_TOP_P_SAMPLING_U);
    gpu_bind_rows(plan, &args->ids, DP_TOP_P_SAMPLING_IDS);
    if (args->ranking_bytes)
        gpu_bind_address(plan, &args->rankings, GPU_SCRATCH);
    return &args->space;
}

/* With a team for each row: a block, or a thread for each token. */
static dp_status add_teams(gpu_plan *plan, const char *kernel, const gpu_top_p_args *shared)
{
    gpu_space *space = begin_launch(plan, shared);
    space->team_shift = gpu_team_shift(space->columns);
    return gpu_end(plan, kernel, GPU_ANY,
                   gpu_divide_up(space->rows, GPU_BLOCK >> space->team_shift));
}

static dp_status add_parts(gpu_plan *plan, const char *kernel, const gpu_top_p_args *shared)
{
    const gpu_space *space = begin_launch(plan, shared);
    const uint32_t form = gpu_form(plan, gpu_tensor(plan, DP_TOP_P_SAMPLING_PROBS)->dtype, 0);
    return gpu_end(plan, kernel, form, space->rows * shared->parts);
}

static dp_status add_shortlists(gpu_plan *plan, const gpu_top_p_args *shared)
{
    const int64_t rows = gpu_tensor(plan, DP_TOP_P_SAMPLING_PROBS)->shape[0];
    gpu_reserve(plan, (uint64_t)(rows * shared->ranking_bytes));
    dp_status status = add_teams(plan, "top_p_lists/survey", shared);
    if (status == DP_OK)
        status = add_parts(plan, "top_p_lists/weigh", shared);
    return status == DP_OK ? add_parts(plan, "top_p_lists/shortlist", shared) : status;
}

dp_status gpu_plan_top_p_sampling(gpu_plan *plan)
{
    const gpu_top_p_args shared = describe_rows(plan);
    if (gpu_tensor(plan, DP_TOP_P_SAMPLING_PROBS)->shape[1] <= GPU_BLOCK)
        return add_teams(plan, "top_p/draw_tiny", &shared);
    const dp_status status = shared.ranking_bytes ? add_shortlists(plan, &shared) : DP_OK;
    return status == DP_OK ? add_teams(plan, "top_p/draw", &shared) : status;
}

dp_status gpu_plan_speculate_verify(gpu_plan *plan)
{
    const dp_tensor *accepted = gpu_tensor(plan, DP_SPECULATE_VERIFY_ACCEPT_TOKENS);
    const dp_tensor *end_tokens = gpu_tensor(plan, DP_SPECULATE_VERIFY_END_TOKENS);
    gpu_verify_args *args = GPU_BEGIN(plan, verify, accepted, 1);
    gpu_table *const tables[] = {
        [DP_SPECULATE_VERIFY_TARGET_TOKENS] = &args->target_tokens,
        [DP_SPECULATE_VERIFY_CU_SEQLENS] = &args->cu_seqlens,
        [DP_SPECULATE_VERIFY_DRAFT_TOKENS] = &args->draft_tokens,
        [DP_SPECULATE_VERIFY_END_TOKENS] = &args->end_tokens,
        [DP_SPECULATE_VERIFY_MAX_TOKENS] = &args->max_tokens,
        [DP_SPECULATE_VERIFY_ACCEPT_TOKENS] = &args->accept_tokens,
        [DP_SPECULATE_VERIFY_ACCEPT_NUM] = &args->accept_num,
        [DP_SPECULATE_VERIFY_STOP_FLAGS] = &args->stop_flags,
    };
    for (uint32_t i = 0; i < DP_COUNT_OF(tables); i++)
        if (gpu_tensor(plan, i))
            gpu_bind_table(plan, tables[i], i);
    args->target_count = gpu_tensor(plan, DP_SPECULATE_VERIFY_TARGET_TOKENS)->shape[0];
    args->end_count = end_tokens ? end_tokens->shape[0] : 0;
    args->space.team_shift = gpu_team_shift(accepted->shape[1]);
    return gpu_end(plan, "verify/speculate_verify", GPU_ANY,
                   gpu_divide_up(accepted->shape[0], GPU_BLOCK >> args->space.team_shift));
}
