/* How single elements and vectors become narrower, for convert.c. */
#ifndef CPU_VECTOR_ROUNDING_H
#define CPU_VECTOR_ROUNDING_H

#include "vector/convert.h"

INLINE int32_t clamp(int32_t value, int32_t low, int32_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

INLINE uint8_t as_u8(int32_t value)
{
    return (uint8_t)clamp(value, 0, UINT8_MAX);
}

INLINE int8_t as_i8(int32_t value)
{
    return (int8_t)clamp(value, INT8_MIN, INT8_MAX);
}

INLINE int16_t as_i16(int32_t value)
{
    return (int16_t)clamp(value, INT16_MIN, INT16_MAX);
}

INLINE int32_t as_i32(int64_t value)
{
    return (int32_t)cpu_min(cpu_max(value, INT32_MIN), INT32_MAX);
}

INLINE uint8_t long_as_u8(int64_t value)
{
    return (uint8_t)cpu_min(cpu_max(value, 0), UINT8_MAX);
}

INLINE int16_t long_as_i16(int64_t value)
{
    return (int16_t)cpu_min(cpu_max(value, INT16_MIN), INT16_MAX);
}

/* Eight bits fit exactly. */
INLINE uint16_t byte_as_bf16(int32_t value)
{
    const float exact = (float)value;
    uint32_t bits;
    memcpy(&bits, &exact, sizeof bits);
    return (uint16_t)(bits >> 16);
}

/* To odd at 16 bits or more, where f32 cannot hold the integer. */
INLINE vfloat odd_floats(vint value)
{
    const vint folded = (value | ((value & 0xff) + 0xff)) & ~0xff;
    const vint exact = (vuint)value + (1U << 24) < 1U << 25;
    return __builtin_convertvector((vint)vselect(exact, (vfloat)value, (vfloat)folded), vfloat);
}

INLINE vint truncate_within(vfloat value, float low, float high)
{
    const vfloat held = vmin(vsplat(high), vmax(vsplat(low), value));
    return __builtin_convertvector(vunless_nan(value, held, vsplat(0)), vint);
}

INLINE vint truncate_floats(vfloat value)
{
    return truncate_within(value, -0x1p31F, 0x1.fffffep30F) | ((value >= 0x1p31F) & INT32_MAX);
}

INLINE wide_integers truncate_doubles(wide_reals value)
{
    const wide_integers above = value >= 0x1p63, below = value < -0x1p63;
    const wide_integers held = (value < 0x1p63) & ~below & (wide_integers)value;
    return __builtin_convertvector((wide_reals)held, wide_integers) | (above & INT64_MAX) |
           (below & INT64_MIN);
}

typedef int32_t half_vint __attribute__((vector_size(4 * WIDE_LANES)));

INLINE half_vint truncate_doubles_to_i32(wide_reals value)
{
    const wide_integers held = (wide_integers)wide_clamp(value, INT32_MIN, INT32_MAX);
    return __builtin_convertvector((wide_reals)(held & (value <= __builtin_inf())), half_vint);
}

/* To odd at the last of 53 bits or earlier, which no float narrower than f64 can tell apart. */
INLINE wide_reals odd_doubles(wide_integers value)
{
    const int64_t exact = INT64_C(1) << 53, dropped = 0x7ff;
    const wide_integers folded = (value | ((value & dropped) + dropped)) & ~dropped;
    return __builtin_convertvector(wide_select((value > exact) | (value < -exact), folded, value),
                                   wide_reals);
}

/* To odd at 14 bits. f32 holds those exactly, down to below the least bf16. */
INLINE float odd_float(uint64_t bits)
{
    const uint64_t dropped = (UINT64_C(1) << 39) - 1;
    double value;
    bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
    memcpy(&value, &bits, sizeof value);
    return (float)value;
}

INLINE vfloat decode_f8(int fraction_bits, vint bits)
{
    const int bias = fraction_bits == 3 ? 7 : 15;
    const vint magnitude = bits & 0x7f;
    const vint special = magnitude >= (fraction_bits == 3 ? 0x7f : 0x7c);
    const vint normal = (magnitude << (23 - fraction_bits)) + ((127 - bias) << 23);
    const vfloat subnormal =
        __builtin_convertvector(magnitude, vfloat) * (fraction_bits == 3 ? 0x1p-9F : 0x1p-16F);
    const vfloat finite = vselect(magnitude < 1 << fraction_bits, subnormal, (vfloat)normal);
    return (vfloat)((vuint)finite | (vuint)(special & 0x7f800000) | ((vuint)bits & 0x80) << 24);
}

/* The last place of `rounder` is the spacing of the subnormal numbers. */
INLINE vint encode_f8(int fraction_bits, vfloat value)
{
    const bool e4m3 = fraction_bits == 3;
    const int dropped = 23 - fraction_bits;
    const float rounder = e4m3 ? 0x1p14F : 0x1p7F;
    const vfloat magnitude = vmin(vabs(value), vsplat(e4m3 ? 448 : 65536));
    const vint bits = (vint)magnitude - ((127 - (e4m3 ? 7 : 15)) << 23);
    const vint normal = (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
    const vint subnormal = (vint)(magnitude + rounder) & 0xff;
    const vfloat finite =
        vselect(magnitude < (e4m3 ? 0x1p-6F : 0x1p-14F), (vfloat)subnormal, (vfloat)normal);
    return (vint)finite | (visnan(value) & 0x7f) | ((vint)value >> 24 & 0x80);
}

#endif
