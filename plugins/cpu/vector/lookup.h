/* A vector of a table's entries. */
#ifndef CPU_VECTOR_LOOKUP_H
#define CPU_VECTOR_LOOKUP_H

#include "vector/vector.h"

INLINE vfloat vlookup(const float *table, vint places)
{
#if defined(CPU_BUILD_AVX512)
    return _mm512_i32gather_ps((__m512i)places, table, sizeof *table);
#elif defined(CPU_BUILD_AVX2)
    return _mm256_i32gather_ps(table, (__m256i)places, sizeof *table);
#else
    return (vfloat){table[places[0]], table[places[1]], table[places[2]], table[places[3]]};
#endif
}

#endif
