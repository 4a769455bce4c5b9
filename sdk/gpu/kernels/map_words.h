/* The words of formulas/real.h that are the same for every type `real` on a GPU. */
#ifndef GPU_MAP_WORDS_H
#define GPU_MAP_WORDS_H

#include "../formulas/forms.h"
#include "kernel.h"

/* long_NAME, which a kernel calls where a copy for each element would be too much code. */
#define MAP_LONG_UNARY(name)                                                                       \
    GPU_LONG_FUNCTION real long_##name(real x)                                                     \
    {                                                                                              \
        return gpu_##name(x);                                                                      \
    }
#define MAP_LONG_BINARY(name)                                                                      \
    GPU_LONG_FUNCTION real long_##name(real x, real y)                                             \
    {                                                                                              \
        return gpu_##name(x, y);                                                                   \
    }

MAP_LONG_BINARY(fmod)

typedef real map_value;

#define FORMULA_FUNCTION GPU_FUNCTION
#define IF_TAKEN IF_REAL
#define REAL_INFINITY ((real)GPU_INFINITY)

GPU_FUNCTION real pick(int condition, real yes, real no)
{
    return condition ? yes : no;
}

/* The highest power comes first. */
GPU_FUNCTION real polynomial(real x, const real *coefficients, int count)
{
    real sum = coefficients[0];
    GPU_UNROLL
    for (int i = 1; i < count; i++)
        sum = gpu_fma(sum, x, coefficients[i]);
    return sum;
}

#define in_all_lanes(condition) (condition)
#define answer(condition) map_from_bits(condition)
#define holds(value) ((value) != 0)

#define real_abs gpu_abs
#define real_ceil gpu_ceil
#define real_copysign gpu_copysign
#define real_floor gpu_floor
#define real_fma gpu_fma
#define real_fmod long_fmod
#define real_rint gpu_rint
#define real_rsqrt gpu_rsqrt
#define real_sqrt gpu_sqrt
#define real_trunc gpu_trunc

#endif
