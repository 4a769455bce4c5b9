/* masked_select, nonzero, and the indices of repeat_interleave, in three steps: a block sums each
 * tile, one block turns the sums into starts, and a block writes each tile's results.
 *
 * The first step leaves one bit for each flag, so flags are read once. A tile writes as many
 * results as it has elements: those that it selects, and a share of the filling behind all of them.
 */
#include "number.h"

#include "index_args.h"

#define SCAN_WORDS (2 * GPU_BLOCK / GPU_LANES)
#define LIST_WORDS (SCAN_WORDS + GPU_SCAN_TILE / 2)
#define IN_FLIGHT 8

/* The sum of `value` over the block's earlier threads. */
GPU_FUNCTION int64_t sum_before(GPU_SHARED float *shared, int64_t value, int64_t *total)
{
    GPU_SHARED int64_t *parts = (GPU_SHARED int64_t *)shared;
    int64_t before = 0;
    GPU_UNROLL
    for (uint32_t step = 1; step < GPU_LANES; step *= 2) {
        const uint64_t low = gpu_shuffle_xor((uint32_t)value, step);
        const uint64_t high = gpu_shuffle_xor((uint32_t)((uint64_t)value >> 32), step);
        before += gpu_thread() & step ? (int64_t)(high << 32 | low) : 0;
        value += (int64_t)(high << 32 | low);
    }
    if (gpu_thread() % GPU_LANES == 0)
        parts[gpu_thread() / GPU_LANES] = value;
    gpu_barrier();
    *total = 0;
    GPU_UNROLL
    for (uint32_t part = 0; part < GPU_BLOCK / GPU_LANES; part++) {
        before += part < gpu_thread() / GPU_LANES ? parts[part] : 0;
        *total += parts[part];
    }
    gpu_barrier();
    return before;
}

GPU_FUNCTION int64_t thread_index(const gpu_scan_args *args)
{
    return block_index(&args->space) * GPU_BLOCK + gpu_thread();
}

GPU_FUNCTION int64_t start_of(const gpu_scan_args *args, int64_t tile)
{
    return GPU_AT(int64_t, args->starts + 8 * tile);
}

GPU_FUNCTION uint64_t element_at(const gpu_space *space, const gpu_operand *operand, int64_t index)
{
    return operand->address + offset_of(space, operand, 0, space->rank - 1, index);
}

GPU_FUNCTION void write_tile_sum(const gpu_scan_args *args, GPU_SHARED float *shared, int64_t value)
{
    int64_t total;
    sum_before(shared, value, &total);
    if (gpu_thread() == 0)
        GPU_AT(int64_t, args->starts + 8 * block_index(&args->space)) = smaller(total, args->limit);
}

/* The bits of which one is set in an element that is not zero. */
GPU_FUNCTION uint64_t magnitude_bits(uint32_t dtype)
{
    return ~(uint64_t)0 >> (64 - 8 * bytes_of(dtype) + !is_integer(dtype));
}

GPU_FUNCTION uint32_t mark_packs(int bytes, uint64_t address, uint64_t magnitude)
{
    const int per_half = 8 / bytes;
    uint32_t marks = 0;
    GPU_UNROLL
    for (int pack = 0; pack < bytes; pack++) {
        const gpu_words words = gpu_read(address + pack * GPU_PACK_BYTES);
        const uint64_t halves[2] = {(uint64_t)words.y << 32 | words.x,
                                    (uint64_t)words.w << 32 | words.z};
        GPU_UNROLL
        for (int i = 0; i < 2 * per_half; i++) {
            const uint64_t bits = halves[i / per_half] >> (i % per_half * 8 * bytes);
            marks |= (uint32_t)((bits & magnitude & ~(uint64_t)0 >> (64 - 8 * bytes)) != 0)
                     << (2 * per_half * pack + i);
        }
    }
    return marks;
}

GPU_FUNCTION uint32_t mark_elements(const gpu_scan_args *args, int64_t first)
{
    const int bytes = bytes_of(args->flags.dtype);
    const uint64_t magnitude = magnitude_bits(args->flags.dtype);
    if (args->is_dense && first + GPU_SCAN_ITEMS <= args->elements) {
        const uint64_t address = args->flags.address + first * bytes;
        if (bytes <= 2)
            return bytes == 1 ? mark_packs(1, address, magnitude)
                              : mark_packs(2, address, magnitude);
        return bytes == 4 ? mark_packs(4, address, magnitude) : mark_packs(8, address, magnitude);
    }
    uint32_t marks = 0;
    GPU_NO_UNROLL
    for (int i = 0; i < GPU_SCAN_ITEMS && first + i < args->elements; i++) {
        const uint64_t bits = read_bits(bytes, element_at(&args->space, &args->flags, first + i));
        marks |= (uint32_t)((bits & magnitude) != 0) << i;
    }
    return marks;
}

