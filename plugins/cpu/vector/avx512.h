/* Sixteen lanes with AVX-512 F, BW, DQ and VL. Part of vector.h; generic.h and emulated.h say what
 * each function does. */
#ifndef CPU_VECTOR_AVX512_H
#define CPU_VECTOR_AVX512_H

#include <immintrin.h>

INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vfloat vmax(vfloat a, vfloat b)
{
    return _mm512_max_ps(a, b);
}

INLINE vfloat vmin(vfloat a, vfloat b)
{
    return _mm512_min_ps(a, b);
}

INLINE vfloat vunless_nan(vfloat tested, vfloat usual, vfloat otherwise)
{
    return _mm512_mask_mov_ps(usual, _mm512_cmp_ps_mask(tested, tested, _CMP_UNORD_Q), otherwise);
}

INLINE float vsum(vfloat value)
{
    return _mm512_reduce_add_ps(value);
}

INLINE uint32_t vbits(vint mask)
{
    return _mm512_movepi32_mask((__m512i)mask);
}

INLINE void vinterleave(vfloat a, vfloat b, vfloat out[2])
{
    const vint low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    out[0] = _mm512_permutex2var_ps(a, (__m512i)low, b);
    out[1] = _mm512_permutex2var_ps(a, (__m512i)(low + 8), b);
}

INLINE vuint vwiden(vshort bits)
{
    return (vuint)_mm512_cvtepu16_epi32((__m256i)bits);
}

INLINE vshort vupper_halves(vuint bits)
{
    const vshort odd = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return (vshort)_mm512_castsi512_si256(
        _mm512_permutexvar_epi16(_mm512_castsi256_si512((__m256i)odd), (__m512i)bits));
}

INLINE vfloat vjoin_upper_halves(vuint a, vuint b)
{
    const __m512i mixed = _mm512_packus_epi32((__m512i)(a >> 16), (__m512i)(b >> 16));
    return (vfloat)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), mixed);
}

INLINE vfloat vload_bf16(const uint16_t *source)
{
    return (vfloat)(vwiden((vshort)_mm256_loadu_si256((const void *)source)) << 16);
}

INLINE vfloat vfrom_f16(vshort half)
{
    return _mm512_cvtph_ps((__m256i)half);
}

INLINE vshort vto_f16(vfloat value)
{
    return (vshort)_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
}

INLINE void vstream(void *target, vfloat value)
{
    _mm512_stream_ps(target, value);
}

INLINE void vstream_short(void *target, vshort value)
{
    _mm256_stream_si256(target, (__m256i)value);
}

INLINE __mmask16 first_lanes(int64_t count)
{
    return (__mmask16)((1U << count) - 1);
}

INLINE vfloat vload_part(const float *source, int64_t count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), source);
}

INLINE vshort vload_short_part(const uint16_t *source, int64_t count)
{
    return (vshort)_mm256_maskz_loadu_epi16(first_lanes(count), source);
}

INLINE void vstore_part(float *target, vfloat value, int64_t count)
{
    _mm512_mask_storeu_ps(target, first_lanes(count), value);
}

INLINE void vstore_short_part(uint16_t *target, vshort value, int64_t count)
{
    _mm256_mask_storeu_epi16(target, first_lanes(count), (__m256i)value);
}

#endif
