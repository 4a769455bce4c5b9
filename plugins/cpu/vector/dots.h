/* Products of the small integers in each word of a vector. */
#ifndef CPU_VECTOR_DOTS_H
#define CPU_VECTOR_DOTS_H

#include "vector/vector.h"

typedef int16_t vhalves __attribute__((vector_size(4 * LANES)));

/* In each word, the sum of the products of its two signed halves. */
INLINE vuint multiply_halves(vuint a, vuint b)
{
#if defined(CPU_BUILD_AVX512)
    return (vuint)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(CPU_BUILD_AVX2)
    return (vuint)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
    const vuint products = (vuint)((vhalves)a * (vhalves)b); /* of bytes, so they fit */
    return (vuint)(((vint)(products << 16) >> 16) + ((vint)products >> 16));
#endif
}

/* In each half, the sum of the products of two unsigned and two signed bytes, which must fit. */
INLINE vhalves multiply_byte_pairs(vuint plain, vuint with_sign)
{
#if defined(CPU_BUILD_AVX512)
    return (vhalves)_mm512_maddubs_epi16((__m512i)plain, (__m512i)with_sign);
#elif defined(CPU_BUILD_AVX2)
    return (vhalves)_mm256_maddubs_epi16((__m256i)plain, (__m256i)with_sign);
#else
    return (vhalves)(plain & 0x00ff00ff) * ((vhalves)(with_sign << 8) >> 8) +
           (vhalves)(plain >> 8 & 0x00ff00ff) * ((vhalves)with_sign >> 8);
#endif
}

INLINE bool has_vnni(void)
{
#ifdef CPU_BUILD_AVX512
    return __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

/* Adds to each word the products of four unsigned and four signed bytes. */
INLINE vuint add_products(bool vnni, vuint sum, vuint plain, vuint with_sign)
{
#ifdef CPU_BUILD_AVX512
    if (vnni) { /* in assembly, so that the compiler cannot use the extension elsewhere */
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(plain), "v"(with_sign));
        return sum;
    }
#endif
    (void)vnni;
    return sum + multiply_halves(plain & 0x00ff00ff, (vuint)((vhalves)(with_sign << 8) >> 8)) +
           multiply_halves(plain >> 8 & 0x00ff00ff, (vuint)((vhalves)with_sign >> 8));
}

INLINE uint32_t sum_of_words(vuint words)
{
    uint32_t sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += words[lane];
    return sum;
}

#endif
