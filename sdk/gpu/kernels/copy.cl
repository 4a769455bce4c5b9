/* Kernels that only move bits. Memory bounds them, so each thread starts all its reads before it
 * uses one. Their `form` is the bytes of an item. */
#include "items.h"

GPU_FUNCTION void copy(const gpu_runs_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_run run = join_run(args);
    gpu_words items[GPU_RUN_ITEMS];
    read_run(run, form, items);
    write_run(run, form, items);
}

GPU_FUNCTION int32_t clamped(int64_t value, int32_t high)
{
    return value < 0 ? 0 : (int32_t)smaller(value, high);
}

/* A word in which that many of the lowest bytes are set. */
GPU_FUNCTION uint32_t byte_mask(int32_t count)
{
    return count <= 0 ? 0 : count >= 4 ? 0xffffffff : (1u << 8 * count) - 1;
}

GPU_FUNCTION gpu_words keep_bytes(gpu_words item, int32_t begin, int32_t end)
{
    item.x &= byte_mask(end) & ~byte_mask(begin);
    item.y &= byte_mask(end - 4) & ~byte_mask(begin - 4);
    item.z &= byte_mask(end - 8) & ~byte_mask(begin - 8);
    item.w &= byte_mask(end - 12) & ~byte_mask(begin - 12);
    return item;
}

/* full, eye, tril and triu. What lies outside the band is not read. */
GPU_FUNCTION void band(const gpu_runs_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_run run = join_run(args);
    const int64_t row = run.row - (int64_t)quotient_of(run.row, &args->by_height) * args->height;
    const int64_t origin = row * args->element_bytes - run.column * form;
    const int32_t step = run.step * form;
    const int32_t begin = clamped(origin + args->begin, GPU_RUN_ITEMS * step);
    const int32_t end = clamped(origin + args->end, GPU_RUN_ITEMS * step);
    const uint64_t value = args->value * args->repeat;
    const gpu_words values = {(uint32_t)value, (uint32_t)(value >> 32), (uint32_t)value,
                              (uint32_t)(value >> 32)};
    const gpu_words zeros = {0, 0, 0, 0};
    gpu_words items[GPU_RUN_ITEMS];
    GPU_UNROLL
    for (int i = 0; i < GPU_RUN_ITEMS; i++) {
        items[i] = zeros;
        if (begin < end)
            items[i] = values;
        if (args->x.address && has_item(run, i) && begin < i * step + form && end > i * step)
            items[i] = read_item(form, run.x + i * run.x_step);
    }
    if (begin < end && end - begin < GPU_RUN_ITEMS * step) {
        GPU_UNROLL
        for (int i = 0; i < GPU_RUN_ITEMS; i++)
            items[i] = keep_bytes(items[i], begin - i * step, end - i * step);
    }
    write_run(run, form, items);
}

