/* cast. There is an entry point for each pair of element sizes, in which the wider side moves packs
 * and the narrower one as many elements, so that both are coalesced. The dtypes are chosen once for
 * 16 elements. One more entry point takes single elements at any strides. */
#include "f8.h"
#include "items.h"

#define MOST_ELEMENTS 16

/* Sets each of `count` elements of an array to an expression in `i`. */
#define SET_EACH(array, expression)                                                                \
    do {                                                                                           \
        GPU_UNROLL                                                                                 \
        for (int i = 0; i < count; i++)                                                            \
            (array)[i] = (expression);                                                             \
    } while (0)

/* `bytes` is the size of `dtype`. Where it is a constant, it rules out the dtypes of other sizes.
 */
GPU_FUNCTION int is(uint32_t dtype, int bytes, uint32_t candidate)
{
    return bytes == bytes_of(candidate) && dtype == candidate;
}

GPU_FUNCTION int32_t limited(int32_t value, int32_t low, int32_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

GPU_FUNCTION int32_t lowest_of(uint32_t dtype, int bytes)
{
    return bytes == 2 ? -32768 : dtype == GPU_I8 ? -128 : 0;
}

GPU_FUNCTION int32_t highest_of(uint32_t dtype, int bytes)
{
    return bytes == 2 ? 32767 : dtype == GPU_I8 ? 127 : 255;
}

GPU_FUNCTION int32_t saturated(int64_t value)
{
    return value == (int32_t)value ? (int32_t)value : (int32_t)(value >> 63) ^ 0x7fffffff;
}

/* An i64 saturates. */
GPU_FUNCTION void read_integers(uint32_t from, int bytes, int count, const uint64_t *bits,
                                int32_t *integers)
{
    if (bytes == 8)
        SET_EACH(integers, saturated((int64_t)bits[i]));
    else if (bytes == 2)
        SET_EACH(integers, (int16_t)bits[i]);
    else if (is(from, bytes, GPU_I8))
        SET_EACH(integers, (int8_t)bits[i]);
    else if (is(from, bytes, GPU_BOOL))
        SET_EACH(integers, (uint32_t)bits[i] != 0);
    else
        SET_EACH(integers, (int32_t)bits[i]);
}

GPU_FUNCTION void write_integers(uint32_t to, int bytes, int count, const int32_t *integers,
                                 uint64_t *bits)
{
    if (bytes >= 4)
        SET_EACH(bits, (uint64_t)(int64_t)integers[i]);
    else if (is(to, bytes, GPU_BOOL))
        SET_EACH(bits, integers[i] != 0);
    else
        SET_EACH(bits, (uint32_t)limited(integers[i], lowest_of(to, bytes), highest_of(to, bytes)));
}

/* Of the two floats around an inexact integer, the odd one: see round_to_odd. */
GPU_FUNCTION float odd_float_of(int64_t value)
{
    const uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    const uint64_t dropped = (bit(40) - 1) >> smaller(gpu_leading_zeros(magnitude | 1), 40);
    const float size = (float)((magnitude | ((magnitude & dropped) + dropped)) & ~dropped);
    return value < 0 ? -size : size;
}

/* The same, but at 16 bits or more, which is odd enough for every float narrower than f32. */
GPU_FUNCTION float odd_float_of_i32(int32_t value)
{
    const int exact = (uint32_t)value + (1u << 24) < 1u << 25;
    return (float)(exact ? value : (value | ((value & 0xff) + 0xff)) & ~0xff);
}

/* Exact, except from i32, i64 and f64. Those round to odd if they will be rounded again. For an
 * integer that means to bf16, since one that f32 cannot hold overflows f16 and fp8 either way. */
GPU_FUNCTION void read_floats(uint32_t from, int bytes, uint32_t to, int to_bytes, int count,
                              const uint64_t *bits, float *values)
{
    int32_t integers[MOST_ELEMENTS];
    if (is(from, bytes, GPU_F32)) {
        SET_EACH(values, gpu_float_from_bits((uint32_t)bits[i]));
    } else if (is(from, bytes, GPU_BF16)) {
        SET_EACH(values, gpu_float_from_bits((uint32_t)bits[i] << 16));
    } else if (is(from, bytes, GPU_F16)) {
        SET_EACH(values, gpu_float_from_f16((uint16_t)bits[i]));
    } else if (is(from, bytes, GPU_F8E5M2)) {
        SET_EACH(values, gpu_float_from_f16((uint16_t)(bits[i] << 8)));
    } else if (is(from, bytes, GPU_F8E4M3)) {
        SET_EACH(values, from_e4m3((uint32_t)bits[i]));
#if GPU_HAS_F64
    } else if (is(from, bytes, GPU_F64)) {
        SET_EACH(values, to_bytes < 4 ? round_to_odd(gpu_double_from_bits(bits[i]))
                                      : (float)gpu_double_from_bits(bits[i]));
#endif
    } else if (bytes == 8 && is(to, to_bytes, GPU_BF16)) {
        SET_EACH(values, odd_float_of((int64_t)bits[i]));
    } else if (bytes == 8) {
        SET_EACH(values, (float)(int64_t)bits[i]);
    } else if (bytes == 4 && is(to, to_bytes, GPU_BF16)) {
        SET_EACH(values, odd_float_of_i32((int32_t)bits[i]));
    } else {
        read_integers(from, bytes, count, bits, integers);
        SET_EACH(values, (float)integers[i]);
    }
}

GPU_FUNCTION void write_pairs(uint32_t dtype, int count, const float *values, uint64_t *bits)
{
    GPU_UNROLL
    for (int i = 0; i < count; i += 2) {
        const uint32_t pair = float_pair(dtype, values[i], values[i + 1]);
        bits[i] = pair;
        bits[i + 1] = pair >> 8 * bytes_of(dtype);
    }
}

/* `value`, a float or a double, as the integer `type`, whose lowest value is -`bound`. */
#define TRUNCATED(type, value, bound, highest)                                                     \
    ((value) >= (bound) ? (type)(highest) : (value) != (value) ? 0 : (type)gpu_max(value, -(bound)))

GPU_FUNCTION int32_t truncated_within(float value, int32_t low, int32_t high)
{
    return value != value ? 0 : (int32_t)gpu_min(gpu_max(value, (float)low), (float)high);
}

GPU_FUNCTION void write_floats(uint32_t to, int bytes, int count, const float *values,
                               uint64_t *bits)
{
    if (is(to, bytes, GPU_F32))
        SET_EACH(bits, gpu_bits_from_float(values[i]));
    else if (is(to, bytes, GPU_BF16))
        write_pairs(GPU_BF16, count, values, bits);
    else if (is(to, bytes, GPU_F16))
        write_pairs(GPU_F16, count, values, bits);
    else if (is(to, bytes, GPU_F8E4M3))
        write_pairs(GPU_F8E4M3, count, values, bits);
    else if (is(to, bytes, GPU_F8E5M2))
        write_pairs(GPU_F8E5M2, count, values, bits);
    else if (is(to, bytes, GPU_BOOL))
        SET_EACH(bits, values[i] != 0.0f);
#if GPU_HAS_F64
    else if (is(to, bytes, GPU_F64))
        SET_EACH(bits, gpu_bits_from_double((double)values[i]));
#endif
    else if (bytes == 8)
        SET_EACH(bits, TRUNCATED(int64_t, values[i], 0x1p63f, bit(63) - 1));
    else if (bytes == 4)
        SET_EACH(bits, (uint32_t)TRUNCATED(int32_t, values[i], 0x1p31f, 0x7fffffff));
    else
        SET_EACH(bits, (uint32_t)truncated_within(values[i], lowest_of(to, bytes),
                                                  highest_of(to, bytes)));
}

/* The dtypes differ, or are both bool. `count` is even. */
GPU_FUNCTION void convert(uint32_t from, int from_bytes, uint32_t to, int to_bytes, int count,
                          uint64_t *bits)
{
    int32_t integers[MOST_ELEMENTS];
    float values[MOST_ELEMENTS];
    if (is_integer(from) && is_integer(to)) {
        read_integers(from, from_bytes, count, bits, integers);
        write_integers(to, to_bytes, count, integers, bits);
#if GPU_HAS_F64
    } else if (is(to, to_bytes, GPU_F64) && from_bytes == 8) {
        SET_EACH(bits, gpu_bits_from_double((double)(int64_t)bits[i]));
    } else if (is(to, to_bytes, GPU_F64) && is(from, from_bytes, GPU_I32)) {
        SET_EACH(bits, gpu_bits_from_double((double)(int32_t)bits[i]));
    } else if (is(from, from_bytes, GPU_F64) && to_bytes == 8) {
        SET_EACH(bits, TRUNCATED(int64_t, gpu_double_from_bits(bits[i]), 0x1p63, bit(63) - 1));
    } else if (is(from, from_bytes, GPU_F64) && is(to, to_bytes, GPU_I32)) {
        SET_EACH(bits,
                 (uint32_t)TRUNCATED(int32_t, gpu_double_from_bits(bits[i]), 0x1p31, 0x7fffffff));
#endif
    } else {
        read_floats(from, from_bytes, to, to_bytes, count, bits, values);
        write_floats(to, to_bytes, count, values, bits);
    }
}

/* An item is `width` elements. */
GPU_FUNCTION void cast_items(const gpu_runs_args *args, int from_bytes, int to_bytes, int width)
{
    const int together =
        GPU_RUN_ITEMS * width > MOST_ELEMENTS ? MOST_ELEMENTS / width : GPU_RUN_ITEMS;
    const gpu_run run = join_run(args);
    gpu_words items[GPU_RUN_ITEMS];
    read_run(run, from_bytes * width, items);
    GPU_UNROLL
    for (int first = 0; first < GPU_RUN_ITEMS; first += together) {
        uint64_t bits[MOST_ELEMENTS];
        GPU_UNROLL
        for (int i = 0; i < together * width; i++)
            bits[i] = element_of(width == 1 ? 8 : from_bytes, items[first + i / width], i % width);
        convert(args->x.dtype, from_bytes, args->out.dtype, to_bytes, together * width, bits);
        GPU_UNROLL
        for (int i = 0; i < together; i++)
            items[first + i] = item_of(width == 1 ? 8 : to_bytes, bits + i * width, width);
    }
    write_run(run, to_bytes * width, items);
}

/* The digits of `form` are the two sizes. */
GPU_FUNCTION void cast_packs(const gpu_runs_args *args, GPU_SHARED float *shared, int form)
{
    const int wider = form / 10 > form % 10 ? form / 10 : form % 10;
    cast_items(args, form / 10, form % 10, GPU_PACK_BYTES / wider);
}

#define CAST_ENTRIES(from)                                                                         \
    GPU_ENTRY(cast_##from##1_any, cast_packs, gpu_runs_args, 1, 64, from##1)                       \
    GPU_ENTRY(cast_##from##2_any, cast_packs, gpu_runs_args, 1, 64, from##2)                       \
    GPU_ENTRY(cast_##from##4_any, cast_packs, gpu_runs_args, 1, 64, from##4)                       \
    GPU_ENTRY(cast_##from##8_any, cast_packs, gpu_runs_args, 1, 64, from##8)

CAST_ENTRIES(1)
CAST_ENTRIES(2)
CAST_ENTRIES(4)
CAST_ENTRIES(8)

GPU_FUNCTION void cast(const gpu_runs_args *args, GPU_SHARED float *shared, int form)
{
    cast_items(args, bytes_of(args->x.dtype), bytes_of(args->out.dtype), 1);
}
GPU_ANY_ENTRY(cast, gpu_runs_args, 1, 40)
