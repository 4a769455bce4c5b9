/* Eight lanes with AVX2, FMA and F16C. Part of vector.h; generic.h says what each function does. */
#ifndef CPU_VECTOR_AVX2_H
#define CPU_VECTOR_AVX2_H

#include <immintrin.h>

INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vfloat vmax(vfloat a, vfloat b)
{
    return _mm256_max_ps(a, b);
}

INLINE vfloat vmin(vfloat a, vfloat b)
{
    return _mm256_min_ps(a, b);
}

INLINE vfloat vunless_nan(vfloat tested, vfloat usual, vfloat otherwise)
{
    return _mm256_blendv_ps(usual, otherwise, _mm256_cmp_ps(tested, tested, _CMP_UNORD_Q));
}

INLINE float vsum(vfloat value)
{
    const __m128 four = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE uint32_t vbits(vint mask)
{
    return (uint32_t)_mm256_movemask_ps((__m256)mask);
}

INLINE void vinterleave(vfloat a, vfloat b, vfloat out[2])
{
    const __m256 low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    out[0] = _mm256_permute2f128_ps(low, high, 0x20);
    out[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

INLINE vuint vwiden(vshort bits)
{
    return (vuint)_mm256_cvtepu16_epi32((__m128i)bits);
}

INLINE vshort vupper_halves(vuint bits)
{
    const __m256i upper = (__m256i)(bits >> 16);
    return (vshort)_mm_packus_epi32(_mm256_castsi256_si128(upper),
                                    _mm256_extracti128_si256(upper, 1));
}

INLINE vfloat vjoin_upper_halves(vuint a, vuint b)
{
    const __m256i mixed = _mm256_packus_epi32((__m256i)(a >> 16), (__m256i)(b >> 16));
    return (vfloat)_mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0));
}

/* The load itself repeats the bytes, which leaves one instruction. A negative index gives 0. */
INLINE vfloat vload_bf16(const uint16_t *source)
{
    const vint places = {0x0100ffff, 0x0302ffff, 0x0504ffff, 0x0706ffff,
                         0x0908ffff, 0x0b0affff, 0x0d0cffff, 0x0f0effff};
    const __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)source));
    return (vfloat)_mm256_shuffle_epi8(twice, (__m256i)places);
}

INLINE vfloat vfrom_f16(vshort half)
{
    return _mm256_cvtph_ps((__m128i)half);
}

INLINE vshort vto_f16(vfloat value)
{
    return (vshort)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}

INLINE void vstream(void *target, vfloat value)
{
    _mm256_stream_ps(target, value);
}

INLINE void vstream_short(void *target, vshort value)
{
    _mm_stream_si128(target, (__m128i)value);
}

#include "vector/emulated.h"

#endif
