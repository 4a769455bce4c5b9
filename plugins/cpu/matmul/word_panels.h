/* The form in which the products read weights of 4 or 8 bits. Each row of q is cut into words of
 * four bytes. A panel holds PANEL rows and advances through k in steps of one word of each, so a
 * lane belongs to one column of the output, and to one scale. */
#ifndef CPU_MATMUL_WORD_PANELS_H
#define CPU_MATMUL_WORD_PANELS_H

#include "matmul/matrices.h"
#include "vector/vector.h"

/* A panel is padded with zeros to a multiple of PADDED_BYTES of each row. */
enum { WORD_STEP = 4 * PANEL, PADDED_BYTES = PAIR_DEPTH };

static inline int64_t cpu_word_panel_bytes(int64_t row_bytes)
{
    return PANEL * cpu_round_up(row_bytes, PADDED_BYTES);
}

/* Makes panels of a matrix of bytes. */
void PER_ISA(cpu_pack_words)(char *panels, const cpu_matrix *q);

/* Weight `index` of each word. */
INLINE vfloat weight_of(int bits, vuint words, int index)
{
#ifdef CPU_BUILD_AVX512
    const vfloat nibbles = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    if (bits == 4)
        return _mm512_permutexvar_ps((__m512i)(words >> 4 * index), nibbles);
    return __builtin_convertvector((vint)(words << (24 - 8 * index)) >> 24, vfloat);
#else
    /* Shifts and conversions would compete with the multiplications. Instead the weight, made
     * positive, stays where it lies, under the exponent that makes its last place 1. */
    const int place = bits * index % 16;
    const uint32_t exponent = 0x7f800000, signs = bits == 4 ? 0x8888 : 0x8080;
    vuint half = bits * index < 16 ? (words ^ signs) | exponent : words >> 16 ^ (signs | exponent);
#ifdef __x86_64__
    __asm__("" : "+x"(half)); /* or GCC would set the exponent anew for each weight */
#endif
    const uint32_t kept = (uint32_t)(127 + 23 - place) << 23 | ((1U << bits) - 1) << place;
    return (vfloat)(half & kept) - (float)((1 << (23 - place)) + (1 << (bits - 1)));
#endif
}

#endif
