#include "grid.h"

#include <stdio.h>

enum { BUSY_THREADS_PER_UNIT = 512, SMALLEST_TEAM = 4 };

static int continues(const gpu_launch *launch, int32_t outer, int32_t inner)
{
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const gpu_operand *operand = launch->bindings[i].operand;
        if (operand &&
            operand->strides[outer] != operand->strides[inner] * launch->space->shape[inner])
            return 0;
    }
    return 1;
}

static void move_axis(const gpu_launch *launch, int32_t to, int32_t from, int64_t length)
{
    launch->space->shape[to] = length;
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        gpu_operand *operand = launch->bindings[i].operand;
        if (operand)
            operand->strides[to] = operand->strides[from];
    }
}

/* Packs the axes from `first` up to `end` into those from `start` on, and returns the new end. */
static int32_t merge_range(const gpu_launch *launch, int32_t start, int32_t first, int32_t end)
{
    const int64_t *shape = launch->space->shape;
    int32_t next = start;
    for (int32_t axis = first; axis < end; axis++) {
        if (next > start && shape[axis] == 1)
            continue;
        if (next > start && (shape[next - 1] == 1 || continues(launch, next - 1, axis)))
            move_axis(launch, next - 1, axis, shape[next - 1] * shape[axis]);
        else
            move_axis(launch, next++, axis, shape[axis]);
    }
    return next;
}

void gpu_merge_axes(gpu_plan *plan)
{
    const gpu_launch *launch = gpu_current(plan);
    gpu_space *space = launch->space;
    const int32_t row_rank = merge_range(launch, 0, 0, space->row_rank);
    space->rank = merge_range(launch, row_rank, space->row_rank, space->rank);
    space->row_rank = row_rank;
}

void gpu_merge_all_axes(gpu_plan *plan)
{
    const gpu_launch *launch = gpu_current(plan);
    gpu_space *space = launch->space;
    space->rank = merge_range(launch, 0, 0, space->rank);
    space->row_rank = space->rank > 0 ? space->rank - 1 : 0;
    space->columns = space->rank > 0 ? space->shape[space->row_rank] : 1;
    space->rows = 1;
    for (int32_t axis = 0; axis < space->row_rank; axis++)
        space->rows *= space->shape[axis];
}

/* What divides the start and the length of every row in bytes, or 0 if some row has gaps. */
static uint32_t row_alignment(const gpu_launch *launch, uint64_t steps)
{
    const gpu_space *space = launch->space;
    if (space->rank != space->row_rank + 1)
        return 0;
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const gpu_binding *binding = &launch->bindings[i];
        if (!binding->alignment)
            continue;
        if (binding->operand->strides[space->row_rank] != binding->item_bytes)
            return 0;
        steps |= binding->alignment | (uint64_t)space->columns * binding->item_bytes;
        for (int32_t axis = 0; axis < space->row_rank; axis++)
            steps |= (uint64_t)binding->operand->strides[axis];
    }
    return gpu_alignment(steps);
}

uint32_t gpu_form(gpu_plan *plan, dp_dtype dtype, uint64_t steps)
{
    return row_alignment(gpu_current(plan), steps) >= GPU_PACK_BYTES ? gpu_dtype(dtype) : GPU_ANY;
}

int64_t gpu_width(uint32_t form)
{
    return form == GPU_ANY ? 1 : GPU_PACK_BYTES / (form == GPU_F32 ? 4 : 2);
}

uint32_t gpu_team_shift(int64_t count)
{
    uint32_t shift = 0;
    while (1 << shift < count && 1 << shift < GPU_BLOCK)
        shift++;
    return shift;
}

int64_t gpu_full_threads(const gpu_plan *plan)
{
    return (int64_t)gpu_device_of(plan)->compute_units * BUSY_THREADS_PER_UNIT;
}

dp_status gpu_end(gpu_plan *plan, const char *kernel, uint32_t form, int64_t blocks)
{
    static const char *const forms[] = {
        [GPU_ANY] = "any", [GPU_F32] = "f32", [GPU_F16] = "f16", [GPU_BF16] = "bf16"};
    gpu_device *device = gpu_device_of(plan);
    gpu_launch *launch = gpu_current(plan);
    const size_t slash = strcspn(kernel, "/");
    char text[128];
    snprintf(text, sizeof text, "%s_%s", kernel, forms[form]);
    text[slash] = '\0';
    launch->blocks = blocks;
    return device->driver->find(device, text, text + slash + 1, &launch->function);
}

dp_status gpu_end_packs(gpu_plan *plan, const char *kernel, dp_dtype dtype, uint64_t steps)
{
    const gpu_space *space = gpu_current(plan)->space;
    gpu_merge_axes(plan);
    const uint32_t form = gpu_form(plan, dtype, steps);
    return gpu_end(plan, kernel, form,
                   gpu_divide_up(space->rows * space->columns / gpu_width(form), GPU_BLOCK));
}

dp_status gpu_end_teams(gpu_plan *plan, const char *kernel, dp_dtype dtype, uint64_t steps,
                        int64_t packs)
{
    gpu_space *space = gpu_current(plan)->space;
    gpu_merge_axes(plan);
    const uint32_t form = gpu_form(plan, dtype, steps);
    const int64_t row_packs = space->columns / gpu_width(form);
    const uint32_t widest = gpu_team_shift(row_packs);
    uint32_t shift = gpu_team_shift(gpu_divide_up(row_packs, packs));
    while (shift < widest &&
           (1 << shift < SMALLEST_TEAM || space->rows << shift < gpu_full_threads(plan)))
        shift++;
    space->team_shift = shift;
    return gpu_end(plan, kernel, form, gpu_divide_up(space->rows, GPU_BLOCK >> shift));
}

dp_status gpu_end_items(gpu_plan *plan, const char *kernel, dp_dtype dtype, uint64_t steps)
{
    const gpu_launch *launch = gpu_current(plan);
    gpu_space *space = launch->space;
    gpu_merge_axes(plan);
    const uint32_t alignment = row_alignment(launch, steps | GPU_PACK_BYTES);
    space->item_bytes = (uint32_t)dp_dtype_bytes(dtype);
    if (alignment > space->item_bytes) {
        space->columns /= alignment / space->item_bytes;
        space->shape[space->row_rank] = space->columns;
        space->item_bytes = alignment;
        for (uint32_t i = 0; i < launch->binding_count; i++)
            if (launch->bindings[i].alignment)
                launch->bindings[i].operand->strides[space->row_rank] = alignment;
    }
    return gpu_end(plan, kernel, GPU_ANY, gpu_divide_up(space->rows * space->columns, GPU_BLOCK));
}
