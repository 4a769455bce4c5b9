/* cumsum. Where rows are too few for the device, a chain of blocks shares each. */
#include "lines.h"
#include "operators.h"

#include <stdio.h>

/* A row of fewer tiles is not worth a chain, nor are rows that fill this many waves. */
enum { SHORTEST_CHAIN = 4, ENOUGH_WAVES = 4 };

/* About so many tickets are drawn while a band's total is on its way to the board. */
enum { RECENT_TICKETS = 128 };

enum { SMALL_TEAM = 5 }; /* as a shift */

/* How a launch covers its lines. */
typedef struct tiling {
    uint32_t form, team_shift;
    int is_chained; /* a chain of one tile needs no board */
    int64_t chains, tiles;
    int64_t block_rows; /* of a chain */
} tiling;

static int has_pairs(const dp_tensor *tensor, int32_t axis)
{
    uint64_t steps = (uintptr_t)tensor->data;
    for (int32_t other = 0; other < tensor->rank; other++)
        steps |= other == axis ? 0 : (uint64_t)gpu_byte_stride(tensor, other);
    return tensor->strides[axis] == 1 && gpu_alignment(steps) > dp_dtype_bytes(tensor->dtype);
}

static uint32_t single_form(const gpu_lines *lines)
{
    return gpu_dtype(lines->x.dtype) > GPU_BF16 ? GPU_SCAN_WIDE : GPU_ANY;
}

static uint32_t common_form(const gpu_lines *lines, int32_t axis)
{
    if (single_form(lines) == GPU_ANY) {
        const uint32_t form = gpu_form_along(&lines->x, axis);
        return form == gpu_form_along(&lines->out, axis) ? form : GPU_ANY;
    }
    if (lines->out.dtype != DP_I32 && has_pairs(&lines->x, axis) && has_pairs(&lines->out, axis))
        return gpu_dtype(lines->out.dtype);
    return GPU_SCAN_WIDE;
}

static void tile_along(const gpu_plan *plan, const gpu_lines *lines, int64_t rows, int64_t columns,
                       tiling *cut)
{
    cut->form =
        lines->x.rank > lines->row_rank ? common_form(lines, lines->row_rank) : single_form(lines);
    const int64_t packs = gpu_divide_up(columns, GPU_SCAN_WIDTH(cut->form));
    cut->is_chained = gpu_divide_up(packs, (int64_t)GPU_SCAN_PACKS * GPU_BLOCK) >= SHORTEST_CHAIN &&
                      rows * GPU_BLOCK < ENOUGH_WAVES * gpu_wave_threads(plan);
    const int64_t held = cut->is_chained ? GPU_SCAN_PACKS : GPU_SCAN_TEAM_PACKS(cut->form);
    /* Two threads at least, so that a write covers 32 bytes. */
    cut->team_shift = gpu_team_shift(packs > 1 && packs <= held ? 2 : gpu_divide_up(packs, held));
    /* Narrow integers have few bytes in flight, and none at a barrier: a small team needs none. */
    if (!cut->is_chained && lines->x.dtype != lines->out.dtype && cut->team_shift > SMALL_TEAM &&
        rows << SMALL_TEAM >= gpu_wave_threads(plan))
        cut->team_shift = SMALL_TEAM;
    cut->chains = gpu_divide_up(rows, GPU_BLOCK >> cut->team_shift);
    cut->tiles = gpu_divide_up(packs, held << cut->team_shift);
    cut->block_rows = 1;
}

/* A block that shares its rows among teams reads 64 of them side by side, or 32 in narrow forms. */
static void tile_across(const gpu_plan *plan, const gpu_lines *lines, int64_t rows, int64_t columns,
                        tiling *cut)
{
    cut->form = common_form(lines, lines->row_rank - 1);
    if (lines->x.shape[lines->row_rank - 1] % GPU_SCAN_WIDTH(cut->form) != 0)
        cut->form = single_form(lines);
    const int64_t held = GPU_SCAN_PACKS, width = GPU_SCAN_WIDTH(cut->form);
    const int64_t packs = rows / width, neighbours = (width <= 2 ? 32 : 64) / width;
    cut->is_chained = columns > 2 * SHORTEST_CHAIN * held && 2 * packs < gpu_wave_threads(plan);
    const int64_t teams =
        cut->is_chained ? 1 << gpu_team_shift(packs < neighbours ? packs : neighbours) : GPU_BLOCK;
    cut->team_shift = gpu_team_shift(GPU_BLOCK / teams);
    cut->chains = gpu_divide_up(packs, teams);
    cut->tiles = gpu_divide_up(columns, held << cut->team_shift);
    cut->block_rows = teams * width;
}

