/* quantize_linear and dequantize_linear, whose first arguments are the same. */
#include "operators.h"
#include "runs.h"

#include <stdlib.h>

#include <kernels/quantize_args.h>

enum { X, OUT, SCALE, ZERO, OPERANDS };

static const uint32_t parameter_sources[] = {
    [SCALE] = DP_QUANTIZE_LINEAR_SCALE, [ZERO] = DP_QUANTIZE_LINEAR_ZERO_POINT};

/* The scale and the zero point take their stride once for every `block` elements. */
typedef struct axis {
    int64_t length, block;
    int64_t strides[OPERANDS];
} axis;

typedef struct layout {
    axis axes[DP_MAX_RANK];
    int32_t rank;
} layout;

static axis axis_at(const gpu_plan *plan, const gpu_pair *pair, int32_t index)
{
    const int64_t given = plan->call->args[DP_QUANTIZE_LINEAR_AXIS].as.integer;
    const int64_t block = plan->call->args[DP_QUANTIZE_LINEAR_BLOCK_SIZE].as.integer;
    const int is_chosen = index == (given < 0 ? given + pair->x.rank : given);
    const int32_t own = block ? index : 0;
    axis result = {pair->x.shape[index], 1, {pair->x.strides[index], pair->out.strides[index]}};
    for (int operand = SCALE; operand <= ZERO && (block || is_chosen); operand++) {
        const dp_tensor *tensor = gpu_tensor(plan, parameter_sources[operand]);
        if (tensor && own < tensor->rank && tensor->shape[own] > 1) {
            result.strides[operand] = tensor->strides[own];
            result.block = block && is_chosen ? block : 1;
        }
    }
    return result;
}

static int outermost_first(const void *left, const void *right)
{
    const int64_t a = llabs(((const axis *)left)->strides[OUT]);
    const int64_t b = llabs(((const axis *)right)->strides[OUT]);
    return (a < b) - (a > b);
}

static int has_one_scale(const axis *along)
{
    return along->strides[SCALE] == 0 && along->strides[ZERO] == 0;
}

/* Packs find their blocks in 31 bits. */
static int is_too_long(const axis *along, int64_t length)
{
    return !has_one_scale(along) && length > INT32_MAX;
}

static int continues(const axis *outer, const axis *inner)
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        const int64_t steps = inner->length / (operand < SCALE ? 1 : inner->block);
        if (outer->strides[operand] != inner->strides[operand] * steps)
            return 0;
    }
    return outer->block == 1 && inner->length % inner->block == 0 &&
           !is_too_long(inner, outer->length * inner->length);
}

/* gpu_simplify, for all four operands. */
static layout simplify(const gpu_plan *plan, gpu_pair *pair)
{
    layout result = {.axes = {{.length = 1, .block = 1}}};
    axis axes[DP_MAX_RANK];
    size_t count = 0;
    for (int32_t i = 0; i < pair->x.rank; i++)
        if (pair->x.shape[i] != 1)
            axes[count++] = axis_at(plan, pair, i);
    qsort(axes, count, sizeof *axes, outermost_first);
    for (size_t i = 0; i < count; i++) {
        if (result.rank > 0 && continues(&result.axes[result.rank - 1], &axes[i]))
            axes[i].length *= result.axes[--result.rank].length;
        result.axes[result.rank++] = axes[i];
    }
    pair->x.rank = pair->out.rank = result.rank = result.rank > 0 ? result.rank : 1;
    for (int32_t i = 0; i < result.rank; i++) {
        pair->x.shape[i] = pair->out.shape[i] = result.axes[i].length;
        pair->x.strides[i] = result.axes[i].strides[X];
        pair->out.strides[i] = result.axes[i].strides[OUT];
    }
    return result;
}

/* Whether every `count` neighbours have the same scale. */
static int shares_scale(const axis *along, int64_t count)
{
    return has_one_scale(along) ||
           (along->block % count == 0 && !is_too_long(along, along->length));
}

/* Whether each item's scales or zero points are dense, and aligned as far as they are long. */
static int has_packs(const gpu_plan *plan, const layout *shape, int operand, int64_t width)
{
    const dp_tensor *tensor = gpu_tensor(plan, parameter_sources[operand]);
    if (!tensor)
        return 1;
    const int64_t bytes = dp_dtype_bytes(tensor->dtype);
    const axis *last = &shape->axes[shape->rank - 1];
    uint64_t bits = (uintptr_t)tensor->data;
    for (const axis *outer = shape->axes; outer < last; outer++)
        bits |= (uint64_t)(outer->strides[operand] * bytes);
    return last->block == 1 && last->strides[operand] == 1 &&
           gpu_alignment(bits) >= gpu_alignment((uint64_t)(width * bytes) | GPU_PACK_BYTES);
}

