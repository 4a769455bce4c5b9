#include "matmul/stage.h"
#include "vector/e4m3.h"

/* Rows are too short for the processor to fetch ahead by itself, so each asks for its part of the
 * next block. */
INLINE void decode_row(dp_dtype dtype, char *target, cpu_row source, int64_t length)
{
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat value = load_e4m3(source, i, length);
        __builtin_prefetch(cpu_moved(source.data, length + i), 0, 2);
        if (dtype == DP_F32) {
            vstore(target + 4 * i, value);
        } else {
            const vshort exact = vupper_halves((vuint)value);
            memcpy(target + 2 * i, &exact, sizeof exact);
        }
    }
}

static void stage_along_rows(char *staged, int64_t pitch, dp_dtype dtype, const cpu_matrix *matrix)
{
    const int64_t length = matrix->columns, padding = cpu_round_up(length, PAIR_DEPTH) - length;
    for (int64_t row = 0; row < matrix->rows; row++) {
        const cpu_row source = cpu_matrix_row(matrix, row);
        const cpu_row target = {staged + row * pitch, 1, dtype, false};
        if (source.dtype != DP_F8E4M3)
            PER_ISA(cpu_convert_row)(&target, &source, length);
        else if (dtype == DP_F32)
            decode_row(DP_F32, target.data, source, length);
        else
            decode_row(DP_BF16, target.data, source, length);
        if (padding > 0)
            memset(cpu_row_from(target, length).data, 0, (size_t)(padding * dp_dtype_bytes(dtype)));
    }
}

/* LANES elements down a dense column, or zeros beyond the last one. */
INLINE vuint load_column(const cpu_matrix *matrix, int64_t width, int64_t row, int64_t column)
{
    if (column >= matrix->columns)
        return (vuint){0};
    const int64_t step = matrix->column_stride * width;
    const cpu_row source = {matrix->data + column * step, 1, matrix->dtype, false};
    __builtin_prefetch(cpu_moved(source.data, PAIR_DEPTH * step + row * width), 0, 2);
    return (vuint)(source.dtype == DP_F8E4M3 ? load_e4m3(source, row, matrix->rows)
                                             : load(0, source, row, matrix->rows));
}

/* Transposes squares of words, each an f32 or a pair of bf16. */
static void stage_along_columns(char *staged, int64_t pitch, dp_dtype dtype, cpu_matrix matrix)
{
    const int64_t per_word = cpu_step_depth(dtype), width = dp_dtype_bytes(matrix.dtype);
    const int64_t words = cpu_round_up(matrix.columns, PAIR_DEPTH) / per_word;
    for (int64_t word = 0; word < words; word += LANES) {
        for (int64_t row = 0; row < matrix.rows; row += LANES) {
            vfloat square[LANES];
            for (int64_t lane = 0; lane < LANES; lane++) {
                const int64_t column = (word + lane) * per_word;
                vuint value = load_column(&matrix, width, row, column);
                if (dtype == DP_BF16)
                    value = value >> 16 | load_column(&matrix, width, row, column + 1);
                square[lane] = (vfloat)value;
            }
            vtranspose(square);
            for (int64_t lane = 0; lane < cpu_min(matrix.rows - row, LANES); lane++)
                vstore(staged + (row + lane) * pitch + 4 * word, square[lane]);
        }
    }
}

void PER_ISA(cpu_stage_rows)(void *staged, int64_t pitch, dp_dtype dtype, const cpu_matrix *source)
{
    if (cpu_matrix_is_by_columns(source) && source->rows >= LANES)
        stage_along_columns(staged, pitch, dtype, *source);
    else
        stage_along_rows(staged, pitch, dtype, source);
}
