/* Reads and writes rows of e4m3 as vectors of f32, in the manner of access.h. */
#ifndef CPU_VECTOR_E4M3_H
#define CPU_VECTOR_E4M3_H

#include "vector/access.h"
#include "vector/rounding.h"

typedef int8_t vbyte __attribute__((vector_size(LANES)));

/* With the sign. GCC would convert each half by itself. */
INLINE vshort vwiden_bytes(const void *source)
{
#if defined(CPU_BUILD_AVX512)
    return (vshort)_mm256_cvtepi8_epi16(_mm_loadu_si128(source));
#elif defined(CPU_BUILD_AVX2)
    return (vshort)_mm_cvtepi8_epi16(_mm_loadl_epi64(source));
#else
    vbyte bytes;
    memcpy(&bytes, source, sizeof bytes);
    return __builtin_convertvector(bytes, vshort);
#endif
}

INLINE vbyte vlow_bytes(vint words)
{
#ifdef CPU_BUILD_AVX512
    return (vbyte)_mm512_cvtepi32_epi8((__m512i)words);
#else
    return __builtin_convertvector(vupper_halves((vuint)words << 16), vbyte);
#endif
}

/* Moved into an f16, the bits mean 1/256 of their value, those of subnormal numbers too. Only NaN
 * carries into the exponent's top bit when a last place is added. */
INLINE vfloat vfrom_e4m3(const void *source)
{
    const vshort half = vwiden_bytes(source) << 7 & 0xbf80;
    return vfrom_f16(half | ((half + 0x80) & 0x4000)) * 256.0F;
}

INLINE vfloat load_e4m3(cpu_row row, int64_t index, int64_t length)
{
    if (row.stride == 1 && is_whole(length - index))
        return vfrom_e4m3(row.data + index);
    char bytes[LANES] = {0};
    for (int64_t lane = 0; lane < cpu_min(length - index, LANES); lane++)
        bytes[lane] = row.data[(index + lane) * row.stride];
    return vfrom_e4m3(bytes);
}

/* To nearest even, saturating. */
INLINE void store_e4m3(cpu_row row, int64_t index, int64_t length, vfloat value)
{
    const vbyte bytes = vlow_bytes(encode_f8(3, value));
    if (row.stride == 1 && is_whole(length - index)) {
        memcpy(row.data + index, &bytes, sizeof bytes);
        return;
    }
    for (int64_t lane = 0; lane < cpu_min(length - index, LANES); lane++)
        row.data[(index + lane) * row.stride] = (char)bytes[lane];
}

#endif