static int can_go_by_columns(const gpu_plan *plan, const layout *shape, int64_t width)
{
    return shape->rank > 1 && shares_scale(&shape->axes[shape->rank - 2], GPU_RUN_ITEMS) &&
           has_packs(plan, shape, SCALE, width) && has_packs(plan, shape, ZERO, width);
}

/* Leaves the first of every GPU_RUN_ITEMS rows, and returns how many there were. */
static int64_t group_rows(layout *shape, gpu_pair *pair)
{
    const int32_t index = shape->rank - 2;
    axis *rows = &shape->axes[index];
    rows->block = gpu_divide_up(rows->block, GPU_RUN_ITEMS);
    pair->x.shape[index] = pair->out.shape[index] = gpu_divide_up(rows->length, GPU_RUN_ITEMS);
    pair->x.strides[index] *= GPU_RUN_ITEMS;
    pair->out.strides[index] *= GPU_RUN_ITEMS;
    return rows->length;
}

static void bind_parameter(gpu_plan *plan, gpu_operand *target, const layout *shape, int operand)
{
    const dp_tensor *tensor = gpu_tensor(plan, parameter_sources[operand]);
    if (!tensor)
        return;
    gpu_bind_address(plan, &target->address, parameter_sources[operand]);
    target->dtype = gpu_dtype(tensor->dtype);
    for (int32_t i = 0; i < shape->rank; i++)
        target->strides[i] = shape->axes[i].strides[operand] * dp_dtype_bytes(tensor->dtype);
}

static void set_limits(const gpu_plan *plan, gpu_quantize_args *args, dp_dtype dtype)
{
    args->saturate = plan->call->args[DP_QUANTIZE_LINEAR_SATURATE].as.integer;
    args->lowest = GPU_ROUNDER + (float)(dtype == DP_I16  ? INT16_MIN
                                         : dtype == DP_I8 ? INT8_MIN
                                                          : 0);
    args->highest = args->lowest + (float)(dtype == DP_I16 ? UINT16_MAX : UINT8_MAX);
}

/* `pair` is the layout's columns from `first_column` on. */
static dp_status add_columns(gpu_plan *plan, layout shape, gpu_pair pair, int64_t first_column)
{
    const int quantizes = plan->call->op == DP_OP_QUANTIZE_LINEAR;
    const uint32_t form = gpu_dtype(quantizes ? pair.x.dtype : pair.out.dtype);
    const int64_t width = gpu_width(form);
    const int by_items = shares_scale(&shape.axes[shape.rank - 1], width);
    const int packs = pair.x.dtype != DP_I32 && gpu_item_width(&pair) == width &&
                      (by_items || can_go_by_columns(plan, &shape, width));
    const int64_t height = packs && !by_items ? group_rows(&shape, &pair) : 0;
    gpu_quantize_args *args =
        gpu_begin_runs_in(plan, GPU_ARGS_BYTES(gpu_quantize_args), &pair, packs ? width : 1);
    const gpu_space *space = &args->runs.space;
    bind_parameter(plan, &args->scale, &shape, SCALE);
    bind_parameter(plan, &args->zero, &shape, ZERO);
    for (int32_t i = 0; i < shape.rank; i++)
        args->by_block[i] = gpu_divider_of(shape.axes[i].block);
    args->first_column = first_column;
    args->height = height;
    if (quantizes)
        set_limits(plan, args, pair.out.dtype);
    if (height) {
        args->x_step = shape.axes[shape.rank - 2].strides[X] * dp_dtype_bytes(pair.x.dtype);
        args->out_step = shape.axes[shape.rank - 2].strides[OUT] * dp_dtype_bytes(pair.out.dtype);
    }
    return gpu_end(
        plan, quantizes ? "quantize/quantize" : "quantize/dequantize", packs ? form : GPU_ANY,
        height ? gpu_divide_up(space->rows * space->columns, GPU_BLOCK) : gpu_divide_runs(plan));
}

static dp_status plan_conversion(gpu_plan *plan, uint32_t out)
{
    gpu_pair pair = gpu_pair_of(plan, DP_QUANTIZE_LINEAR_X, out), rest;
    const layout shape = simplify(plan, &pair);
    dp_status status = DP_OK;
    if (gpu_split_ragged(&pair, &rest))
        status = add_columns(plan, shape, rest, pair.x.shape[shape.rank - 1]);
    return status == DP_OK ? add_columns(plan, shape, pair, 0) : status;
}

dp_status gpu_plan_quantize_linear(gpu_plan *plan)
{
    return plan_conversion(plan, DP_QUANTIZE_LINEAR_OUT);
}

dp_status gpu_plan_dequantize_linear(gpu_plan *plan)
{
    return plan_conversion(plan, DP_DEQUANTIZE_LINEAR_OUT);
}
