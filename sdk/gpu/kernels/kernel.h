/* What every kernel file starts with: entry points, and reading and writing operands.
 *
 * A kernel's body is a function of its parameter, its shared memory and its form. The form is a
 * constant in each entry point, so the compiler keeps only that form's branches. */
#ifndef GPU_KERNEL_H
#define GPU_KERNEL_H

#include <dialect.h>

#include "args.h"
#include "maths.h"

#ifndef GPU_LONG_FUNCTION
#define GPU_LONG_FUNCTION GPU_FUNCTION
#endif
#define GPU_UNROLL _Pragma("unroll")
#define GPU_UNROLL_SOME _Pragma("unroll 8")
#define GPU_NO_UNROLL _Pragma("unroll 1")
#define GPU_AT(type, address) (*(GPU_GLOBAL type *)(address))

#ifndef gpu_atomic_load64
#define gpu_atomic_load64(address) GPU_AT(volatile uint64_t, address)
#define gpu_atomic_store64(address, value) ((void)(GPU_AT(volatile uint64_t, address) = (value)))
#endif

#define GPU_MAX_WIDTH 8 /* elements in a pack */
#define GPU_LOWEST (-3.402823466e38f)

/* The entry point `name`, which runs `body` with `words` words of shared memory. `registers` is
 * what a thread may use: left to itself, a compiler saves registers by making reads wait for each
 * other. */
#define GPU_ENTRY(name, body, args_type, words, registers, form)                                   \
    GPU_KERNEL(registers) name(GPU_PARAMETER(args_type, args))                                     \
    {                                                                                              \
        GPU_SHARED_ARRAY(shared, words);                                                           \
        gpu_wait_for_earlier_work();                                                               \
        body(GPU_PARAMETER_ADDRESS(args), shared, form);                                           \
    }

