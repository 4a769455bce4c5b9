/* Reading and writing single elements of every dtype in host memory, with the rounding that the
 * operators promise. Written for references and tools, not for speed. Needs no maths library. */
#ifndef DEVPLUG_NUMERIC_H
#define DEVPLUG_NUMERIC_H

#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

static inline int dp_dtype_is_float(dp_dtype dtype)
{
    const uint32_t code = dtype & 0xff;
    return code != 0 && code != 1 && code != 6;
}

/* How many bits of a floating-point dtype hold the fraction. */
static inline int dp_dtype_fraction_bits(dp_dtype dtype)
{
    switch (dtype) {
    case DP_F8E5M2:
        return 2;
    case DP_F8E4M3:
        return 3;
    case DP_BF16:
        return 7;
    case DP_F16:
        return 10;
    case DP_F32:
        return 23;
    default:
        return 52;
    }
}

/* The value of a floating-point number of 8 or 16 bits. */
static inline double dp_small_float_decode(dp_dtype dtype, uint32_t bits)
{
    const int width = (int)dp_dtype_bytes(dtype) * 8;
    const int fraction_bits = dp_dtype_fraction_bits(dtype);
    const uint32_t top = (1U << (width - 1 - fraction_bits)) - 1;
    const uint32_t exponent = bits >> fraction_bits & top;
    const uint32_t fraction = bits & ((1U << fraction_bits) - 1);
    const uint64_t unit_bits =
        (uint64_t)(1023 + (exponent ? exponent : 1) - top / 2 - (uint32_t)fraction_bits) << 52;
    double value;
    memcpy(&value, &unit_bits, sizeof value);
    value *= exponent ? fraction + (1U << fraction_bits) : fraction;
    if (exponent == top && dtype != DP_F8E4M3)
        value = fraction ? __builtin_nan("") : __builtin_inf();
    else if (exponent == top && fraction == 7)
        value = __builtin_nan("");
    return bits >> (width - 1) & 1 ? -value : value;
}

/* Rounds once, to nearest even. e4m3 saturates; the others overflow to infinity. */
static inline uint32_t dp_small_float_encode(dp_dtype dtype, double value)
{
    const int width = (int)dp_dtype_bytes(dtype) * 8;
    const int fraction_bits = dp_dtype_fraction_bits(dtype);
    const int top = (1 << (width - 1 - fraction_bits)) - 1;
    const uint64_t limit = dtype == DP_F8E4M3 ? 0x7e : (uint64_t)top << fraction_bits;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = (uint32_t)(bits >> 63) << (width - 1);
    if (__builtin_isnan(value))
        return sign | ((1U << (width - 1)) - 1);

    const int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + top / 2;
    const int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53)
        return sign;
    const uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    const uint64_t bias = (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
    uint64_t rounded = (significand + bias) >> dropped;
    if (exponent > 1)
        rounded += (uint64_t)(exponent - 1) << fraction_bits;
    return sign | (uint32_t)(rounded < limit ? rounded : limit);
}

/* Element `offset` of bool or integer `data`. */
static inline int64_t dp_load_int(dp_dtype dtype, const void *data, int64_t offset)
{
    switch (dtype) {
    case DP_BOOL:
        return ((const uint8_t *)data)[offset] != 0;
    case DP_U8:
        return ((const uint8_t *)data)[offset];
    case DP_I8:
        return ((const int8_t *)data)[offset];
    case DP_I16:
        return ((const int16_t *)data)[offset];
    case DP_I32:
        return ((const int32_t *)data)[offset];
    default:
        return ((const int64_t *)data)[offset];
    }
}

static inline int64_t dp_clamp_int(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Writes element `offset` of bool or integer `data`, saturating. */
static inline void dp_store_int(dp_dtype dtype, void *data, int64_t offset, int64_t value)
{
    switch (dtype) {
    case DP_BOOL:
        ((uint8_t *)data)[offset] = value != 0;
        break;
    case DP_U8:
        ((uint8_t *)data)[offset] = (uint8_t)dp_clamp_int(value, 0, UINT8_MAX);
        break;
    case DP_I8:
        ((int8_t *)data)[offset] = (int8_t)dp_clamp_int(value, INT8_MIN, INT8_MAX);
        break;
    case DP_I16:
        ((int16_t *)data)[offset] = (int16_t)dp_clamp_int(value, INT16_MIN, INT16_MAX);
        break;
    case DP_I32:
        ((int32_t *)data)[offset] = (int32_t)dp_clamp_int(value, INT32_MIN, INT32_MAX);
        break;
    default:
        ((int64_t *)data)[offset] = value;
    }
}

/* Element `offset` of `data` of any dtype. Exact, except for an i64 beyond 2^53. */
static inline double dp_load(dp_dtype dtype, const void *data, int64_t offset)
{
    switch (dtype) {
    case DP_F64:
        return ((const double *)data)[offset];
    case DP_F32:
        return ((const float *)data)[offset];
    case DP_F16:
    case DP_BF16:
        return dp_small_float_decode(dtype, ((const uint16_t *)data)[offset]);
    case DP_F8E4M3:
    case DP_F8E5M2:
        return dp_small_float_decode(dtype, ((const uint8_t *)data)[offset]);
    default:
        return (double)dp_load_int(dtype, data, offset);
    }
}

/* Towards zero and saturating; NaN becomes 0. */
static inline int64_t dp_truncate(double value)
{
    const double bound = 9223372036854775808.0;
    if (__builtin_isnan(value))
        return 0;
    return value >= bound ? INT64_MAX : value <= -bound ? INT64_MIN : (int64_t)value;
}

/* Writes element `offset` of `data` of any dtype, as the `cast` operator would. */
static inline void dp_store(dp_dtype dtype, void *data, int64_t offset, double value)
{
    switch (dtype) {
    case DP_F64:
        ((double *)data)[offset] = value;
        break;
    case DP_F32:
        ((float *)data)[offset] = (float)value;
        break;
    case DP_F16:
    case DP_BF16:
        ((uint16_t *)data)[offset] = (uint16_t)dp_small_float_encode(dtype, value);
        break;
    case DP_F8E4M3:
    case DP_F8E5M2:
        ((uint8_t *)data)[offset] = (uint8_t)dp_small_float_encode(dtype, value);
        break;
    case DP_BOOL:
        ((uint8_t *)data)[offset] = value != 0;
        break;
    default:
        dp_store_int(dtype, data, offset, dp_truncate(value));
    }
}

#ifdef __cplusplus
}
#endif

#endif