GPU_FUNCTION void count_flags(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const uint32_t marks = mark_elements(args, thread_index(args) * GPU_SCAN_ITEMS);
    GPU_AT(uint16_t, args->marks + 2 * thread_index(args)) = (uint16_t)marks;
    write_tile_sum(args, shared, gpu_popcount(marks));
}
GPU_ANY_ENTRY(count_flags, gpu_scan_args, SCAN_WORDS, 40)

GPU_FUNCTION void find_starts(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    int64_t done = 0;
    for (int64_t round = 0; round < args->tiles; round += GPU_SCAN_TILE) {
        const int64_t first = round + gpu_thread() * GPU_SCAN_ITEMS;
        int64_t sums[GPU_SCAN_ITEMS], own = 0, total;
        GPU_UNROLL
        for (int i = 0; i < GPU_SCAN_ITEMS; i++)
            sums[i] = first + i < args->tiles ? start_of(args, first + i) : 0;
        GPU_UNROLL
        for (int i = 0; i < GPU_SCAN_ITEMS; i++)
            own += sums[i];
        int64_t start = done + sum_before(shared, own, &total);
        GPU_UNROLL
        for (int i = 0; i < GPU_SCAN_ITEMS; i++) {
            if (first + i < args->tiles)
                GPU_AT(int64_t, args->starts + 8 * (first + i)) = start;
            start += sums[i];
        }
        done = smaller(done + total, args->limit);
    }
    if (gpu_thread() == 0)
        GPU_AT(int64_t, args->starts + 8 * args->tiles) = done;
    if (gpu_thread() == 0 && args->count)
        GPU_AT(int64_t, args->count) = done;
}
GPU_ANY_ENTRY(find_starts, gpu_scan_args, SCAN_WORDS, 128)

/* A tile's results are numbered from 0 to `size`; the first `selected` are in `list`. */
typedef struct compact_tile {
    GPU_SHARED const uint16_t *list;
    int64_t first;         /* element */
    int64_t start;         /* the row of `out` for result 0 */
    int64_t filling_start; /* the same for the results from `selected` on */
    int32_t selected, size;
} compact_tile;

GPU_FUNCTION compact_tile list_tile(const gpu_scan_args *args, GPU_SHARED float *shared)
{
    GPU_SHARED uint16_t *list = (GPU_SHARED uint16_t *)(shared + SCAN_WORDS);
    const uint32_t marks = GPU_AT(uint16_t, args->marks + 2 * thread_index(args));
    const int64_t all = start_of(args, args->tiles);
    compact_tile tile;
    tile.list = list;
    tile.first = block_index(&args->space) * GPU_SCAN_TILE;
    tile.start = start_of(args, block_index(&args->space));
    tile.size = (int32_t)smaller(args->elements - tile.first, GPU_SCAN_TILE);
    int64_t selected;
    int32_t place = (int32_t)sum_before(shared, gpu_popcount(marks), &selected);
    GPU_UNROLL
    for (int i = 0; i < GPU_SCAN_ITEMS; i++)
        if (marks >> i & 1)
            list[place++] = (uint16_t)(gpu_thread() * GPU_SCAN_ITEMS + i);
    gpu_barrier();
    tile.selected = (int32_t)selected;
    tile.filling_start = all + tile.first - tile.start - selected;
    return tile;
}

GPU_FUNCTION uint64_t result_at(const gpu_scan_args *args, const compact_tile *tile, int32_t result)
{
    return table_at(&args->out,
                    result + (result < tile->selected ? tile->start : tile->filling_start), 0);
}

GPU_FUNCTION void write_selected(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const compact_tile tile = list_tile(args, shared);
    const uint32_t bytes = args->space.item_bytes;
    GPU_NO_UNROLL
    for (int32_t first = gpu_thread(); first < tile.size; first += IN_FLIGHT * GPU_BLOCK) {
        uint64_t items[IN_FLIGHT];
        GPU_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            const int32_t result = first + i * GPU_BLOCK;
            items[i] = 0;
            if (result < tile.selected)
                items[i] = read_bits(
                    bytes, element_at(&args->space, &args->x, tile.first + tile.list[result]));
        }
        GPU_UNROLL
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * GPU_BLOCK < tile.size)
                write_bits(bytes, result_at(args, &tile, first + i * GPU_BLOCK), items[i]);
    }
}
GPU_ANY_ENTRY(write_selected, gpu_scan_args, LIST_WORDS, 48)

