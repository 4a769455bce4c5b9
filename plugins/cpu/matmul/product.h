/* The innermost products, on blocks that fit the cache. Sums are f32.
 *
 * They read b in panels. A panel holds PANEL columns and advances through k in steps: a step is one
 * k of each column, or in bf16 two, side by side, which is the form that AVX512-BF16 and AMX take.
 * bf16 panels are padded with zeros to a multiple of PAIR_DEPTH in k. */
#ifndef CPU_MATMUL_PRODUCT_H
#define CPU_MATMUL_PRODUCT_H

#include "rows.h"

enum { PANEL = 16, PAIR_DEPTH = 32, AMX_ROWS = 16 };

/* dp_tensor.layout of a packed matrix: its panels, one after the other, made of the tensor's
 * columns or, for transpose_b, of its rows; or those of word_panels.h or conv/filters.h. */
enum { LAYOUT_COLUMN_PANELS = 1, LAYOUT_ROW_PANELS, LAYOUT_WORD_PANELS, LAYOUT_FILTER_PANELS };

/* c = a b, or c += a b. */
typedef struct {
    const void *a;         /* f32, or pairs of bf16 for the functions that say so */
    int64_t a_row, a_step; /* in units of four bytes; a_step goes to the next f32 or pair */
    const char *b;
    int64_t b_panel, b_step; /* in bytes */
    dp_dtype b_dtype;
    float *c;
    int64_t c_row;
    int64_t rows, panels, steps;
    bool accumulate;
} cpu_product;

typedef void cpu_multiply(const cpu_product *product);

cpu_multiply cpu_multiply_generic, cpu_multiply_avx2, cpu_multiply_avx512;

/* With AVX512-BF16; `a` holds pairs. */
cpu_multiply cpu_multiply_pairs;

/* With AMX; `a` holds pairs and a_step is 1. `a` and `c` have room for a multiple of AMX_ROWS rows,
 * whatever those hold. */
cpu_multiply cpu_multiply_tiles;

/* A strided matrix. */
typedef struct {
    char *data;
    dp_dtype dtype;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} cpu_matrix;

static inline cpu_row cpu_matrix_row(const cpu_matrix *matrix, int64_t row)
{
    const int64_t offset = row * matrix->row_stride * dp_dtype_bytes(matrix->dtype);
    return (cpu_row){cpu_moved(matrix->data, offset), matrix->column_stride, matrix->dtype, false};
}

static inline cpu_matrix cpu_matrix_transposed(cpu_matrix matrix)
{
    return (cpu_matrix){matrix.data, matrix.dtype,         matrix.columns,
                        matrix.rows, matrix.column_stride, matrix.row_stride};
}

/* At most `rows` by `columns`, from the given element on. */
static inline cpu_matrix cpu_matrix_block(cpu_matrix matrix, int64_t row, int64_t rows,
                                          int64_t column, int64_t columns)
{
    matrix.data = cpu_row_from(cpu_matrix_row(&matrix, row), column).data;
    matrix.rows = cpu_min(rows, matrix.rows - row);
    matrix.columns = cpu_min(columns, matrix.columns - column);
    return matrix;
}

/* How many k a step holds. */
static inline int64_t cpu_step_depth(dp_dtype dtype)
{
    return dtype == DP_BF16 ? 2 : 1;
}

static inline int64_t cpu_step_bytes(dp_dtype dtype)
{
    return PANEL * cpu_step_depth(dtype) * dp_dtype_bytes(dtype);
}

static inline int64_t cpu_panel_steps(dp_dtype dtype, int64_t depth)
{
    return dtype == DP_BF16 ? cpu_round_up(depth, PAIR_DEPTH) / 2 : depth;
}

static inline int64_t cpu_panel_bytes(dp_dtype dtype, int64_t depth)
{
    return cpu_panel_steps(dtype, depth) * cpu_step_bytes(dtype);
}

#endif
