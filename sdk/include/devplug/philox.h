/* How the random operators turn a seed and an offset into numbers. Every step is exactly specified,
 * so a kernel that repeats them gives the same bits. Written for clarity, not for speed. */
#ifndef DEVPLUG_PHILOX_H
#define DEVPLUG_PHILOX_H

#include <devplug/numeric.h>

#include <math.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DP_PHILOX_ROUNDS 10
#define DP_PHILOX_MULTIPLIER_0 0xd2511f53U
#define DP_PHILOX_MULTIPLIER_1 0xcd9e8d57U
#define DP_PHILOX_KEY_STEP_0 0x9e3779b9U
#define DP_PHILOX_KEY_STEP_1 0xbb67ae85U

/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011): turns a counter into four random words,
 * in place. The low half of `key` is the key's first word. */
static inline void dp_philox(uint64_t key, uint32_t words[4])
{
    for (uint32_t round = 0; round < DP_PHILOX_ROUNDS; round++) {
        const uint64_t first = (uint64_t)DP_PHILOX_MULTIPLIER_0 * words[0];
        const uint64_t second = (uint64_t)DP_PHILOX_MULTIPLIER_1 * words[2];
        words[0] =
            (uint32_t)(second >> 32) ^ words[1] ^ ((uint32_t)key + round * DP_PHILOX_KEY_STEP_0);
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^
                   ((uint32_t)(key >> 32) + round * DP_PHILOX_KEY_STEP_1);
        words[3] = (uint32_t)first;
    }
}

/* Long word `index` of a call: its words 2·index, as the low half, and 2·index + 1. */
static inline uint64_t dp_philox_long_word(uint64_t seed, uint64_t offset, uint64_t index)
{
    const uint64_t counter = offset + index / 2;
    uint32_t words[4] = {(uint32_t)counter, (uint32_t)(counter >> 32), 0, 0};
    dp_philox(seed, words);
    return (uint64_t)words[index % 2 * 2 + 1] << 32 | words[index % 2 * 2];
}

static inline uint32_t dp_philox_word(uint64_t seed, uint64_t offset, uint64_t index)
{
    return (uint32_t)(dp_philox_long_word(seed, offset, index / 2) >> index % 2 * 32);
}

/* What `uniform` makes of its bounds. Each is exact in f32, unless the dtype is f64. */
typedef struct dp_uniform_range {
    double low;
    double top; /* the value of the dtype that comes before `high` */
    double half_span;
} dp_uniform_range;

static inline dp_uniform_range dp_uniform_range_make(dp_dtype dtype, double low, double high)
{
    dp_uniform_range range = {low, nextafter(high, -HUGE_VAL), 0};
    if (dtype == DP_F32) {
        range.low = (float)low;
        high = (float)high;
        range.top = nextafterf((float)high, -HUGE_VALF);
    } else if (dtype == DP_F16 || dtype == DP_BF16) {
        const uint32_t bits = dp_small_float_encode(dtype, (float)high);
        range.low = dp_small_float_decode(dtype, dp_small_float_encode(dtype, (float)low));
        high = dp_small_float_decode(dtype, bits);
        range.top = dp_small_float_decode(dtype, high > 0 ? bits - 1 : (bits | 0x8000) + 1);
    }
    range.half_span = dtype == DP_F64 ? fma(high, 0.5, range.low * -0.5)
                                      : fmaf((float)high, 0.5F, (float)range.low * -0.5F);
    return range;
}

/* The polynomials of dp_normal_pair, highest power first. They are good to 2^-24: x·LOG(x) is
 * -2·ln(1 + x) from √½ - 1 to √2 - 1, and t·SINE(t²) and COSINE(t²) are those of t·π/2 up to 1. */
#define DP_NORMAL_LOG                                                                              \
    -0.17958869F, 0.28853685F, -0.297674F, 0.33103588F, -0.39926952F, 0.5000517F, -0.66667867F,    \
        0.99999964F, -2.0F
#define DP_NORMAL_SINE 0.00015167853F, -0.0046741576F, 0.07968993F, -0.6459638F, 1.5707964F
#define DP_NORMAL_COSINE 0.0008596899F, -0.020813966F, 0.2536532F, -1.2336988F, 1.0F
#define DP_NORMAL_ROOT_HALF_BITS 0x3f3504f3U
#define DP_NORMAL_LN_4 1.3862944F

static inline float dp_horner(const float *coefficients, size_t count, float x)
{
    float sum = coefficients[0];
    for (size_t i = 1; i < count; i++)
        sum = fmaf(sum, x, coefficients[i]);
    return sum;
}

/* Two standard normal numbers from two words, by Box and Muller's method. Each conversion, product,
 * fused multiply-add and root rounds to the nearest f32, and none meets a subnormal number. */
static inline void dp_normal_pair(uint32_t first, uint32_t second, float out_pair[2])
{
    static const float logarithm[] = {DP_NORMAL_LOG};
    static const float sine[] = {DP_NORMAL_SINE};
    static const float cosine[] = {DP_NORMAL_COSINE};
    float x = (float)(int32_t)(first >> 1 | 1);
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    const uint32_t exponent = (bits - DP_NORMAL_ROOT_HALF_BITS) >> 23;
    bits -= exponent << 23;
    memcpy(&x, &bits, sizeof x);
    x -= 1;
    const float root = sqrtf(fmaf(x, dp_horner(logarithm, DP_COUNT_OF(logarithm), x),
                                  (float)(31 - exponent) * DP_NORMAL_LN_4));
    const float radius = first & 1 ? -root : root;
    const float t = (float)(int32_t)second * 4.656613e-10F;
    out_pair[0] = radius * dp_horner(cosine, DP_COUNT_OF(cosine), t * t);
    out_pair[1] = radius * (t * dp_horner(sine, DP_COUNT_OF(sine), t * t));
}

/* `multinomial` gives the largest of `count` weights this many bits, so that their sum has 63. */
static inline int dp_weight_bits(int64_t count)
{
    return __builtin_clzll((uint64_t)count) - 1;
}

/* Without replacement it scales them anew when their sum has lost this many of those bits. */
#define DP_WEIGHT_SLACK_BITS 8

#ifdef __cplusplus
}
#endif

#endif
