/* The elementwise kernels of one dtype, MAP_DTYPE, whose formulas have been included. Some of
 * those branch for rare inputs, so the includer also defines take_shortcut, which may give all of a
 * thread's results, with the same bits.
 *
 * Memory bounds them. A thread starts all its reads before it uses one, and neighbouring threads
 * take neighbouring groups. A packed kernel's groups are 16 bytes, and each input is a pack, an
 * element that it repeats, or a number. A strided kernel's groups are single elements.
 *
 * Floats and the dtypes of one byte have a packed kernel for each formula. All other
 * kernels serve every formula of so many inputs, through one switch around a thread's arithmetic.
 */
#ifndef GPU_MAP_H
#define GPU_MAP_H

#include "map_inputs.h"

/* Word `index` of a group whose results are stored in `bytes` bytes each. */
GPU_FUNCTION uint32_t word_of(const map_value *results, int bytes, int index)
{
    const map_value *first = results + index * 4 / bytes;
    if (bytes == 8)
        return (uint32_t)((uint64_t)map_to_bits(*first) >> index % 2 * 32);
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

GPU_FUNCTION int divides_by_zero(const gpu_formula_args *args, map_shape shape,
                                 const map_work *work, int group)
{
    uint32_t found = 0;
    GPU_UNROLL
    for (int i = 0; i < shape.width; i++) {
        if (shape.width < GPU_PACK_BYTES)
            found |= input_at(args, shape, work, 1, group * shape.width + i) == 0;
        else if (i % 4 == 0)
            found |= truths_of(merged_word(args, work, 1, group, 1, i / 4)) ^ MAP_EACH_BYTE;
    }
    return found != 0;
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
    for (int group = 0; group < shape.groups; group++)
        has_zero |= work->is_live[group] & divides_by_zero(args, shape, work, group);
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
    const map_shape shape = shape_of(inputs, is_packed ? inputs : 0, args->form);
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

/* The entry packed_ENTRY, for one formula whose first `packs` inputs may be packs. */
#define MAP_FORMULA_ENTRY(entry, name, form, packs)                                                \
    GPU_FUNCTION void map_##entry(const gpu_formula_args *args)                                    \
    {                                                                                              \
        const map_shape shape = shape_of(FORM_##form & FORM_INPUTS, packs, FORM_##form);           \
        map_work work;                                                                             \
        map_value x[MAP_VALUES], y[MAP_VALUES], z[MAP_VALUES], results[MAP_VALUES];                \
        fetch(args, shape, &work);                                                                 \
        spread(args, shape, &work, x, y, z);                                                       \
        if (!take_shortcut(ROW_##name, shape.groups * shape.width, x, y, results)) {               \
            MAP_APPLY(name);                                                                       \
        }                                                                                          \
        finish(args, shape, &work, results);                                                       \
    }                                                                                              \
    MAP_ENTRY(packed_##entry, (packs) == 1 ? 40 : 64, map_##entry(GPU_PARAMETER_ADDRESS(parameter)))

#define MAP_OWN_ENTRY(name, form) MAP_FORMULA_ENTRY(name, name, form, FORM_##form &FORM_INPUTS)

/* The limits of an interval rarely are packs. Without them more threads fit. */
IF_TAKEN(NUMBERS, MAP_FORMULA_ENTRY(limited, CLIP, INTERVAL, 1))

MAP_SHARED_ENTRIES(strided, 0)

#endif
