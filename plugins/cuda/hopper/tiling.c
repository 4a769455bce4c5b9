#include "tiling.h"

#include <fnmatch.h>
#include <host/divider.h>
#include <math.h>
#include <stdio.h>

#include "estimate.h"

static const hopper_form forms[] = {
    {"e4m3_32", DP_F8E4M3, 32, 32},    {"e4m3_64", DP_F8E4M3, 64, 64},
    {"e4m3_112", DP_F8E4M3, 112, 16},  {"e4m3_128", DP_F8E4M3, 128, 128},
    {"e4m3_176", DP_F8E4M3, 176, 16},  {"e4m3_192", DP_F8E4M3, 192, 64},
    {"e4m3_256", DP_F8E4M3, 256, 128}, {"e4m3_row_scales", DP_F8E4M3, 128, 1},
    {"f16_256", DP_F16, 256, 0},       {"bf16_256", DP_BF16, 256, 0},
};

static int32_t choose_store(const hopper_problem *of)
{
    const bool pairs = of->columns % 2 == 0 && hopper_has_aligned_rows(&of->out, 8);
    if (of->out.dtype == DP_F32)
        return pairs ? HOPPER_STORE_PAIRS : HOPPER_STORE_ANY;
    return of->columns % 8 == 0 && hopper_is_mappable(&of->out) ? HOPPER_STORE_BOXES
                                                                : HOPPER_STORE_ANY;
}

/* What does not depend on the tiles. */
static hopper_product_args outline(const hopper_problem *of)
{
    const int64_t step = HOPPER_STEP_BYTES / dp_dtype_bytes(of->a.dtype);
    const int64_t depth = of->kind == HOPPER_WGRAD ? HOPPER_BAND : of->depth;
    const bool c_in_pairs =
        of->c.dtype == DP_F32 && of->columns % 2 == 0 && hopper_has_aligned_rows(&of->c, 8);
    return (hopper_product_args){.rows = (int32_t)of->rows,
                                 .columns = (int32_t)of->columns,
                                 .steps = (int32_t)gpu_divide_up(depth, step),
                                 .store = of->c.dtype && !c_in_pairs ? HOPPER_STORE_ANY
                                                                     : choose_store(of),
                                 .c_in_pairs = c_in_pairs};
}

/* A warp's buffer for results: a whole tile's, one box, or one square of store_elements. */
static uint32_t result_bytes(const hopper_tiling *tiling)
{
    if (tiling->args.store != HOPPER_STORE_BOXES)
        return HOPPER_WARP_ROWS * HOPPER_WARP_ROWS * sizeof(float);
    const int32_t columns =
        tiling->box_by_box ? hopper_box_columns(tiling->form) : tiling->form->columns;
    return (uint32_t)(HOPPER_WARP_ROWS * columns) * sizeof(uint16_t);
}

/* As many stages as fit, with scales for all of them and a slot to spare. */
static void lay_out(hopper_tiling *tiling)
{
    hopper_product_args *args = &tiling->args;
    const hopper_form *form = tiling->form;
    const uint32_t stage = (uint32_t)(hopper_tile_rows(tiling) + form->columns) * HOPPER_STEP_BYTES;
    const uint32_t scales = form->run ? (uint32_t)(HOPPER_BAND + form->columns / form->run) : 0;
    args->result_bytes = result_bytes(tiling);
    args->slot_bytes = scales * HOPPER_SCALE_STEPS * (uint32_t)sizeof(float);
    args->stages = HOPPER_MAX_STAGES + 1;
    do {
        args->stages--;
        args->slots = (int32_t)gpu_divide_up(args->stages, HOPPER_SCALE_STEPS) + 1;
        args->results_offset = (uint32_t)args->stages * stage;
        args->scales_offset =
            args->results_offset + 4 * (uint32_t)args->warpgroups * args->result_bytes;
        args->barriers_offset = args->scales_offset + (uint32_t)args->slots * args->slot_bytes;
        tiling->shared_bytes = args->barriers_offset + HOPPER_BARRIER_BYTES;
    } while (tiling->shared_bytes > HOPPER_SHARED_BYTES);
}

