/* Operators that move or convert elements of any dtype, one item for each thread. Where rows are
 * dense and aligned, the host makes an item of up to 16 bytes out of several elements. */
#include "number.h"

GPU_FUNCTION void move_item(const gpu_space *space, gpu_row target, gpu_row source, int64_t column)
{
    const uint64_t from = address_of(GPU_ANY, source, column);
    const uint64_t to = address_of(GPU_ANY, target, column);
    if (space->item_bytes == GPU_PACK_BYTES)
        gpu_write(to, gpu_read(from));
    else
        write_bits(space->item_bytes, to, read_bits(space->item_bytes, from));
}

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

GPU_FUNCTION void write_side(const gpu_cache_write_args *args, const gpu_cache_side *side,
                             int64_t slot, int64_t row, int64_t column)
{
    const gpu_space *space = &args->space;
    const int64_t page = (uint64_t)slot / (uint64_t)args->page_size;
    const int64_t offset =
        page * side->page_stride + (slot - page * args->page_size) * side->slot_stride;
    move_item(space, row_moved(row_of(space, &side->cache, row), offset),
              row_of(space, &side->source, row), column);
}

GPU_FUNCTION void kv_cache_write(const gpu_cache_write_args *args, GPU_SHARED float *shared,
                                 int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    if (!take_columns(space, 1, &row, &column))
        return;
    const int64_t slot = index_for_row(space, &args->slots, row);
    if (slot >= 0 && slot < args->slot_count) {
        write_side(args, &args->key, slot, row, column);
        write_side(args, &args->value, slot, row, column);
    } else if (slot != -1 && column == 0) {
        report_fault(space, GPU_FAULT_INDEX);
    }
}
GPU_ANY_ENTRY(kv_cache_write, gpu_cache_write_args, 1, 40)
