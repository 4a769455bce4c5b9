/* The words of formulas/real.h for vectors of `scalar`, a float or a double. The includer defines
 * that type, `real`, `mask`, REAL_LANES, SUFFIXED for libm's names and INTRINSIC_SUFFIX. */
#ifndef CPU_MAP_WORDS_H
#define CPU_MAP_WORDS_H

#include "vector/vector.h"

#include <math.h>

#define FORMULA_FUNCTION INLINE
#define REAL(constant) ((scalar)(constant) - (real){0})
#define REAL_INFINITY REAL(INFINITY)
#define REAL_WHOLE (sizeof(scalar) == 4 ? 0x1p23 : 0x1p52) /* from here on, all are whole */
#define REAL_EXACT_QUOTIENT REAL(REAL_WHOLE / 4)
#define answer(condition) ((real)(condition))
#define holds(value) ((mask)(value) != 0)

#define PASTE(a, b, c) a##b##c
#define JOIN(a, b, c) PASTE(a, b, c)
#define QUOTE(text) #text
#define STRING(text) QUOTE(text)

INLINE real mix_bits(mask chosen, real yes, real no)
{
    return (real)((chosen & (mask)yes) | (~chosen & (mask)no));
}

INLINE real pick(mask condition, real yes, real no)
{
#ifdef CPU_BUILD_AVX2
    return JOIN(_mm256_, blendv, INTRINSIC_SUFFIX)(no, yes, (real)condition);
#else
    return mix_bits(condition, yes, no);
#endif
}

INLINE real real_copysign(real size, real sign)
{
    return mix_bits((mask)REAL(-0.0), sign, size);
}

INLINE real real_abs(real x)
{
    return (real)((mask)x & ~(mask)REAL(-0.0));
}

INLINE void store_vector(char *target, bool streamed, real value)
{
    if (streamed)
        vstream(target, (vfloat)value);
    else
        vstore(target, (vfloat)value);
}

#define LANE_BY_LANE(name, parameters, ...)                                                        \
    INLINE real real_##name parameters                                                             \
    {                                                                                              \
        for (int lane = 0; lane < REAL_LANES; lane++)                                              \
            x[lane] = SUFFIXED(name)(__VA_ARGS__);                                                 \
        return x;                                                                                  \
    }

LANE_BY_LANE(fmod, (real x, real y), x[lane], y[lane])

#if defined(CPU_BUILD_AVX512)
#define INTRINSIC(name) JOIN(_mm512_, name, INTRINSIC_SUFFIX)
#define ROUNDED(x, way) INTRINSIC(roundscale)(x, (way) | _MM_FROUND_NO_EXC)
#define in_all_lanes(condition) (_mm512_movepi32_mask((__m512i)(condition)) == 0xffff)
#define VECTOR_ABI "_ZGVeN"
#elif defined(CPU_BUILD_AVX2)
#define INTRINSIC(name) JOIN(_mm256_, name, INTRINSIC_SUFFIX)
#define ROUNDED(x, way) INTRINSIC(round)(x, (way) | _MM_FROUND_NO_EXC)
#define in_all_lanes(condition) (_mm256_movemask_ps((__m256)(condition)) == 0xff)
#define VECTOR_ABI "_ZGVdN"
#else
#define VECTOR_ABI "_ZGVbN"
#endif

#ifdef INTRINSIC
#define real_fma INTRINSIC(fmadd)
#define real_sqrt INTRINSIC(sqrt)
#define real_rint(x) ROUNDED(x, _MM_FROUND_TO_NEAREST_INT)
#define real_floor(x) ROUNDED(x, _MM_FROUND_TO_NEG_INF)
#define real_ceil(x) ROUNDED(x, _MM_FROUND_TO_POS_INF)
#define real_trunc(x) ROUNDED(x, _MM_FROUND_TO_ZERO)

/* The instructions give y if either is NaN, and a mask is a NaN too. */
#define REAL_OWN_EXTREMES
#define larger_of(x, y) ((real)((mask)INTRINSIC(max)(x, y) | IS_NAN(x)))
#define smaller_of(x, y) ((real)((mask)INTRINSIC(min)(x, y) | IS_NAN(x)))
#else
LANE_BY_LANE(fma, (real x, real y, real z), x[lane], y[lane], z[lane])
LANE_BY_LANE(sqrt, (real x), x[lane])

INLINE bool in_all_lanes(mask condition)
{
    bool all = true;
    for (int lane = 0; lane < REAL_LANES; lane++)
        all &= condition[lane] != 0;
    return all;
}

INLINE real real_rint(real x)
{
    const real size = real_abs(x), whole = REAL(REAL_WHOLE);
    return real_copysign(pick(size < whole, size + whole - whole, size), x);
}

INLINE real real_floor(real x)
{
    const real nearest = real_rint(x);
    return pick(nearest > x, nearest - 1, nearest);
}

#define real_ceil(x) (-real_floor(-(x)))
#define real_trunc(x) real_copysign(real_floor(real_abs(x)), x)
#endif

/* glibc's vector functions, which are good to four units in the last place. */
#ifdef HAVE_LIBMVEC
#define VECTOR_NAME(shape, name)                                                                   \
    VECTOR_ABI STRING(REAL_LANES)                                                                  \
    shape STRING(SUFFIXED(name))
#define LIBRARY(name) real real_##name(real x) __asm__(VECTOR_NAME("v_", name));
real library_pow(real x, real y) __asm__(VECTOR_NAME("vv_", pow));
/* It takes a negative base lane by lane. */
#define real_pow(x, y) signed_power(x, y, library_pow(real_abs(x), y))
#else
#define LIBRARY(name) LANE_BY_LANE(name, (real x), x[lane])
LANE_BY_LANE(pow, (real x, real y), x[lane], y[lane])
#endif

LIBRARY(acos)
LIBRARY(asin)
LIBRARY(atan)
LIBRARY(cos)
LIBRARY(expm1)
LIBRARY(log)
LIBRARY(log1p)
LIBRARY(sin)
LIBRARY(tan)

#define real_rsqrt(x) (1 / real_sqrt(x))

#endif
