/* devplug/philox.h on vectors, bit for bit. */
#ifndef CPU_VECTOR_PHILOX_H
#define CPU_VECTOR_PHILOX_H

#include "vector/vector.h"

#include <devplug/philox.h>

/* Each lane works on one block, and holds one of its words in its low half. */
typedef uint64_t philox_lanes __attribute__((vector_size(4 * LANES)));

/* The whole products of the low halves. */
INLINE philox_lanes philox_multiply(philox_lanes words, uint32_t multiplier)
{
#if defined(CPU_BUILD_AVX512)
    return (philox_lanes)_mm512_mul_epu32((__m512i)words, _mm512_set1_epi64(multiplier));
#elif defined(CPU_BUILD_AVX2)
    return (philox_lanes)_mm256_mul_epu32((__m256i)words, _mm256_set1_epi64x(multiplier));
#else
    return (philox_lanes){(uint64_t)(uint32_t)words[0] * multiplier,
                          (uint64_t)(uint32_t)words[1] * multiplier};
#endif
}

/* vfma that never rounds the product. */
INLINE vfloat vfused(vfloat a, vfloat b, vfloat c)
{
#if defined(CPU_BUILD_AVX512) || defined(CPU_BUILD_AVX2)
    return vfma(a, b, c);
#else
    for (int lane = 0; lane < LANES; lane++)
        c[lane] = fmaf(a[lane], b[lane], c[lane]);
    return c;
#endif
}

/* The next 2·LANES words from `counter` on: those with even numbers, and those with odd ones. */
INLINE void vphilox(uint64_t seed, uint64_t counter, vuint *out_even, vuint *out_odd)
{
    static const uint64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    philox_lanes a = (philox_lanes)vload(numbers) + counter, b = a >> 32, c = {0}, d = {0};
    UNROLLED
    for (uint32_t round = 0; round < DP_PHILOX_ROUNDS; round++) {
        const philox_lanes first = philox_multiply(a, DP_PHILOX_MULTIPLIER_0);
        const philox_lanes second = philox_multiply(c, DP_PHILOX_MULTIPLIER_1);
        a = second >> 32 ^ b ^ (seed + (uint64_t)round * DP_PHILOX_KEY_STEP_0);
        b = second;
        c = first >> 32 ^ d ^ ((seed >> 32) + (uint64_t)round * DP_PHILOX_KEY_STEP_1);
        d = first;
    }
    *out_even = (vuint)((a & UINT32_MAX) | c << 32);
    *out_odd = (vuint)((b & UINT32_MAX) | d << 32);
}

INLINE vfloat vhorner(const float *coefficients, size_t count, vfloat x)
{
    vfloat sum = vsplat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < count; i++)
        sum = vfused(sum, x, vsplat(coefficients[i]));
    return sum;
}

/* dp_normal_pair, with the results in the order of their elements. */
INLINE void vnormal_pairs(vuint first, vuint second, vfloat out[2])
{
    static const float logarithm[] = {DP_NORMAL_LOG};
    static const float sine[] = {DP_NORMAL_SINE};
    static const float cosine[] = {DP_NORMAL_COSINE};
    const vuint bits = (vuint) __builtin_convertvector((vint)(first >> 1 | 1), vfloat);
    const vuint exponent = (bits - DP_NORMAL_ROOT_HALF_BITS) >> 23;
    const vfloat x = (vfloat)(bits - (exponent << 23)) - 1.0F;
    const vfloat whole = __builtin_convertvector((vint)(31 - exponent), vfloat) * DP_NORMAL_LN_4;
    float roots[LANES];
    vstore(roots, vfused(x, vhorner(logarithm, DP_COUNT_OF(logarithm), x), whole));
    for (int lane = 0; lane < LANES; lane++)
        roots[lane] = sqrtf(roots[lane]);
    const vfloat radius = (vfloat)((vuint)vload(roots) ^ first << 31);
    const vfloat t = __builtin_convertvector((vint)second, vfloat) * 0x1p-31F;
    vinterleave(radius * vhorner(cosine, DP_COUNT_OF(cosine), t * t),
                radius * (t * vhorner(sine, DP_COUNT_OF(sine), t * t)), out);
}

#endif
