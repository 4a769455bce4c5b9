#include "matmul/plan.h"
#include "blocks.h"
#include "matmul/matrices.h"
#include "pool.h"

enum {
    THIN_ROWS = 4, /* up to here, packing b costs more than it saves */
    MAX_BLOCK_ROWS = 288,
    /* A block of a and one of c share the second-level cache. Both are in units of four bytes. */
    A_WORDS = 80 * 1024,
    C_WORDS = 128 * 1024,
    /* In steps. Two panels of AMX_STEPS fit the first-level cache. */
    MAX_STEPS = 1024,
    PACKING_STEPS = 384,
    AMX_STEPS = 288,
    /* In multiplications. Reading b takes as long as MEMORY_ROWS rows do. */
    GRAIN = 128 * 1024,
    MEMORY_ROWS = 8,
    LINE_WORDS = CPU_CACHE_LINE / 4
};

/* A tile cannot span two groups. */
static void choose_quantised_method(const cpu_device *device, cpu_matmul_plan *plan)
{
    cpu_matmul_shape *shape = &plan->shape;
    const bool whole = shape->group % PAIR_DEPTH == 0;
    if (shape->dtype == DP_BF16 && shape->rows > 2 && whole && !shape->by_digits)
        plan->multiply_pairs = device->multiply_tiles;
    shape->dtype = plan->multiply_pairs ? DP_BF16 : DP_F32;
    plan->thin = !plan->multiply_pairs && shape->rows <= THIN_ROWS;
    plan->scaled = true;
}

static void choose_method(const cpu_device *device, cpu_matmul_plan *plan)
{
    cpu_matmul_shape *shape = &plan->shape;
    if (shape->group > 0) {
        choose_quantised_method(device, plan);
        return;
    }
    plan->scaled = shape->dtype == DP_F8E4M3;
    if (plan->scaled)
        shape->dtype = device->multiply_pairs ? DP_BF16 : DP_F32;
    plan->thin = !shape->packed && !plan->scaled && shape->rows <= THIN_ROWS;
    if (plan->thin || shape->dtype != DP_BF16)
        return;
    const bool tiles = device->multiply_tiles && shape->rows > 2;
    plan->multiply_pairs = tiles ? device->multiply_tiles : device->multiply_pairs;
}

/* Every block of columns converts `a` again, and every block of rows reads b again, so blocks are
 * kept near square while they are cut to give each thread its share. */
static void cut_output(cpu_matmul_plan *plan, int64_t row_unit)
{
    const cpu_matmul_shape *shape = &plan->shape;
    const int64_t memory_rows = shape->group > 0 ? MEMORY_ROWS / 4 : MEMORY_ROWS;
    const double work = (double)shape->batches * (double)(shape->rows + memory_rows) *
                        (double)shape->columns * (double)shape->depth;
    const int64_t tasks = cpu_min(cpu_pool_split(work < 1e18 ? (int64_t)work : INT64_MAX, GRAIN),
                                  cpu_pool_threads() * (shape->rows > THIN_ROWS ? 2 : 8));
    const int64_t wanted = cpu_divide_up(tasks, shape->batches);
    int64_t row_blocks =
        cpu_divide_up(shape->rows, shape->max_rows ? shape->max_rows : MAX_BLOCK_ROWS);
    while (row_blocks < wanted && shape->rows / row_blocks >= 64 &&
           shape->rows / row_blocks > 2 * shape->columns * row_blocks / wanted)
        row_blocks *= 2;
    plan->block_rows = cpu_round_up(cpu_divide_up(shape->rows, row_blocks), row_unit);
    plan->row_blocks = cpu_divide_up(shape->rows, plan->block_rows);

    const int64_t share = cpu_divide_up(wanted, plan->row_blocks);
    const int64_t fitting = cpu_divide_up(shape->columns, C_WORDS / cpu_max(plan->block_rows, 16));
    int64_t blocks = cpu_max(share, fitting);
    while (blocks > share && plan->row_blocks * blocks % cpu_min(wanted, cpu_pool_threads()) != 0)
        blocks++;
    plan->column_unit = PANEL * PACKED_PANELS;
    while (plan->column_unit > PANEL && shape->columns < plan->column_unit * blocks * 2)
        plan->column_unit /= 2;
    if (shape->rows <= THIN_ROWS && shape->columns < plan->column_unit * blocks * 8)
        plan->column_unit = PANEL;
    plan->column_units = cpu_divide_up(shape->columns, plan->column_unit);
    plan->column_blocks = cpu_min(blocks, plan->column_units);
    plan->tasks = shape->batches * plan->row_blocks * plan->column_blocks;
}

