#include "lookup.h"
#include "runs.h"

#include <stdio.h>

static void append_axes(dp_tensor *view, const dp_tensor *model, int32_t begin, int32_t end,
                        int moves)
{
    for (int32_t axis = begin; axis < end; axis++, view->rank++) {
        view->shape[view->rank] = model->shape[axis];
        view->strides[view->rank] = moves ? model->strides[axis] : 0;
    }
}

/* The table or the indices in the shape of the values, with every index taken as 0. */
static dp_tensor view_in_space(const gpu_lookup *lookup, int32_t axis, int32_t keys, int of_table)
{
    const dp_tensor *table = &lookup->table.view;
    const dp_tensor *indices = &lookup->indices.view;
    dp_tensor view = of_table ? *table : *indices;
    if (lookup->indexing == GPU_ALONG) {
        for (int32_t own = 0; own < view.rank; own++) {
            if (view.shape[own] == 1 || (of_table && own == axis))
                view.strides[own] = 0;
            view.shape[own] =
                own == axis || table->shape[own] == 1 ? indices->shape[own] : table->shape[own];
        }
        return view;
    }
    view.rank = 0;
    append_axes(&view, table, 0, axis, of_table);
    append_axes(&view, indices, 0, indices->rank - (lookup->indexing == GPU_LEADING), !of_table);
    append_axes(&view, table, axis + keys, table->rank, of_table);
    return view;
}

gpu_lookup_args *gpu_begin_lookup(gpu_plan *plan, const gpu_lookup *lookup)
{
    const dp_tensor *table = &lookup->table.view;
    const dp_tensor *indices = &lookup->indices.view;
    const int32_t axis = (int32_t)(lookup->axis < 0 ? lookup->axis + table->rank : lookup->axis);
    gpu_keys keys = {.count = 1, .from_end = lookup->from_end, .skipped = -1};
    if (lookup->indexing == GPU_LEADING) {
        keys.count = (int32_t)indices->shape[indices->rank - 1];
        keys.step = gpu_byte_stride(indices, indices->rank - 1);
    }
    for (int32_t key = 0; key < keys.count; key++) {
        keys.lengths[key] = table->shape[axis + key];
        keys.strides[key] = gpu_byte_stride(table, axis + key);
    }
    const dp_tensor places = view_in_space(lookup, axis, keys.count, 1);
    const dp_tensor first_keys = view_in_space(lookup, axis, keys.count, 0);
    gpu_lookup_args *args = GPU_BEGIN(plan, lookup, &places, 0);
    args->keys = keys;
    args->space.item_bytes = (uint32_t)dp_dtype_bytes(lookup->values.view.dtype);
    gpu_bind_view(plan, &args->table, lookup->table.source, &places);
    gpu_bind_view(plan, &args->indices, lookup->indices.source, &first_keys);
    gpu_bind_view(plan, &args->values, lookup->values.source, &lookup->values.view);
    gpu_merge_all_axes(plan);
    return args;
}

int gpu_moves_rows(const gpu_lookup_args *args)
{
    const int32_t last = args->space.row_rank;
    return args->indices.strides[last] == 0 && args->table.strides[last] != 0;
}

uint32_t gpu_widest_item(const gpu_plan *plan)
{
    const gpu_launch *launch = plan->last;
    const gpu_lookup_args *args = (const gpu_lookup_args *)launch->space;
    const int32_t last = args->space.row_rank;
    const uint32_t bytes = args->space.item_bytes;
    uint64_t steps = GPU_PACK_BYTES | (uint64_t)args->space.columns * bytes;
    if (args->indices.strides[last] != 0)
        return bytes;
    for (int32_t key = 0; key < args->keys.count; key++)
        steps |= (uint64_t)args->keys.strides[key];
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const gpu_operand *operand = launch->bindings[i].operand;
        if (operand != &args->table && operand != &args->values)
            continue;
        if (operand->strides[last] != bytes)
            return bytes;
        steps |= launch->bindings[i].alignment;
        for (int32_t axis = 0; axis < last; axis++)
            steps |= (uint64_t)operand->strides[axis];
    }
    return gpu_alignment(steps);
}

dp_status gpu_end_lookup(gpu_plan *plan, const char *body, uint32_t bytes)
{
    gpu_lookup_args *args = (gpu_lookup_args *)gpu_current(plan)->space;
    gpu_space *space = &args->space;
    char kernel[32];
    if (bytes > space->item_bytes) {
        space->columns /= bytes / space->item_bytes;
        space->shape[space->row_rank] = space->columns;
        args->table.strides[space->row_rank] = args->values.strides[space->row_rank] = bytes;
    }
    snprintf(kernel, sizeof kernel, "index/%s_%u", body, bytes);
    return gpu_end(
        plan, kernel, GPU_ANY,
        gpu_divide_up(space->rows * space->columns, (int64_t)GPU_LOOKUP_ITEMS * GPU_BLOCK));
}

/* An f64 is only bits to it. */
static dp_status end_gather(gpu_plan *plan)
{
    plan->binds_f64 = 0;
    return gpu_end_lookup(plan, "gather", gpu_widest_item(plan));
}

static int suits_pick(const gpu_lookup_args *args, dp_dtype index_dtype)
{
    const gpu_space *space = &args->space;
    const int32_t last = space->row_rank;
    return space->item_bytes <= 4 && space->columns >= GPU_PICK_SEGMENT && args->keys.count == 1 &&
           args->keys.lengths[0] <= INT32_MAX && (uint64_t)args->keys.strides[0] <= INT32_MAX &&
           args->table.strides[last] == 0 && args->values.strides[last] == space->item_bytes &&
           args->indices.strides[last] == dp_dtype_bytes(index_dtype);
}

static dp_status end_pick(gpu_plan *plan, gpu_lookup_args *args)
{
    const gpu_space *space = &args->space;
    args->segments = gpu_divide_up(space->columns, (int64_t)GPU_PICK_SEGMENT);
    args->by_segments = gpu_divider_of(args->segments);
    return gpu_end_sized(plan, "index/pick", space->item_bytes,
                         gpu_divide_up(space->rows * args->segments, GPU_BLOCK / GPU_PICK_TEAM));
}

dp_status gpu_launch_gather(gpu_plan *plan, const gpu_lookup *lookup)
{
    gpu_lookup_args *args = gpu_begin_lookup(plan, lookup);
    return suits_pick(args, lookup->indices.view.dtype) ? end_pick(plan, args) : end_gather(plan);
}

dp_status gpu_launch_move(gpu_plan *plan, const gpu_placed *to, const gpu_placed *from,
                          uint32_t filler)
{
    gpu_lookup_args *args = GPU_BEGIN(plan, lookup, &to->view, 0);
    args->filler = (uint64_t)filler << 32 | filler;
    args->space.item_bytes = (uint32_t)dp_dtype_bytes(to->view.dtype);
    gpu_bind_view(plan, &args->values, to->source, &to->view);
    if (from)
        gpu_bind_view(plan, &args->table, from->source, &from->view);
    gpu_merge_all_axes(plan);
    return end_gather(plan);
}
