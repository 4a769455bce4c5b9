/* The inner step of a tiled product. A block sums GPU_TILE by GPU_TILE results, and each thread 4
 * by 4 of them in registers, from operands that lie in shared memory with the summed axis
 * outermost. The 16 threads that share rows are neighbours, and so a team. */
#ifndef GPU_TILE_H
#define GPU_TILE_H

#include "kernel.h"

#define TILE_DEPTH 32             /* of the summed axis, for one step */
#define TILE_PITCH (GPU_TILE + 4) /* keeps 16-byte alignment, and spreads lines over the banks */
#define TILE_WORDS (TILE_DEPTH * TILE_PITCH)
#define TILE_PART 4
#define TILE_TEAM (GPU_TILE / TILE_PART)

typedef struct tile_sums {
    float at[TILE_PART][TILE_PART];
} tile_sums;

GPU_FUNCTION int tile_row(void)
{
    return gpu_thread() / TILE_TEAM * TILE_PART;
}

GPU_FUNCTION int tile_column(void)
{
    return gpu_thread() % TILE_TEAM * TILE_PART;
}

GPU_FUNCTION void tile_clear(tile_sums *sums)
{
    GPU_UNROLL
    for (int i = 0; i < TILE_PART * TILE_PART; i++)
        sums->at[i / TILE_PART][i % TILE_PART] = 0.0f;
}

/* Waits for the block to fill both operands, and at the end until they may be filled again. */
GPU_FUNCTION void tile_multiply(GPU_SHARED const float *left, GPU_SHARED const float *right,
                                tile_sums *sums)
{
    gpu_barrier();
    GPU_UNROLL_SOME
    for (int depth = 0; depth < TILE_DEPTH; depth++) {
        GPU_UNROLL
        for (int i = 0; i < TILE_PART * TILE_PART; i++)
            sums->at[i / TILE_PART][i % TILE_PART] +=
                left[depth * TILE_PITCH + tile_row() + i / TILE_PART] *
                right[depth * TILE_PITCH + tile_column() + i % TILE_PART];
    }
    gpu_barrier();
}

#endif