#define ITEM_ENTRIES(body, args_type, words, registers)                                            \
    GPU_ENTRY(body##_1_any, body, args_type, words(1), registers, 1)                               \
    GPU_ENTRY(body##_2_any, body, args_type, words(2), registers, 2)                               \
    GPU_ENTRY(body##_4_any, body, args_type, words(4), registers, 4)                               \
    GPU_ENTRY(body##_8_any, body, args_type, words(8), registers, 8)
#define NO_WORDS(bytes) 1

ITEM_ENTRIES(copy, gpu_runs_args, NO_WORDS, 32)
ITEM_ENTRIES(band, gpu_runs_args, NO_WORDS, 32)
GPU_ENTRY(copy_16_any, copy, gpu_runs_args, 1, 40, 16)
GPU_ENTRY(band_16_any, band, gpu_runs_args, 1, 40, 16)

/* A block's tile, which may be cut short at the tensor's edges. */
typedef struct gpu_tile {
    uint64_t x, out;
    int32_t rows, columns;
} gpu_tile;

GPU_FUNCTION gpu_tile tile_of(const gpu_transpose_args *args)
{
    const gpu_space *space = &args->space;
    const int last = space->rank - 1;
    const int64_t index = block_index(space);
    const int64_t strip = quotient_of(index, &space->by_shape[last]);
    const int64_t matrix = quotient_of(strip, &space->by_shape[last - 1]);
    const int64_t row = (index - strip * space->shape[last]) << args->row_shift;
    const int64_t column = (strip - matrix * space->shape[last - 1]) << args->column_shift;
    gpu_tile tile;
    tile.x = row_of(space, &args->x, matrix).address + row * args->x_row_stride +
             column * args->x_column_stride;
    tile.out = row_of(space, &args->out, matrix).address + row * args->out_row_stride +
               column * args->out_column_stride;
    tile.rows = (int32_t)smaller(args->rows - row, 1 << args->row_shift);
    tile.columns = (int32_t)smaller(args->columns - column, 1 << args->column_shift);
    return tile;
}

GPU_FUNCTION void share_element(int bytes, GPU_SHARED float *shared, uint32_t place, uint64_t bits)
{
    if (bytes == 1)
        ((GPU_SHARED uint8_t *)shared)[place] = (uint8_t)bits;
    else if (bytes == 2)
        ((GPU_SHARED uint16_t *)shared)[place] = (uint16_t)bits;
    else if (bytes == 4)
        ((GPU_SHARED uint32_t *)shared)[place] = (uint32_t)bits;
    else
        ((GPU_SHARED uint64_t *)shared)[place] = bits;
}

/* Reads and writes packs, in lines of 128 or 256 bytes. Shared memory holds the tile as `out` will,
 * except that the packs of a line are permuted by its number, which spreads the elements of one
 * read over the banks. */
GPU_FUNCTION void transpose_packs(const gpu_transpose_args *args, GPU_SHARED float *shared,
                                  int form)
{
    const uint32_t side = GPU_PACK_TILE_SIDE(form), width = GPU_PACK_BYTES / form;
    const uint32_t packs = side / width, lines = GPU_BLOCK / packs;
    const uint32_t pack = gpu_thread() % packs, first = gpu_thread() / packs;
    const gpu_tile tile = tile_of(args);
    gpu_words held[4];
    GPU_UNROLL
    for (uint32_t i = 0; i < side / lines; i++) {
        const int32_t row = first + i * lines;
        held[i] =
            read_item_if(row < tile.rows && (int32_t)(pack * width) < tile.columns, GPU_PACK_BYTES,
                         tile.x + pack * GPU_PACK_BYTES + (int64_t)row * args->x_row_stride);
    }
    GPU_UNROLL
    for (uint32_t i = 0; i < side / lines; i++) {
        const uint32_t start = pack * width * side + ((first + i * lines) ^ pack * width);
        GPU_UNROLL
        for (uint32_t j = 0; j < width; j++)
            share_element(form, shared, start + j * side, element_of(form, held[i], j));
    }
    gpu_barrier();
    GPU_UNROLL
    for (uint32_t i = 0; i < side / lines; i++) {
        const int32_t column = first + i * lines;
        if (column < tile.columns && (int32_t)(pack * width) < tile.rows)
            gpu_write(tile.out + pack * GPU_PACK_BYTES + (int64_t)column * args->out_column_stride,
                      ((GPU_SHARED gpu_words *)shared)[column * packs + (pack ^ column / width)]);
    }
}
#define PACK_TILE_WORDS(bytes) (GPU_PACK_TILE_SIDE(bytes) * GPU_PACK_TILE_SIDE(bytes) * (bytes) / 4)
ITEM_ENTRIES(transpose_packs, gpu_transpose_args, PACK_TILE_WORDS, 40)

/* Each element has a word or two, and a gap after every line keeps the banks apart. */
GPU_FUNCTION uint32_t slot_of(const gpu_transpose_args *args, uint32_t place)
{
    return place + (place >> (args->row_shift > 5 ? args->row_shift : 5));
}

/* For any strides and alignment, and for tiles that are far from square. */
GPU_FUNCTION void transpose_elements(const gpu_transpose_args *args, GPU_SHARED float *shared,
                                     int form)
{
    const uint32_t row_mask = (1u << args->row_shift) - 1;
    const uint32_t column_mask = (1u << args->column_shift) - 1;
    const gpu_tile tile = tile_of(args);
    gpu_words held[GPU_ELEMENT_TILE(1) / GPU_BLOCK];
    GPU_UNROLL
    for (int i = 0; i < GPU_ELEMENT_TILE(form) / GPU_BLOCK; i++) {
        const uint32_t place = gpu_thread() + i * GPU_BLOCK;
        const int32_t row = place >> args->column_shift, column = place & column_mask;
        held[i] = read_item_if(row < tile.rows && column < tile.columns, form,
                               tile.x + (int64_t)row * args->x_row_stride +
                                   (int64_t)column * args->x_column_stride);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_ELEMENT_TILE(form) / GPU_BLOCK; i++) {
        const uint32_t place = gpu_thread() + i * GPU_BLOCK;
        const uint32_t turned =
            (place & column_mask) << args->row_shift | place >> args->column_shift;
        share_element(form == 8 ? 8 : 4, shared, slot_of(args, turned),
                      (uint64_t)held[i].y << 32 | held[i].x);
    }
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < GPU_ELEMENT_TILE(form) / GPU_BLOCK; i++) {
        const uint32_t place = gpu_thread() + i * GPU_BLOCK, slot = slot_of(args, place);
        const int32_t row = place & row_mask, column = place >> args->row_shift;
        const uint64_t bits = form == 8 ? ((GPU_SHARED uint64_t *)shared)[slot]
                                        : ((GPU_SHARED uint32_t *)shared)[slot];
        if (row < tile.rows && column < tile.columns)
            write_bits(form,
                       tile.out + (int64_t)row * args->out_row_stride +
                           (int64_t)column * args->out_column_stride,
                       bits);
    }
}
#define ELEMENT_TILE_WORDS(bytes) (GPU_ELEMENT_TILE(4) / 32 * 33)
ITEM_ENTRIES(transpose_elements, gpu_transpose_args, ELEMENT_TILE_WORDS, 48)
