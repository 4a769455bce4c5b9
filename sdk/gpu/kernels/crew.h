/* A crew is a power of two of a block's threads that share one result. Unlike a team's, its members
 * may lie 1 << gap_shift threads apart, so that neighbours can read neighbouring channels. */
#ifndef GPU_CREW_H
#define GPU_CREW_H

#include "kernel.h"

typedef struct gpu_crew {
    int64_t number; /* counts the crews of the grid */
    uint32_t member, size, gap_shift;
} gpu_crew;

GPU_FUNCTION gpu_crew join_crew(int64_t block, uint32_t size_shift, uint32_t gap_shift)
{
    const uint32_t thread = gpu_thread(), outer = thread >> gap_shift >> size_shift;
    gpu_crew crew;
    crew.number = block * (GPU_BLOCK >> size_shift) +
                  (outer << gap_shift | (thread & ((1u << gap_shift) - 1)));
    crew.size = 1u << size_shift;
    crew.member = thread >> gap_shift & (crew.size - 1);
    crew.gap_shift = gap_shift;
    return crew;
}

/* One level of a tree that ends in member 0, for `step` from half the size down to 1. True in the
 * members below `step`, which get the `count` values of the member `step` further on. It has a
 * barrier, and needs count * GPU_BLOCK words of shared memory. */
GPU_FUNCTION int hand_down(gpu_crew crew, uint32_t step, GPU_SHARED float *shared, int count,
                           const float *own, float *theirs)
{
    if (crew.member - step < step) {
        GPU_UNROLL
        for (int i = 0; i < count; i++)
            shared[i * GPU_BLOCK + gpu_thread()] = own[i];
    }
    gpu_barrier();
    if (crew.member >= step)
        return 0;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        theirs[i] = shared[i * GPU_BLOCK + gpu_thread() + (step << crew.gap_shift)];
    return 1;
}

/* Leaves the crew's sums in member 0. `spare` has room for `count` values. */
GPU_FUNCTION void sum_crew(gpu_crew crew, GPU_SHARED float *shared, int count, float *sums,
                           float *spare)
{
    GPU_NO_UNROLL
    for (uint32_t step = crew.size / 2; step > 0; step /= 2) {
        if (hand_down(crew, step, shared, count, sums, spare)) {
            GPU_UNROLL
            for (int i = 0; i < count; i++)
                sums[i] += spare[i];
        }
    }
}

#endif
