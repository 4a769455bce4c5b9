/* The grouped products, one tile of 128 rows at a time: its group stays on the device as an index.
 */
#include "../fp8.h"
#include "packing.h"
#include "views.h"

typedef struct tiling {
    dp_value real;   /* bool [M, 1]: the row is no padding */
    dp_value used;   /* bool [tiles]: it has a real row */
    dp_value groups; /* [tiles]: its group, or else 0 */
} tiling;

static tiling read_groups(dp_composer *steps, uint32_t index, int64_t groups)
{
    const int64_t rows = dp_call_tensor(steps->call, index)->shape[0];
    const int64_t count = dp_count_blocks(rows, DP_BLOCK);
    const dp_value group = dp_compose_indices(steps, index, -1, groups);
    const dp_value padding =
        dp_compose_full(steps, dp_int(-1), DP_I64, SHAPE(count * DP_BLOCK - rows));
    const dp_value tiles = dp_split(steps, DO(CONCAT, group, padding), 0, count, DP_BLOCK);
    const dp_value owners = DO(MAX, tiles, AXES(1));
    dp_compose_fault_if(steps, DO(LOGICAL_AND, DO(LESS, dp_int(-1), tiles),
                                  DO(LESS, tiles, dp_insert(steps, owners, 1))));
    return (tiling){.real = dp_insert(steps, DO(LESS, dp_int(-1), group), 1),
                    .used = DO(LESS, dp_int(-1), owners),
                    .groups = DO(MAXIMUM, owners, dp_int(0))};
}

/* The element or row that a tensor with one for each tile has for these rows. It keeps its axis. */
static dp_value of_tile(dp_composer *steps, dp_value value, dp_band rows)
{
    return dp_slice(steps, value, 0, rows.first / DP_BLOCK, 1);
}

static dp_value matrix_of(dp_composer *steps, uint32_t index, dp_value group)
{
    return dp_pick(steps, DO(INDEX_SELECT, steps->call->args[index], group), 0);
}

static dp_value tile_product(dp_composer *steps, dp_band rows, dp_value group)
{
    const dp_value *args = steps->call->args;
    if (steps->call->op == DP_OP_MATMUL_GROUPED)
        return DO(
            MATMUL, dp_rows(steps, args[DP_MATMUL_GROUPED_A], rows),
            matrix_of(steps, DP_MATMUL_GROUPED_B, group), [DP_MATMUL_TRANSPOSE_B] = dp_bool(true));
    return DO(FP8_GEMM, dp_rows(steps, args[DP_FP8_GEMM_GROUPED_A], rows),
              dp_rows(steps, args[DP_FP8_GEMM_GROUPED_A_SCALE], rows),
              matrix_of(steps, DP_FP8_GEMM_GROUPED_B, group),
              matrix_of(steps, DP_FP8_GEMM_GROUPED_B_SCALE, group), dp_none(),
              args[DP_FP8_GEMM_GROUPED_DTYPE]);
}

static dp_status multiply_tiles(const dp_call *call, uint32_t b, uint32_t group, uint32_t out)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t groups = dp_call_tensor(call, b)->shape[0];
    const tiling tiles = read_groups(steps, group, groups);
    if (groups == 0)
        return dp_compose_store(steps, dp_compose_full(steps, dp_int(0), DP_F32, 0, NULL), out);
    FOR_EACH_BAND (rows, dp_call_tensor(call, out)->shape[0], DP_BLOCK)
        DO(WHERE, dp_rows(steps, tiles.real, rows),
           tile_product(steps, rows, of_tile(steps, tiles.groups, rows)), dp_int(0),
           dp_rows(steps, call->args[out], rows));
    return steps->status;
}

dp_status dp_compose_fp8_gemm_grouped(const dp_call *call)
{
    return multiply_tiles(call, DP_FP8_GEMM_GROUPED_B, DP_FP8_GEMM_GROUPED_GROUP,
                          DP_FP8_GEMM_GROUPED_OUT);
}

dp_status dp_compose_matmul_grouped(const dp_call *call)
{
    return multiply_tiles(call, DP_MATMUL_GROUPED_B, DP_MATMUL_GROUPED_GROUP,
                          DP_MATMUL_GROUPED_OUT);
}

#define WGRAD(name) steps->call->args[DP_MATMUL_GROUPED_WGRAD_##name]

static dp_value real_rows(dp_composer *steps, const tiling *tiles, dp_value matrix, dp_band rows)
{
    return DO(WHERE, dp_rows(steps, tiles->real, rows),
              dp_compose_as(steps, dp_rows(steps, matrix, rows), DP_F32), dp_int(0));
}

/* A tile's term of db, for those columns of dout. */
static dp_value tile_gradient(dp_composer *steps, const tiling *tiles, dp_band rows,
                              dp_band columns)
{
    const dp_value dout = dp_slice(steps, WGRAD(DOUT), 1, columns.first, columns.count);
    const dp_value part =
        DO(MATMUL, real_rows(steps, tiles, dout, rows),
           real_rows(steps, tiles, WGRAD(A), rows), [DP_MATMUL_TRANSPOSE_A] = dp_bool(true));
    if (!dp_given(WGRAD(A_SCALE)))
        return part;
    const dp_value dout_scale = dp_slice(steps, WGRAD(DOUT_SCALE), 1, columns.first, columns.count);
    const dp_value scales =
        DO(MULTIPLY, dp_move_axis(steps, of_tile(steps, dout_scale, rows), 0, 1),
           of_tile(steps, WGRAD(A_SCALE), rows));
    DO(WHERE, of_tile(steps, tiles->used, rows), scales, dp_int(0), scales);
    return DO(MULTIPLY, part, scales, part);
}

/* Each index_put names one group, so the sums have a fixed order even if it uses atomics. */
dp_status dp_compose_matmul_grouped_wgrad(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t *shape = WGRAD(DB).as.tensor->shape;
    const tiling tiles = read_groups(steps, DP_MATMUL_GROUPED_WGRAD_GROUP, shape[0]);
    FOR_EACH_BAND (columns, shape[1], dp_compose_band(shape[0] * shape[2])) {
        const dp_value sums =
            dp_compose_full(steps, dp_int(0), DP_F32, SHAPE(shape[0], columns.count, shape[2]));
        FOR_EACH_BAND (rows, dp_of(WGRAD(A)).shape[0], DP_BLOCK)
            DO(INDEX_PUT, sums, of_tile(steps, tiles.groups, rows),
               tile_gradient(steps, &tiles, rows, columns), dp_bool(true), sums);
        dp_compose_put(steps, sums, dp_slice(steps, WGRAD(DB), 1, columns.first, columns.count));
    }
    return steps->status;
}
