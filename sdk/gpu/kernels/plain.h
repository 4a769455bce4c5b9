/* Functions of full precision, in the type `real`, where a library's are too slow for memory. Those
 * branch, and a sub-group runs every branch that one of its lanes takes. These have one path, and
 * the plain_ ones are right for the usual arguments only. */
#ifndef GPU_PLAIN_H
#define GPU_PLAIN_H

#include "map_words.h"

#define PLAIN_FRACTION_BITS (sizeof(real) == 4 ? 23 : 52)
#define PLAIN_ROUNDER ((real)((map_bits)3 << (PLAIN_FRACTION_BITS - 1)))
#define PLAIN_LOG2_SLOPE REAL(2.8853900817779268) /* 2 / ln 2 */

#if REAL_IS_DOUBLE
#define PLAIN_LOG2_SLOPE_REST 4.0710547481862066e-17
#define PLAIN_LOG2_FIT                                                                             \
    0.18880213866521517, 0.19142773772579882, 0.22197652442853488, 0.26230786391134053,            \
        0.32059890042182215, 0.4121985831021106, 0.5770780163555981, 0.9617966939259756
#define PLAIN_EXP2_FIT GPU_EXP2_FIT_F64
#else
#define PLAIN_LOG2_SLOPE_REST 3.85192598e-8f
#define PLAIN_LOG2_FIT 0.336589149f, 0.411901215f, 0.577079775f, 0.961796692f
#define PLAIN_EXP2_FIT                                                                             \
    0.00015453362f, 0.00133910932f, 0.00961808218f, 0.0555035668f, 0.240226508f, 0.693147188f, 1.0f
#endif

/* For x within a float's normal range. */
GPU_FUNCTION real inverse_of(real x)
{
    const real guess = gpu_quick_inverse((float)x), error = gpu_fma(-x, guess, REAL(1.0));
    return REAL_IS_DOUBLE ? gpu_fma(guess, gpu_fma(error, error, error), guess) : guess;
}

/* Whether 2^-125 <= x < 2^125, by the highest word alone. */
GPU_FUNCTION int is_moderate(real x)
{
    const int shift = 8 * sizeof(real) - 32;
    const uint32_t least = (uint32_t)(map_to_bits(REAL(0x1p-125)) >> shift);
    const uint32_t limit = (uint32_t)(map_to_bits(REAL(0x1p125)) >> shift);
    return (uint32_t)(map_to_bits(x) >> shift) - least < limit - least;
}

/* x is (1 + excess) 2^exponent, with the first factor between the roots of 1/2 and 2. */
typedef struct plain_parts {
    real exponent, excess;
    real scale; /* 2^-exponent */
} plain_parts;

GPU_FUNCTION plain_parts parts_of(real x)
{
    const int shift = 8 * sizeof(real) - 32, place = PLAIN_FRACTION_BITS - shift;
    const int32_t exponent = (int32_t)((uint32_t)(map_to_bits(x) >> shift) -
                                       (uint32_t)(map_to_bits(REAL(0.70710678)) >> shift)) >>
                             place;
    const map_bits field = (map_bits)exponent << PLAIN_FRACTION_BITS;
    const plain_parts parts = {(real)exponent, map_from_bits(map_to_bits(x) - field) - 1,
                               map_from_bits(map_to_bits(REAL(1.0)) - field)};
    return parts;
}

/* With s = f / (2 + f), log2(1 + f) is PLAIN_LOG2_SLOPE s and this. */
GPU_FUNCTION real log2_tail(real s)
{
    const real fit[] = {PLAIN_LOG2_FIT};
    return s * (s * s) * polynomial(s * s, fit, sizeof fit / sizeof *fit);
}

/* x to the power y, and its binary logarithm, for a moderate x. The logarithm is carried in two
 * parts. The power is right if that is between -125 and 125. */
GPU_FUNCTION real plain_power(real x, real y, real *out_logarithm)
{
    const plain_parts parts = parts_of(x);
    const real inverse = inverse_of(parts.excess + 2), s = parts.excess * inverse;
    const real s_rest = inverse * gpu_fma(-s, parts.excess, gpu_fma(s, REAL(-2.0), parts.excess));
    const real lead = gpu_fma(s, PLAIN_LOG2_SLOPE, parts.exponent);
    real rest = gpu_fma(s, PLAIN_LOG2_SLOPE, parts.exponent - lead);
    rest = gpu_fma(s_rest, gpu_fma(s * s, PLAIN_LOG2_SLOPE, PLAIN_LOG2_SLOPE), rest);
    rest = gpu_fma(s, PLAIN_LOG2_SLOPE_REST, rest);
    const real tail = log2_tail(s), high = lead + tail, low = (lead - high + tail) + rest;

    const real fit[] = {PLAIN_EXP2_FIT};
    const real rounded = gpu_fma(high, y, PLAIN_ROUNDER), whole = rounded - PLAIN_ROUNDER;
    const real fraction = gpu_fma(low, y, gpu_fma(high, y, -whole));
    *out_logarithm = whole;
    return map_from_bits(map_to_bits(polynomial(fraction, fit, sizeof fit / sizeof *fit)) +
                         (map_to_bits(rounded) << PLAIN_FRACTION_BITS));
}

