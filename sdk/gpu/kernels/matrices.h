/* Operands that a kernel indexes by itself, by matrix, row and column. */
#ifndef GPU_MATRICES_H
#define GPU_MATRICES_H

#include "kernel.h"

GPU_FUNCTION uint64_t element_at(const gpu_matrices *matrices, uint64_t first, int64_t row,
                                 int64_t column)
{
    return first + row * matrices->row_stride + column * matrices->column_stride;
}

/* The rest are for what gpu_bind_stack has bound. */

GPU_FUNCTION uint64_t stack_at(const gpu_matrices *stack, int64_t matrix, int64_t row,
                               int64_t column)
{
    return element_at(stack, stack->first.address + matrix * stack->first.strides[0], row, column);
}

GPU_FUNCTION uint64_t matrix_at(const gpu_matrices *matrix, int64_t row, int64_t column)
{
    return element_at(matrix, matrix->first.address, row, column);
}

/* An f32, f16 or bf16. */
GPU_FUNCTION float float_at(const gpu_matrices *matrix, int64_t row, int64_t column)
{
    return read_float(matrix->first.dtype, matrix_at(matrix, row, column));
}

/* An i32 or an i64. */
GPU_FUNCTION int64_t index_at(const gpu_matrices *matrix, int64_t row, int64_t column)
{
    const uint64_t address = matrix_at(matrix, row, column);
    return matrix->first.dtype == GPU_I64 ? GPU_AT(int64_t, address) : GPU_AT(int32_t, address);
}

/* `fetch_if` and `store` at an address within `matrix`. */
GPU_FUNCTION gpu_words fetch_at(int wanted, int form, const gpu_matrices *matrix, uint64_t address)
{
    gpu_words pack = {0, 0, 0, 0};
    if (wanted && form == GPU_ANY)
        pack.x = gpu_bits_from_float(read_float(matrix->first.dtype, address));
    else if (wanted)
        pack = gpu_read(address);
    return pack;
}

GPU_FUNCTION void store_at(int form, const gpu_matrices *matrix, uint64_t address,
                           const float *values)
{
    const gpu_row row = {address, 0, 0};
    if (form == GPU_ANY)
        write_float(matrix->first.dtype, address, values[0]);
    else
        store(form, row, 0, values);
}

#endif
