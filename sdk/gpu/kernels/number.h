/* An element of any dtype, held exactly, so that a cast rounds once. Only integer arithmetic is
 * used, because some GPUs have no f64. */
#ifndef GPU_NUMBER_H
#define GPU_NUMBER_H

#include "kernel.h"

#define NUMBER_INFINITE 100000 /* an exponent that overflows every dtype */

/* significand * 2^exponent. Unless it is 0, the significand has its top bit set. */
typedef struct gpu_number {
    uint64_t significand;
    int32_t exponent;
    int32_t is_negative;
    int32_t is_nan;
} gpu_number;

GPU_FUNCTION uint64_t bit(int place)
{
    return (uint64_t)1 << place;
}

GPU_FUNCTION int bytes_of(uint32_t dtype)
{
    if (dtype == GPU_F64 || dtype == GPU_I64)
        return 8;
    if (dtype == GPU_F32 || dtype == GPU_I32)
        return 4;
    return dtype == GPU_F16 || dtype == GPU_BF16 || dtype == GPU_I16 ? 2 : 1;
}

GPU_FUNCTION int fraction_bits_of(uint32_t dtype)
{
    switch (dtype) {
    case GPU_F8E5M2:
        return 2;
    case GPU_F8E4M3:
        return 3;
    case GPU_BF16:
        return 7;
    case GPU_F16:
        return 10;
    case GPU_F32:
        return 23;
    default:
        return 52;
    }
}

/* The exponent field with all its bits set. Half of it is the bias. */
GPU_FUNCTION int top_exponent_of(uint32_t dtype)
{
    return (1 << (8 * bytes_of(dtype) - 1 - fraction_bits_of(dtype))) - 1;
}

GPU_FUNCTION uint64_t read_bits(uint32_t bytes, uint64_t address)
{
    if (bytes == 1)
        return GPU_AT(uint8_t, address);
    if (bytes == 2)
        return GPU_AT(uint16_t, address);
    return bytes == 4 ? GPU_AT(uint32_t, address) : GPU_AT(uint64_t, address);
}

GPU_FUNCTION void write_bits(uint32_t bytes, uint64_t address, uint64_t bits)
{
    if (bytes == 1)
        GPU_AT(uint8_t, address) = (uint8_t)bits;
    else if (bytes == 2)
        GPU_AT(uint16_t, address) = (uint16_t)bits;
    else if (bytes == 4)
        GPU_AT(uint32_t, address) = (uint32_t)bits;
    else
        GPU_AT(uint64_t, address) = bits;
}

GPU_FUNCTION gpu_number make_number(int is_negative, uint64_t magnitude, int exponent)
{
    const int zeros = magnitude ? (int)gpu_leading_zeros(magnitude) : 0;
    const gpu_number number = {magnitude << zeros, exponent - zeros, is_negative, 0};
    return number;
}

GPU_FUNCTION gpu_number decode_float(uint32_t dtype, int is_negative, uint64_t bits)
{
    const int fraction_bits = fraction_bits_of(dtype);
    const int top = top_exponent_of(dtype);
    const int field = (int)(bits >> fraction_bits) & top;
    const uint64_t fraction = bits & (bit(fraction_bits) - 1);
    gpu_number number = make_number(is_negative, field ? fraction | bit(fraction_bits) : fraction,
                                    (field ? field : 1) - top / 2 - fraction_bits);
    if (field == top && dtype == GPU_F8E4M3) {
        number.is_nan = fraction == 7;
    } else if (field == top) {
        number.is_nan = fraction != 0;
        number.exponent = NUMBER_INFINITE;
    }
    return number;
}

GPU_FUNCTION gpu_number read_number(uint32_t dtype, uint64_t address)
{
    const uint64_t bits = read_bits(bytes_of(dtype), address);
    const uint64_t sign = bits & bit(8 * bytes_of(dtype) - 1);
    if (dtype < GPU_BOOL)
        return decode_float(dtype, sign != 0, bits);
    if (dtype == GPU_BOOL || dtype == GPU_U8)
        return make_number(0, dtype == GPU_BOOL ? bits != 0 : bits, 0);
    return make_number(sign != 0, sign ? 2 * sign - bits : bits, 0);
}

/* All but the sign, rounded to nearest even. e4m3 saturates; the others overflow to infinity. */
GPU_FUNCTION uint64_t encode_magnitude(uint32_t dtype, gpu_number number)
{
    const int fraction_bits = fraction_bits_of(dtype);
    const int top = top_exponent_of(dtype);
    const uint64_t limit = dtype == GPU_F8E4M3 ? 0x7e : (uint64_t)top << fraction_bits;
    const int field = number.exponent + 63 + top / 2;
    const int dropped = 63 - fraction_bits + (field < 1 ? 1 - field : 0);
    if (number.is_nan)
        return bit(8 * bytes_of(dtype) - 1) - 1;
    if (number.significand == 0 || dropped > 64)
        return 0;
    if (field > top)
        return limit;
    const uint64_t rest = number.significand << (64 - dropped);
    uint64_t rounded = number.significand >> (dropped - 1) >> 1;
    rounded += rest > bit(63) || (rest == bit(63) && (rounded & 1));
    if (field > 1)
        rounded += (uint64_t)(field - 1) << fraction_bits;
    return rounded < limit ? rounded : limit;
}

/* Towards zero and saturating; NaN becomes 0. */
GPU_FUNCTION uint64_t encode_integer(uint32_t dtype, gpu_number number)
{
    if (number.is_nan || number.significand == 0 || number.exponent <= -64)
        return 0;
    const uint64_t limit = dtype == GPU_U8 ? (number.is_negative ? 0 : 255)
                                           : bit(8 * bytes_of(dtype) - 1) - !number.is_negative;
    const uint64_t whole = number.exponent >= 0 ? limit : number.significand >> -number.exponent;
    const uint64_t magnitude = whole < limit ? whole : limit;
    return number.is_negative ? 0 - magnitude : magnitude;
}

GPU_FUNCTION void write_number(uint32_t dtype, uint64_t address, gpu_number number)
{
    const int bytes = bytes_of(dtype);
    const uint64_t sign = number.is_negative ? bit(8 * bytes - 1) : 0;
    if (dtype < GPU_BOOL)
        write_bits(bytes, address, sign | encode_magnitude(dtype, number));
    else if (dtype == GPU_BOOL)
        write_bits(bytes, address, number.significand != 0);
    else
        write_bits(bytes, address, encode_integer(dtype, number));
}

#endif
