/* Gathers and scatters. An item is an element, or up to 16 bytes of a row that one index moves as a
 * whole. Every item waits for its index first, so a thread takes several to keep the memory busy.
 */
#include "lookup.h"

GPU_FUNCTION gpu_words read_item(int bytes, uint64_t address)
{
    if (bytes == GPU_PACK_BYTES)
        return gpu_read(address);
    const uint64_t bits = read_bits(bytes, address);
    const gpu_words item = {(uint32_t)bits, (uint32_t)(bits >> 32), 0, 0};
    return item;
}

GPU_FUNCTION void write_item(int bytes, uint64_t address, gpu_words item)
{
    if (bytes == GPU_PACK_BYTES)
        gpu_write(address, item);
    else
        write_bits(bytes, address, (uint64_t)item.y << 32 | item.x);
}

GPU_FUNCTION void find_items(const gpu_lookup_args *args, gpu_place *places)
{
    const gpu_space *space = &args->space;
    find_places(args, space->rank, space->rows * space->columns, GPU_LOOKUP_ITEMS, places);
}

GPU_FUNCTION void gather(const gpu_lookup_args *args, GPU_SHARED float *shared, int bytes)
{
    const uint32_t low = (uint32_t)args->filler, high = (uint32_t)(args->filler >> 32);
    const gpu_words filler = {low, high, low, high};
    gpu_place places[GPU_LOOKUP_ITEMS];
    gpu_words items[GPU_LOOKUP_ITEMS];
    find_items(args, places);
    apply_keys(args, GPU_LOOKUP_ITEMS, places);
    GPU_UNROLL
    for (int i = 0; i < GPU_LOOKUP_ITEMS; i++) {
        items[i] = filler;
        if (places[i].is_live && args->table.address)
            items[i] = read_item(bytes, places[i].table);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_LOOKUP_ITEMS; i++)
        if (places[i].is_live)
            write_item(bytes, places[i].value, items[i]);
}

GPU_FUNCTION gpu_place place_at(const gpu_lookup_args *args, int64_t row, int64_t column)
{
    const gpu_space *space = &args->space;
    gpu_place place = {args->table.address, args->indices.address, args->values.address, 1};
    place.indices += column * (args->indices.dtype == GPU_I64 ? 8 : 4);
    place.value += column * space->item_bytes;
    GPU_NO_UNROLL
    for (int axis = space->row_rank - 1; axis > 0; axis--) {
        const int64_t outer = quotient_of(row, &space->by_shape[axis]);
        step_along(args, axis, row - outer * space->shape[axis], &place);
        row = outer;
    }
    step_along(args, 0, row, &place);
    return place;
}

/* Gives a thread's indices as counted from the start. False if one is out of range. */
GPU_FUNCTION int read_picks(const gpu_keys *keys, int bytes, uint64_t address, uint32_t *picks)
{
    const uint32_t length = (uint32_t)keys->lengths[0], wrap = keys->from_end ? length : 0;
    int is_good = 1;
    GPU_UNROLL
    for (int i = 0; i < GPU_PICK_ITEMS; i++) {
        const uint64_t own = address + i * GPU_PICK_TEAM * bytes;
        const uint64_t index = bytes == 8 ? GPU_AT(int64_t, own) : GPU_AT(int32_t, own);
        const uint32_t plain = (uint32_t)index, wrapped = plain + wrap;
        is_good &= index + wrap < length + wrap;
        picks[i] = plain < wrapped ? plain : wrapped;
    }
    return is_good;
}

/* A gather whose rows of indices and of values have no gaps, and each pick from one line of the
 * table, whose length and stride fit 31 bits. Narrow elements leave few instructions to spare, so
 * a team takes a whole segment of a row, at constant offsets. A row's last segment overlaps the one
 * before it, and writes the same values there. */
GPU_FUNCTION void pick(const gpu_lookup_args *args, GPU_SHARED float *shared, int bytes)
{
    const gpu_space *space = &args->space;
    const int64_t team =
        block_index(space) * (GPU_BLOCK / GPU_PICK_TEAM) + gpu_thread() / GPU_PICK_TEAM;
    const int64_t row = quotient_of(team, &args->by_segments);
    if (row >= space->rows)
        return;
    const int64_t start = smaller((team - row * args->segments) * GPU_PICK_SEGMENT,
                                  space->columns - GPU_PICK_SEGMENT);
    const gpu_place place = place_at(args, row, start + gpu_thread() % GPU_PICK_TEAM);
    const uint32_t stride = (uint32_t)args->keys.strides[0];
    uint32_t picks[GPU_PICK_ITEMS], items[GPU_PICK_ITEMS];
    if (!(args->indices.dtype == GPU_I64 ? read_picks(&args->keys, 8, place.indices, picks)
                                         : read_picks(&args->keys, 4, place.indices, picks))) {
        report_fault(space, GPU_FAULT_INDEX);
        return;
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_PICK_ITEMS; i++)
        items[i] = (uint32_t)read_bits(bytes, place.table + (uint64_t)picks[i] * stride);
    GPU_UNROLL
    for (int i = 0; i < GPU_PICK_ITEMS; i++)
        write_bits(bytes, place.value + i * GPU_PICK_TEAM * bytes, items[i]);
}

