/* Running sums that pass from block to block within one launch, added in a fixed order.
 *
 * A block takes its tile by ticket, so the earlier tiles' blocks have started. It posts its totals
 * on a board that begins cleared. The last tile of each band posts the band's totals too. A tile's
 * carry is the sum of the earlier tiles of its band and of the earlier bands; none of those waits
 * for a carry, so the waits do not add up along the row. */
#ifndef GPU_CHAIN_H
#define GPU_CHAIN_H

#include "keys.h"
#include "reduce_args.h"

/* The bits of a number of some `kind`: GPU_F32, GPU_F64 or GPU_I64. Zero is 0 in each. */
typedef uint64_t gpu_total;

GPU_FUNCTION gpu_total plus(int kind, gpu_total a, gpu_total b)
{
    if (kind == GPU_F32)
        return gpu_bits_from_float(float_from(GPU_F32, a) + float_from(GPU_F32, b));
#if GPU_HAS_F64
    if (kind == GPU_F64)
        return gpu_bits_from_double(gpu_double_from_bits(a) + gpu_double_from_bits(b));
#endif
    return a + b;
}

GPU_FUNCTION gpu_total total_of_lane(int kind, gpu_total own, uint32_t mask)
{
    const uint64_t high = kind == GPU_F32 ? 0 : gpu_shuffle_xor((uint32_t)(own >> 32), mask);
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
    GPU_AT(volatile uint64_t, address) = bit(32) | (uint32_t)total;
    if (kind != GPU_F32)
        GPU_AT(volatile uint64_t, address + 8) = bit(32) | total >> 32;
}

GPU_FUNCTION gpu_total await(int kind, uint64_t address)
{
    uint64_t low, high;
    do {
        low = GPU_AT(volatile uint64_t, address);
        high = kind == GPU_F32 ? bit(32) : GPU_AT(volatile uint64_t, address + 8);
    } while (low == 0 || high == 0);
    return high << 32 | (uint32_t)low;
}

typedef struct gpu_link {
    int64_t chain;
    int64_t tile, end; /* the tiles that this block takes */
} gpu_link;

/* Uses one word of shared memory, which nothing else may. */
GPU_FUNCTION gpu_link take_link(const gpu_scan_args *args, GPU_SHARED float *shared)
{
    GPU_SHARED uint32_t *ticket = (GPU_SHARED uint32_t *)shared;
    int64_t number = block_index(&args->space);
    gpu_link link;
    if (args->board) {
        if (gpu_thread() == 0)
            *ticket = gpu_atomic_add32(args->board, 1u);
        gpu_barrier();
        number = *ticket;
    }
    link.tile = wide_quotient(number, &args->by_chains);
    link.chain = number - link.tile * args->chains;
    link.end = args->board ? link.tile + 1 : args->tiles;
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

/* The block has `rows` rows, a power of two up to GPU_BLOCK, and thread r gives row r's `total`.
 * A thread gets the carry of the row that it equals modulo `rows`. Uses GPU_BLOCK totals of shared
 * memory. A slot of the board holds a total for each row; the tiles' come before the bands'. */
GPU_FUNCTION gpu_total look_back(const gpu_scan_args *args, int kind, GPU_SHARED float *shared,
                                 gpu_link link, uint32_t rows, gpu_total total)
{
    const uint32_t bytes = kind == GPU_F32 ? 8 : 16;
    const uint64_t tiles = args->board + GPU_BOARD_HEAD + link.chain * args->slots * rows * bytes;
    const uint64_t bands = tiles + args->tiles * rows * bytes;
    const uint32_t tile = (uint32_t)link.tile, band = tile >> args->band_shift;
    const uint32_t first = band << args->band_shift;
    gpu_total sum = 0;
    if (gpu_thread() < rows)
        post(kind, tiles + ((uint64_t)tile * rows + gpu_thread()) * bytes, total);
    for (uint32_t i = gpu_thread(); i < (tile - first) * rows; i += GPU_BLOCK)
        sum = plus(kind, sum, await(kind, tiles + ((uint64_t)first * rows + i) * bytes));
    if ((tile + 1) >> args->band_shift != band) {
        const gpu_total whole = plus(kind, sum_helpers(kind, shared, rows, sum), total);
        if (gpu_thread() < rows)
            post(kind, bands + ((uint64_t)band * rows + gpu_thread()) * bytes, whole);
    }
    for (uint32_t i = gpu_thread(); i < band * rows; i += GPU_BLOCK)
        sum = plus(kind, sum, await(kind, bands + (uint64_t)i * bytes));
    return sum_helpers(kind, shared, rows, sum);
}

#endif
