/* How a thread of an elementwise kernel finds, reads and takes apart its inputs. */
#ifndef GPU_MAP_INPUTS_H
#define GPU_MAP_INPUTS_H

#include "map_args.h"
#include "number.h"

#define MAP_EACH_BYTE 0x01010101u
#define MAP_VALUES (MAP_PACKS * GPU_PACK_BYTES) /* the most elements of a thread */

/* All of it but `form` is known when a kernel is compiled, and `form` too in a formula's own. */
typedef struct map_shape {
    int inputs, width, groups;
    int packed_inputs; /* the later ones are no packs */
    uint32_t form;
} map_shape;

/* Of the number, the pack and the single element of an input, two are 0. */
typedef struct map_work {
    gpu_words packs[3][MAP_PACKS];
    map_bits singles[3][MAP_SINGLES];
    uint64_t addresses[4][MAP_SINGLES];
    int is_live[MAP_SINGLES];
} map_work;

GPU_FUNCTION map_shape shape_of(int inputs, int packed_inputs, uint32_t form)
{
    const int width = packed_inputs ? GPU_PACK_BYTES / bytes_of(MAP_DTYPE) : 1;
    const map_shape shape = {inputs, width, packed_inputs ? MAP_PACKS : MAP_SINGLES, packed_inputs,
                             form};
    return shape;
}

GPU_FUNCTION int is_condition(map_shape shape, int input)
{
    return input == 0 && shape.inputs == 3 && shape.form & FORM_TAKES_BOOL;
}

GPU_FUNCTION void advance(const gpu_formula_args *args, map_shape shape, map_work *work, int group,
                          int axis, uint64_t steps)
{
    GPU_UNROLL
    for (int i = 0; i <= shape.inputs; i++)
        work->addresses[i][group] += steps * args->operands[i].strides[axis];
}

/* Groups past the end take the first group's addresses, so that their reads need no condition. */
GPU_FUNCTION void locate(const gpu_formula_args *args, map_shape shape, map_work *work, int is_wide)
{
    const gpu_space *space = &args->space;
    const uint64_t mask = is_wide ? ~(uint64_t)0 : 0xffffffff;
    const uint64_t first = block_index(space) * (GPU_BLOCK * shape.groups) + gpu_thread();
    uint64_t indices[MAP_SINGLES];
    GPU_UNROLL
    for (int group = 0; group < shape.groups; group++) {
        const uint64_t index = (first + group * GPU_BLOCK) & mask;
        work->is_live[group] = index < (args->groups & mask);
        indices[group] = work->is_live[group] ? index : 0;
        GPU_UNROLL
        for (int i = 0; i <= shape.inputs; i++)
            work->addresses[i][group] = args->operands[i].address;
    }
    GPU_NO_UNROLL
    for (int axis = space->rank - 1; axis > 0; axis--) {
        GPU_UNROLL
        for (int group = 0; group < shape.groups; group++) {
            const uint64_t index = indices[group];
            indices[group] = is_wide ? wide_quotient(index, &space->by_shape[axis])
                                     : narrow_quotient((uint32_t)index, &space->by_shape[axis]);
            advance(args, shape, work, group, axis,
                    (index - indices[group] * space->shape[axis]) & mask);
        }
    }
    GPU_UNROLL
    for (int group = 0; group < shape.groups; group++)
        advance(args, shape, work, group, 0, indices[group] & mask);
}

/* 2, 4, 8 or 16 bytes. */
GPU_FUNCTION gpu_words read_span(int bytes, uint64_t address)
{
    if (bytes == GPU_PACK_BYTES)
        return gpu_read(address);
    const uint64_t bits = read_bits(bytes, address);
    const gpu_words words = {(uint32_t)bits, (uint32_t)(bits >> 32), 0, 0};
    return words;
}

GPU_FUNCTION void fetch_input(const gpu_formula_args *args, map_shape shape, map_work *work,
                              int input, int bytes)
{
    const uint32_t only_kind = shape.width > 1 ? MAP_PACK : MAP_SINGLE;
    const uint32_t kind = shape.inputs == 1 ? only_kind : args->kinds[input];
    const gpu_words nothing = {0, 0, 0, 0};
    GPU_UNROLL
    for (int group = 0; group < shape.groups; group++) {
        const uint64_t address = work->addresses[1 + input][group];
        /* Not one conditional expression, on which nvcc's optimiser never finishes. */
        if (shape.width > 1) {
            work->packs[input][group] = nothing;
            if (input < shape.packed_inputs && kind == MAP_PACK)
                work->packs[input][group] = read_span(bytes * shape.width, address);
        }
        work->singles[input][group] = kind == MAP_SINGLE ? (map_bits)read_bits(bytes, address) : 0;
    }
}

