/* Putting a long row's tokens into bins, in their order. The ruler comes from a sample of the row,
 * and decides only how evenly the bins fill, never the result. */
#ifndef GPU_TOP_P_RULER_H
#define GPU_TOP_P_RULER_H

#include "top_p.h"

#define SAMPLES 4    /* of a thread */
#define NEIGHBOURS 8 /* tokens that a thread takes together */
#define CROWD 40     /* samples in one bin: three such bins would about fill a shortlist */

GPU_FUNCTION gpu_ruler ruler_between(const gpu_top_p_args *args, uint32_t top, uint32_t bottom)
{
    const uint64_t values = ((top - bottom) >> args->unused_bits) + 1;
    const uint32_t shift = (uint32_t)smaller(gpu_leading_zeros(values) - 32, args->index_bits);
    const uint32_t multiplier = (uint32_t)(((uint64_t)(GPU_BINS - 2) << (32 - shift)) / values);
    const gpu_ruler ruler = {top, bottom, 1u << shift, args->index_bits - shift, multiplier, 0};
    return ruler;
}

/* HIP cannot copy a whole struct to or from global memory. */
GPU_FUNCTION gpu_ruler read_ruler(GPU_GLOBAL const gpu_ruler *at)
{
    const gpu_ruler ruler = {at->top,         at->bottom,     at->spread,
                             at->index_shift, at->multiplier, at->is_crowded};
    return ruler;
}

GPU_FUNCTION void write_ruler(GPU_GLOBAL gpu_ruler *at, gpu_ruler ruler)
{
    at->top = ruler.top;
    at->bottom = ruler.bottom;
    at->spread = ruler.spread;
    at->index_shift = ruler.index_shift;
    at->multiplier = ruler.multiplier;
    at->is_crowded = ruler.is_crowded;
}

GPU_FUNCTION uint32_t bin_on_ruler(const gpu_top_p_args *args, gpu_ruler ruler, uint32_t bits,
                                   uint32_t index)
{
    const uint32_t values = (ruler.top - bits) >> args->unused_bits;
    const uint32_t place = values * ruler.spread + (index >> ruler.index_shift);
    uint32_t bin = 1 + gpu_multiply_high32(place, ruler.multiplier);
    bin = bits > ruler.top ? 0 : bin;
    return bits < ruler.bottom ? GPU_BINS - 1 : bin;
}

GPU_FUNCTION uint32_t bin_among_dividers(GPU_GLOBAL const gpu_ranking *ranking, int64_t key)
{
    uint32_t bin = 0;
    GPU_NO_UNROLL
    for (uint32_t step = GPU_BLOCK / 2; step > 0; step /= 2)
        bin += ranking->dividers[bin + step] < key ? step : 0;
    return bin;
}

/* Neighbours all count as the `first` of them. A token without weight gets GPU_BINS. */
GPU_FUNCTION void bin_neighbours(const gpu_top_p_args *args, GPU_GLOBAL const gpu_ranking *ranking,
                                 gpu_ruler ruler, const uint32_t *bits, uint32_t first,
                                 uint32_t *bins)
{
    if (ruler.is_crowded) {
        GPU_UNROLL
        for (int i = 0; i < NEIGHBOURS; i++)
            bins[i] = bin_among_dividers(ranking, key_of_token(bits[i], first));
    } else {
        GPU_UNROLL
        for (int i = 0; i < NEIGHBOURS; i++)
            bins[i] = bin_on_ruler(args, ruler, bits[i], first);
    }
    GPU_UNROLL
    for (int i = 0; i < NEIGHBOURS; i++)
        bins[i] = has_weight(bits[i]) ? bins[i] : GPU_BINS;
}

typedef struct gpu_surveyor {
    int64_t keys[GPU_BLOCK];
    uint32_t counts[GPU_BINS];
    float for_teams[GPU_TEAM_WORDS];
    uint32_t crowded_bins;
} gpu_surveyor;

GPU_FUNCTION uint32_t index_of_sample(const gpu_top_p_args *args, int sample)
{
    return (uint32_t)((uint64_t)args->space.columns * (gpu_thread() * SAMPLES + sample) /
                      (SAMPLES * GPU_BLOCK));
}

/* From the thread's samples, of which those without weight are 0. */
GPU_FUNCTION gpu_ruler fit_ruler(const gpu_top_p_args *args, GPU_SHARED gpu_surveyor *surveyor,
                                 const uint32_t *bits)
{
    uint32_t top = 0, bottom = BITS_OF_ONE;
    for (uint32_t bin = gpu_thread(); bin < GPU_BINS; bin += GPU_BLOCK)
        surveyor->counts[bin] = 0;
    if (gpu_thread() == 0)
        surveyor->crowded_bins = 0;
    GPU_UNROLL
    for (int i = 0; i < SAMPLES; i++) {
        top = bits[i] > top ? bits[i] : top;
        bottom = bits[i] && bits[i] < bottom ? bits[i] : bottom;
    }
    top = (uint32_t)team_reduce_integers(TEAM_MAX, GPU_BLOCK, surveyor->for_teams, top);
    bottom =
        (uint32_t)-team_reduce_integers(TEAM_MAX, GPU_BLOCK, surveyor->for_teams, -(int64_t)bottom);
    gpu_ruler ruler = ruler_between(args, top ? top : BITS_OF_ONE, top ? bottom : 0);
    GPU_UNROLL
    for (int i = 0; i < SAMPLES; i++) {
        const uint32_t bin = bin_on_ruler(args, ruler, bits[i], index_of_sample(args, i));
        if (bits[i] && gpu_shared_add32(surveyor->counts + bin, 1u) == CROWD)
            gpu_shared_add32(&surveyor->crowded_bins, 1u);
    }
    gpu_barrier();
    ruler.is_crowded = surveyor->crowded_bins != 0;
    return ruler;
}

/* Sorts the threads' keys. */
GPU_FUNCTION void write_dividers(GPU_SHARED gpu_surveyor *surveyor, GPU_GLOBAL gpu_ranking *ranking,
                                 int64_t key)
{
    uint32_t rank = 0;
    surveyor->keys[gpu_thread()] = key;
    gpu_barrier();
    for (uint32_t i = 0; i < GPU_BLOCK; i++)
        rank += surveyor->keys[i] < key;
    ranking->dividers[rank] = key;
}

#endif