static void cut_depth(cpu_matmul_plan *plan, bool tiles)
{
    const cpu_matmul_shape *shape = &plan->shape;
    const int64_t per_step = cpu_step_depth(shape->dtype);
    int64_t most = A_WORDS / plan->block_rows * (plan->multiply_pairs ? 2 : 1);
    /* A strip of small integers is cut into pieces where it is decoded. */
    if (!plan->thin && shape->group == 0)
        most = cpu_min(most, per_step * (shape->packed ? MAX_STEPS : PACKING_STEPS));
    if (tiles && plan->block_rows > 2 * AMX_ROWS && shape->group == 0)
        most = cpu_min(most, per_step * AMX_STEPS);
    const int64_t depth = cpu_max(shape->depth, 1);
    plan->block_depth = cpu_round_up(cpu_divide_up(depth, cpu_divide_up(depth, most)),
                                     plan->scaled ? SCALED_BLOCK : PAIR_DEPTH);
}

/* An odd number of cache lines, so that rows do not compete for the same places in the cache. */
static int64_t spread(int64_t words)
{
    return (cpu_divide_up(words, LINE_WORDS) | 1) * LINE_WORDS;
}

void cpu_plan_matmul(const cpu_device *device, const cpu_matmul_shape *shape,
                     cpu_matmul_plan *out_plan)
{
    cpu_matmul_plan plan = {.shape = *shape};
    choose_method(device, &plan);
    const bool tiles = plan.multiply_pairs && plan.multiply_pairs == device->multiply_tiles;
    cut_output(&plan, tiles ? 2 * AMX_ROWS : shape->rows > 6 ? 6 : 1);
    cut_depth(&plan, tiles);

    plan.a_row = spread(plan.block_depth / (plan.multiply_pairs ? 2 : 1));
    plan.c_row = spread(cpu_divide_up(plan.column_units, plan.column_blocks) * plan.column_unit);
    plan.c_offset = 4 * plan.block_rows * plan.a_row;
    plan.b_offset = plan.c_offset + 4 * plan.block_rows * plan.c_row;
    plan.thread_bytes = plan.b_offset;
    if (plan.scaled)
        plan.thread_bytes += SCALED_SCRATCH;
    else if (!plan.thin && !shape->packed)
        plan.thread_bytes += PACKED_PANELS * cpu_panel_bytes(shape->dtype, plan.block_depth);
    *out_plan = plan;
}

void cpu_plan_matmul_shares(const cpu_matmul_shape *shape, cpu_matmul_plan *out_plan)
{
    const int64_t wanted = cpu_divide_up(cpu_pool_threads(), shape->batches);
    int64_t row_blocks = 1;
    while (wanted % (2 * row_blocks) == 0 &&
           shape->rows / row_blocks > shape->columns / (wanted / row_blocks))
        row_blocks *= 2;
    cpu_matmul_plan plan = {.shape = *shape,
                            .block_rows = cpu_divide_up(shape->rows, row_blocks),
                            .column_unit = PANEL,
                            .column_units = cpu_divide_up(shape->columns, PANEL)};
    plan.row_blocks = cpu_divide_up(shape->rows, plan.block_rows);
    plan.column_blocks = cpu_min(wanted / row_blocks, plan.column_units);
    plan.tasks = shape->batches * plan.row_blocks * plan.column_blocks;
    *out_plan = plan;
}

cpu_matmul_place cpu_place_task(const cpu_matmul_plan *plan, int64_t task)
{
    const int64_t share = task / plan->row_blocks % plan->column_blocks;
    const int64_t first = cpu_share(plan->column_units, plan->column_blocks, share);
    const int64_t end = cpu_share(plan->column_units, plan->column_blocks, share + 1);
    return (cpu_matmul_place){.batch = task / plan->row_blocks / plan->column_blocks,
                              .row = task % plan->row_blocks * plan->block_rows,
                              .rows = plan->block_rows,
                              .column = first * plan->column_unit,
                              .columns = (end - first) * plan->column_unit};
}
