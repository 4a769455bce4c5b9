#include "estimate.h"

#include <math.h>

/* Cycles, fitted to the times that tests/bench/tilings.py gives on an H100. */
static const struct {
    double per_column, per_step; /* one warpgroup's wgmmas, and its scaling after them */
    double per_loaded_row;       /* into one SM */
    double per_fetched_row;      /* from L2, by all SMs together */
    double latency;              /* of a load, which the stages divide */
    double per_column_box_by_box, per_column_stored, per_tile;
    double per_byte;                 /* from memory */
    double late_steps, per_late_sum; /* what is left when the last byte has come; steps by stage */
    double splitting, per_gathered_sum, pairing;
} cost = {.per_column = .232,
          .per_step = 152,
          .per_loaded_row = 2.79,
          .per_fetched_row = .00943,
          .latency = 2710,
          .per_column_box_by_box = 13.1,
          .per_column_stored = 9.84,
          .per_tile = 427,
          .per_byte = .000566,
          .late_steps = .493,
          .per_late_sum = .143,
          .splitting = 595,
          .per_gathered_sum = .182,
          .pairing = 572};

/* The tensor cores take a step for this many sums in each cycle. */
enum { SUMS_PER_CYCLE = 32 };

/* The slowest of the bounds sets the pace, and those near it slow it further. */
static double slowest(const double *bounds, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += bounds[i] * bounds[i] * bounds[i] * bounds[i];
    return sqrt(sqrt(sum));
}

static double step_cycles(const hopper_tiling *tiling)
{
    const hopper_product_args *args = &tiling->args;
    const double rows = hopper_tile_rows(tiling);
    const double columns = tiling->form->columns;
    const double fetched = (args->sharing == HOPPER_SHARE_A ? rows / 2 : rows) +
                           (args->sharing == HOPPER_SHARE_B ? columns / 2 : columns);
    const double bounds[] = {
        rows * columns / SUMS_PER_CYCLE, cost.per_column * columns + cost.per_step,
        cost.per_loaded_row * (rows + columns),
        cost.per_fetched_row * fetched * tiling->clusters * tiling->cluster_size,
        cost.latency / args->stages};
    return slowest(bounds, DP_COUNT_OF(bounds));
}

double hopper_estimate(const hopper_problem *of, const hopper_tiling *tiling)
{
    const hopper_product_args *args = &tiling->args;
    const double columns = tiling->form->columns;
    const bool wgrad = of->kind == HOPPER_WGRAD;
    const double depth = args->steps * (wgrad ? (double)of->band_count / (double)of->groups : 1);
    const double steps = ceil(depth / args->parts);
    const double rounds = ceil((double)args->units / tiling->clusters);
    const int64_t lines = of->rows * of->out.shape[HOPPER_MATRIX] + of->columns * of->groups;
    const double bytes = (double)lines * depth * HOPPER_STEP_BYTES;
    const double storing =
        columns * (tiling->box_by_box ? cost.per_column_box_by_box : cost.per_column_stored);
    const double sums = hopper_tile_rows(tiling) * columns;
    const double step = step_cycles(tiling);
    const double bounds[] = {rounds * (steps * step + storing + cost.per_tile),
                             cost.per_byte * bytes + cost.late_steps * args->stages * step +
                                 cost.per_late_sum * sums};
    return slowest(bounds, DP_COUNT_OF(bounds)) +
           (args->parts > 1 ? cost.splitting + cost.per_gathered_sum * sums : 0) +
           (args->sharing == HOPPER_SHARE_NOTHING ? 0 : cost.pairing);
}
