/* 16-bit floats, without branches, so that loops over them become vector code. */
#ifndef DP_MPI_HALVES_H
#define DP_MPI_HALVES_H

#include <stdint.h>
#include <string.h>

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float widen_bf16(uint16_t half)
{
    return float_of((uint32_t)half << 16);
}

static inline uint16_t narrow_bf16(float value)
{
    const uint32_t bits = bits_of(value);
    const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (uint16_t)(((int32_t)(bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : rounded) >>
                      16);
}

static inline float widen_f16(uint16_t half)
{
    const int32_t magnitude = half & 0x7fff;
    const uint32_t rebias = magnitude >= 0x7c00 ? 224U << 23 : 112U << 23;
    const uint32_t normal = ((uint32_t)magnitude << 13) + rebias;
    const uint32_t subnormal = bits_of((float)magnitude * 0x1p-24F);
    return float_of((uint32_t)(half & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

/* Adding 0.5 leaves a small number in units of 2^-24, rounded by the hardware. */
static inline uint16_t narrow_f16(float value)
{
    const uint32_t magnitude = bits_of(value) & 0x7fffffff;
    const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    const uint32_t finite = (int32_t)magnitude < 113 << 23 ? subnormal : normal;
    const uint32_t beyond = (int32_t)magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    return (uint16_t)((bits_of(value) >> 16 & 0x8000) |
                      ((int32_t)magnitude >= 143 << 23 ? beyond : finite));
}

#endif
