/* Running sums that pass from block to block within one launch, added in a fixed order.
 *
 * A block takes each tile by ticket, so the earlier tiles' blocks have started. It posts its totals
 * on a board that begins cleared. The last tile of each band posts the band's totals too. A tile's
 * carry is the sum of the earlier tiles of its band and of the earlier bands; none of those waits
 * for a carry, so the waits do not add up along the row. */
#ifndef GPU_CHAIN_H
#define GPU_CHAIN_H

#include "keys.h"
#include "reduce_args.h"

/* The bits of a number of some `kind`: GPU_F32, GPU_F64 or GPU_I64. Zero is 0 in each. In
 * registers there is also GPU_I32, which is held as an i64. */
typedef uint64_t gpu_total;

GPU_FUNCTION gpu_total plus(int kind, gpu_total a, gpu_total b)
{
    if (kind == GPU_F32)
        return gpu_bits_from_float(float_from(GPU_F32, a) + float_from(GPU_F32, b));
#if GPU_HAS_F64
    if (kind == GPU_F64)
        return gpu_bits_from_double(gpu_double_from_bits(a) + gpu_double_from_bits(b));
#endif
    return kind == GPU_I32 ? (gpu_total)(int32_t)((uint32_t)a + (uint32_t)b) : a + b;
}

GPU_FUNCTION gpu_total total_of_lane(int kind, gpu_total own, uint32_t mask)
{
    const uint64_t high = bytes_of(kind) == 4 ? 0 : gpu_shuffle_xor((uint32_t)(own >> 32), mask);
    return high << 32 | gpu_shuffle_xor((uint32_t)own, mask);
}

GPU_FUNCTION void put_total(int kind, GPU_SHARED float *shared, uint32_t index, gpu_total total)
{
    if (kind == GPU_F32)
        ((GPU_SHARED uint32_t *)shared)[index] = (uint32_t)total;
    else
        ((GPU_SHARED uint64_t *)shared)[index] = total;
}

GPU_FUNCTION gpu_total get_total(int kind, GPU_SHARED float *shared, uint32_t index)
{
    return kind == GPU_F32 ? ((GPU_SHARED uint32_t *)shared)[index]
                           : ((GPU_SHARED uint64_t *)shared)[index];
}

/* Each 32 bits of a total share a word with a mark, so that no fence is needed. */
GPU_FUNCTION void post(int kind, uint64_t address, gpu_total total)
{
    gpu_atomic_store64(address, bit(32) | (uint32_t)total);
    if (kind != GPU_F32)
        gpu_atomic_store64(address + 8, bit(32) | total >> 32);
}

GPU_FUNCTION gpu_total await(int kind, uint64_t address)
{
    uint64_t low, high;
    do {
        low = gpu_atomic_load64(address);
        high = kind == GPU_F32 ? bit(32) : gpu_atomic_load64(address + 8);
    } while (low == 0 || high == 0);
    return high << 32 | (uint32_t)low;
}

#define GPU_NO_TICKET 0xffffffffu

typedef struct gpu_link {
    int64_t chain, tile;
} gpu_link;

/* For thread 0 only. Without a board it is `otherwise`. */
GPU_FUNCTION uint32_t draw_ticket(const gpu_scan_args *args, uint32_t otherwise)
{
    return args->board && gpu_thread() == 0 ? gpu_atomic_add32(args->board, 1u) : otherwise;
}

/* Gives all threads the drawn ticket, or GPU_NO_TICKET if the tiles have run out. Uses one word of
 * shared memory, which is free again after the caller's next barrier. */
GPU_FUNCTION uint32_t tell_ticket(const gpu_scan_args *args, GPU_SHARED float *shared,
                                  uint32_t drawn)
{
    GPU_SHARED uint32_t *ticket = (GPU_SHARED uint32_t *)shared;
    if (gpu_thread() == 0)
        *ticket = drawn < args->chains * args->tiles ? drawn : GPU_NO_TICKET;
    gpu_barrier();
    return *ticket;
}