/* Of element `index`; all are -1 if that is. */
GPU_FUNCTION void write_coordinates(const gpu_scan_args *args, uint64_t address, int64_t index)
{
    uint64_t later = 0;
    GPU_NO_UNROLL
    for (int axis = (int)args->rank - 1; axis >= 0; axis--) {
        uint64_t own = index;
        if (index >= 0 && axis > 0) {
            index = quotient_of(own, &args->by_shape[axis]);
            own -= index * args->shape[axis];
        }
        const gpu_words pair = {(uint32_t)own, (uint32_t)(own >> 32), (uint32_t)later,
                                (uint32_t)(later >> 32)};
        if (!args->in_pairs)
            GPU_AT(uint64_t, address + axis * args->out.strides[1]) = own;
        else if (axis % 2 == 0)
            gpu_write(address + 8 * axis, pair);
        later = own;
    }
}

GPU_FUNCTION void write_places(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const compact_tile tile = list_tile(args, shared);
    GPU_NO_UNROLL
    for (int32_t result = gpu_thread(); result < tile.size; result += GPU_BLOCK)
        write_coordinates(args, result_at(args, &tile, result),
                          result < tile.selected ? tile.first + tile.list[result] : -1);
}
GPU_ANY_ENTRY(write_places, gpu_scan_args, LIST_WORDS, 32)

/* A count that is negative or too large becomes the limit, which no right sum reaches. */
GPU_FUNCTION int64_t read_count(const gpu_scan_args *args, int64_t index)
{
    if (index >= args->elements)
        return 0;
    const int64_t count =
        read_integer(args->flags.dtype, args->flags.address + index * args->flags.strides[0]);
    return count < 0 ? args->limit : smaller(count, args->limit);
}

GPU_FUNCTION void sum_counts(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t first = block_index(&args->space) * GPU_SCAN_TILE + gpu_thread();
    int64_t sum = 0;
    GPU_UNROLL_SOME
    for (int i = 0; i < GPU_SCAN_ITEMS; i++)
        sum += read_count(args, first + i * GPU_BLOCK);
    write_tile_sum(args, shared, sum);
}
GPU_ANY_ENTRY(sum_counts, gpu_scan_args, SCAN_WORDS, 32)

GPU_FUNCTION void write_ends(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t first = block_index(&args->space) * GPU_SCAN_TILE;
    const int64_t end = smaller(first + GPU_SCAN_TILE, args->elements);
    int64_t done = start_of(args, block_index(&args->space));
    for (int64_t round = first; round < end; round += GPU_BLOCK) {
        const int64_t index = round + gpu_thread();
        const int64_t count = read_count(args, index);
        int64_t total;
        const int64_t before = sum_before(shared, count, &total);
        if (index < end)
            GPU_AT(int64_t, args->marks + 8 * index) = done + before + count;
        done += total;
    }
}
GPU_ANY_ENTRY(write_ends, gpu_scan_args, SCAN_WORDS, 32)

/* For each of the `limit` - 1 places of the result, the first slice that ends beyond it. After a
 * fault it is -1, which the gather refuses. */
GPU_FUNCTION void find_slices(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t place = thread_index(args);
    const int is_right = start_of(args, args->tiles) == args->limit - 1;
    int64_t slice = 0;
    if (place >= args->limit - 1)
        return;
    if (!is_right && place == 0)
        report_fault(&args->space, GPU_FAULT_LENGTH);
    for (int64_t left = args->elements; left > 1; left -= left >> 1)
        if (GPU_AT(int64_t, args->marks + 8 * (slice + (left >> 1) - 1)) <= place)
            slice += left >> 1;
    GPU_AT(int64_t, args->out.address + 8 * place) = is_right ? slice : -1;
}
GPU_ANY_ENTRY(find_slices, gpu_scan_args, 1, 32)

/* The same where each slice is repeated as often as by_shape[0] says. */
GPU_FUNCTION void divide_places(const gpu_scan_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t place = thread_index(args);
    if (place < args->space.columns)
        GPU_AT(int64_t, args->out.address + 8 * place) = quotient_of(place, &args->by_shape[0]);
}
GPU_ANY_ENTRY(divide_places, gpu_scan_args, 1, 32)
