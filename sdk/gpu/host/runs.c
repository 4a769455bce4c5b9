#include "runs.h"
#include "view.h"

#include <stdio.h>
#include <stdlib.h>

/* A second launch pays from this many elements on, in rows that make its share small. */
enum { SPLIT_ELEMENTS = 1 << 15, SPLIT_COLUMNS = 256 };

/* A cache line, and the least that memory transfers. */
enum { LINE_BYTES = 128, SECTOR_BYTES = 32 };

gpu_pair gpu_pair_of(const gpu_plan *plan, uint32_t x, uint32_t out)
{
    return (gpu_pair){*gpu_tensor(plan, x), *gpu_tensor(plan, out), x, out, x != out};
}

static void set_axis(gpu_pair *pair, int32_t to, const gpu_pair *source, int32_t from)
{
    pair->x.shape[to] = pair->out.shape[to] = source->out.shape[from];
    pair->x.strides[to] = source->x.strides[from];
    pair->out.strides[to] = source->out.strides[from];
}

static int continues(const dp_tensor *view, int32_t outer, int32_t inner)
{
    return view->strides[outer] == view->strides[inner] * view->shape[inner];
}

void gpu_simplify(gpu_pair *pair)
{
    const gpu_pair given = *pair;
    int32_t count = 0, rank = 0;
    for (int32_t axis = 0; axis < given.out.rank; axis++) {
        if (given.out.shape[axis] == 1)
            continue;
        int32_t place = count++;
        for (; place > 0 && llabs(pair->out.strides[place - 1]) < llabs(given.out.strides[axis]);
             place--)
            set_axis(pair, place, pair, place - 1);
        set_axis(pair, place, &given, axis);
    }
    for (int32_t axis = 0; axis < count; axis++) {
        const int joins = rank > 0 && continues(&pair->x, rank - 1, axis) &&
                          continues(&pair->out, rank - 1, axis);
        const int64_t length = pair->out.shape[axis] * (joins ? pair->out.shape[--rank] : 1);
        set_axis(pair, rank, pair, axis);
        pair->x.shape[rank] = pair->out.shape[rank] = length;
        rank++;
    }
    if (rank == 0)
        pair->x.shape[0] = pair->out.shape[0] = pair->x.strides[0] = pair->out.strides[0] = 1;
    pair->x.rank = pair->out.rank = rank > 0 ? rank : 1;
}

static int64_t aligned_width(const dp_tensor *view)
{
    const int32_t last = view->rank - 1;
    uint64_t bits = (uintptr_t)view->data | GPU_PACK_BYTES;
    for (int32_t axis = 0; axis < last; axis++)
        bits |= view->shape[axis] > 1 ? (uint64_t)gpu_byte_stride(view, axis) : 0;
    return view->strides[last] == 1 ? gpu_alignment(bits) / dp_dtype_bytes(view->dtype) : 1;
}

/* As wide as the views allow, whatever the length of the last axis. */
static int64_t pair_width(const gpu_pair *pair)
{
    return gpu_alignment((uint64_t)(aligned_width(&pair->x) | aligned_width(&pair->out)));
}

int64_t gpu_item_width(const gpu_pair *pair)
{
    return gpu_alignment((uint64_t)(pair_width(pair) | pair->out.shape[pair->out.rank - 1]));
}

int gpu_split_ragged(gpu_pair *pair, gpu_pair *out_rest)
{
    const int64_t columns = pair->out.shape[pair->out.rank - 1];
    const int64_t rest = columns % pair_width(pair);
    if (rest == 0 || columns < SPLIT_COLUMNS || dp_tensor_count(&pair->out) < SPLIT_ELEMENTS)
        return 0;
    *out_rest = *pair;
    out_rest->x = gpu_view_columns(&pair->x, columns - rest, rest);
    out_rest->out = gpu_view_columns(&pair->out, columns - rest, rest);
    pair->x = gpu_view_columns(&pair->x, 0, columns - rest);
    pair->out = gpu_view_columns(&pair->out, 0, columns - rest);
    return 1;
}

static dp_tensor view_items(const dp_tensor *view, int64_t width)
{
    dp_tensor items = *view;
    items.shape[view->rank - 1] /= width;
    items.strides[view->rank - 1] *= width;
    return items;
}

void *gpu_begin_runs_in(gpu_plan *plan, uint32_t args_bytes, const gpu_pair *pair, int64_t width)
{
    const dp_tensor x = view_items(&pair->x, width), out = view_items(&pair->out, width);
    gpu_runs_args *args = gpu_begin(plan, args_bytes, &out, out.rank - 1);
    gpu_bind_view(plan, &args->x, pair->x_source, pair->reads ? &x : NULL);
    gpu_bind_view(plan, &args->out, pair->out_source, &out);
    args->space.item_bytes = (uint32_t)(width * dp_dtype_bytes(out.dtype));
    return args;
}

gpu_runs_args *gpu_begin_runs(gpu_plan *plan, const gpu_pair *pair, int64_t width)
{
    return gpu_begin_runs_in(plan, GPU_ARGS_BYTES(gpu_runs_args), pair, width);
}

dp_status gpu_end_sized(gpu_plan *plan, const char *kernel, int64_t size, int64_t blocks)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%d", kernel, (int)size);
    return gpu_end(plan, size ? name : kernel, GPU_ANY, blocks);
}

/* A team's items fill a cache line, unless that leaves a thread only one: finding its row then
 * takes longer than moving it. */
static int64_t least_team(const gpu_space *space)
{
    const int64_t line = LINE_BYTES / space->item_bytes, sector = SECTOR_BYTES / space->item_bytes;
    const int64_t half = gpu_divide_up(space->columns, 2);
    if (half < sector)
        return space->columns < sector ? space->columns : sector;
    return half < line ? half : line;
}

int64_t gpu_divide_runs(gpu_plan *plan)
{
    gpu_runs_args *args = (gpu_runs_args *)gpu_current(plan)->space;
    gpu_space *space = &args->space;
    const int64_t least = least_team(space);
    const int64_t needed = gpu_divide_up(space->columns, GPU_RUN_ITEMS);
    space->team_shift = gpu_team_shift(space->rank == 1 ? GPU_BLOCK
                                       : needed > least ? needed
                                                        : least);
    args->segments = gpu_divide_up(space->columns, GPU_RUN_ITEMS << space->team_shift);
    args->by_segments = gpu_divider_of(args->segments);
    return gpu_divide_up(space->rows * args->segments, GPU_BLOCK >> space->team_shift);
}

dp_status gpu_end_runs(gpu_plan *plan, const char *kernel, int64_t size)
{
    return gpu_end_sized(plan, kernel, size, gpu_divide_runs(plan));
}
