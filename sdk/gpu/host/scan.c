/* cumsum. Where rows are too few for the device, a chain of blocks shares each. */
#include "lines.h"
#include "operators.h"

/* A row of fewer tiles is not worth a chain, nor are rows that fill this many waves. */
enum { SHORTEST_CHAIN = 4, ENOUGH_WAVES = 4 };

/* How a launch covers its lines. */
typedef struct tiling {
    uint32_t form, team_shift;
    int is_wide, is_chained;
    int64_t chains, tiles;
    int64_t block_rows; /* of a chain */
} tiling;

static uint32_t common_form(const gpu_lines *lines, int32_t axis)
{
    const uint32_t form = gpu_form_along(&lines->x, axis);
    return form == gpu_form_along(&lines->out, axis) ? form : GPU_ANY;
}

static void tile_along(const gpu_plan *plan, const gpu_lines *lines, int64_t rows, int64_t columns,
                       tiling *cut)
{
    cut->form = lines->x.rank > lines->row_rank ? common_form(lines, lines->row_rank) : GPU_ANY;
    const int64_t held = GPU_SCAN_PACKS(cut->form);
    const int64_t packs = gpu_divide_up(columns, gpu_width(cut->form));
    /* Two threads at least, so that a write covers 32 bytes. */
    cut->team_shift = gpu_team_shift(packs > 1 && packs <= held ? 2 : gpu_divide_up(packs, held));
    cut->chains = gpu_divide_up(rows, GPU_BLOCK >> cut->team_shift);
    cut->tiles = gpu_divide_up(packs, held << cut->team_shift);
    cut->is_chained =
        cut->tiles >= SHORTEST_CHAIN && rows * GPU_BLOCK < ENOUGH_WAVES * gpu_wave_threads(plan);
    cut->block_rows = 1;
}

/* A block that shares its rows among teams reads 64 of them side by side, or 32 single elements. */
static void tile_across(const gpu_plan *plan, const gpu_lines *lines, int64_t rows, int64_t columns,
                        tiling *cut)
{
    cut->form = common_form(lines, lines->row_rank - 1);
    if (lines->x.shape[lines->row_rank - 1] % gpu_width(cut->form) != 0)
        cut->form = GPU_ANY;
    const int64_t held = GPU_SCAN_PACKS(cut->form), width = gpu_width(cut->form);
    const int64_t packs = rows / width, neighbours = cut->form == GPU_ANY ? 32 : 64 / width;
    const int is_alone =
        columns <= 2 * SHORTEST_CHAIN * held || 2 * packs >= gpu_wave_threads(plan);
    const int64_t teams =
        is_alone ? GPU_BLOCK : 1 << gpu_team_shift(packs < neighbours ? packs : neighbours);
    cut->team_shift = gpu_team_shift(GPU_BLOCK / teams);
    cut->chains = gpu_divide_up(packs, teams);
    cut->tiles = gpu_divide_up(columns, held << cut->team_shift);
    cut->is_chained = !is_alone && cut->tiles > 1;
    cut->block_rows = teams * width;
}

/* Reserves the board of chain.h, and adds the launch that clears it. */
static dp_status plan_board(gpu_plan *plan, const tiling *cut, int64_t slots, int64_t *out_offset)
{
    const int64_t bytes = cut->chains * slots * cut->block_rows * (cut->is_wide ? 16 : 8);
    const int64_t packs = gpu_divide_up(GPU_BOARD_HEAD + bytes, GPU_PACK_BYTES);
    const dp_tensor board = dp_tensor_make(NULL, DP_U8, 1, &packs);
    gpu_scan_args *args = GPU_BEGIN(plan, scan, &board, 0);
    *out_offset = (int64_t)gpu_reserve(plan, (uint64_t)packs * GPU_PACK_BYTES);
    gpu_bind_address(plan, &args->board, GPU_SCRATCH)->offset = *out_offset;
    return gpu_end(plan, "scan/clear", GPU_ANY, gpu_divide_up(packs, GPU_BLOCK));
}

dp_status gpu_plan_running_sums(gpu_plan *plan, gpu_lines lines, int32_t axis)
{
    static const char *const kernels[2][2] = {{"scan/along", "scan/wide_along"},
                                              {"scan/across", "scan/wide_across"}};
    const int64_t columns = lines.x.shape[axis], rows = dp_tensor_count(&lines.x) / columns;
    gpu_arrange_lines(&lines, 1U << axis, 1);
    const int across = gpu_runs_across(&lines);
    tiling cut = {.is_wide = gpu_dtype(lines.x.dtype) > GPU_BF16};
    (across ? tile_across : tile_along)(plan, &lines, rows, columns, &cut);
    int64_t band_shift = 0, board = 0;
    while (INT64_C(1) << 2 * band_shift < cut.tiles)
        band_shift++;
    const int64_t slots = cut.tiles + (cut.tiles >> band_shift);
    const dp_status status = cut.is_chained ? plan_board(plan, &cut, slots, &board) : DP_OK;
    if (status != DP_OK)
        return status;

    gpu_scan_args *args = GPU_BEGIN(plan, scan, &lines.x, lines.row_rank);
    args->space.team_shift = cut.team_shift;
    args->chains = cut.chains;
    args->by_chains = gpu_divider_of(cut.chains);
    args->tiles = cut.tiles;
    args->slots = slots;
    args->band_shift = band_shift;
    gpu_bind_view(plan, &args->x, lines.x_source, &lines.x);
    gpu_bind_view(plan, &args->out, lines.out_source, &lines.out);
    if (cut.is_chained)
        gpu_bind_address(plan, &args->board, GPU_SCRATCH)->offset = board;
    return gpu_end(plan, kernels[across][cut.is_wide], cut.form,
                   cut.chains * (cut.is_chained ? cut.tiles : 1));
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
