/* Reductions down the columns of a block that is `across` threads wide, a power of two. */
#ifndef GPU_COLUMN_H
#define GPU_COLUMN_H

#include "team.h"

#define GPU_COLUMN_WORDS (GPU_MAX_WIDTH * GPU_BLOCK)

/* Combines each of `count` values, a constant up to GPU_MAX_WIDTH, with those of the threads above
 * and below, in a fixed order. All of them get the results. The whole block calls it. */
GPU_FUNCTION void column_reduce(int how, uint32_t across, GPU_SHARED float *shared, float *values,
                                int count)
{
    GPU_SHARED float *own = shared + gpu_thread();
    if (across == GPU_BLOCK)
        return;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        own[i * GPU_BLOCK] = values[i];
    gpu_barrier();
    GPU_NO_UNROLL
    for (uint32_t step = GPU_BLOCK / 2; step >= across; step /= 2) {
        GPU_UNROLL
        for (int i = 0; i < count; i++)
            if (gpu_thread() < step)
                own[i * GPU_BLOCK] = combine(how, own[i * GPU_BLOCK], own[i * GPU_BLOCK + step]);
        gpu_barrier();
    }
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        values[i] = shared[i * GPU_BLOCK + (gpu_thread() & (across - 1))];
    gpu_barrier();
}

#endif