/* A packed kernel has fewer than 2^31 groups. */
GPU_FUNCTION void fetch(const gpu_formula_args *args, map_shape shape, map_work *work)
{
    if (shape.width > 1 || is_narrow(args->groups))
        locate(args, shape, work, 0);
    else
        locate(args, shape, work, 1);
    GPU_UNROLL
    for (int input = 0; input < shape.inputs; input++) {
        if (is_condition(shape, input))
            fetch_input(args, shape, work, input, 1);
        else
            fetch_input(args, shape, work, input, bytes_of(MAP_DTYPE));
    }
}

GPU_FUNCTION uint32_t word_at(gpu_words pack, int index)
{
    return index == 0 ? pack.x : index == 1 ? pack.y : index == 2 ? pack.z : pack.w;
}

/* Element `index` of a pack, from the word that holds it. */
GPU_FUNCTION uint32_t part_of(uint32_t word, int bytes, int index)
{
#ifdef gpu_byte_of
    if (bytes == 1 && (MAP_DTYPE == GPU_U8 || MAP_DTYPE == GPU_BOOL))
        return gpu_byte_of(word, index % 4);
#endif
    return bytes >= 4 ? word : word >> index * bytes % 4 * 8 & ((1u << bytes * 8) - 1);
}

GPU_FUNCTION map_bits element_of(gpu_words pack, int bytes, int index)
{
    if (bytes == 8)
        return (map_bits)(word_at(pack, 2 * index) | (uint64_t)word_at(pack, 2 * index + 1) << 32);
    return part_of(word_at(pack, index * bytes / 4), bytes, index);
}

/* Each byte as 0 or 1. */
GPU_FUNCTION uint32_t truths_of(uint32_t word)
{
    return (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >> 7 & MAP_EACH_BYTE;
}

/* Word `index` of a group of integers of one or two bytes, whichever source they have. */
GPU_FUNCTION uint32_t merged_word(const gpu_formula_args *args, const map_work *work, int input,
                                  int group, int bytes, int index)
{
    const uint32_t repeated = (uint32_t)(args->numbers[input] | work->singles[input][group]);
    return word_at(work->packs[input][group], index) |
           part_of(repeated, bytes, 0) * (bytes == 1 ? MAP_EACH_BYTE : 0x10001u);
}

/* An element's bits as those of the type that formulas take. 0 stays 0. */
GPU_FUNCTION map_bits widened(map_bits bits)
{
    switch (MAP_DTYPE) {
    case GPU_F16:
        return gpu_bits_from_float(gpu_float_from_f16((uint16_t)bits));
    case GPU_BF16:
        return bits << 16;
    case GPU_I8:
        return (map_bits)(int8_t)bits;
    case GPU_I16:
        return (map_bits)(int16_t)bits;
    default:
        return bits;
    }
}

/* The thread's element `index` of an input. Or-ing its three sources costs less than choosing. */
GPU_FUNCTION map_value input_at(const gpu_formula_args *args, map_shape shape, const map_work *work,
                                int input, int index)
{
    if (input >= shape.inputs)
        return 0;
    const int group = index / shape.width, place = index % shape.width;
    const int bytes = is_condition(shape, input) ? 1 : bytes_of(MAP_DTYPE);
    const map_bits single = work->singles[input][group];
    if (shape.width > 1 && bytes <= (is_integer(MAP_DTYPE) ? 2 : 1)) {
        const int at = place * bytes / 4;
        const uint32_t word = shape.inputs > 1 ? merged_word(args, work, input, group, bytes, at)
                                               : word_at(work->packs[input][group], at);
        if (is_condition(shape, input))
            return part_of(word, 1, place) != 0;
        return map_from_bits(
            widened(part_of(MAP_DTYPE == GPU_BOOL ? truths_of(word) : word, bytes, place)));
    }
    map_bits bits = shape.inputs > 1 ? (map_bits)args->numbers[input] : 0;
    if (MAP_DTYPE == GPU_BOOL || is_condition(shape, input))
        return (bits | single) != 0;
    bits |= widened(single);
    if (shape.width > 1)
        bits |= widened(element_of(work->packs[input][group], bytes_of(MAP_DTYPE), place));
    return map_from_bits(bits);
}

#endif
