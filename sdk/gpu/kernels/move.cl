/* Operators that move or convert elements of any dtype, one item for each thread. Where rows are
 * dense and aligned, the host makes an item of up to 16 bytes out of several elements. */
#include "number.h"

/* cast, where it needs f64 and the device has none. */
GPU_FUNCTION void convert(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    if (!take_columns(space, 1, &row, &column))
        return;
    const gpu_number number =
        read_number(args->x.dtype, address_of(form, row_of(space, &args->x, row), column));
    write_number(args->out.dtype, address_of(form, row_of(space, &args->out, row), column), number);
}
GPU_ANY_ENTRY(convert, gpu_map_args, 1, 40)

GPU_FUNCTION gpu_words read_item(const gpu_space *space, uint64_t address)
{
    if (space->item_bytes == GPU_PACK_BYTES)
        return gpu_read(address);
    const uint64_t bits = read_bits(space->item_bytes, address);
    const gpu_words item = {(uint32_t)bits, (uint32_t)(bits >> 32), 0, 0};
    return item;
}

GPU_FUNCTION void write_item(const gpu_space *space, uint64_t address, gpu_words item)
{
    if (space->item_bytes == GPU_PACK_BYTES)
        gpu_write(address, item);
    else
        write_bits(space->item_bytes, address, (uint64_t)item.y << 32 | item.x);
}

/* The space is [tokens, heads] by a head's items. If the first two were merged, `outer` is 0. */
typedef struct cache_item {
    int64_t outer, inner, column;
} cache_item;

GPU_FUNCTION uint64_t item_at(const gpu_space *space, const gpu_operand *operand, cache_item item)
{
    return operand->address + item.outer * operand->strides[0] +
           item.inner * operand->strides[space->row_rank - 1] +
           item.column * operand->strides[space->row_rank];
}

/* The key and the value are on their way before the slot is known. */
GPU_FUNCTION void kv_cache_write(const gpu_cache_write_args *args, GPU_SHARED float *shared,
                                 int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    if (!take_columns(space, 1, &row, &column))
        return;
    const int64_t outer = space->row_rank > 1 ? (int64_t)quotient_of(row, &space->by_shape[1]) : 0;
    const cache_item item = {outer, row - outer * space->shape[1], column};
    const gpu_words key = read_item(space, item_at(space, &args->key.source, item));
    const gpu_words value = read_item(space, item_at(space, &args->value.source, item));
    const uint64_t keys = item_at(space, &args->key.cache, item);
    const uint64_t values = item_at(space, &args->value.cache, item);
    const uint64_t slots = item_at(space, &args->slots, item);
    const int64_t slot =
        args->slots.dtype == GPU_I64 ? GPU_AT(int64_t, slots) : GPU_AT(int32_t, slots);
    if (slot >= 0 && slot < args->slot_count) {
        const int64_t page = (uint64_t)slot / (uint64_t)args->page_size;
        const int64_t place = slot - page * args->page_size;
        write_item(space, keys + page * args->key.page_stride + place * args->key.slot_stride, key);
        write_item(space, values + page * args->value.page_stride + place * args->value.slot_stride,
                   value);
    } else if (slot != -1 && column == 0) {
        report_fault(space, GPU_FAULT_INDEX);
    }
}
GPU_ANY_ENTRY(kv_cache_write, gpu_cache_write_args, 1, 40)