/* Reserves the board of chain.h, and adds the launch that clears it. */
static dp_status plan_board(gpu_plan *plan, const tiling *cut, int64_t slots, int64_t *out_offset)
{
    const int64_t bytes = cut->chains * slots * cut->block_rows * (cut->form > GPU_BF16 ? 16 : 8);
    const int64_t packs = gpu_divide_up(GPU_BOARD_HEAD + bytes, GPU_PACK_BYTES);
    const dp_tensor board = dp_tensor_make(NULL, DP_U8, 1, &packs);
    gpu_scan_args *args = GPU_BEGIN(plan, scan, &board, 0);
    *out_offset = (int64_t)gpu_reserve(plan, (uint64_t)packs * GPU_PACK_BYTES);
    gpu_bind_address(plan, &args->board, GPU_SCRATCH)->offset = *out_offset;
    return gpu_end(plan, "scan/clear", GPU_ANY, gpu_divide_up(packs, GPU_BLOCK));
}

static dp_status end_sums(gpu_plan *plan, const tiling *cut, int across, int64_t blocks)
{
    static const char *const wide_forms[GPU_SCAN_WIDE + 1] = {
        [GPU_F64] = "_doubles", [GPU_I64] = "_integers", [GPU_SCAN_WIDE] = "_wide"};
    const char *wide = wide_forms[cut->form];
    char kernel[64];
    snprintf(kernel, sizeof kernel, "scan/%s%s%s", cut->is_chained ? "chain_" : "",
             across ? "across" : "along", wide ? wide : "");
    return gpu_end(plan, kernel, wide ? GPU_ANY : cut->form, blocks);
}

dp_status gpu_plan_running_sums(gpu_plan *plan, gpu_lines lines, int32_t axis)
{
    const int64_t columns = lines.x.shape[axis], rows = dp_tensor_count(&lines.x) / columns;
    gpu_arrange_lines(&lines, 1U << axis, 1);
    const int across = gpu_runs_across(&lines);
    tiling cut = {0};
    (across ? tile_across : tile_along)(plan, &lines, rows, columns, &cut);
    int64_t band_shift = 0, board = 0;
    while (INT64_C(1) << 2 * band_shift < cut.tiles)
        band_shift++;
    const int64_t slots = cut.tiles + (cut.tiles >> band_shift);
    const int has_board = cut.is_chained && cut.tiles > 1;
    const dp_status status = has_board ? plan_board(plan, &cut, slots, &board) : DP_OK;
    if (status != DP_OK)
        return status;

    gpu_scan_args *args = GPU_BEGIN(plan, scan, &lines.x, lines.row_rank);
    args->space.team_shift = cut.team_shift;
    args->chains = cut.chains;
    args->by_chains = gpu_divider_of(cut.chains);
    args->tiles = cut.tiles;
    args->slots = slots;
    args->band_shift = band_shift;
    args->recent = RECENT_TICKETS / (cut.chains * cut.block_rows);
    gpu_bind_view(plan, &args->x, lines.x_source, &lines.x);
    gpu_bind_view(plan, &args->out, lines.out_source, &lines.out);
    if (!has_board)
        return end_sums(plan, &cut, across, cut.chains);
    gpu_bind_address(plan, &args->board, GPU_SCRATCH)->offset = board;
    const int64_t tickets = cut.chains * cut.tiles, wave = gpu_wave_threads(plan) / GPU_BLOCK;
    return end_sums(plan, &cut, across, tickets < wave ? tickets : wave);
}

dp_status gpu_plan_cumsum(gpu_plan *plan)
{
    const gpu_lines lines = {.x = *gpu_tensor(plan, DP_CUMSUM_X),
                             .out = *gpu_tensor(plan, DP_CUMSUM_OUT),
                             .x_source = DP_CUMSUM_X,
                             .out_source = DP_CUMSUM_OUT};
    const int64_t axis = plan->call->args[DP_CUMSUM_AXIS].as.integer;
    if (dp_tensor_count(&lines.x) == 0)
        return DP_OK;
    return gpu_plan_running_sums(plan, lines, (int32_t)(axis + lines.x.rank) % lines.x.rank);
}
