/* copy, cast and concat. */
#include "operators.h"
#include "runs.h"
#include "view.h"

#include <stdlib.h>

/* Matrices with fewer elements would leave most of a tile empty. */
enum { LEAST_TRANSPOSED = 1024 };

/* The axis along which x is densest, leaving out those that repeat it. */
static int32_t fastest_axis(const dp_tensor *x)
{
    int32_t fastest = x->rank - 1;
    for (int32_t axis = fastest; axis-- > 0;)
        if (x->strides[axis] != 0 && llabs(x->strides[axis]) < llabs(x->strides[fastest]))
            fastest = axis;
    return fastest;
}

/* With `axis` just before the last one. */
static dp_tensor view_matrices(const dp_tensor *view, int32_t axis)
{
    const dp_tensor moved = gpu_view_axis_last(view, axis);
    return gpu_view_axis_last(&moved, moved.rank - 2);
}

static int has_narrow_strides(const dp_tensor *view)
{
    return llabs(gpu_byte_stride(view, view->rank - 1)) <= INT32_MAX &&
           llabs(gpu_byte_stride(view, view->rank - 2)) <= INT32_MAX;
}

static int has_whole_packs(const dp_tensor *view)
{
    const gpu_pair alone = {.x = *view, .out = *view};
    return gpu_item_width(&alone) * dp_dtype_bytes(view->dtype) == GPU_PACK_BYTES;
}

static uint32_t covering_shift(int64_t length, uint32_t most)
{
    uint32_t shift = 0;
    while (shift < most && 1 << shift < length)
        shift++;
    return shift;
}

/* As near to a square as the matrices allow. */
static void shape_element_tile(gpu_transpose_args *args, int64_t bytes)
{
    const uint32_t shift = covering_shift(GPU_ELEMENT_TILE(bytes), UINT8_MAX);
    args->row_shift = covering_shift(args->rows, shift - covering_shift(args->columns, shift / 2));
    args->column_shift = shift - args->row_shift;
}

/* The last axis is out's fastest, and the one before it x's. */
static dp_status add_transpose(gpu_plan *plan, const gpu_pair *pair)
{
    const int32_t row = pair->out.rank - 1, column = row - 1;
    const int64_t bytes = dp_dtype_bytes(pair->out.dtype), side = GPU_PACK_TILE_SIDE(bytes);
    const dp_tensor turned = gpu_view_axis_last(&pair->x, column);
    gpu_transpose_args *args = GPU_BEGIN(plan, transpose, &pair->out, column);
    gpu_bind_view(plan, &args->x, pair->x_source, &pair->x);
    gpu_bind_view(plan, &args->out, pair->out_source, &pair->out);
    args->rows = pair->out.shape[row];
    args->columns = pair->out.shape[column];
    args->x_row_stride = (int32_t)gpu_byte_stride(&pair->x, row);
    args->x_column_stride = (int32_t)gpu_byte_stride(&pair->x, column);
    args->out_row_stride = (int32_t)gpu_byte_stride(&pair->out, row);
    args->out_column_stride = (int32_t)gpu_byte_stride(&pair->out, column);
    const int packs = has_whole_packs(&turned) && has_whole_packs(&pair->out) &&
                      args->rows >= side / 2 && args->columns >= side / 2;
    if (packs)
        args->row_shift = args->column_shift = gpu_team_shift(side);
    else
        shape_element_tile(args, bytes);
    int64_t *tiles = args->space.shape;
    tiles[row] = gpu_divide_up(args->rows, 1 << args->row_shift);
    tiles[column] = gpu_divide_up(args->columns, 1 << args->column_shift);
    args->space.columns = tiles[row] * tiles[column];
    return gpu_end_sized(plan, packs ? "copy/transpose_packs" : "copy/transpose_elements", bytes,
                         args->space.rows * args->space.columns);
}

static dp_status add_plain_copy(gpu_plan *plan, const gpu_pair *pair)
{
    const gpu_runs_args *args = gpu_begin_runs(plan, pair, gpu_item_width(pair));
    return gpu_end_runs(plan, "copy/copy", args->space.item_bytes);
}

