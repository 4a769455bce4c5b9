/* The elementwise kernels of one dtype, MAP_DTYPE, whose formulas have been included.
 *
 * Memory bounds them. A thread starts all its reads before it uses one, and neighbouring threads
 * take neighbouring groups. A packed kernel's groups are 16 bytes, and each input is a pack, an
 * element that it repeats, or a number. A strided kernel's groups are single elements.
 *
 * f32, f16 and bf16 have a packed kernel for each formula. All other kernels serve every formula of
 * so many inputs, through one switch around a thread's arithmetic. */
#ifndef GPU_MAP_H
#define GPU_MAP_H

#include "map_args.h"
#include "number.h"

#define MAP_VALUES 16 /* the most elements of a thread */

/* All of it but `form` is known when a kernel is compiled, and `form` too in a formula's own. */
typedef struct map_shape {
    int inputs, width, groups;
    uint32_t form;
} map_shape;

/* Of the number, the pack and the single element of an input, two are 0. */
typedef struct map_work {
    gpu_words packs[3][MAP_PACKS];
    map_bits singles[3][MAP_SINGLES];
    uint64_t addresses[4][MAP_SINGLES];
    int is_live[MAP_SINGLES];
} map_work;

GPU_FUNCTION map_shape shape_of(int inputs, int is_packed, uint32_t form)
{
    const int width = is_packed ? GPU_PACK_BYTES / bytes_of(MAP_DTYPE) : 1;
    const map_shape shape = {inputs, width,
                             !is_packed            ? MAP_SINGLES
                             : width == MAP_VALUES ? 1
                                                   : MAP_PACKS,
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

/* 4, 8 or 16 bytes. */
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
            if (kind == MAP_PACK)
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

GPU_FUNCTION uint32_t element_of(gpu_words pack, int bytes, int index)
{
    const int place = index * bytes;
    const uint32_t word = place < 4 ? pack.x : place < 8 ? pack.y : place < 12 ? pack.z : pack.w;
    return bytes >= 4 ? word : word >> place % 4 * 8 & ((1u << bytes * 8) - 1);
}

/* An element's bits as those of the type that formulas take. 0 stays 0. */
GPU_FUNCTION map_bits widened(map_bits bits)
{
    switch (MAP_DTYPE) {
    case GPU_F16:
        return gpu_bits_from_float(gpu_float_from_f16((uint16_t)bits));
    case GPU_BF16:
        return bits << 16;
    case GPU_BOOL:
        return bits != 0;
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
    const map_bits single = work->singles[input][group];
    if (is_condition(shape, input))
        return (single | (shape.width > 1 ? element_of(work->packs[input][group], 1, place) : 0)) !=
               0;
    map_bits bits = shape.inputs > 1 ? (map_bits)args->numbers[input] : 0;
    bits |= widened(single);
    if (shape.width > 1)
        bits |= widened(element_of(work->packs[input][group], bytes_of(MAP_DTYPE), place));
    return map_from_bits(bits);
}

/* Word `index` of a group whose results are stored in `bytes` bytes each. */
GPU_FUNCTION uint32_t word_of(const map_value *results, int bytes, int index)
{
    const map_value *first = results + index * 4 / bytes;
    if (bytes == 2 && !is_integer(MAP_DTYPE))
        return narrow_pair(MAP_DTYPE, (float)first[0], (float)first[1]);
    uint32_t word = 0;
    GPU_UNROLL
    for (int i = 0; i < 4 / bytes; i++)
        word |= ((uint32_t)map_to_bits(first[i]) & 0xffffffff >> (32 - 8 * bytes)) << 8 * bytes * i;
    return word;
}

GPU_FUNCTION void store_group(int width, int bytes, uint64_t address, const map_value *results)
{
    if (width == 1 && bytes == 2 && !is_integer(MAP_DTYPE)) {
        write_float(MAP_DTYPE, address, (float)results[0]);
    } else if (width == 1) {
        write_bits(bytes, address, map_to_bits(results[0]));
    } else if (width * bytes == GPU_PACK_BYTES) {
        const gpu_words pack = {word_of(results, bytes, 0), word_of(results, bytes, 1),
                                word_of(results, bytes, 2), word_of(results, bytes, 3)};
        gpu_write(address, pack);
    } else {
        const uint64_t high = width == 8 ? word_of(results, 1, 1) : 0;
        write_bits(width, address, word_of(results, 1, 0) | high << 32);
    }
}

GPU_FUNCTION void finish(const gpu_formula_args *args, map_shape shape, const map_work *work,
                         const map_value *results)
{
    GPU_UNROLL
    for (int group = 0; group < shape.groups; group++) {
        const uint64_t address = work->addresses[0][group];
        if (work->is_live[group] && shape.form & FORM_GIVES_BOOL)
            store_group(shape.width, 1, address, results + group * shape.width);
        else if (work->is_live[group])
            store_group(shape.width, bytes_of(MAP_DTYPE), address, results + group * shape.width);
    }
    if (!is_integer(MAP_DTYPE) || shape.inputs != 2 || !(shape.form & FORM_DIVIDES))
        return;
    int has_zero = 0;
    GPU_UNROLL
    for (int i = 0; i < shape.groups * shape.width; i++)
        has_zero |= work->is_live[i / shape.width] & (input_at(args, shape, work, 1, i) == 0);
    if (has_zero)
        report_fault(&args->space, GPU_FAULT_DIVISION);
}

#define MAP_APPLY(name)                                                                            \
    GPU_UNROLL                                                                                     \
    for (int i = 0; i < shape.groups * shape.width; i++)                                           \
    results[i] = formula_##name(x[i], y[i], z[i])

GPU_FUNCTION void spread(const gpu_formula_args *args, map_shape shape, const map_work *work,
                         map_value *x, map_value *y, map_value *z)
{
    GPU_UNROLL
    for (int i = 0; i < shape.groups * shape.width; i++) {
        x[i] = input_at(args, shape, work, 0, i);
        y[i] = input_at(args, shape, work, 1, i);
        z[i] = input_at(args, shape, work, 2, i);
    }
}

GPU_FUNCTION void map_any_formula(const gpu_formula_args *args, int inputs, int is_packed)
{
    const map_shape shape = shape_of(inputs, is_packed, args->form);
    map_work work;
    map_value x[MAP_VALUES], y[MAP_VALUES], z[MAP_VALUES], results[MAP_VALUES] = {0};
    fetch(args, shape, &work);
    spread(args, shape, &work, x, y, z);
    switch (args->row) {
#define MAP_CASE(name, form)                                                                       \
    case ROW_##name:                                                                               \
        if ((FORM_##form & FORM_INPUTS) == inputs) {                                               \
            MAP_APPLY(name);                                                                       \
        }                                                                                          \
        break;
#define FORMULA(name, form, dtypes, ...) IF_TAKEN(dtypes, MAP_CASE(name, form))
#define VARIANT(name, form, ...) IF_TAKEN(REALS, MAP_CASE(name, form))
#include "../formulas/list.h"
    }
    finish(args, shape, &work, results);
}

#define MAP_ENTRY(name, registers, call)                                                           \
    GPU_KERNEL(registers) name(GPU_PARAMETER(gpu_formula_args, parameter))                         \
    {                                                                                              \
        gpu_wait_for_earlier_work();                                                               \
        call;                                                                                      \
    }

/* KIND_1, KIND_2 and KIND_3, by the number of inputs. */
#define MAP_SHARED_ENTRIES(kind, is_packed)                                                        \
    MAP_ENTRY(kind##_1, 48, map_any_formula(GPU_PARAMETER_ADDRESS(parameter), 1, is_packed))       \
    MAP_ENTRY(kind##_2, 64, map_any_formula(GPU_PARAMETER_ADDRESS(parameter), 2, is_packed))       \
    MAP_ENTRY(kind##_3, 80, map_any_formula(GPU_PARAMETER_ADDRESS(parameter), 3, is_packed))

/* packed_NAME. */
#define MAP_OWN_ENTRY(name, form)                                                                  \
    GPU_FUNCTION void map_##name(const gpu_formula_args *args)                                     \
    {                                                                                              \
        const map_shape shape = shape_of(FORM_##form & FORM_INPUTS, 1, FORM_##form);               \
        map_work work;                                                                             \
        map_value x[MAP_VALUES], y[MAP_VALUES], z[MAP_VALUES], results[MAP_VALUES];                \
        fetch(args, shape, &work);                                                                 \
        spread(args, shape, &work, x, y, z);                                                       \
        MAP_APPLY(name);                                                                           \
        finish(args, shape, &work, results);                                                       \
    }                                                                                              \
    MAP_ENTRY(packed_##name, (FORM_##form & FORM_INPUTS) == 1 ? 40 : 64,                           \
              map_##name(GPU_PARAMETER_ADDRESS(parameter)))

MAP_SHARED_ENTRIES(strided, 0)

#endif
