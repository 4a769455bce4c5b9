/* Maxima of vectors of integers, by which floats can be ordered with NaN above all. */
#ifndef CPU_VECTOR_GREATEST_H
#define CPU_VECTOR_GREATEST_H

#include "vector/vector.h"

INLINE vint vselect_int(vint mask, vint yes, vint no)
{
    return (mask & yes) | (~mask & no);
}

INLINE vint vgreater(vint a, vint b)
{
#if defined(CPU_BUILD_AVX512)
    return (vint)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(CPU_BUILD_AVX2)
    return (vint)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return vselect_int(a > b, a, b);
#endif
}

/* The greatest lane, in every lane. */
INLINE vint vgreatest(vint value)
{
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vfloat halves[2];
        vinterleave((vfloat)value, (vfloat)value, halves);
        value = vgreater((vint)halves[0], (vint)halves[1]);
    }
    return value;
}

#endif
