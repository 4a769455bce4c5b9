#include "map.h"
#include "../kernels/map_args.h"
#include "grid.h"

#include <devplug/numeric.h>

#include <stdio.h>
#include <stdlib.h>

/* Fewer elements than this are not worth a launch for the packs and another for the rest. */
enum { SPLIT_ELEMENTS = 1 << 15 };

static uint32_t first_row(const dp_call *call)
{
    return ((const gpu_formula *)call->kernel_data)->row;
}

static void swap(int64_t *pair)
{
    const int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

/* Follows the output through memory, so that operands with the same order of axes merge. */
static void sort_axes(gpu_formula_args *args)
{
    const int64_t *strides = args->operands[0].strides;
    for (int32_t sorted = 1; sorted < args->space.rank; sorted++) {
        for (int32_t at = sorted - 1; at >= 0 && llabs(strides[at]) < llabs(strides[at + 1]);
             at--) {
            swap(&args->space.shape[at]);
            for (size_t i = 0; i < DP_COUNT_OF(args->operands); i++)
                swap(&args->operands[i].strides[at]);
        }
    }
}

static void bind_input(gpu_plan *plan, gpu_formula_args *args, dp_dtype dtype, uint32_t index)
{
    const dp_dtype held = !dp_dtype_is_float(dtype) ? DP_I64 : dtype == DP_F64 ? DP_F64 : DP_F32;
    uint64_t *number = &args->numbers[index];
    gpu_bind(plan, &args->operands[1 + index], index);
    gpu_bind_value(plan, number, held, index);
    args->kinds[index] = gpu_tensor(plan, index) ? MAP_SINGLE : MAP_NUMBER;
    if (plan->call->args[index].kind != DP_VALUE_NONE)
        return;
    const dp_value limit = formula_limit(dtype, index);
    if (held == DP_I64)
        *number = (uint64_t)limit.as.integer;
    else
        dp_store(held, number, 0, limit.as.real);
}

/* Begins a strided launch over the whole call. */
static gpu_formula_args *begin(gpu_plan *plan, const formula_row *row, dp_dtype dtype)
{
    gpu_formula_args *args = GPU_BEGIN(plan, formula, gpu_tensor(plan, row->out), 0);
    gpu_bind(plan, &args->operands[0], row->out);
    for (uint32_t index = 0; index < (row->form & FORM_INPUTS); index++)
        bind_input(plan, args, dtype, index);
    sort_axes(args);
    gpu_merge_all_axes(plan);
    args->groups = args->space.rows * args->space.columns;
    args->width = 1;
    args->dtype = dtype;
    return args;
}

/* Whether every row of every operand starts with an aligned pack or repeats one element. */
static int can_pack(const gpu_launch *launch, const gpu_formula_args *args, uint32_t width)
{
    const int32_t last = args->space.rank - 1;
    int packed = 0;
    for (uint32_t i = 0; last >= 0 && i < launch->binding_count; i++) {
        const gpu_binding *binding = &launch->bindings[i];
        if (!binding->operand || binding->operand->strides[last] == 0)
            continue;
        uint64_t steps = binding->alignment;
        for (int32_t axis = 0; axis < last; axis++)
            steps |= (uint64_t)binding->operand->strides[axis];
        if (binding->operand->strides[last] != binding->item_bytes ||
            gpu_alignment(steps) < width * binding->item_bytes)
            return 0;
        packed++;
    }
    /* A kernel of one input reads only packs, so an input must be packed as well as the output. */
    return packed > 1 && args->groups / width <= INT32_MAX;
}

/* Leaves out the elements of a row that fill no pack. */
static void make_packed(gpu_formula_args *args, uint32_t width)
{
    const int32_t last = args->space.rank - 1;
    args->width = width;
    args->space.columns = args->space.shape[last] /= width;
    args->groups = args->space.rows * args->space.columns;
    for (size_t i = 0; i < DP_COUNT_OF(args->operands); i++) {
        args->operands[i].strides[last] *= width;
        if (i > 0 && args->operands[i].strides[last])
            args->kinds[i - 1] = MAP_PACK;
    }
}

/* Narrows a launch over one row to its last `count` elements. */
static void keep_end(const gpu_launch *launch, gpu_formula_args *args, int64_t count)
{
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        gpu_binding *binding = &launch->bindings[i];
        if (binding->operand)
            binding->offset += (args->groups - count) * binding->operand->strides[0];
    }
    args->groups = args->space.columns = args->space.shape[0] = count;
}

static bool has_own_kernels(dp_dtype dtype)
{
    return dp_dtype_is_float(dtype) || dp_dtype_bytes(dtype) == 1;
}

static dp_status choose_kernel(gpu_device *device, gpu_launch *launch, uint32_t row)
{
    gpu_formula_args *args = (gpu_formula_args *)launch->space;
    const formula_row *formula = formula_at(row);
    char module[16], name[64];
    snprintf(module, sizeof module, "map_%s", dp_dtype_name(args->dtype));
    if (formula->form == FORM_INTERVAL && args->width > 1 && args->kinds[1] != MAP_PACK &&
        args->kinds[2] != MAP_PACK)
        snprintf(name, sizeof name, "packed_limited");
    else if (args->width > 1 && has_own_kernels(args->dtype))
        snprintf(name, sizeof name, "packed_%s", formula->name);
    else
        snprintf(name, sizeof name, "%s_%u", args->width > 1 ? "packed" : "strided",
                 formula->form & FORM_INPUTS);
    const dp_status status = device->driver->find(device, module, name, &launch->function);
    args->row = status == DP_OK ? row : ROW_COUNT;
    args->form = formula->form;
    return status;
}

static dp_status end(gpu_plan *plan, const gpu_formula_args *args)
{
    const int64_t per_thread = args->width == 1 ? MAP_SINGLES : MAP_PACKS;
    gpu_current(plan)->blocks = gpu_divide_up(args->groups, per_thread * GPU_BLOCK);
    return choose_kernel(gpu_device_of(plan), gpu_current(plan), first_row(plan->call));
}

dp_status gpu_plan_formula(gpu_plan *plan)
{
    const formula_row *row = formula_at(first_row(plan->call));
    const dp_dtype dtype = formula_dtype(row, plan->call);
    const uint32_t width = GPU_PACK_BYTES / (uint32_t)dp_dtype_bytes(dtype);
    gpu_formula_args *args = begin(plan, row, dtype);
    if (dtype == DP_F64 && !gpu_device_of(plan)->has_f64)
        return DP_OK; /* gpu_prepare declines it, and there is no kernel to find */

    const int64_t rest = args->space.columns % width;
    const int splits = args->space.rows == 1 && args->groups >= SPLIT_ELEMENTS;
    if ((rest && !splits) || !can_pack(gpu_current(plan), args, width))
        return end(plan, args);
    make_packed(args, width);
    const dp_status status = end(plan, args);
    if (status != DP_OK || !rest)
        return status;
    args = begin(plan, row, dtype);
    keep_end(gpu_current(plan), args, rest);
    return end(plan, args);
}

/* A variant may depend on a number, which is no part of a plan. */
dp_status gpu_run_formula(const dp_call *call)
{
    const uint32_t row = formula_choose(first_row(call), call);
    gpu_plan *plan = call->plan;
    dp_status status = DP_OK;
    for (gpu_launch *launch = &plan->first; launch && status == DP_OK; launch = launch->next)
        if (((const gpu_formula_args *)launch->space)->row != row)
            status = choose_kernel(call->context, launch, row);
    return status == DP_OK ? gpu_run(call) : status;
}
