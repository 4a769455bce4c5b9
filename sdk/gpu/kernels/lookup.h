/* Where the items of a gather or a scatter are. Each step is taken for all of a thread's items
 * before the next, so that their reads are in flight together. */
#ifndef GPU_LOOKUP_H
#define GPU_LOOKUP_H

#include "number.h"

#include "index_args.h"

typedef struct gpu_place {
    uint64_t table, indices, value; /* addresses */
    int is_live;
} gpu_place;

GPU_FUNCTION void step_along(const gpu_lookup_args *args, int axis, int64_t steps, gpu_place *place)
{
    place->table += steps * args->table.strides[axis];
    place->indices += steps * args->indices.strides[axis];
    place->value += steps * args->values.strides[axis];
}

/* `count` items, a block's width apart, among the `total` of the space's first `rank` axes. Those
 * past the end are not live, but have the last one's addresses, which may be read. */
GPU_FUNCTION void find_places(const gpu_lookup_args *args, int rank, int64_t total, int count,
                              gpu_place *places)
{
    const gpu_space *space = &args->space;
    const int64_t first = block_index(space) * count * GPU_BLOCK + gpu_thread();
    int64_t rest[GPU_LOOKUP_ITEMS];
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        const gpu_place start = {args->table.address, args->indices.address, args->values.address,
                                 first + i * GPU_BLOCK < total};
        places[i] = start;
        rest[i] = start.is_live ? first + i * GPU_BLOCK : total - 1;
    }
    GPU_NO_UNROLL
    for (int axis = rank - 1; axis > 0; axis--) {
        GPU_UNROLL
        for (int i = 0; i < count; i++) {
            const int64_t outer = quotient_of(rest[i], &space->by_shape[axis]);
            step_along(args, axis, rest[i] - outer * space->shape[axis], &places[i]);
            rest[i] = outer;
        }
    }
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        step_along(args, 0, rest[i], &places[i]);
}

GPU_FUNCTION void read_key(const gpu_lookup_args *args, int key, int count, const gpu_place *places,
                           int64_t *indices)
{
    const int64_t offset = key * args->keys.step;
    if (args->indices.dtype == GPU_I64) {
        GPU_UNROLL
        for (int i = 0; i < count; i++)
            indices[i] = GPU_AT(int64_t, places[i].indices + offset);
    } else {
        GPU_UNROLL
        for (int i = 0; i < count; i++)
            indices[i] = GPU_AT(int32_t, places[i].indices + offset);
    }
}

/* Moves the places within the table. One with a skipped index or a bad one is no longer live. */
GPU_FUNCTION void apply_keys(const gpu_lookup_args *args, int count, gpu_place *places)
{
    const gpu_keys *keys = &args->keys;
    int is_bad = 0;
    GPU_NO_UNROLL
    for (int key = 0; key < keys->count; key++) {
        const int64_t length = keys->lengths[key];
        int64_t indices[GPU_LOOKUP_ITEMS];
        read_key(args, key, count, places, indices);
        GPU_UNROLL
        for (int i = 0; i < count; i++) {
            const uint64_t index = indices[i] + (indices[i] < 0 && keys->from_end ? length : 0);
            is_bad |= index >= (uint64_t)length;
            places[i].is_live &= index < (uint64_t)length && index != (uint64_t)keys->skipped;
            places[i].table += index * keys->strides[key];
        }
    }
    if (is_bad)
        report_fault(&args->space, GPU_FAULT_INDEX);
}

#endif
