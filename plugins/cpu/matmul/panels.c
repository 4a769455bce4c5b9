#include "matmul/panels.h"
#include "vector/access.h"

/* In the functions below, a vector holds LANES columns of one step: numbers, or pairs of bf16. */
INLINE void store_step(dp_dtype dtype, char *panels, int64_t panel_bytes, int64_t step,
                       int64_t column, vfloat value)
{
    char *data = panels + column / PANEL * panel_bytes + step * cpu_step_bytes(dtype);
    store_dense(dtype == DP_F16 ? DP_F16 : DP_F32, (cpu_row){.data = data}, column % PANEL, LANES,
                value);
}

/* Where k is the fast axis: reads squares along it and transposes them. Returns the steps done. */
INLINE int64_t pack_transposing(dp_dtype dtype, char *panels, const cpu_matrix b)
{
    const int64_t panel_bytes = cpu_panel_bytes(dtype, b.rows);
    const int64_t steps = b.rows / cpu_step_depth(dtype) / LANES * LANES;
    const int64_t column_bytes = b.column_stride * dp_dtype_bytes(dtype);
    for (int64_t column = 0; column < cpu_round_up(b.columns, PANEL); column += LANES) {
        for (int64_t step = 0; step < steps; step += LANES) {
            vfloat square[LANES];
            UNROLLED
            for (int64_t lane = 0; lane < LANES; lane++) {
                const char *source = b.data + (column + lane) * column_bytes;
                square[lane] = column + lane >= b.columns ? vsplat(0)
                               : dtype == DP_F16          ? load_dense(DP_F16, source, step, LANES)
                                                          : vload(source + 4 * step);
            }
            vtranspose(square);
            UNROLLED
            for (int64_t lane = 0; lane < LANES; lane++)
                store_step(dtype, panels, panel_bytes, step + lane, column, square[lane]);
        }
    }
    return steps;
}

INLINE vfloat load_padded(const cpu_matrix *b, int64_t row, int64_t column)
{
    if (row >= b->rows || column >= b->columns)
        return vsplat(0);
    return load(0, cpu_matrix_row(b, row), column, b->columns);
}

INLINE void pack(dp_dtype dtype, char *panels, cpu_matrix b)
{
    enum { ROWS_AHEAD = 8 };
    const int64_t panel_bytes = cpu_panel_bytes(dtype, b.rows);
    b.dtype = dtype;
    int64_t step = b.row_stride == 1 ? pack_transposing(dtype, panels, b) : 0;
    for (; step < cpu_panel_steps(dtype, b.rows); step++) {
        const int64_t row = step * cpu_step_depth(dtype);
        for (int64_t column = 0; column < cpu_round_up(b.columns, PANEL); column += LANES) {
            vfloat value = load_padded(&b, row, column);
            prefetch(dtype, cpu_matrix_row(&b, row + ROWS_AHEAD), column);
            if (dtype == DP_BF16) {
                value = (vfloat)((vuint)value >> 16 | (vuint)load_padded(&b, row + 1, column));
                prefetch(dtype, cpu_matrix_row(&b, row + 1 + ROWS_AHEAD), column);
            }
            store_step(dtype, panels, panel_bytes, step, column, value);
        }
    }
}

void PER_ISA(cpu_pack_panels)(char *panels, const cpu_matrix *b)
{
    if (b->dtype == DP_F32)
        pack(DP_F32, panels, *b);
    else if (b->dtype == DP_F16)
        pack(DP_F16, panels, *b);
    else
        pack(DP_BF16, panels, *b);
}
