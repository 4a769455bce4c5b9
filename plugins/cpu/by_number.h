/* For kernels that find the rows of their matrices by number, because data or blocks decide which
 * belong together. */
#ifndef CPU_BY_NUMBER_H
#define CPU_BY_NUMBER_H

#include "blocks.h"
#include "rows.h"

#include <devplug/numeric.h>

/* `thread` is as in pool.h. */
typedef void cpu_number_function(const void *job, int64_t number, int thread);

/* Takes the numbers from 0 to count - 1 on all threads. Each is the work of `weight` elements.
 * `function` may store to streamed rows. */
void cpu_walk_numbers(cpu_number_function *function, const void *job, int64_t count,
                      int64_t weight);

static inline cpu_row cpu_row_at(const dp_tensor *matrix, int64_t row)
{
    return cpu_tensor_row(matrix, 2, &row);
}

/* A row of `tensor` that is written once and not read, marked as streamed if that pays. */
static inline cpu_row cpu_output_row(const dp_tensor *tensor, cpu_row row)
{
    row.streamed =
        (uintptr_t)row.data % CPU_CACHE_LINE == 0 && dp_tensor_bytes(tensor) >= CPU_STREAMING_BYTES;
    return row;
}

void cpu_zero_row(cpu_row row, int64_t length);

/* An element of a matrix of integers. */
static inline int64_t cpu_index_in(const dp_tensor *matrix, int64_t row, int64_t column)
{
    return dp_load_int(matrix->dtype, matrix->data,
                       row * matrix->strides[0] + column * matrix->strides[1]);
}

/* Where an element of a matrix is. For a vector, `column` is 0. */
static inline void *cpu_element(const dp_tensor *matrix, int64_t row, int64_t column)
{
    const int64_t offset = row * matrix->strides[0] + (column ? column * matrix->strides[1] : 0);
    return (char *)matrix->data + offset * dp_dtype_bytes(matrix->dtype);
}

#endif
