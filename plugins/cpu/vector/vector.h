/* Vectors of LANES numbers, for code that is written once and compiled for each instruction set.
 * C's arithmetic, comparisons and shifts work on them. A comparison gives -1 or 0 in each lane.
 * What needs an instruction of its own is in one header per set; generic.h documents it. */
#ifndef CPU_VECTOR_H
#define CPU_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

/* PER_ISA(name) is the name of this compilation's copy of a function or table. The build chooses
 * the set, not the compiler's own macros, which CFLAGS could change. */
#if defined(CPU_BUILD_AVX512)
#define PER_ISA(name) name##_avx512
enum { LANES = 16 };
#elif defined(CPU_BUILD_AVX2)
#define PER_ISA(name) name##_avx2
enum { LANES = 8 };
#else
#define PER_ISA(name) name##_generic
enum { LANES = 4 };
#endif

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef uint16_t vshort __attribute__((vector_size(2 * LANES)));

/* Subtracting 0 keeps every value, -0 too. */
INLINE vfloat vsplat(float value)
{
    return value - (vfloat){0};
}

INLINE vfloat vselect(vint mask, vfloat yes, vfloat no)
{
    return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}

#if defined(CPU_BUILD_AVX512)
#include "vector/avx512.h"
#elif defined(CPU_BUILD_AVX2)
#include "vector/avx2.h"
#else
#include "vector/generic.h"
#endif

INLINE vfloat vload(const void *source)
{
    vfloat value;
    memcpy(&value, source, sizeof value);
    return value;
}

INLINE void vstore(void *target, vfloat value)
{
    memcpy(target, &value, sizeof value);
}

/* 0, 1, 2 and so on. */
INLINE vint vlanes(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vint)vload(numbers);
}

/* `value` with `filler` in the lanes from `count` on. */
INLINE vfloat vfirst(vfloat value, int64_t count, float filler)
{
    return count >= LANES ? value : vselect(vlanes() < (int32_t)count, value, vsplat(filler));
}

INLINE vfloat vabs(vfloat value)
{
    return (vfloat)((vint)value & INT32_MAX);
}

INLINE vint visnan(vfloat value)
{
    return value != value; // NOLINT(misc-redundant-expression): true of NaN alone
}

INLINE vfloat vfrom_bf16(vshort bits)
{
    return (vfloat)(vwiden(bits) << 16);
}

/* To nearest even, unless it is NaN. */
INLINE vuint vround_upper_half(vfloat value)
{
    const vuint bits = (vuint)value;
    return bits + 0x7fff + (bits >> 16 & 1);
}

/* AVX512-BF16's own conversion would flush subnormal numbers. */
INLINE vshort vto_bf16(vfloat value)
{
    const vfloat quiet = (vfloat)((vuint)value | 0x400000);
    return vupper_halves((vuint)vunless_nan(value, (vfloat)vround_upper_half(value), quiet));
}

/* The largest lane; NaN counts for nothing. */
INLINE float vlargest(vfloat value)
{
    float largest = -__builtin_inff();
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        largest = value[lane] > largest ? value[lane] : largest;
    return largest;
}

/* Transposes a square matrix. */
INLINE void vtranspose(vfloat rows[LANES])
{
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vfloat mixed[LANES];
        UNROLLED
        for (int64_t row = 0; row < LANES / 2; row++)
            vinterleave(rows[row], rows[row + LANES / 2], &mixed[2 * row]);
        UNROLLED
        for (int row = 0; row < LANES; row++)
            rows[row] = mixed[row];
    }
}

#endif