/* The values are asked for before the indices are waited for. */
GPU_FUNCTION void read_values(const gpu_lookup_args *args, int bytes, gpu_place *places,
                              gpu_words *items)
{
    find_items(args, places);
    GPU_UNROLL
    for (int i = 0; i < GPU_LOOKUP_ITEMS; i++)
        items[i] = read_item(bytes, places[i].value);
    apply_keys(args, GPU_LOOKUP_ITEMS, places);
}

GPU_FUNCTION void scatter(const gpu_lookup_args *args, GPU_SHARED float *shared, int bytes)
{
    gpu_place places[GPU_LOOKUP_ITEMS];
    gpu_words items[GPU_LOOKUP_ITEMS];
    read_values(args, bytes, places, items);
    GPU_UNROLL
    for (int i = 0; i < GPU_LOOKUP_ITEMS; i++)
        if (places[i].is_live)
            write_item(bytes, places[i].table, items[i]);
}

/* An integer of 1 or 2 bytes, through the word that holds it. */
GPU_FUNCTION void add_to_part(int bytes, uint64_t address, uint32_t term)
{
    const uint64_t word = address & ~(uint64_t)3;
    const uint32_t shift = (uint32_t)(address & 3) * 8;
    const uint32_t mask = (bytes == 1 ? 0xffu : 0xffffu) << shift;
    uint32_t seen = GPU_AT(volatile uint32_t, word);
    uint32_t old;
    do {
        old = seen;
        seen = gpu_atomic_cas32(word, old, (old & ~mask) | ((old + (term << shift)) & mask));
    } while (seen != old);
}

#if GPU_HAS_F64
GPU_FUNCTION void add_to_double(uint64_t address, double term)
{
    uint64_t seen = GPU_AT(volatile uint64_t, address);
    uint64_t old;
    do {
        old = seen;
        seen =
            gpu_atomic_cas64(address, old, gpu_bits_from_double(gpu_double_from_bits(old) + term));
    } while (seen != old);
}
#endif

/* For 16-bit floats the table is f32. */
GPU_FUNCTION void add_item(const gpu_lookup_args *args, int bytes, uint64_t address, gpu_words item)
{
    const uint32_t dtype = args->values.dtype;
    const uint64_t bits = (uint64_t)item.y << 32 | item.x;
    const float alpha = gpu_float_from_bits((uint32_t)args->alpha);
    if (bytes == 8 && dtype == GPU_I64)
        gpu_atomic_add64(address, args->alpha * bits);
#if GPU_HAS_F64
    else if (bytes == 8)
        add_to_double(address, gpu_double_from_bits(args->alpha) * gpu_double_from_bits(bits));
#endif
    else if (bytes == 4 && dtype == GPU_I32)
        gpu_atomic_add32(address, (uint32_t)args->alpha * item.x);
    else if (bytes == 4)
        gpu_atomic_add_f32(address, alpha * gpu_float_from_bits(item.x));
    else if (bytes == 1 || dtype == GPU_I16)
        add_to_part(bytes, address, (uint32_t)args->alpha * item.x);
    else
        gpu_atomic_add_f32(address, alpha * (dtype == GPU_F16 ? gpu_float_from_f16((uint16_t)item.x)
                                                              : gpu_float_from_bits(item.x << 16)));
}

/* Items are single elements, so that the atomics of neighbouring threads fall in one line. */
GPU_FUNCTION void scatter_add(const gpu_lookup_args *args, GPU_SHARED float *shared, int bytes)
{
    gpu_place places[GPU_LOOKUP_ITEMS];
    gpu_words items[GPU_LOOKUP_ITEMS];
    read_values(args, bytes, places, items);
    GPU_UNROLL
    for (int i = 0; i < GPU_LOOKUP_ITEMS; i++)
        if (places[i].is_live)
            add_item(args, bytes, places[i].table, items[i]);
}

/* body_1_any and so on, by the bytes of an item. */
#define ITEM_ENTRY(body, bytes, registers)                                                         \
    GPU_ENTRY(body##_##bytes##_any, body, gpu_lookup_args, 1, registers, bytes)
#define ELEMENT_ENTRIES(body, registers)                                                           \
    ITEM_ENTRY(body, 1, registers)                                                                 \
    ITEM_ENTRY(body, 2, registers) ITEM_ENTRY(body, 4, registers) ITEM_ENTRY(body, 8, registers)

ELEMENT_ENTRIES(gather, 64)
ELEMENT_ENTRIES(scatter, 48)
ELEMENT_ENTRIES(scatter_add, 48)
ITEM_ENTRY(pick, 1, 32)
ITEM_ENTRY(pick, 2, 32)
ITEM_ENTRY(pick, 4, 32)
ITEM_ENTRY(gather, 16, 64)
ITEM_ENTRY(scatter, 16, 64)
