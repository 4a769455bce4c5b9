#include "estimate.h"

#include <math.h>

/* Cycles, fitted so that they choose well among the times of tests/bench/tilings.py on an H100. */
static const struct {
    double per_column, per_step; /* one warpgroup's wgmmas, and its scaling after them */
    double per_loaded_row;       /* into one SM */
    double per_fetched_row;      /* from L2, by all SMs together */
    double latency;              /* of a load, which the stages divide */
    double per_byte;             /* from memory */
    double per_column_box_by_box, per_column_stored, per_tile;
    double splitting, per_gathered_sum, pairing;
    double of_idle_round; /* the weight of an SM that has no tile in the last round */
} cost = {.per_column = 0.049,
          .per_step = 256,
          .per_loaded_row = 2.44,
          .per_fetched_row = 0.0128,
          .latency = 3480,
          .per_byte = 0.000636,
          .per_column_box_by_box = 16.2,
          .per_column_stored = 7.25,
          .per_tile = 321,
          .splitting = 56.3,
          .per_gathered_sum = 0.272,
          .pairing = 130,
          .of_idle_round = 1.29};

/* The tensor cores take a step for this many sums in each cycle. */
enum { SUMS_PER_CYCLE = 32 };

/* The slowest of the bounds sets the pace, and those near it slow it further. */
static double step_cycles(const hopper_tiling *tiling, double bytes)
{
    const hopper_product_args *args = &tiling->args;
    const double rows = hopper_tile_rows(tiling);
    const double columns = tiling->form->columns;
    const double fetched = (args->sharing == HOPPER_SHARE_A ? rows / 2 : rows) +
                           (args->sharing == HOPPER_SHARE_B ? columns / 2 : columns);
    const double bounds[] = {rows * columns / SUMS_PER_CYCLE,
                             cost.per_column * columns + cost.per_step,
                             cost.per_loaded_row * (rows + columns),
                             cost.per_fetched_row * fetched * tiling->clusters *
                                 tiling->cluster_size,
                             cost.latency / args->stages,
                             cost.per_byte * bytes};
    double sum = 0;
    for (size_t i = 0; i < DP_COUNT_OF(bounds); i++)
        sum += bounds[i] * bounds[i] * bounds[i] * bounds[i];
    return sqrt(sqrt(sum));
}

double hopper_estimate(const hopper_problem *of, const hopper_tiling *tiling)
{
    const hopper_product_args *args = &tiling->args;
    const double columns = tiling->form->columns;
    const bool wgrad = of->kind == HOPPER_WGRAD;
    const double depth = args->steps * (wgrad ? (double)of->band_count / (double)of->groups : 1);
    const double steps = ceil(depth / args->parts);
    const double even = (double)args->units / tiling->clusters;
    const double rounds = even + cost.of_idle_round * (ceil(even) - even);
    const int64_t lines = of->rows * of->out.shape[HOPPER_MATRIX] + of->columns * of->groups;
    const double bytes = (double)lines * depth * HOPPER_STEP_BYTES;
    const double storing =
        columns * (tiling->box_by_box ? cost.per_column_box_by_box : cost.per_column_stored);
    const double gathering =
        cost.splitting + cost.per_gathered_sum * hopper_tile_rows(tiling) * columns;
    return rounds *
               (steps * step_cycles(tiling, bytes / rounds / steps) + storing + cost.per_tile) +
           (args->parts > 1 ? gathering : 0) +
           (args->sharing == HOPPER_SHARE_NOTHING ? 0 : cost.pairing);
}