/* Completes a tiling whose form, warpgroups, sharing and parts are set. False if it cannot run. */
static bool complete(const hopper_problem *of, const int *room, hopper_tiling *tiling)
{
    hopper_product_args *args = &tiling->args;
    const bool banded = of->kind == HOPPER_GROUPED || of->kind == HOPPER_MASKED;
    const int64_t down =
        banded ? of->band_count : gpu_divide_up(of->rows, hopper_tile_rows(tiling));
    const int64_t across = gpu_divide_up(of->columns, tiling->form->columns);
    args->unit_rows = (uint32_t)gpu_divide_up(down, args->sharing == HOPPER_SHARE_B ? 2 : 1);
    args->unit_columns = (uint32_t)gpu_divide_up(across, args->sharing == HOPPER_SHARE_A ? 2 : 1);
    args->units = args->unit_rows * args->unit_columns *
                  (of->kind == HOPPER_WGRAD ? (uint32_t)of->groups : 1);
    args->by_unit_columns = gpu_divider_of(args->unit_columns);
    args->by_last_panel =
        gpu_divider_of(args->unit_rows % (HOPPER_PANEL_TILES >> (args->sharing == HOPPER_SHARE_B)));
    tiling->cluster_size = (uint32_t)args->parts * (args->sharing == HOPPER_SHARE_NOTHING ? 1 : 2);
    if (tiling->cluster_size > HOPPER_MAX_CLUSTER || (banded && args->warpgroups != 2))
        return false;
    const uint32_t most = (uint32_t)room[tiling->cluster_size];
    tiling->clusters = args->units < most ? args->units : most;
    lay_out(tiling);
    if (args->parts == 1)
        return most > 0;
    const size_t sums =
        (size_t)hopper_tile_rows(tiling) * (size_t)tiling->form->columns * sizeof(float);
    return of->kind == HOPPER_DENSE && args->units <= most && args->parts <= args->steps &&
           sums <= args->results_offset;
}

hopper_name hopper_tiling_name(const hopper_tiling *tiling)
{
    static const char *const shared[] = {
        [HOPPER_SHARE_NOTHING] = "none", [HOPPER_SHARE_A] = "a", [HOPPER_SHARE_B] = "b"};
    hopper_name name;
    snprintf(name.text, sizeof name.text, "%dx%d,share=%s,parts=%d,store=%s",
             hopper_tile_rows(tiling), tiling->form->columns, shared[tiling->args.sharing],
             tiling->args.parts, tiling->box_by_box ? "boxes" : "tile");
    return name;
}

typedef struct choice {
    hopper_tiling best;
    const hopper_problem *of;
    const int *room;
    const char *pattern;
    double cycles;
} choice;

static void consider(choice *self, hopper_tiling *tiling)
{
    if (!complete(self->of, self->room, tiling) ||
        (self->pattern && fnmatch(self->pattern, hopper_tiling_name(tiling).text, 0) != 0))
        return;
    const double cycles = hopper_estimate(self->of, tiling);
    if (cycles < self->cycles) {
        self->best = *tiling;
        self->cycles = cycles;
    }
}

static void consider_clusters(choice *self, hopper_tiling *tiling)
{
    hopper_product_args *args = &tiling->args;
    for (args->sharing = 0; args->sharing <= HOPPER_SHARE_B; args->sharing++)
        for (args->parts = 1; args->parts <= HOPPER_MAX_CLUSTER; args->parts++)
            consider(self, tiling);
}

hopper_tiling hopper_choose_tiling(const hopper_problem *of, const int room[HOPPER_MAX_CLUSTER + 1],
                                   const char *pattern)
{
    choice self = {.of = of, .room = room, .pattern = pattern, .cycles = INFINITY};
    hopper_tiling tiling = {.args = outline(of)};
    for (tiling.form = forms; tiling.form < forms + DP_COUNT_OF(forms); tiling.form++) {
        if (tiling.form->dtype != of->a.dtype ||
            (tiling.form->run == 1) != hopper_has_row_scales(of))
            continue;
        for (tiling.args.warpgroups = 1; tiling.args.warpgroups <= 2; tiling.args.warpgroups++) {
            tiling.box_by_box = false;
            consider_clusters(&self, &tiling);
            tiling.box_by_box = true;
            if (tiling.args.store == HOPPER_STORE_BOXES &&
                hopper_box_columns(tiling.form) < tiling.form->columns)
                consider_clusters(&self, &tiling);
        }
    }
    return self.best;
}
