/* arange and the random operators. */
#include "operators.h"
#include "runs.h"
#include "view.h"

#include <devplug/philox.h>

_Static_assert((int)GPU_FAULT_WEIGHT == DP_FAULT_WEIGHT, "kernels report the core's faults");

/* One thread rebuilds the tree of a row with no more weights than this. */
enum { SHORT_ROW = 512 };

/* Of a double, or of the nearest float. */
static uint64_t bits_of(double value, int wide)
{
    const float narrow = (float)value;
    uint64_t bits = 0;
    memcpy(&bits, wide ? (const void *)&value : &narrow, wide ? sizeof value : sizeof narrow);
    return bits;
}

dp_status gpu_plan_arange(gpu_plan *plan)
{
    const dp_tensor *out = gpu_tensor(plan, DP_ARANGE_OUT);
    const double first = plan->call->args[DP_ARANGE_START].as.real;
    const double step = plan->call->args[DP_ARANGE_STEP].as.real;
    const int real = dp_dtype_is_float(out->dtype);
    gpu_arange_args *args = GPU_BEGIN(plan, arange, out, 0);
    gpu_bind(plan, &args->out, DP_ARANGE_OUT);
    args->first = real ? bits_of(first, 1) : (uint64_t)(int64_t)first;
    args->step = real ? bits_of(step, 1) : (uint64_t)(int64_t)step;
    args->narrow_first = (float)first;
    args->narrow_step = (float)step;
    return gpu_end(plan, "random/arange", GPU_ANY,
                   gpu_divide_up(out->shape[0], (int64_t)GPU_FLAT_STEPS * GPU_BLOCK));
}

static int is_dense(const dp_tensor *tensor)
{
    return !tensor ||
           (dp_tensor_is_contiguous(tensor) && (uintptr_t)tensor->data % GPU_PACK_BYTES == 0);
}

/* The offset follows the seed in every schema. */
static gpu_random_args *begin_random(gpu_plan *plan, uint32_t seed, uint32_t out)
{
    gpu_random_args *args = GPU_BEGIN(plan, random, gpu_tensor(plan, out), 0);
    gpu_bind(plan, &args->out, out);
    gpu_bind_value(plan, &args->seed, DP_I64, seed);
    gpu_bind_value(plan, &args->offset, DP_I64, seed + 1);
    args->dense = (uint32_t)is_dense(gpu_tensor(plan, out));
    return args;
}

static dp_status end_random(gpu_plan *plan, const char *kernel, const gpu_random_args *args)
{
    const int wide = args->out.dtype == GPU_F64;
    const int64_t width = wide ? 2 : gpu_width(args->out.dtype);
    gpu_merge_axes(plan);
    if (wide && !gpu_device_of(plan)->has_f64)
        return DP_OK; /* there is no kernel to find, and gpu_prepare declines the call */
    return gpu_end(plan, kernel, wide ? GPU_ANY : args->out.dtype,
                   gpu_divide_up(args->space.columns, width * GPU_FLAT_STEPS * GPU_BLOCK));
}

static void update_range(const dp_call *call, void *parameter)
{
    gpu_random_args *args = parameter;
    const dp_dtype dtype = dp_call_tensor(call, DP_UNIFORM_OUT)->dtype;
    const dp_uniform_range range = dp_uniform_range_make(dtype, call->args[DP_UNIFORM_LOW].as.real,
                                                         call->args[DP_UNIFORM_HIGH].as.real);
    args->numbers[0] = bits_of(range.low, dtype == DP_F64);
    args->numbers[1] = bits_of(range.half_span, dtype == DP_F64);
    args->numbers[2] = bits_of(range.top, dtype == DP_F64);
}

dp_status gpu_plan_uniform(gpu_plan *plan)
{
    const gpu_random_args *args = begin_random(plan, DP_UNIFORM_SEED, DP_UNIFORM_OUT);
    gpu_update_with(plan, update_range);
    return end_random(plan, "random/uniform", args);
}

dp_status gpu_plan_normal(gpu_plan *plan)
{
    gpu_random_args *args = begin_random(plan, DP_NORMAL_SEED, DP_NORMAL_OUT);
    const dp_dtype precision = args->out.dtype == GPU_F64 ? DP_F64 : DP_F32;
    gpu_bind_value(plan, &args->numbers[0], precision, DP_NORMAL_MEAN);
    gpu_bind_value(plan, &args->numbers[1], precision, DP_NORMAL_STD);
    return end_random(plan, "random/normal", args);
}

