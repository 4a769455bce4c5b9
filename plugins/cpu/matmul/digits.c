/* Bytes multiply four times as fast as floats and need next to no decoding, which leaves memory to
 * bound one row. The digits hold the 20 bits from a chunk's largest number down, so a 16-bit number
 * has a remainder only if it is far smaller than that one. Those few are multiplied as floats.
 *
 * The instructions want one side unsigned, so the weights are made positive, and the sums start
 * from what that adds. A digit has 7 bits, so that two products fit 16. */
#include "matmul/digits.h"
#include "vector/dots.h"
#include "vector/greatest.h"
#include "vector/integers.h"

enum {
    DIGIT_BITS = 7,
    HELD_BITS = DIGITS * DIGIT_BITS - 1,
    /* The sums of so many steps of 4 bits fit 16. */
    NARROW_STEPS = 8,
    PANEL_VECTORS = PANEL / LANES,
    TILE_VECTORS = LANES == 16 ? 4 : PANEL_VECTORS
};

bool PER_ISA(cpu_suits_digits)(const cpu_device *device, const cpu_matmul_shape *shape)
{
    if (LANES == 4) /* without instructions for bytes */
        return false;
    const bool tiles = device->multiply_tiles && shape->dtype == DP_BF16;
    const int64_t most_rows = tiles || !has_vnni() ? 4 : 16;
    return shape->dtype != DP_F32 && shape->group % PAIR_DEPTH == 0 && shape->rows <= most_rows;
}

/* The biased exponent of the unit. */
static int32_t choose_unit(const float *a, int64_t length)
{
    vint magnitudes = {0};
    for (int64_t k = 0; k < length; k += LANES)
        magnitudes = vgreater(magnitudes, (vint)vabs(vload(a + k)));
    return (int32_t)cpu_max(cpu_min(vgreatest(magnitudes)[0] >> 23, 254) - (HELD_BITS - 1), 1);
}

/* A word's low nibbles are its even k, and its high ones the odd k. */
INLINE vint in_order_of_nibbles(vint value)
{
#if defined(CPU_BUILD_AVX512)
    return __builtin_shufflevector(value, value, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13,
                                   15);
#elif defined(CPU_BUILD_AVX2)
    return __builtin_shufflevector(value, value, 0, 2, 4, 6, 1, 3, 5, 7);
#else
    return value;
#endif
}

static void split_chunk(int bits, cpu_digits *target, float *a, int64_t length)
{
    const int32_t exponent = choose_unit(a, length), half = 1 << (DIGIT_BITS - 1);
    const vfloat unit = (vfloat)((vint){0} + (exponent << 23));
    const vfloat inverse = (vfloat)((vint){0} + ((254 - exponent) << 23));
    const float limit = (1 << HELD_BITS) - 1;
    vint sum = {0}, high_sum = {0};
    memset(target->remainders, 0, sizeof target->remainders);
    for (int64_t k = 0; k < length; k += LANES) {
        vint whole = truncate_within(vload(a + k) * inverse, -limit, limit);
        const vfloat remainder = vload(a + k) - __builtin_convertvector(whole, vfloat) * unit;
        vstore(a + k, remainder);
        target->remainders[k / 32] |= vbits(remainder != 0) << k % 32;
        sum += whole;
        whole = bits == 4 ? in_order_of_nibbles(whole) : whole;
        UNROLLED
        for (int digit = 0; digit < DIGITS; digit++) {
            const vint higher = digit < DIGITS - 1 ? (whole + half) >> DIGIT_BITS : (vint){0};
            const vbyte bytes = vlow_bytes(whole - higher * (1 << DIGIT_BITS));
            memcpy(target->digits[digit] + k, &bytes, sizeof bytes);
            high_sum += digit == DIGITS - 1 ? whole : (vint){0};
            whole = higher;
        }
    }
    target->high_sum = (int32_t)sum_of_words((vuint)high_sum);
    target->low_sum = (int32_t)sum_of_words((vuint)(sum - high_sum * (1 << 2 * DIGIT_BITS)));
    target->unit = unit[0];
}

void PER_ISA(cpu_split_rows)(const cpu_strip *strip, float *a, int64_t depth)
{
    const int64_t chunk = cpu_digit_chunk(strip->group), padded = cpu_round_up(depth, PAIR_DEPTH);
    cpu_digits *target = strip->digits;
    for (int64_t k = 0; k < depth; k += chunk)
        for (int64_t row = 0; row < strip->rows; row++)
            split_chunk(strip->bits, target++, a + row * strip->a_row + k,
                        cpu_min(padded - k, chunk));
}

/* One chunk of one row, and some vectors of columns. */
typedef struct {
    bool vnni; /* this and the next two are constants */
    int bits, vectors;
    int64_t column, row, k, first_step, steps;
    const cpu_digits *x;
} tile;

INLINE bool is_narrow(tile of)
{
    return !of.vnni && of.bits == 4;
}

INLINE vuint add_digits(tile of, vuint sum, vuint weights, const int8_t *digits)
{
    uint32_t word;
    memcpy(&word, digits, sizeof word);
    if (of.vnni)
        return add_products(true, sum, weights, (vuint){0} + word);
    const vhalves pairs = multiply_byte_pairs(weights, (vuint){0} + word);
    return is_narrow(of) ? (vuint)((vhalves)sum + pairs)
                         : sum + multiply_halves((vuint)pairs, (vuint){0} + 0x10001);
}

