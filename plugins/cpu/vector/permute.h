/* Lanes in an order that is known only at run time. */
#ifndef CPU_VECTOR_PERMUTE_H
#define CPU_VECTOR_PERMUTE_H

#include "vector/vector.h"

/* Lane i of the result is lane order[i] of `value`, which is below LANES. */
INLINE vfloat vpermute(vfloat value, vint order)
{
#if defined(CPU_BUILD_AVX512)
    return _mm512_permutexvar_ps((__m512i)order, value);
#elif defined(CPU_BUILD_AVX2)
    return _mm256_permutevar8x32_ps(value, (__m256i)order);
#else
    return (vfloat){value[order[0]], value[order[1]], value[order[2]], value[order[3]]};
#endif
}

#endif
