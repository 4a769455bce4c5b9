/* Moves the operands of a tiled product into shared memory, and its sums out of the registers. */
#ifndef GPU_TILE_MEMORY_H
#define GPU_TILE_MEMORY_H

#include "f8.h"
#include "matrices.h"
#include "tile.h"

/* The lowest `count` bits, or all. `count` is not negative. */
GPU_FUNCTION uint64_t low_bits(int64_t count)
{
    return count < 64 ? bit((int)count) - 1 : ~(uint64_t)0;
}

GPU_FUNCTION float read_factor(int form, uint64_t address)
{
    if (form == GPU_F8E4M3)
        return from_e4m3_pair(GPU_AT(uint8_t, address), 0);
    return form == GPU_I8 ? (float)GPU_AT(int8_t, address) : read_float(form, address);
}

/* Reads the first `rows` rows, in the columns whose bits are set in `terms`; the rest is 0.
 * Neighbouring threads read along whichever axis is dense. */
GPU_FUNCTION void fill_tile(int form, const gpu_matrices *matrices, uint64_t corner, int64_t rows,
                            uint32_t terms, GPU_SHARED float *tile)
{
    const int dense_rows = matrices->column_stride == bytes_of(form);
    GPU_UNROLL
    for (int i = 0; i < GPU_TILE * TILE_DEPTH / GPU_BLOCK; i++) {
        const uint32_t index = i * GPU_BLOCK + gpu_thread();
        const int row = dense_rows ? index / TILE_DEPTH : index % GPU_TILE;
        const int column = dense_rows ? index % TILE_DEPTH : index / GPU_TILE;
        tile[column * TILE_PITCH + row] =
            row < rows && (terms >> column & 1)
                ? read_factor(form, element_at(matrices, corner, row, column))
                : 0.0f;
    }
}

/* Lays the block's sums out in rows of TILE_PITCH, and waits for all of them. */
GPU_FUNCTION void share_sums(const tile_sums *sums, GPU_SHARED float *shared)
{
    GPU_UNROLL
    for (int i = 0; i < TILE_PART * TILE_PART; i++)
        shared[(tile_row() + i / TILE_PART) * TILE_PITCH + tile_column() + i % TILE_PART] =
            sums->at[i / TILE_PART][i % TILE_PART];
    gpu_barrier();
}

#endif
