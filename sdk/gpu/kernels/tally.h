/* A thread's running result for integers or f64. It is a gpu_partial, except that:
 *   a place's `extra`       is an ordinal: the number of terms that the thread took before it
 *   an extreme in f64       is a value, not a key
 *   for 1 and 2 bytes       a sum has 32 bits; a key lies at the top of 32 bits, where the bits
 *                           below decide only ties, and for a place they count the ordinal down
 * The last needs a thread to take at most GPU_NARROW_TERMS. */
#ifndef GPU_TALLY_H
#define GPU_TALLY_H

#include "items.h"
#include "reduce_packs.h"

GPU_FUNCTION int is_short(int form)
{
    return bytes_of(form) <= 2;
}

GPU_FUNCTION gpu_partial start_tally(const gpu_reduce_args *args, int how, int form)
{
    if (form == GPU_F64)
        return make_partial(seeks_extreme(how) ? args->filler ^ args->flip : args->start, 0);
    return make_partial(how == GPU_REDUCE_MULTIPLY_INTEGERS, 0);
}

/* 1 in each byte that is not 0. */
GPU_FUNCTION uint32_t truths_in(uint32_t word)
{
    return (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >> 7 & 0x01010101;
}

/* Does to whole words what every element needs. */
GPU_FUNCTION void prepare_group(const gpu_reduce_args *args, int how, int form, gpu_words *packs)
{
    if (how == GPU_REDUCE_ADD_INTEGERS && form == GPU_U8 && args->dtype == GPU_BOOL) {
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            const gpu_words truths = {truths_in(packs[i].x), truths_in(packs[i].y),
                                      truths_in(packs[i].z), truths_in(packs[i].w)};
            packs[i] = truths;
        }
    }
    if (!seeks_extreme(how))
        return;
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++) {
        uint64_t keys[2];
        GPU_UNROLL
        for (int side = 0; side < 2; side++) {
            const uint64_t bits = element_of(8, packs[i], side);
            keys[side] = form == GPU_F64 ? bits ^ args->flip : keys_in(args, bits);
        }
        packs[i] = item_of(8, keys, 2);
    }
}

GPU_FUNCTION uint64_t term_of(int how, int form, gpu_words pack, int place)
{
    const int bytes = bytes_of(form);
    if (seeks_extreme(how) && is_short(form))
        return (uint32_t)element_of(4, pack, place * bytes / 4)
               << (32 - 8 * bytes - place * bytes % 4 * 8);
    const uint64_t bits = element_of(bytes, pack, place);
    if (seeks_extreme(how) || form == GPU_U8 || bytes == 8)
        return bits;
    return (int64_t)(bytes == 1 ? (int8_t)bits : bytes == 2 ? (int16_t)bits : (int32_t)bits);
}

GPU_FUNCTION uint32_t greater_word(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

GPU_FUNCTION uint32_t greatest_short(int how, int form, const uint64_t *terms, int count,
                                     uint32_t ordinal)
{
    const uint32_t top = (uint32_t)element_mask(form) << (32 - 8 * bytes_of(form));
    uint32_t greatest = 0;
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        const uint32_t key = (uint32_t)terms[i];
        greatest =
            greater_word(greatest, how == GPU_REDUCE_PLACE ? (key & top) | (count - 1 - i) : key);
    }
    return how == GPU_REDUCE_PLACE ? greatest + (GPU_NARROW_TERMS - count - ordinal) : greatest;
}

/* Four bytes or two i16 have a product of 32 bits. */
GPU_FUNCTION uint64_t product_of_four(int form, const uint64_t *terms)
{
    if (!is_short(form))
        return (terms[0] * terms[1]) * (terms[2] * terms[3]);
    const uint32_t left = (uint32_t)terms[0] * (uint32_t)terms[1];
    const uint32_t right = (uint32_t)terms[2] * (uint32_t)terms[3];
    if (form == GPU_I16)
        return (int64_t)(int32_t)left * (int32_t)right;
    return form == GPU_I8 ? (int64_t)(int32_t)(left * right) : (int64_t)(left * right);
}

#if GPU_HAS_F64
/* Adds exp(term - base) to `sum`, for up to GPU_GROUP terms that are at most `base`, or NaN. They
 * go through the series together, to share its constants. What would be subnormal counts as 0.
 * A weight's error grows with its logarithm, which matters little beside the base's weight of 1. */
