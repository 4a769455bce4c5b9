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

static int continues(const axis *outer, const axis *inner)
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        const int64_t steps = inner->length / (operand < SCALE ? 1 : inner->block);
        if (outer->strides[operand] != inner->strides[operand] * steps)
            return 0;
    }
    return outer->block == 1 && inner->length % inner->block == 0;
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

static int shares_scale(const layout *shape, int64_t width)
{
    const axis *last = &shape->axes[shape->rank - 1];
    return last->block % width == 0 || (last->strides[SCALE] == 0 && last->strides[ZERO] == 0);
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

/* `pair` is the layout's columns from `first_column` on. */
static dp_status add_columns(gpu_plan *plan, const layout *shape, const gpu_pair *pair,
                             int64_t first_column)
{
    const int quantizes = plan->call->op == DP_OP_QUANTIZE_LINEAR;
    const uint32_t form = gpu_dtype(quantizes ? pair->x.dtype : pair->out.dtype);
    const int64_t width = gpu_width(form);
    const int varies = !shares_scale(shape, width);
    const int packs =
        pair->x.dtype != DP_I32 && gpu_item_width(pair) == width &&
        (!varies || (has_packs(plan, shape, SCALE, width) && has_packs(plan, shape, ZERO, width)));
    gpu_quantize_args *args =
        gpu_begin_runs_in(plan, GPU_ARGS_BYTES(gpu_quantize_args), pair, packs ? width : 1);
    bind_parameter(plan, &args->scale, shape, SCALE);
    bind_parameter(plan, &args->zero, shape, ZERO);
    for (int32_t i = 0; i < shape->rank; i++)
        args->by_block[i] = gpu_divider_of(shape->axes[i].block);
    args->first_column = first_column;
    args->varies = (uint32_t)varies;
    args->saturate = quantizes && plan->call->args[DP_QUANTIZE_LINEAR_SATURATE].as.integer;
    return gpu_end(plan, quantizes ? "quantize/quantize" : "quantize/dequantize",
                   packs ? form : GPU_ANY, gpu_divide_runs(plan));
}

static dp_status plan_conversion(gpu_plan *plan, uint32_t out)
{
    gpu_pair pair = gpu_pair_of(plan, DP_QUANTIZE_LINEAR_X, out), rest;
    const layout shape = simplify(plan, &pair);
    dp_status status = DP_OK;
    if (gpu_split_ragged(&pair, &rest))
        status = add_columns(plan, &shape, &rest, pair.x.shape[shape.rank - 1]);
    return status == DP_OK ? add_columns(plan, &shape, &pair, 0) : status;
}

dp_status gpu_plan_quantize_linear(gpu_plan *plan)
{
    return plan_conversion(plan, DP_QUANTIZE_LINEAR_OUT);
}

dp_status gpu_plan_dequantize_linear(gpu_plan *plan)
{
    return plan_conversion(plan, DP_DEQUANTIZE_LINEAR_OUT);
}
