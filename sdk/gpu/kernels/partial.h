/* What some terms of a reduction come to, in any dtype, and the share of them that a thread takes.
 */
#ifndef GPU_PARTIAL_H
#define GPU_PARTIAL_H

#include "functions.h"
#include "keys.h"
#include "reduce_args.h"

/* Floats are held as their bits.
 *   a sum or a product   `value`
 *   logsumexp            `value` + log(`extra`), where `value` is finite
 *   an extreme, a place  the greatest key, and the first column that has it
 *   a truth              `value` is not 0 if some term decides it */
typedef struct gpu_partial {
    uint64_t value, extra;
} gpu_partial;

GPU_FUNCTION gpu_partial make_partial(uint64_t value, uint64_t extra)
{
    const gpu_partial partial = {value, extra};
    return partial;
}

GPU_FUNCTION gpu_partial float_partial(float value, float extra)
{
    return make_partial(gpu_bits_from_float(value), gpu_bits_from_float(extra));
}

GPU_FUNCTION float real(uint64_t bits)
{
    return gpu_float_from_bits((uint32_t)bits);
}

GPU_FUNCTION gpu_partial join_floats(int how, gpu_partial a, gpu_partial b)
{
    if (how == GPU_REDUCE_ADD)
        return float_partial(real(a.value) + real(b.value), 0.0f);
    if (how == GPU_REDUCE_MULTIPLY)
        return float_partial(real(a.value) * real(b.value), 0.0f);
    if (how != GPU_REDUCE_LOGSUMEXP)
        return b.value > a.value || (b.value == a.value && b.extra < a.extra) ? b : a;
    const float gap = real(a.value) - real(b.value);
    const gpu_partial high = gap < 0.0f ? b : a, low = gap < 0.0f ? a : b;
    return float_partial(real(high.value),
                         real(high.extra) + real(low.extra) * gpu_exp(-gpu_abs(gap)));
}

/* An infinity goes into the weight, so that no difference of two is ever taken. */
GPU_FUNCTION gpu_partial weigh_float(float x)
{
    const float finite = gpu_min(gpu_max(x, GPU_LOWEST), -GPU_LOWEST);
    return float_partial(finite, x == finite ? 1.0f : x < finite ? 0.0f : x);
}

#if GPU_HAS_F64
GPU_FUNCTION gpu_partial double_partial(double value, double extra)
{
    return make_partial(gpu_bits_from_double(value), gpu_bits_from_double(extra));
}

GPU_FUNCTION gpu_partial join_doubles(int how, gpu_partial a, gpu_partial b)
{
    const double left = gpu_double_from_bits(a.value), right = gpu_double_from_bits(b.value);
    if (how != GPU_REDUCE_LOGSUMEXP_F64)
        return double_partial(how == GPU_REDUCE_ADD_F64 ? left + right : left * right, 0.0);
    const double high = gpu_double_from_bits(left < right ? b.extra : a.extra);
    const double low = gpu_double_from_bits(left < right ? a.extra : b.extra);
    return double_partial(gpu_max(left, right), high + low * gpu_exp(-gpu_abs(left - right)));
}

GPU_FUNCTION gpu_partial weigh_double(double x)
{
    const double finite = gpu_min(gpu_max(x, -1.7976931348623157e308), 1.7976931348623157e308);
    return double_partial(finite, x == finite ? 1.0 : x < finite ? 0.0 : x);
}
#endif

GPU_FUNCTION gpu_partial join(int how, gpu_partial a, gpu_partial b)
{
#if GPU_HAS_F64
    if (how >= GPU_REDUCE_ADD_F64)
        return join_doubles(how, a, b);
#endif
    if (how == GPU_REDUCE_TRUTH)
        return make_partial(a.value | b.value, 0);
    if (how == GPU_REDUCE_ADD_INTEGERS)
        return make_partial(a.value + b.value, 0);
    if (how == GPU_REDUCE_MULTIPLY_INTEGERS)
        return make_partial(a.value * b.value, 0);
    return join_floats(how, a, b);
}

GPU_FUNCTION int seeks_extreme(int how)
{
    return how == GPU_REDUCE_EXTREME || how == GPU_REDUCE_PLACE;
}