/* body_any. */
#define GPU_ANY_ENTRY(body, args_type, words, registers)                                           \
    GPU_ENTRY(body##_any, body, args_type, words, registers, GPU_ANY)

/* body_f32, body_f16 and body_bf16. */
#define GPU_FLOAT_ENTRIES(body, args_type, words, registers)                                       \
    GPU_ENTRY(body##_f32, body, args_type, words, registers, GPU_F32)                              \
    GPU_ENTRY(body##_f16, body, args_type, words, registers, GPU_F16)                              \
    GPU_ENTRY(body##_bf16, body, args_type, words, registers, GPU_BF16)

/* All four forms. */
#define GPU_ENTRIES(body, args_type, words, registers)                                             \
    GPU_FLOAT_ENTRIES(body, args_type, words, registers)                                           \
    GPU_ANY_ENTRY(body, args_type, words, registers)

GPU_FUNCTION int64_t block_index(const gpu_space *space)
{
    return space->first_block + gpu_block();
}

GPU_FUNCTION int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Threads that race here hold the same ticket, so the host's memory needs no atomic. */
GPU_FUNCTION void report_fault(const gpu_space *space, uint32_t fault)
{
    if (GPU_AT(volatile uint64_t, space->status) == 0)
        GPU_AT(volatile uint64_t, space->status) = space->ticket | fault;
}

/* Elements in one pack of the form. */
GPU_FUNCTION int width_of(int form)
{
    return form == GPU_ANY ? 1 : form == GPU_F32 ? 4 : 8;
}

GPU_FUNCTION int is_narrow(uint64_t number)
{
    return number >> 31 == 0;
}

/* For a number below 2^31. */
GPU_FUNCTION uint32_t narrow_quotient(uint32_t number, const gpu_divider *by)
{
    return gpu_multiply_high32(2 * number, by->narrow_multiplier) >> (by->shift & 31);
}

/* For a number below 2^63. */
GPU_FUNCTION uint64_t wide_quotient(uint64_t number, const gpu_divider *by)
{
    return gpu_multiply_high64(2 * number, by->multiplier) >> by->shift;
}

GPU_FUNCTION uint64_t quotient_of(uint64_t number, const gpu_divider *by)
{
    return is_narrow(number) ? narrow_quotient((uint32_t)number, by) : wide_quotient(number, by);
}

/* The row and the column of the space's element `index`. False past the last element. */
GPU_FUNCTION int locate_element(const gpu_space *space, int64_t index, int64_t *row,
                                int64_t *column)
{
    *row = 0;
    *column = index;
    if (index >= space->columns) {
        *row = (int64_t)quotient_of(index, &space->by_columns);
        *column = index - *row * space->columns;
    }
    return *row < space->rows;
}

/* Gives each thread of the grid `width` columns of one row, whose length `width` divides. False for
 * the threads left over. */
GPU_FUNCTION int take_columns(const gpu_space *space, int width, int64_t *row, int64_t *column)
{
    return locate_element(space, (block_index(space) * GPU_BLOCK + gpu_thread()) * width, row,
                          column);
}

/* The bytes from an operand's start to `index`, which counts through axes `first` to `last`. */
GPU_FUNCTION int64_t offset_of(const gpu_space *space, const gpu_operand *operand, int first,
                               int last, uint64_t index)
{
    if (last == first)
        return (int64_t)index * operand->strides[first];
    int64_t offset = 0;
    GPU_NO_UNROLL
    for (int axis = last; axis > first; axis--) {
        const uint64_t outer = quotient_of(index, &space->by_shape[axis]);
        offset += (int64_t)(index - outer * space->shape[axis]) * operand->strides[axis];
        index = outer;
    }
    return last < first ? 0 : offset + (int64_t)index * operand->strides[first];
}

/* One row of an operand. */
typedef struct gpu_row {
    uint64_t address;
    const gpu_space *space;
    const gpu_operand *operand;
} gpu_row;

GPU_FUNCTION gpu_row row_at(const gpu_space *space, const gpu_operand *operand, int64_t offset)
{
    const gpu_row row = {operand->address + offset, space, operand};
    return row;
}

GPU_FUNCTION gpu_row row_of(const gpu_space *space, const gpu_operand *operand, int64_t row)
{
    return row_at(space, operand, offset_of(space, operand, 0, space->row_rank - 1, row));
}

GPU_FUNCTION gpu_row row_moved(gpu_row row, int64_t bytes)
{
    row.address += bytes;
    return row;
}

GPU_FUNCTION uint64_t address_of(int form, gpu_row row, int64_t column)
{
    if (form != GPU_ANY)
        return row.address + column * (form == GPU_F32 ? 4 : 2);
    return row.address +
           offset_of(row.space, row.operand, row.space->row_rank, row.space->rank - 1, column);
}

/* One f32, f16 or bf16. */
GPU_FUNCTION float read_float(uint32_t dtype, uint64_t address)
{
    if (dtype == GPU_F32)
        return GPU_AT(float, address);
    const uint16_t bits = GPU_AT(uint16_t, address);
    return dtype == GPU_F16 ? gpu_float_from_f16(bits) : gpu_float_from_bits((uint32_t)bits << 16);
}

GPU_FUNCTION uint32_t narrow_pair(uint32_t dtype, float low, float high)
{
    return dtype == GPU_F16 ? gpu_f16_pair(low, high) : gpu_bf16_pair(low, high);
}

GPU_FUNCTION void write_float(uint32_t dtype, uint64_t address, float value)
{
    if (dtype == GPU_F32)
        GPU_AT(float, address) = value;
    else
        GPU_AT(uint16_t, address) = (uint16_t)narrow_pair(dtype, value, 0.0f);
}

/* The value of an operand that has one for each row. */
GPU_FUNCTION float read_for_row(const gpu_space *space, const gpu_operand *operand, int64_t row)
{
    return read_float(operand->dtype, row_of(space, operand, row).address);
}

GPU_FUNCTION void write_for_row(const gpu_space *space, const gpu_operand *operand, int64_t row,
                                float value)
{
    write_float(operand->dtype, row_of(space, operand, row).address, value);
}

/* The same for an i32 or an i64. */
GPU_FUNCTION int64_t index_for_row(const gpu_space *space, const gpu_operand *operand, int64_t row)
{
    const uint64_t address = row_of(space, operand, row).address;
    return operand->dtype == GPU_I64 ? GPU_AT(int64_t, address) : GPU_AT(int32_t, address);
}

GPU_FUNCTION uint64_t table_at(const gpu_table *table, int64_t row, int64_t column)
{
    return table->address + row * table->strides[0] + column * table->strides[1];
}

/* A pack as it lies in memory, or in the form GPU_ANY one f32. Fetching is apart from unpacking so
 * that a thread can start several reads, each under its own condition, before it waits for one. */
GPU_FUNCTION gpu_words fetch_if(int wanted, int form, gpu_row row, int64_t column)
{
    gpu_words pack = {0, 0, 0, 0};
    if (wanted && form == GPU_ANY)
        pack.x = gpu_bits_from_float(read_float(row.operand->dtype, address_of(form, row, column)));
    else if (wanted)
        pack = gpu_read(address_of(form, row, column));
    return pack;
}

GPU_FUNCTION void unpack(int form, gpu_words pack, float *values)
{
    const uint32_t words[4] = {pack.x, pack.y, pack.z, pack.w};
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        if (form == GPU_F16)
            values[i] = gpu_float_from_f16((uint16_t)(words[i / 2] >> (i % 2 * 16)));
        else if (form == GPU_BF16)
            values[i] = gpu_float_from_bits(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
        else
            values[i] = gpu_float_from_bits(words[i]);
    }
}

/* Reads width_of(form) columns. */
GPU_FUNCTION void load(int form, gpu_row row, int64_t column, float *values)
{
    unpack(form, fetch_if(1, form, row, column), values);
}

GPU_FUNCTION void store(int form, gpu_row row, int64_t column, const float *values)
{
    if (form == GPU_ANY) {
        write_float(row.operand->dtype, address_of(form, row, column), values[0]);
        return;
    }
    uint32_t words[4];
    GPU_UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = form == GPU_F32 ? gpu_bits_from_float(values[i])
                                   : narrow_pair(form, values[2 * i], values[2 * i + 1]);
    const gpu_words pack = {words[0], words[1], words[2], words[3]};
    gpu_write(address_of(form, row, column), pack);
}

/* `load` and `store` for an operand that may be f32 in a 16-bit form. */
GPU_FUNCTION void load_mixed(int form, gpu_row row, int64_t column, float *values)
{
    if (width_of(form) == 8 && row.operand->dtype == GPU_F32) {
        load(GPU_F32, row, column, values);
        load(GPU_F32, row, column + 4, values + 4);
    } else {
        load(form, row, column, values);
    }
}

GPU_FUNCTION void store_mixed(int form, gpu_row row, int64_t column, const float *values)
{
    if (width_of(form) == 8 && row.operand->dtype == GPU_F32) {
        store(GPU_F32, row, column, values);
        store(GPU_F32, row, column + 4, values + 4);
    } else {
        store(form, row, column, values);
    }
}

/* Adds a row's columns to `values`, unless its operand was left out. */
GPU_FUNCTION void add_optional(int form, gpu_row row, int64_t column, float *values)
{
    float terms[GPU_MAX_WIDTH];
    if (!row.operand->address)
        return;
    load_mixed(form, row, column, terms);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        values[i] += terms[i];
}

#endif