dp_status gpu_plan_dropout(gpu_plan *plan)
{
    const double p = plan->call->args[DP_DROPOUT_P].as.real;
    gpu_random_args *args = begin_random(plan, DP_DROPOUT_SEED, DP_DROPOUT_OUT);
    gpu_bind(plan, &args->x, DP_DROPOUT_X);
    gpu_bind(plan, &args->mask, DP_DROPOUT_MASK);
    args->dense = args->dense && is_dense(gpu_tensor(plan, DP_DROPOUT_X)) &&
                  is_dense(gpu_tensor(plan, DP_DROPOUT_MASK));
    args->numbers[0] = bits_of((float)(1 / (1 - p)), args->out.dtype == GPU_F64);
    args->least_kept = (uint32_t)ceilf((float)p * 0x1p24F);
    return end_random(plan, "random/dropout", args);
}

/* What all launches of a multinomial share. */
static gpu_multinomial_args describe_trees(gpu_plan *plan)
{
    const dp_tensor *x = gpu_tensor(plan, DP_MULTINOMIAL_X);
    const dp_tensor *out = gpu_tensor(plan, DP_MULTINOMIAL_OUT);
    const int32_t last = x->rank - 1;
    gpu_multinomial_args shared = {.x_stride = gpu_byte_stride(x, last),
                                   .out_stride = gpu_byte_stride(out, last),
                                   .samples = out->shape[last],
                                   .count = (int32_t)x->shape[last],
                                   .weight_bits = dp_weight_bits(x->shape[last]),
                                   .slack_bits = DP_WEIGHT_SLACK_BITS,
                                   .record_slots =
                                       1 + (int32_t)gpu_divide_up(x->shape[last], GPU_TREE_FAN)};
    for (int32_t nodes = shared.count; shared.levels == 0 || nodes > 1; shared.levels++) {
        nodes = (int32_t)gpu_divide_up(nodes, GPU_TREE_FAN);
        shared.level_starts[shared.levels] = shared.record_slots;
        shared.level_counts[shared.levels] = nodes;
        shared.record_slots += nodes;
    }
    gpu_reserve(plan, (uint64_t)(dp_tensor_count(x) / shared.count * shared.record_slots) * 8);
    return shared;
}

/* A launch with `columns` threads for each row. */
static dp_status add_tree_launch(gpu_plan *plan, const char *kernel,
                                 const gpu_multinomial_args *shared, int64_t columns)
{
    const dp_tensor like = gpu_view_columns(gpu_tensor(plan, DP_MULTINOMIAL_X), 0, columns);
    gpu_multinomial_args *args = GPU_BEGIN(plan, multinomial, &like, like.rank - 1);
    const gpu_space space = args->space;
    *args = *shared;
    args->space = space;
    args->space.team_shift = gpu_team_shift(columns);
    gpu_bind_rows(plan, &args->x, DP_MULTINOMIAL_X);
    gpu_bind_rows(plan, &args->out, DP_MULTINOMIAL_OUT);
    gpu_bind_address(plan, &args->trees, GPU_SCRATCH);
    gpu_bind_value(plan, &args->seed, DP_I64, DP_MULTINOMIAL_SEED);
    gpu_bind_value(plan, &args->offset, DP_I64, DP_MULTINOMIAL_OFFSET);
    gpu_merge_axes(plan);
    return gpu_end_sized(plan, kernel, dp_dtype_bytes(like.dtype),
                         gpu_divide_up(space.rows * columns, GPU_BLOCK));
}

dp_status gpu_plan_multinomial(gpu_plan *plan)
{
    gpu_multinomial_args shared = describe_trees(plan);
    dp_status status = DP_OK;
    for (shared.adds = 0; shared.adds < 2; shared.adds++)
        for (shared.level = 0; shared.level < shared.levels && status == DP_OK; shared.level++)
            status = add_tree_launch(plan, "multinomial/build", &shared,
                                     shared.level_counts[shared.level]);
    if (status != DP_OK)
        return status;
    if (shared.samples == 1 || plan->call->args[DP_MULTINOMIAL_REPLACEMENT].as.integer)
        return add_tree_launch(plan, "multinomial/draw", &shared, shared.samples);
    return add_tree_launch(plan, "multinomial/draw_in_turn", &shared,
                           shared.count <= SHORT_ROW ? 1 : GPU_BLOCK);
}