/* Of one element, for all but a truth. `flip` is as wide as the element. */
GPU_FUNCTION gpu_partial partial_of(int how, uint32_t dtype, gpu_order order, uint64_t flip,
                                    uint64_t bits, uint64_t column)
{
#if GPU_HAS_F64
    if (how >= GPU_REDUCE_ADD_F64)
        return how == GPU_REDUCE_LOGSUMEXP_F64 ? weigh_double(gpu_double_from_bits(bits))
                                               : make_partial(bits, 0);
#endif
    if (how >= GPU_REDUCE_ADD_INTEGERS)
        return make_partial(integer_from(dtype, order, bits), 0);
    if (seeks_extreme(how))
        return make_partial(key_of(order, bits ^ flip), column);
    return how == GPU_REDUCE_LOGSUMEXP ? weigh_float(float_from(dtype, bits))
                                       : float_partial(float_from(dtype, bits), 0.0f);
}

/* The result of a sum, a product or a logsumexp in f32. */
GPU_FUNCTION float float_result(const gpu_reduce_args *args, int how, float value, float extra)
{
    if (how == GPU_REDUCE_LOGSUMEXP)
        return value + gpu_log(extra);
    return args->divisor == 1 ? value : value / (float)args->divisor;
}

/* The result of a truth, or of a sum, a product or a logsumexp in 64 bits. */
GPU_FUNCTION uint64_t wide_result(const gpu_reduce_args *args, int how, gpu_partial partial)
{
#if GPU_HAS_F64
    const double value = gpu_double_from_bits(partial.value);
    if (how == GPU_REDUCE_LOGSUMEXP_F64)
        return gpu_bits_from_double(value + gpu_log(gpu_double_from_bits(partial.extra)));
    if (how == GPU_REDUCE_ADD_F64 && args->divisor != 1)
        return gpu_bits_from_double(value / (double)args->divisor);
#endif
    return how == GPU_REDUCE_TRUTH ? !partial.value != !args->flip : partial.value;
}

GPU_FUNCTION void deliver(const gpu_reduce_args *args, int how, int form, int64_t row, int64_t part,
                          gpu_partial partial)
{
    const uint64_t address = row_of(&args->space, &args->out, row).address;
    const uint32_t dtype = form == GPU_ANY ? args->dtype : form;
    if (args->writes_partials) {
        const gpu_words words = {(uint32_t)partial.value, (uint32_t)(partial.value >> 32),
                                 (uint32_t)partial.extra, (uint32_t)(partial.extra >> 32)};
        gpu_write(address + part * GPU_PARTIAL_BYTES, words);
    } else if (how == GPU_REDUCE_PLACE) {
        GPU_AT(uint64_t, address) = partial.extra;
    } else if (how == GPU_REDUCE_EXTREME) {
        write_bits(bytes_of(dtype), address,
                   bits_of_key(order_of(dtype), partial.value) ^ args->flip);
    } else if (how >= GPU_REDUCE_TRUTH) {
        write_bits(how == GPU_REDUCE_TRUTH ? bytes_of(args->out.dtype) : 8, address,
                   wide_result(args, how, partial));
    } else {
        write_float(dtype, address,
                    float_result(args, how, real(partial.value), real(partial.extra)));
    }
}

/* A thread is one of the `size` members of the team that takes `length` columns from `begin` on. */
typedef struct gpu_share {
    int64_t first_row; /* of the block */
    int64_t row;       /* the first of `width` */
    int64_t part, begin;
    uint32_t length; /* 0 past the last row */
    uint32_t member, size, teams;
} gpu_share;

GPU_FUNCTION gpu_share take_share(const gpu_reduce_args *args, int across, int width)
{
    const gpu_space *space = &args->space;
    gpu_share share;
    share.size = 1u << space->team_shift;
    share.teams = GPU_BLOCK >> space->team_shift;
    const uint32_t team =
        across ? gpu_thread() & (share.teams - 1) : gpu_thread() >> space->team_shift;
    share.member =
        across ? (gpu_thread() << space->team_shift) / GPU_BLOCK : gpu_thread() & (share.size - 1);
    share.part = wide_quotient(block_index(space), &args->by_groups);
    share.first_row = (block_index(space) - share.part * args->groups) * share.teams * width;
    share.row = share.first_row + team * width;
    share.begin = share.part * args->part_length;
    share.length =
        share.row < space->rows ? smaller(args->part_length, space->columns - share.begin) : 0;
    return share;
}

/* Of a share without gaps: the elements before its first aligned pack, and its whole packs. */
typedef struct gpu_body {
    uint32_t head, packs;
} gpu_body;

GPU_FUNCTION gpu_body body_of(uint64_t address, uint32_t length, uint32_t bytes)
{
    gpu_body body;
    body.head = (uint32_t)smaller((0 - (uint32_t)address) % GPU_PACK_BYTES / bytes, length);
    body.packs = (length - body.head) / (GPU_PACK_BYTES / bytes);
    return body;
}

#endif
