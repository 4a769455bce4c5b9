/* Joining the means and variances of parts, by Chan's formula. */
#ifndef GPU_MOMENTS_H
#define GPU_MOMENTS_H

#include "crew.h"

#define TALLY (2 * GPU_MAX_WIDTH + 1)

/* A tally has `width` means, as many sums of squared deviations, and their count. An infinite mean
 * stays so. */
GPU_FUNCTION void merge_moments(int width, float *own, const float *other)
{
    const float count = own[2 * width] + other[2 * width];
    const float share = other[2 * width] / gpu_max(count, 1.0f);
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        const float gap = other[i] - own[i];
        own[i] = gpu_abs(gap) < GPU_INFINITY ? own[i] + gap * share : own[i] + other[i];
        own[width + i] += other[width + i] + gap * share * own[2 * width] * gap;
    }
    own[2 * width] = count;
}

GPU_FUNCTION void join_moments(gpu_crew crew, GPU_SHARED float *shared, int width, float *tally)
{
    float other[TALLY];
    GPU_NO_UNROLL
    for (uint32_t step = crew.size / 2; step > 0; step /= 2)
        if (hand_down(crew, step, shared, 2 * width + 1, tally, other))
            merge_moments(width, tally, other);
}

#endif
