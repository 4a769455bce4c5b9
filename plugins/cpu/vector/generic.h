/* Four lanes in plain C, which the compiler maps to SSE2, NEON or scalar code. Part of vector.h. */
#ifndef CPU_VECTOR_GENERIC_H
#define CPU_VECTOR_GENERIC_H

/* a * b + c, which may or may not round the product. */
INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return a * b + c;
}

/* Both give `b` if either is NaN. */
INLINE vfloat vmax(vfloat a, vfloat b)
{
    return vselect(a > b, a, b);
}

INLINE vfloat vmin(vfloat a, vfloat b)
{
    return vselect(a < b, a, b);
}

/* `usual`, and `otherwise` where `tested` is NaN. */
INLINE vfloat vunless_nan(vfloat tested, vfloat usual, vfloat otherwise)
{
    return vselect(((vint)tested & INT32_MAX) > 0x7f800000, otherwise, usual);
}

INLINE float vsum(vfloat value)
{
    return (value[0] + value[2]) + (value[1] + value[3]);
}

/* Bit i says whether lane i of a comparison holds. */
INLINE uint32_t vbits(vint mask)
{
    const vint bits = mask & (vint){1, 2, 4, 8};
    return (uint32_t)((bits[0] | bits[2]) | (bits[1] | bits[3]));
}

/* a[0], b[0], a[1], b[1] and so on, over two vectors. */
INLINE void vinterleave(vfloat a, vfloat b, vfloat out[2])
{
    out[0] = (vfloat){a[0], b[0], a[1], b[1]};
    out[1] = (vfloat){a[2], b[2], a[3], b[3]};
}

INLINE vuint vwiden(vshort bits)
{
    return __builtin_convertvector(bits, vuint);
}

INLINE vshort vupper_halves(vuint bits)
{
    return __builtin_convertvector(bits >> 16, vshort);
}

/* Those of `a`, then those of `b`. */
INLINE vfloat vjoin_upper_halves(vuint a, vuint b)
{
    const union {
        vshort halves[2];
        vfloat whole;
    } joined = {{vupper_halves(a), vupper_halves(b)}};
    return joined.whole;
}

INLINE vfloat vload_bf16(const uint16_t *source)
{
    vshort bits;
    memcpy(&bits, source, sizeof bits);
    return (vfloat)(vwiden(bits) << 16);
}

INLINE vfloat vfrom_f16(vshort half)
{
    const vuint bits = vwiden(half);
    const vint magnitude = (vint)(bits & 0x7fff);
    const vint rebias = (vint){0} + ((127 - 15) << 23);
    const vint bias = rebias + (rebias & (magnitude >= 0x7c00));
    const vfloat normal = (vfloat)((magnitude << 13) + bias);
    const vfloat subnormal = __builtin_convertvector(magnitude, vfloat) * 0x1p-24F;
    return (vfloat)((vuint)vselect(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
}

/* To nearest even. */
INLINE vshort vto_f16(vfloat value)
{
    const vuint sign = (vuint)value & 0x80000000U;
    const vfloat magnitude = vmin(vsplat(65536.0F), (vfloat)((vuint)value ^ sign));
    const vuint bits = (vuint)magnitude;
    const vuint normal = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) << 3;
    /* The last place of 0.5 is the spacing of f16's subnormal numbers. */
    const vuint subnormal = (vuint)(magnitude + 0.5F) << 16;
    const vfloat finite = vselect(magnitude < 0x1p-14F, (vfloat)subnormal, (vfloat)normal);
    return vupper_halves((vuint)vunless_nan(value, finite, (vfloat)((vuint){0} + 0x7e000000)) |
                         sign);
}

/* Stores that pass the cache by, to an address aligned to the vector. */
INLINE void vstream(void *target, vfloat value)
{
    memcpy(target, &value, sizeof value);
}

INLINE void vstream_short(void *target, vshort value)
{
    memcpy(target, &value, sizeof value);
}

#include "vector/emulated.h"

#endif
