/* Single elements of a dtype that is known only at run time. A gpu_number holds any exactly, so
 * that a cast rounds once; it needs only integer arithmetic, because some GPUs have no f64. */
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

/* Whether a dtype is bool or an integer. */
GPU_FUNCTION int is_integer(uint32_t dtype)
{
    return dtype >= GPU_BOOL;
}

/* A bool, as 0 or 1, or an integer. */
GPU_FUNCTION int64_t read_integer(uint32_t dtype, uint64_t address)
{
    if (dtype == GPU_I64)
        return GPU_AT(int64_t, address);
    if (dtype == GPU_I32)
        return GPU_AT(int32_t, address);
    if (dtype == GPU_I16)
        return GPU_AT(int16_t, address);
    const uint8_t byte = GPU_AT(uint8_t, address);
    return dtype == GPU_I8 ? (int8_t)byte : dtype == GPU_U8 ? byte : byte != 0;
}

/* An integer wraps, and a bool is whether `value` is not 0. */
GPU_FUNCTION void write_integer(uint32_t dtype, uint64_t address, int64_t value)
{
    write_bits(bytes_of(dtype), address, dtype == GPU_BOOL ? value != 0 : (uint64_t)value);
}

/* Any dtype but fp8, rounded to nearest. write_float stores a float. */
GPU_FUNCTION float read_as_float(uint32_t dtype, uint64_t address)
{
#if GPU_HAS_F64
    if (dtype == GPU_F64)
        return (float)GPU_AT(double, address);
#endif
    return is_integer(dtype) ? (float)read_integer(dtype, address) : read_float(dtype, address);
}

#if GPU_HAS_F64
/* Any dtype but fp8. */
GPU_FUNCTION double read_double(uint32_t dtype, uint64_t address)
{
    if (dtype == GPU_F64)
        return GPU_AT(double, address);
    return is_integer(dtype) ? (double)read_integer(dtype, address) : read_float(dtype, address);
}

/* Of the two floats around an inexact value, the odd one: it rounds to 16 bits as `value` does. */
GPU_FUNCTION float round_to_odd(double value)
{
    const float nearest = (float)value;
    const uint32_t bits =
        gpu_bits_from_float(nearest) - (gpu_abs((double)nearest) > gpu_abs(value));
    return gpu_float_from_bits(bits | (nearest != value));
}

/* An f64, f32, f16 or bf16, rounded once. */
GPU_FUNCTION void write_double(uint32_t dtype, uint64_t address, double value)
{
    if (dtype == GPU_F64)
        GPU_AT(double, address) = value;
    else
        write_float(dtype, address, dtype == GPU_F32 ? (float)value : round_to_odd(value));
}
#endif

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
