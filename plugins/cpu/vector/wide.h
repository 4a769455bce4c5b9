/* Vectors of 64-bit elements that fill one register. */
#ifndef CPU_VECTOR_WIDE_H
#define CPU_VECTOR_WIDE_H

#include "vector/vector.h"

#include <devplug/numeric.h>

enum { WIDE_LANES = LANES / 2 };
typedef double wide_reals __attribute__((vector_size(4 * LANES)));
typedef int64_t wide_integers __attribute__((vector_size(4 * LANES)));
typedef uint64_t wide_naturals __attribute__((vector_size(4 * LANES)));

INLINE wide_integers wide_select(wide_integers mask, wide_integers yes, wide_integers no)
{
    return (mask & yes) | (~mask & no);
}

/* 0, 1, 2 and so on. */
INLINE wide_integers wide_lanes(void)
{
    static const int64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return (wide_integers)vload(numbers);
}

INLINE wide_integers wide_max(wide_integers a, wide_integers b)
{
#ifdef CPU_BUILD_AVX512
    return (wide_integers)_mm512_max_epi64((__m512i)a, (__m512i)b);
#else
    return wide_select(b > a, b, a);
#endif
}

/* NaN stays. */
INLINE wide_reals wide_clamp(wide_reals x, double low, double high)
{
    const wide_reals lows = low - (wide_reals){0}, highs = high - (wide_reals){0};
    return (wide_reals)wide_select(x < low, (wide_integers)lows,
                                   wide_select(x > high, (wide_integers)highs, (wide_integers)x));
}

/* The even lanes of a and then b, and their odd lanes. */
INLINE void wide_unzip(wide_integers a, wide_integers b, wide_integers out[2])
{
#if defined(CPU_BUILD_AVX512)
    out[0] = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14);
    out[1] = __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15);
#elif defined(CPU_BUILD_AVX2)
    out[0] = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    out[1] = __builtin_shufflevector(a, b, 1, 3, 5, 7);
#else
    out[0] = __builtin_shufflevector(a, b, 0, 2);
    out[1] = __builtin_shufflevector(a, b, 1, 3);
#endif
}

/* The values of integers, or the bits of f64. */
INLINE wide_integers wide_load(dp_dtype dtype, const void *source)
{
    if (dp_dtype_bytes(dtype) == 8)
        return (wide_integers)vload(source);
#if defined(CPU_BUILD_AVX512)
    if (dtype == DP_I32)
        return (wide_integers)_mm512_cvtepi32_epi64(_mm256_loadu_si256(source));
    if (dtype == DP_I16)
        return (wide_integers)_mm512_cvtepi16_epi64(_mm_loadu_si128(source));
    __m128i bytes = _mm_loadl_epi64(source);
    __asm__("" : "+v"(bytes)); /* GCC 12 crashes if it folds this load into a masked widening */
    return (wide_integers)(dtype == DP_I8 ? _mm512_cvtepi8_epi64(bytes)
                                          : _mm512_cvtepu8_epi64(bytes));
#elif defined(CPU_BUILD_AVX2)
    int32_t bytes;
    memcpy(&bytes, source, sizeof bytes);
    return (wide_integers)(dtype == DP_I32   ? _mm256_cvtepi32_epi64(_mm_loadu_si128(source))
                           : dtype == DP_I16 ? _mm256_cvtepi16_epi64(_mm_loadl_epi64(source))
                           : dtype == DP_I8  ? _mm256_cvtepi8_epi64(_mm_cvtsi32_si128(bytes))
                                             : _mm256_cvtepu8_epi64(_mm_cvtsi32_si128(bytes)));
#else
    return (wide_integers){dp_load_int(dtype, source, 0), dp_load_int(dtype, source, 1)};
#endif
}

/* As vexp, by Taylor's series. It gives 0 below 2e-308 and infinity above 1.2e308. */
INLINE wide_reals wide_exp(wide_reals x)
{
    static const double series[] = {1 / 479001600.0,
                                    1 / 39916800.0,
                                    1 / 3628800.0,
                                    1 / 362880.0,
                                    1 / 40320.0,
                                    1 / 5040.0,
                                    1 / 720.0,
                                    1 / 120.0,
                                    1 / 24.0,
                                    1 / 6.0,
                                    0.5,
                                    1,
                                    1};
    const double rounder = 0x1.8p52 + 1023;
    x = wide_clamp(x, -709, 710);
    const wide_reals rounded = x * 0x1.71547652b82fep0 + rounder, n = rounded - rounder;
    const wide_reals r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    wide_reals sum = 1 / 6227020800.0 - (wide_reals){0};
    UNROLLED
    for (size_t index = 0; index < DP_COUNT_OF(series); index++)
        sum = sum * r + series[index];
    return sum * (wide_reals)((wide_naturals)rounded << 52);
}

#endif
