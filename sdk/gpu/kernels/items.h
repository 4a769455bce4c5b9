/* Items of 1, 2, 4, 8 or 16 bytes, held in the low end of a pack, and the elements inside them.
 * Sizes and places should be constants, or the packs would leave the registers. */
#ifndef GPU_ITEMS_H
#define GPU_ITEMS_H

#include "number.h"

#include "make_args.h"

GPU_FUNCTION gpu_words read_item(int bytes, uint64_t address)
{
    if (bytes == GPU_PACK_BYTES)
        return gpu_read(address);
    const uint64_t bits = read_bits(bytes, address);
    const gpu_words item = {(uint32_t)bits, (uint32_t)(bits >> 32), 0, 0};
    return item;
}

GPU_FUNCTION gpu_words read_item_if(int wanted, int bytes, uint64_t address)
{
    gpu_words item = {0, 0, 0, 0};
    if (wanted)
        item = read_item(bytes, address);
    return item;
}

GPU_FUNCTION void write_item(int bytes, uint64_t address, gpu_words item)
{
    if (bytes == GPU_PACK_BYTES)
        gpu_write(address, item);
    else
        write_bits(bytes, address, (uint64_t)item.y << 32 | item.x);
}

GPU_FUNCTION uint32_t low_bytes(int bytes, uint32_t word)
{
    return word & 0xffffffff >> (32 - 8 * bytes) % 32;
}

GPU_FUNCTION uint64_t element_of(int bytes, gpu_words item, int place)
{
    const uint32_t words[4] = {item.x, item.y, item.z, item.w};
    if (bytes == 8)
        return (uint64_t)words[(2 * place + 1) % 4] << 32 | words[2 * place % 4];
    return low_bytes(bytes, words[place * bytes / 4] >> place * bytes % 4 * 8);
}

/* Of `count` elements, whose other bits may be anything. */
GPU_FUNCTION gpu_words item_of(int bytes, const uint64_t *elements, int count)
{
    uint32_t words[4] = {0, 0, 0, 0};
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        if (bytes == 8) {
            words[2 * i % 4] = (uint32_t)elements[i];
            words[(2 * i + 1) % 4] = (uint32_t)(elements[i] >> 32);
        } else {
            words[i * bytes / 4] |= low_bytes(bytes, (uint32_t)elements[i]) << i * bytes % 4 * 8;
        }
    }
    const gpu_words item = {words[0], words[1], words[2], words[3]};
    return item;
}

/* A thread's items of a segment: those at `column`, `column + step` and so on. */
typedef struct gpu_run {
    uint64_t x, out; /* the addresses of the first */
    int64_t x_step, out_step;
    int64_t row, column;
    int32_t step;
    int32_t left; /* columns from the first to the segment's end; not above 0 for a spare thread */
} gpu_run;

GPU_FUNCTION gpu_run run_from(const gpu_runs_args *args, int axis, int32_t step, int64_t row,
                              int64_t column)
{
    gpu_run run;
    run.x = args->x.address + column * args->x.strides[axis];
    run.out = args->out.address + column * args->out.strides[axis];
    run.x_step = step * args->x.strides[axis];
    run.out_step = step * args->out.strides[axis];
    run.row = row;
    run.column = column;
    run.step = step;
    run.left = (int32_t)smaller(args->space.columns - column, GPU_RUN_ITEMS * step);
    return run;
}

/* A vector goes a shorter way, since narrow elements leave few instructions to spare. */
GPU_FUNCTION gpu_run join_run(const gpu_runs_args *args)
{
    const gpu_space *space = &args->space;
    if (space->rank == 1)
        return run_from(args, 0, GPU_BLOCK, 0,
                        block_index(space) * GPU_RUN_ITEMS * GPU_BLOCK + gpu_thread());
    const int64_t team = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    const int32_t step = 1 << space->team_shift;
    const int64_t row = quotient_of(team, &args->by_segments);
    gpu_run run = run_from(args, space->row_rank, step, row,
                           (team - row * args->segments) * GPU_RUN_ITEMS * step +
                               (gpu_thread() & (step - 1)));
    run.x += offset_of(space, &args->x, 0, space->row_rank - 1, row);
    run.out += offset_of(space, &args->out, 0, space->row_rank - 1, row);
    run.left = row < space->rows ? run.left : 0;
    return run;
}

GPU_FUNCTION int has_item(gpu_run run, int item)
{
    return item * run.step < run.left;
}

GPU_FUNCTION void read_run(gpu_run run, int bytes, gpu_words *items)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_RUN_ITEMS; i++)
        items[i] = read_item_if(has_item(run, i), bytes, run.x + i * run.x_step);
}

GPU_FUNCTION void write_run(gpu_run run, int bytes, const gpu_words *items)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_RUN_ITEMS; i++)
        if (has_item(run, i))
            write_item(bytes, run.out + i * run.out_step, items[i]);
}

#endif
