/* What the launches of top_p_sampling share: the integer weights, and a block's histogram of them.
 * A probability is handled as the bits of an f32. Zeros have no weight and are never drawn, so they
 * are left out everywhere, and so is what has been reported as a fault. */
#ifndef GPU_TOP_P_H
#define GPU_TOP_P_H

#include "team.h"

#include "sampling_args.h"

#define BITS_OF_ONE 0x3f800000u
#define BITS_OF_INFINITY 0x7f800000u
#define BITS_OF_MINUS_ZERO 0x80000000u
#define INDEX_BITS 24 /* at the low end of a key */
#define OWN_BINS (GPU_BINS / GPU_BLOCK)

GPU_FUNCTION int has_weight(uint32_t bits)
{
    return bits - 1 < BITS_OF_ONE;
}

/* Whether a float is negative, NaN or above `limit`. */
GPU_FUNCTION int is_outside(uint32_t bits, uint32_t limit)
{
    return bits > limit && bits != BITS_OF_MINUS_ZERO;
}

/* At least 1, also where the device flushes subnormals. */
GPU_FUNCTION uint64_t weight_of(const gpu_top_p_args *args, float probability)
{
    return (uint64_t)gpu_ceil(gpu_max(probability * args->unit, 1.0f));
}

/* Keys differ, and rise in the tokens' order. */
GPU_FUNCTION int64_t key_of_token(uint32_t bits, uint32_t index)
{
    return (int64_t)(BITS_OF_ONE - bits) << INDEX_BITS | index;
}

GPU_FUNCTION uint32_t bits_of_token(const gpu_top_p_args *args, gpu_row row, uint32_t index)
{
    return gpu_bits_from_float(
        read_float(args->probs.dtype, row.address + index * args->probs.strides[1]));
}

GPU_FUNCTION GPU_GLOBAL gpu_ranking *ranking_of(const gpu_top_p_args *args, int64_t row)
{
    return &GPU_AT(gpu_ranking, args->rankings + row * args->ranking_bytes);
}

GPU_FUNCTION GPU_GLOBAL int64_t *shortlist_of(const gpu_top_p_args *args, int64_t row, int which)
{
    return (GPU_GLOBAL int64_t *)(ranking_of(args, row) + 1) + which * args->capacity;
}

/* Of some tokens. As a goal, it is reached by either part. */
typedef struct gpu_mass {
    uint64_t weight;
    uint32_t count;
} gpu_mass;

GPU_FUNCTION gpu_mass mass_of(uint64_t weight, uint32_t count)
{
    const gpu_mass mass = {weight, count};
    return mass;
}

GPU_FUNCTION gpu_mass mass_plus(gpu_mass a, gpu_mass b)
{
    return mass_of(a.weight + b.weight, a.count + b.count);
}

GPU_FUNCTION gpu_mass mass_minus(gpu_mass a, gpu_mass b)
{
    return mass_of(a.weight - b.weight, a.count - b.count);
}

/* Where the kept prefix ends. */
GPU_FUNCTION gpu_mass cut_goal(const gpu_top_p_args *args, float p)
{
    return mass_of(weight_of(args, gpu_min(p, (float)args->space.columns)), args->top_k);
}

/* Where the draw falls, if the prefix weighs `total`. It never falls as `total` rises. */
GPU_FUNCTION gpu_mass draw_goal(float u, uint64_t total)
{
    const uint64_t whole = (uint32_t)(gpu_min(gpu_max(u, 0.0f), 1.0f) * 0x1p31f);
    const uint64_t passed = gpu_multiply_high64(total << 1, whole << 32);
    return mass_of(passed < total ? passed + 1 : total, ~0u);
}

/* Whether `own` is the first to reach a goal, or the last of `all` if none does. */
GPU_FUNCTION int is_decisive(gpu_mass before, gpu_mass own, gpu_mass all, gpu_mass goal)
{
    const uint64_t weight = goal.weight < all.weight ? goal.weight : all.weight;
    const gpu_mass after = mass_plus(before, own);
    return before.weight < weight && before.count < goal.count &&
           (after.weight >= weight || after.count >= goal.count);
}

