/* The matrices of a tensor. */
#ifndef CPU_MATMUL_MATRICES_H
#define CPU_MATMUL_MATRICES_H

#include "matmul/product.h"

/* The side of a block of e4m3 that shares a scale. */
enum { SCALED_BLOCK = 128 };

/* Matrix `number` of a tensor of rank 3, or the only one of rank 2. NULL gives one without dtype.
 */
static inline cpu_matrix cpu_matrix_of(const dp_tensor *tensor, int64_t number)
{
    if (!tensor)
        return (cpu_matrix){0};
    const int64_t *shape = tensor->shape + tensor->rank - 2;
    const int64_t *strides = tensor->strides + tensor->rank - 2;
    const int64_t offset = tensor->rank > 2 ? number * tensor->strides[0] : 0;
    return (cpu_matrix){cpu_moved(tensor->data, offset * dp_dtype_bytes(tensor->dtype)),
                        tensor->dtype,
                        shape[0],
                        shape[1],
                        strides[0],
                        strides[1]};
}

/* Some of the rows, of a matrix that may be empty. */
static inline cpu_matrix cpu_matrix_rows(cpu_matrix matrix, int64_t first, int64_t count)
{
    matrix.data = cpu_matrix_row(&matrix, first).data;
    matrix.rows = count;
    return matrix;
}

/* Whether the columns have no gaps and the rows have. */
static inline bool cpu_matrix_is_by_columns(const cpu_matrix *matrix)
{
    return matrix->row_stride == 1 && matrix->column_stride != 1;
}

static inline float *cpu_matrix_float(const cpu_matrix *matrix, int64_t row, int64_t column)
{
    return (float *)matrix->data + row * matrix->row_stride + column * matrix->column_stride;
}

/* A matrix so narrow that padding would swell it is left as it is. */
static inline bool cpu_is_worth_packing(const dp_tensor *tensor, uint64_t packed_bytes)
{
    enum { NEGLIGIBLE_BYTES = 64 << 10 };
    return packed_bytes <= dp_tensor_bytes(tensor) / 8 * 9 + NEGLIGIBLE_BYTES;
}

#endif