INLINE void add_step(tile of, const cpu_strip *strip, int64_t step,
                     vuint sums[TILE_VECTORS][DIGITS])
{
    const int64_t first = of.column / PANEL, per_byte = 8 / of.bits;
    UNROLLED
    for (int64_t vector = 0; vector < of.vectors; vector++) {
        const vuint words = load_words(strip, of.first_step + step, first * PANEL + vector * LANES);
        const vuint positive = words ^ (of.bits == 4 ? 0x88888888 : 0x80808080);
        if (vector % PANEL_VECTORS == 0)
            fetch_words(&strip->ahead, of.first_step + step, first + vector / PANEL_VECTORS);
        UNROLLED
        for (int64_t half = 0; half < per_byte; half++) {
            const vuint weights = of.bits == 4 ? positive >> 4 * half & 0x0f0f0f0f : positive;
            UNROLLED
            for (int digit = 0; digit < DIGITS; digit++)
                sums[vector][digit] =
                    add_digits(of, sums[vector][digit], weights,
                               of.x->digits[digit] + 4 * (step * per_byte + half));
        }
    }
}

INLINE vuint weighed(tile of, vuint sum, uint32_t factor)
{
    return is_narrow(of) ? multiply_halves(sum, (vuint){0} + factor * 0x10001) : sum * factor;
}

INLINE void sum_digits(tile of, const cpu_strip *strip, vfloat totals[TILE_VECTORS])
{
    const int32_t offset = 1 << (of.bits - 1);
    vuint low[TILE_VECTORS] = {0}, high[TILE_VECTORS] = {0};
    int64_t step = 0;
    do {
        const int64_t end = is_narrow(of) ? cpu_min(step + NARROW_STEPS, of.steps) : of.steps;
        vuint sums[TILE_VECTORS][DIGITS] = {0};
        do
            add_step(of, strip, step, sums);
        while (++step < end);
        UNROLLED
        for (int i = 0; i < of.vectors; i++) {
            low[i] += weighed(of, sums[i][0], 1) + weighed(of, sums[i][1], 1 << DIGIT_BITS);
            high[i] += weighed(of, sums[i][2], 1);
        }
    } while (is_narrow(of) && step < of.steps);
    UNROLLED
    for (int i = 0; i < of.vectors; i++)
        totals[i] = vfma(__builtin_convertvector((vint)high[i] - offset * of.x->high_sum, vfloat),
                         vsplat(1 << 2 * DIGIT_BITS),
                         __builtin_convertvector((vint)low[i] - offset * of.x->low_sum, vfloat)) *
                    of.x->unit;
}

INLINE void add_remainders(tile of, const cpu_strip *strip, vfloat totals[TILE_VECTORS])
{
    const float *a = (const float *)strip->a + of.row * strip->a_row;
    for (int64_t word = 0; word < MOST_CHUNK / 32; word++) {
        for (uint32_t left = of.x->remainders[word]; left; left &= left - 1) {
            const int64_t k = of.k + 32 * word + __builtin_ctz(left), bit = k * of.bits;
            UNROLLED
            for (int64_t i = 0; i < of.vectors; i++) {
                const vuint words = load_words(strip, bit >> 5, of.column + i * LANES);
                const vint weight = (vint)(words << (int)(32 - of.bits - (bit & 31)));
                totals[i] = vfma(__builtin_convertvector(weight >> (32 - of.bits), vfloat),
                                 vsplat(a[k]), totals[i]);
            }
        }
    }
}

INLINE void multiply_rows(tile of, const cpu_strip *strip, int64_t group)
{
    float scales[TILE_VECTORS * LANES];
    read_scales(scales, &strip->scale, group, of.column, of.vectors / PANEL_VECTORS);
    for (; of.row < strip->rows; of.row++, of.x++) {
        vfloat totals[TILE_VECTORS];
        sum_digits(of, strip, totals);
        add_remainders(of, strip, totals);
        float *c = strip->c + of.row * strip->c_row + of.column;
        UNROLLED
        for (int64_t i = 0; i < of.vectors; i++, c += LANES)
            vstore(c, vfma(totals[i], vload(scales + i * LANES), vload(c)));
    }
}

INLINE void multiply(bool vnni, int bits, const cpu_strip strip)
{
    const int64_t chunk = cpu_digit_chunk(strip.group);
    tile of = {vnni, bits, .x = strip.digits};
    for (int64_t group = 0; of.k < strip.depth; of.k += chunk, of.x += strip.rows) {
        group += of.k >= strip.lead + group * strip.group;
        of.first_step = of.k * bits / 32;
        of.steps = cpu_divide_up(cpu_min(strip.depth - of.k, chunk) * bits, 32);
        of.column = 0;
        of.vectors = TILE_VECTORS;
        for (; of.column + of.vectors * LANES <= strip.panels * PANEL;
             of.column += of.vectors * LANES)
            multiply_rows(of, &strip, group);
        of.vectors = PANEL_VECTORS;
        for (; of.vectors < TILE_VECTORS && of.column < strip.panels * PANEL; of.column += PANEL)
            multiply_rows(of, &strip, group);
    }
}

void PER_ISA(cpu_multiply_strip_digits)(const cpu_strip *strip)
{
    if (has_vnni() && strip->bits == 4)
        multiply(true, 4, *strip);
    else if (has_vnni())
        multiply(true, 8, *strip);
    else if (strip->bits == 4)
        multiply(false, 4, *strip);
    else
        multiply(false, 8, *strip);
}