/* In shared memory, whose atomics have 32 bits. */
typedef struct gpu_histogram {
    uint32_t low[GPU_BINS], high[GPU_BINS], counts[GPU_BINS];
} gpu_histogram;

GPU_FUNCTION void clear_histogram(GPU_SHARED gpu_histogram *histogram)
{
    GPU_UNROLL
    for (int i = 0; i < OWN_BINS; i++) {
        const uint32_t bin = i * GPU_BLOCK + gpu_thread();
        histogram->low[bin] = histogram->high[bin] = histogram->counts[bin] = 0;
    }
    gpu_barrier();
}

GPU_FUNCTION void add_to_bin(GPU_SHARED gpu_histogram *histogram, uint32_t bin, gpu_mass mass)
{
    const uint32_t low = (uint32_t)mass.weight;
    const uint32_t old = gpu_shared_add32(histogram->low + bin, low);
    if (mass.count)
        gpu_shared_add32(histogram->counts + bin, mass.count);
    const uint32_t high = (uint32_t)((mass.weight + old) >> 32);
    if (high)
        gpu_shared_add32(histogram->high + bin, high);
}

GPU_FUNCTION gpu_mass mass_in_bin(GPU_SHARED const gpu_histogram *histogram, uint32_t bin)
{
    return mass_of((uint64_t)histogram->high[bin] << 32 | histogram->low[bin],
                   histogram->counts[bin]);
}

/* A thread's neighbouring bins, with the sums of the earlier bins and of all. */
typedef struct gpu_bins {
    gpu_mass own[OWN_BINS], before, all;
} gpu_bins;

typedef struct gpu_sub_group_sums {
    gpu_mass of[GPU_BLOCK / GPU_LANES];
} gpu_sub_group_sums;

/* Fills in the sums. `sums` is free again after the caller's next barrier. */
GPU_FUNCTION void sum_bins(GPU_SHARED gpu_sub_group_sums *sums, gpu_bins *bins)
{
    gpu_mass sum = bins->own[0];
    bins->before = bins->all = mass_of(0, 0);
    GPU_UNROLL
    for (int i = 1; i < OWN_BINS; i++)
        sum = mass_plus(sum, bins->own[i]);
    GPU_UNROLL
    for (uint32_t mask = 1; mask < GPU_LANES; mask *= 2) {
        const uint64_t high = gpu_shuffle_xor((uint32_t)(sum.weight >> 32), mask);
        const uint64_t low = gpu_shuffle_xor((uint32_t)sum.weight, mask);
        const gpu_mass other = mass_of(high << 32 | low, gpu_shuffle_xor(sum.count, mask));
        if (gpu_thread() & mask)
            bins->before = mass_plus(bins->before, other);
        sum = mass_plus(sum, other);
    }
    if (gpu_thread() % GPU_LANES == 0)
        sums->of[gpu_thread() / GPU_LANES] = sum;
    gpu_barrier();
    GPU_UNROLL
    for (uint32_t i = 0; i < GPU_BLOCK / GPU_LANES; i++) {
        if (i == gpu_thread() / GPU_LANES)
            bins->before = mass_plus(bins->before, bins->all);
        bins->all = mass_plus(bins->all, sums->of[i]);
    }
}

/* The bin or the token that decides. */
typedef struct gpu_find {
    gpu_mass before, own;
    uint32_t index;
} gpu_find;

/* One thread writes `out`, unless no bin has weight. */
GPU_FUNCTION void find_bin(const gpu_bins *bins, gpu_mass goal, GPU_SHARED gpu_find *out)
{
    gpu_mass before = bins->before;
    GPU_UNROLL
    for (int i = 0; i < OWN_BINS; i++) {
        const gpu_find find = {before, bins->own[i], gpu_thread() * OWN_BINS + i};
        if (is_decisive(before, bins->own[i], bins->all, goal))
            *out = find;
        before = mass_plus(before, bins->own[i]);
    }
}

#endif
