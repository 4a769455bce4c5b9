/* Conversions between f32 and the 8-bit floats. */
#ifndef GPU_F8_H
#define GPU_F8_H

#include "number.h"

GPU_FUNCTION float from_e4m3(uint32_t bits)
{
    const float value = gpu_float_from_f16((uint16_t)((bits + (bits & 0x80)) << 7)) * 256.0f;
    return gpu_abs(value) > 448.0f ? GPU_NAN : value;
}

/* One of the two in the low 16 bits. */
GPU_FUNCTION float from_e4m3_pair(uint32_t pair, int place)
{
#ifdef gpu_f16_pair_from_e4m3
    return gpu_float_from_f16((uint16_t)(gpu_f16_pair_from_e4m3(pair) >> 16 * place));
#else
    return from_e4m3(pair >> 8 * place & 0xff);
#endif
}

/* Adding a power of two whose last place is that of the result rounds the magnitude, and leaves its
 * significand in the low bits of the sum. */
GPU_FUNCTION uint32_t to_f8(uint32_t dtype, float value)
{
    const int dropped = 23 - fraction_bits_of(dtype);
    const float least = dtype == GPU_F8E4M3 ? 0.015625f : 0.00006103515625f;
    const float size = gpu_min(gpu_abs(value), dtype == GPU_F8E4M3 ? 448.0f : 65536.0f);
    const uint32_t power = gpu_bits_from_float(gpu_max(size, least)) & 0x7f800000;
    const float sum = gpu_fma(gpu_float_from_bits(power), (float)(1 << dropped), size);
    const uint32_t code =
        (gpu_bits_from_float(sum) + ((power - gpu_bits_from_float(least)) >> dropped)) & 0x7f;
    return (value != value ? 0x7f : code) | (gpu_bits_from_float(value) >> 24 & 0x80);
}

/* Two f16, bf16 or fp8, side by side. */
GPU_FUNCTION uint32_t float_pair(uint32_t dtype, float low, float high)
{
#ifdef gpu_e4m3_pair
    if (dtype == GPU_F8E4M3)
        return gpu_e4m3_pair(low, high);
#endif
    if (bytes_of(dtype) == 1)
        return to_f8(dtype, low) | to_f8(dtype, high) << 8;
    return narrow_pair(dtype, low, high);
}

#endif
