/* SplitMix64: the same numbers on every machine, so that a seed reproduces a failure. */
#ifndef DP_CONFORMANCE_RANDOM_H
#define DP_CONFORMANCE_RANDOM_H

#include <stdint.h>

static inline uint64_t dp_random_bits(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* From 0 to count - 1. */
static inline int64_t dp_random_below(uint64_t *state, int64_t count)
{
    return count > 0 ? (int64_t)(dp_random_bits(state) % (uint64_t)count) : 0;
}

/* Between 0 and 1, and neither. */
static inline double dp_random_unit(uint64_t *state)
{
    return ((double)(dp_random_bits(state) >> 12) + 0.5) * 0x1p-52;
}

/* A state that depends on `seed` and on `text`. */
static inline uint64_t dp_random_branch(uint64_t seed, const char *text)
{
    for (; *text; text++) {
        seed ^= (unsigned char)*text;
        seed = dp_random_bits(&seed);
    }
    return seed;
}

#endif