/* Gives the power, and whether that is right. */
GPU_FUNCTION int try_power(real x, real y, real *out_power)
{
    real logarithm;
    const real plain = plain_power(gpu_abs(x), y, &logarithm), size = x == 0 ? 0 : plain;
    const real rest = gpu_abs(gpu_fma(gpu_rint(y * REAL(0.5)), REAL(-2.0), y));
    *out_power = rest == 1 ? gpu_copysign(size, x) : size;
    const int is_real = (x > 0) | (rest == 0) | (rest == 1);
    return x == 0 ? y > 0 : is_real & is_moderate(gpu_abs(x)) & (gpu_abs(logarithm) < 125);
}

GPU_LONG_FUNCTION real any_power(real x, real y)
{
    real power;
    return try_power(x, y, &power) ? power : gpu_pow(x, y);
}

#if REAL_IS_DOUBLE
/* The logarithm of a moderate x + rest, where `rest` is what rounding x has lost. */
GPU_FUNCTION real plain_log(real x, real rest)
{
    const plain_parts parts = parts_of(x);
    const real excess = rest == 0 ? parts.excess : gpu_fma(rest, parts.scale, parts.excess);
    const real twice = excess * inverse_of(gpu_fma(excess, 0.5, 1.0));
    return gpu_fma(parts.exponent + log2_tail(0.5 * twice), 0.6931471805599453, twice);
}

GPU_FUNCTION real plain_log1p(real x)
{
    return gpu_copysign(plain_log(x + 1, x - (x + 1 - 1)), x);
}

GPU_LONG_FUNCTION real any_log(real x)
{
    return is_moderate(x) ? plain_log(x, 0) : gpu_log(x);
}

GPU_LONG_FUNCTION real any_log1p(real x)
{
    return is_moderate(x + 1) ? plain_log1p(x) : gpu_log1p(x);
}

GPU_FUNCTION real straight_tanh(real x)
{
    const real excess = gpu_expm1(gpu_abs(x) > 20 ? 40 : 2 * gpu_abs(x));
    const real inverse = inverse_of(excess + 2), guess = excess * inverse;
    return gpu_copysign(gpu_fma(gpu_fma(-guess, excess + 2, excess), inverse, guess), x);
}

/* The inverse sine of |x|, or above 1/2 that of sqrt((1 - |x|) / 2). */
GPU_FUNCTION real small_angle(real x)
{
    const real fit[] = {0.028169218060881414,  -0.010749050339697808, 0.01603551434914882,
                        0.0078029494773533175, 0.011875494382636922,  0.013929652902326633,
                        0.017355259955786323,  0.02237204763174451,   0.03038194736709848,
                        0.044642857103423646,  0.07500000000020764,   0.1666666666666665};
    const real size = gpu_abs(x), half_rest = gpu_fma(size, -0.5, 0.5), root = gpu_sqrt(half_rest);
    const real small = size > 0.5 ? root : size, square = size > 0.5 ? half_rest : size * size;
    return gpu_fma(small * square, polynomial(square, fit, 12), small);
}

GPU_FUNCTION real straight_asin(real x)
{
    const real angle = small_angle(x);
    return gpu_copysign(gpu_abs(x) > 0.5 ? gpu_fma(angle, -2.0, 1.5707963267948966) : angle, x);
}

GPU_FUNCTION real straight_acos(real x)
{
    const real angle = gpu_copysign(small_angle(x), x);
    const real far = gpu_fma(angle, 2.0, x < 0 ? 3.141592653589793 : 0.0);
    return gpu_abs(x) > 0.5 ? far : 1.5707963267948966 - angle;
}
#endif

/* Gives a formula's value, and whether that is right. Rows that have no plain form never are. */
GPU_FUNCTION int try_plain(uint32_t row, real x, real y, real *out_value)
{
#if REAL_IS_DOUBLE
    if (row == ROW_LOG || row == ROW_LOG1P) {
        *out_value = row == ROW_LOG ? plain_log(x, 0) : plain_log1p(x);
        return is_moderate(row == ROW_LOG ? x : x + 1);
    }
#endif
    return row == ROW_POW && try_power(x, y, out_value);
}

GPU_FUNCTION int take_shortcut(uint32_t row, int count, const real *x, const real *y, real *results)
{
    int is_right = 1;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        is_right &= try_plain(row, x[i], y[i], &results[i]);
    return is_right;
}

#endif
