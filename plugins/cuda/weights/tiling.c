#include "tiling.h"

#include <host/plan.h>

enum {
    LANES = 32,
    STREAM_TOKENS = 8,
    FEWEST_TOKENS = 32, /* of a tile */
    MOST_TOKENS = 128,
    EARLY_BYTES = 4 << 20, /* of q, that a launch asks into L2 ahead of its turn */
    FEWEST_STEPS = 4,      /* of a part of K */
    BLOCK_OVERHEAD = 1024  /* bytes of shared memory */
};

static int32_t count_of(int64_t length, int64_t unit)
{
    return (int32_t)gpu_divide_up(length, unit);
}

static int32_t at_most(int64_t count, int64_t most)
{
    return (int32_t)(count < most ? count : most);
}

static int32_t step_of(const weights_problem *of)
{
    return WEIGHTS_STEP_BYTES * 8 / of->bits;
}

static void plan_stream(const weights_problem *of, weights_tiling *tiling)
{
    const int32_t tokens = of->m == 1 ? 1 : of->m <= 4 ? 4 : STREAM_TOKENS;
    const int32_t bands = WEIGHTS_CHUNK_BANDS(tokens);
    const int32_t chunks = count_of(of->k, WEIGHTS_CHUNK_LINES / bands * 2 * (int64_t)step_of(of));
    weights_args *args = &tiling->args;
    args->block_rows = count_of(count_of(of->n, of->units), WEIGHTS_BAND_ROWS) * WEIGHTS_BAND_ROWS;
    args->team_warps = count_of(chunks, count_of(chunks, WEIGHTS_STREAM_WARPS));
    args->teams = at_most(WEIGHTS_STREAM_WARPS / args->team_warps,
                          count_of(args->block_rows, (int64_t)bands * WEIGHTS_BAND_ROWS));
    tiling->module = "weights_stream";
    snprintf(tiling->name, sizeof tiling->name, "stream%d", tokens);
    tiling->blocks = (uint32_t)count_of(of->n, args->block_rows);
    tiling->threads = (uint32_t)(args->teams * args->team_warps) * LANES;
    args->early_rows =
        at_most(EARLY_BYTES / tiling->blocks / ((int64_t)of->k * of->bits / 8), args->block_rows);
}

/* Into as many parts as run at once. */
static void split_depth(const weights_problem *of, int64_t room, weights_tiling *tiling)
{
    const int32_t steps = count_of(of->k, WEIGHTS_STAGE_DEPTH);
    const int32_t parts = at_most(room / tiling->blocks, steps / FEWEST_STEPS);
    tiling->args.part_depth = count_of(steps, parts > 1 ? parts : 1) * WEIGHTS_STAGE_DEPTH;
    tiling->args.parts = count_of(of->k, tiling->args.part_depth);
}

/* With fewer than the most tokens, two blocks share an SM if each then has three stages. */
static void plan_tiled(const weights_problem *of, weights_tiling *tiling)
{
    const int32_t span =
        of->group % WEIGHTS_STAGE_DEPTH == 0 ? WEIGHTS_STAGE_DEPTH : WEIGHTS_SMALLEST_GROUP;
    const int32_t whole = of->most_shared_bytes - WEIGHTS_BARRIER_BYTES;
    const int32_t half = (of->most_shared_bytes - BLOCK_OVERHEAD) / 2 - WEIGHTS_BARRIER_BYTES;
    int32_t tokens = FEWEST_TOKENS;
    while (span == WEIGHTS_STAGE_DEPTH && tokens < at_most(of->m, MOST_TOKENS) &&
           2 * WEIGHTS_STAGE_BYTES(2 * tokens, of->bits) <= whole)
        tokens *= 2;
    const int32_t stage = WEIGHTS_STAGE_BYTES(tokens, of->bits);
    const int is_paired = tokens < MOST_TOKENS && half / stage >= 3;
    const int64_t room = (int64_t)of->units * (is_paired ? 2 : 1);
    weights_args *args = &tiling->args;
    tiling->module = "weights_tiled";
    snprintf(tiling->name, sizeof tiling->name, "tiled%dx%d", tokens, span);
    tiling->blocks = (uint32_t)(count_of(of->m, tokens) * count_of(of->n, WEIGHTS_TILE_ROWS));
    tiling->threads = GPU_BLOCK;
    split_depth(of, room, tiling);
    args->stages = at_most((is_paired ? half : whole) / stage, WEIGHTS_MOST_STAGES);
    tiling->shared_bytes = (uint32_t)(args->stages * stage + WEIGHTS_BARRIER_BYTES);
    tiling->tokens = tokens;
}

weights_tiling weights_choose_tiling(const weights_problem *of)
{
    weights_tiling tiling = {
        .args = {
            .m = of->m, .n = of->n, .k = of->k, .by_group = gpu_divider_of(of->group), .parts = 1}};
    if (of->m <= STREAM_TOKENS && of->group % step_of(of) == 0)
        plan_stream(of, &tiling);
    else
        plan_tiled(of, &tiling);
    return tiling;
}