GPU_FUNCTION gpu_link link_of(const gpu_scan_args *args, uint32_t ticket)
{
    const uint32_t tile = narrow_quotient(ticket, &args->by_chains);
    const gpu_link link = {ticket - tile * (uint32_t)args->chains, tile};
    return link;
}

/* The sum over the threads that are equal modulo `rows`. */
GPU_FUNCTION gpu_total sum_helpers(int kind, GPU_SHARED float *shared, uint32_t rows, gpu_total own)
{
    const uint32_t spacing = rows < GPU_LANES ? GPU_LANES : rows;
    for (uint32_t mask = rows; mask < GPU_LANES; mask *= 2)
        own = plus(kind, own, total_of_lane(kind, own, mask));
    put_total(kind, shared, gpu_thread(), own);
    gpu_barrier();
    own = 0;
    for (uint32_t i = gpu_thread() & (rows - 1); i < GPU_BLOCK; i += spacing)
        own = plus(kind, own, get_total(kind, shared, i));
    gpu_barrier();
    return own;
}

/* A slot of the board holds a total for each of a block's `rows` rows, a power of two up to
 * GPU_BLOCK. A chain's slots for tiles come before those for bands. */
GPU_FUNCTION uint64_t total_at(const gpu_scan_args *args, int kind, gpu_link link, uint32_t rows,
                               uint32_t slot, uint32_t index)
{
    const uint64_t place = (link.chain * args->slots + slot) * rows + index;
    return args->board + GPU_BOARD_HEAD + place * (kind == GPU_F32 ? 8 : 16);
}

/* Thread r gives row r's `total`. */
GPU_FUNCTION void post_tile(const gpu_scan_args *args, int kind, gpu_link link, uint32_t rows,
                            gpu_total total)
{
    if (args->board && gpu_thread() < rows)
        post(kind, total_at(args, kind, link, rows, (uint32_t)link.tile, gpu_thread()), total);
}

/* The sum of the first `bands` bands and of the tiles from `first` to the link's. */
GPU_FUNCTION gpu_total sum_posted(const gpu_scan_args *args, int kind, GPU_SHARED float *shared,
                                  gpu_link link, uint32_t rows, uint32_t bands, uint32_t first)
{
    const uint32_t of_bands = bands * rows, count = of_bands + ((uint32_t)link.tile - first) * rows;
    gpu_total sum = 0;
    GPU_NO_UNROLL
    for (uint32_t i = gpu_thread(); i < count; i += GPU_BLOCK) {
        const uint32_t slot = i < of_bands ? (uint32_t)args->tiles : first - bands;
        sum = plus(kind, sum, await(kind, total_at(args, kind, link, rows, slot, i)));
    }
    return sum_helpers(kind, shared, rows, sum);
}

/* Follows post_tile, with the same `total`. A thread gets the carry of the row that it equals
 * modulo `rows`. Uses GPU_BLOCK totals of shared memory. */
GPU_FUNCTION gpu_total look_back(const gpu_scan_args *args, int kind, GPU_SHARED float *shared,
                                 gpu_link link, uint32_t rows, gpu_total total)
{
    const uint32_t shift = (uint32_t)args->band_shift, tile = (uint32_t)link.tile;
    const uint32_t band = tile >> shift, slot = (uint32_t)args->tiles + band;
    const uint32_t bands = tile > args->recent ? (tile - (uint32_t)args->recent) >> shift : 0;
    if (!args->board)
        return 0;
    if ((tile + 1) >> shift != band) {
        total = plus(kind, sum_posted(args, kind, shared, link, rows, 0, band << shift), total);
        if (gpu_thread() < rows)
            post(kind, total_at(args, kind, link, rows, slot, gpu_thread()), total);
    }
    return sum_posted(args, kind, shared, link, rows, bands, bands << shift);
}

#endif
