#include "matmul/word_panels.h"

enum { SQUARE_BYTES = sizeof(vfloat) };

static vfloat load_edge(const cpu_matrix *q, int64_t row, int64_t byte)
{
    char bytes[SQUARE_BYTES] = {0};
    if (row >= q->rows)
        return vsplat(0);
    const char *source = cpu_matrix_row(q, row).data;
    const int64_t count = cpu_min(q->columns - byte, SQUARE_BYTES);
#ifdef CPU_BUILD_AVX512
    if (q->column_stride == 1)
        return (vfloat)_mm512_maskz_loadu_epi8(~UINT64_C(0) >> (SQUARE_BYTES - count),
                                               source + byte);
#endif
    for (int64_t i = 0; i < count; i++)
        bytes[i] = source[(byte + i) * q->column_stride];
    return vload(bytes);
}

INLINE void pack_square(bool whole, char *target, int64_t steps, const cpu_matrix *q, int64_t row,
                        int64_t byte)
{
    const char *source = cpu_moved(q->data, row * q->row_stride + byte);
    vfloat square[LANES];
    UNROLLED
    for (int64_t lane = 0; lane < LANES; lane++)
        square[lane] =
            whole ? vload(source + lane * q->row_stride) : load_edge(q, row + lane, byte);
    vtranspose(square);
    UNROLLED
    for (int64_t step = 0; step < LANES; step++)
        if (whole || step < steps)
            vstore(target + step * WORD_STEP, square[step]);
}

void PER_ISA(cpu_pack_words)(char *panels, const cpu_matrix *q)
{
    const cpu_matrix local = *q;
    const int64_t padded = cpu_round_up(local.columns, PADDED_BYTES);
    for (int64_t row = 0; row < cpu_round_up(local.rows, PANEL); row += LANES) {
        char *target = panels + row / PANEL * PANEL * padded + row % PANEL * 4;
        const bool dense = local.column_stride == 1 && row + LANES <= local.rows;
        int64_t byte = 0;
        for (; dense && byte + SQUARE_BYTES <= local.columns; byte += SQUARE_BYTES)
            pack_square(true, target + byte * PANEL, LANES, &local, row, byte);
        for (; byte < padded; byte += SQUARE_BYTES)
            pack_square(false, target + byte * PANEL, (padded - byte) / 4, &local, row, byte);
    }
}