GPU_FUNCTION double add_weights(double sum, const uint64_t *terms, int count, double base)
{
    const double rounder = 6755399441055744.0; /* 1.5 * 2^52 leaves an integer in the low bits */
    double rest[GPU_GROUP], series[GPU_GROUP];
    const double fit[] = {GPU_EXP2_FIT_F64};
    int32_t fields[GPU_GROUP];
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        const double gap = gpu_double_from_bits(terms[i]) - base, x = gap < -800.0 ? -800.0 : gap;
        const double rounded = gpu_fma(x, 1.4426950408889634, rounder);
        rest[i] = gpu_fma(x, 1.4426950408889634, rounder - rounded);
        fields[i] = (int32_t)((uint32_t)gpu_bits_from_double(rounded) + 1023);
        series[i] = fit[0];
    }
    GPU_UNROLL
    for (uint32_t term = 1; term < sizeof fit / sizeof *fit; term++) {
        GPU_UNROLL
        for (int i = 0; i < count; i++)
            series[i] = gpu_fma(series[i], rest[i], fit[term]);
    }
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        const uint64_t field = (uint32_t)(fields[i] > 0 ? fields[i] : 0);
        sum = gpu_fma(series[i], gpu_double_from_bits(field << 52), sum);
    }
    return sum;
}

/* `base` is the greatest of the tally's value and the terms, NaN aside. */
GPU_FUNCTION gpu_partial tally_weights(gpu_partial tally, const uint64_t *terms, int count,
                                       double base)
{
    const double largest = 1.7976931348623157e308;
    double weight = gpu_double_from_bits(tally.extra);
    if (base > largest) {
        GPU_UNROLL
        for (int i = 0; i < count; i++)
            weight += gpu_abs(gpu_double_from_bits(terms[i]));
        return double_partial(largest, weight);
    }
    const uint64_t earlier = tally.value;
    if (base > gpu_double_from_bits(earlier))
        weight *= add_weights(0.0, &earlier, 1, base);
    GPU_UNROLL
    for (int i = 0; i < count; i += GPU_GROUP)
        weight = add_weights(weight, terms + i, GPU_GROUP, base);
    return double_partial(base, weight);
}

GPU_FUNCTION gpu_partial tally_doubles(int how, gpu_partial tally, const uint64_t *terms, int count,
                                       uint32_t ordinal)
{
    double value = gpu_double_from_bits(tally.value);
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        const double term = gpu_double_from_bits(terms[i]);
        /* The first NaN keeps an extreme, but is never the base of a logsumexp. */
        const int wins = seeks_extreme(how) ? !(term <= value) & (value == value) : term > value;
        tally.extra = how == GPU_REDUCE_PLACE && wins ? ordinal + i : (uint64_t)tally.extra;
        value = how == GPU_REDUCE_ADD_F64        ? value + term
                : how == GPU_REDUCE_MULTIPLY_F64 ? value * term
                : wins                           ? term
                                                 : value;
    }
    if (how == GPU_REDUCE_LOGSUMEXP_F64)
        return tally_weights(tally, terms, count, value);
    return make_partial(gpu_bits_from_double(value), tally.extra);
}
#endif

/* Adds whole groups of terms, the first of which has `ordinal`. */
GPU_FUNCTION gpu_partial tally_terms(int how, int form, gpu_partial tally, const uint64_t *terms,
                                     int count, uint32_t ordinal)
{
#if GPU_HAS_F64
    if (form == GPU_F64)
        return tally_doubles(how, tally, terms, count, ordinal);
#endif
    if (seeks_extreme(how) && is_short(form))
        return make_partial(
            greater_word((uint32_t)tally.value, greatest_short(how, form, terms, count, ordinal)),
            0);
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        if (how == GPU_REDUCE_ADD_INTEGERS)
            tally.value = low_bits(is_short(form) ? 32 : 64, tally.value + terms[i]);
        else if (how == GPU_REDUCE_MULTIPLY_INTEGERS && i % 4 == 0)
            tally.value *= product_of_four(form, terms + i);
        else if (seeks_extreme(how) && terms[i] > low_bits(value_bits(how, form), tally.value))
            tally = trimmed(how, form, make_partial(terms[i], ordinal + i));
    }
    return tally;
}

/* The sum of a group of bytes, two at a time. */
GPU_FUNCTION uint32_t sum_of_bytes(int form, const gpu_words *packs)
{
    const uint32_t bias = form == GPU_I8 ? 0x80 : 0;
    uint32_t sums = 0;
    GPU_UNROLL
    for (int i = 0; i < 4 * GPU_GROUP; i++) {
        const uint32_t word = (uint32_t)element_of(4, packs[i / 4], i % 4) ^ bias * 0x01010101;
        sums += (word & 0x00ff00ff) + (word >> 8 & 0x00ff00ff);
    }
    return (sums & 0xffff) + (sums >> 16) - bias * GPU_GROUP * GPU_PACK_BYTES;
}

/* The partial, whose column is still an ordinal. */
GPU_FUNCTION gpu_partial settle_tally(int how, int form, gpu_partial tally)
{
    const uint32_t word = (uint32_t)tally.value;
    if (form == GPU_F64 && seeks_extreme(how))
        return make_partial(key_of(order_of(form), tally.value), tally.extra);
    if (!is_short(form) || how == GPU_REDUCE_MULTIPLY_INTEGERS)
        return tally;
    if (how == GPU_REDUCE_ADD_INTEGERS)
        return make_partial((int64_t)(int32_t)word, 0);
    return make_partial(word >> (32 - 8 * bytes_of(form)), ~word % GPU_NARROW_TERMS);
}

#endif