dp_status gpu_add_copy(gpu_plan *plan, gpu_pair pair)
{
    gpu_pair rest;
    gpu_simplify(&pair);
    const int32_t last = pair.out.rank - 1, across = fastest_axis(&pair.x);
    if (across != last && pair.out.shape[across] * pair.out.shape[last] >= LEAST_TRANSPOSED) {
        pair.x = view_matrices(&pair.x, across);
        pair.out = view_matrices(&pair.out, across);
        if (has_narrow_strides(&pair.x) && has_narrow_strides(&pair.out))
            return add_transpose(plan, &pair);
    }
    const dp_status status = gpu_split_ragged(&pair, &rest) ? add_plain_copy(plan, &rest) : DP_OK;
    return status == DP_OK ? add_plain_copy(plan, &pair) : status;
}

dp_status gpu_plan_copy(gpu_plan *plan)
{
    return gpu_add_copy(plan, gpu_pair_of(plan, DP_COPY_X, DP_COPY_OUT));
}

static dp_status add_cast(gpu_plan *plan, const gpu_pair *pair)
{
    const int64_t from = dp_dtype_bytes(pair->x.dtype), to = dp_dtype_bytes(pair->out.dtype);
    const int64_t wider = from > to ? from : to, width = GPU_PACK_BYTES / wider;
    const int packs = gpu_item_width(pair) == width;
    gpu_begin_runs(plan, pair, packs ? width : 1);
    return gpu_end_runs(plan, "cast/cast", packs ? 10 * from + to : 0);
}

/* By integer arithmetic alone. */
static dp_status add_emulated_cast(gpu_plan *plan, const gpu_pair *pair)
{
    gpu_map_args *args = GPU_BEGIN(plan, map, &pair->out, pair->out.rank - 1);
    gpu_bind_view(plan, &args->x, pair->x_source, &pair->x);
    gpu_bind_view(plan, &args->out, pair->out_source, &pair->out);
    return gpu_end(plan, "move/convert", GPU_ANY,
                   gpu_divide_up(dp_tensor_count(&pair->out), GPU_BLOCK));
}

dp_status gpu_plan_cast(gpu_plan *plan)
{
    gpu_pair pair = gpu_pair_of(plan, DP_CAST_X, DP_CAST_OUT), rest;
    const dp_dtype from = pair.x.dtype, to = pair.out.dtype;
    if (from == to && to != DP_BOOL)
        return gpu_add_copy(plan, pair);
    gpu_simplify(&pair);
    if ((from == DP_F64 || to == DP_F64) && !gpu_device_of(plan)->has_f64)
        return add_emulated_cast(plan, &pair);
    const dp_status status = gpu_split_ragged(&pair, &rest) ? add_cast(plan, &rest) : DP_OK;
    return status == DP_OK ? add_cast(plan, &pair) : status;
}

dp_status gpu_plan_concat(gpu_plan *plan)
{
    gpu_pair pair = gpu_pair_of(plan, DP_CONCAT_X, DP_CONCAT_OUT);
    const int64_t given = plan->call->args[DP_CONCAT_AXIS].as.integer;
    const int32_t axis = (int32_t)(given < 0 ? given + pair.out.rank : given);
    const dp_tensor whole = gpu_view_axis_last(&pair.out, axis);
    dp_status status = DP_OK;
    int64_t first = 0;
    for (pair.x_source = DP_CONCAT_X; pair.x_source <= DP_CONCAT_X7 && status == DP_OK;
         pair.x_source++) {
        const dp_tensor *part = gpu_tensor(plan, pair.x_source);
        if (!part || part->shape[axis] == 0)
            continue;
        pair.x = gpu_view_axis_last(part, axis);
        pair.out = gpu_view_columns(&whole, first, part->shape[axis]);
        first += part->shape[axis];
        status = gpu_add_copy(plan, pair);
    }
    return status;
}
