/* Memory bounds these. Both forms walk GROUP lines of b side by side along its fast axis, and
 * convert each vector once for up to TILE_ROWS rows of a. */
#include "matmul/thin.h"
#include "vector/access.h"

enum { GROUP = 4, TILE_ROWS = LANES == 16 ? 4 : 2 };

typedef float vgroup __attribute__((vector_size(4 * GROUP)));

typedef struct {
    dp_dtype dense; /* this and the next two are constants */
    int lines, rows;
    int64_t line, row;
    cpu_matrix b;  /* with its fast axis last */
    int64_t ahead; /* how many bytes further to fetch */
} tile;

INLINE vfloat load_line(tile of, int line, int64_t index)
{
    const cpu_row source = cpu_matrix_row(&of.b, of.line + line);
    prefetch(of.dense, (cpu_row){.data = cpu_moved(source.data, of.ahead)}, index);
    return load(of.dense, source, index, of.b.columns);
}

INLINE vfloat add_interleaved(vfloat a, vfloat b)
{
    vfloat halves[2];
    vinterleave(a, b, halves);
    return halves[0] + halves[1];
}

/* The sum of the lanes of each vector. */
INLINE vgroup sum_each(const vfloat sums[GROUP])
{
    const union {
        vfloat whole;
        vgroup groups[LANES / GROUP];
    } mixed = {
        add_interleaved(add_interleaved(sums[0], sums[2]), add_interleaved(sums[1], sums[3]))};
    vgroup total = mixed.groups[0];
    UNROLLED
    for (int group = 1; group < LANES / GROUP; group++)
        total += mixed.groups[group];
    return total;
}

/* k is the fast axis: each column of b gives a dot product. */
INLINE void add_dots(tile of, const cpu_thin_product *product)
{
    const int64_t depth = of.b.columns;
    vfloat sums[TILE_ROWS][GROUP] = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        vfloat factors[TILE_ROWS];
        UNROLLED
        for (int row = 0; row < of.rows; row++)
            factors[row] =
                load(DP_F32, cpu_float_row(product->a + (of.row + row) * product->a_row), k, depth);
        UNROLLED
        for (int line = 0; line < of.lines; line++) {
            const vfloat b = load_line(of, line, k);
            UNROLLED
            for (int row = 0; row < of.rows; row++)
                sums[row][line] = vfma(factors[row], b, sums[row][line]);
        }
    }
    UNROLLED
    for (int row = 0; row < of.rows; row++) {
        float *c = product->c + (of.row + row) * product->c_row + of.line;
        vgroup total = {0};
        memcpy(&total, c, (size_t)of.lines * sizeof *c);
        total += sum_each(sums[row]);
        memcpy(c, &total, (size_t)of.lines * sizeof *c);
    }
}

/* n is the fast axis: each row of b is scaled and added. */
INLINE void add_scaled(tile of, const cpu_thin_product *product)
{
    const int64_t length = of.b.columns;
    vfloat factors[TILE_ROWS][GROUP];
    UNROLLED
    for (int row = 0; row < of.rows; row++) {
        UNROLLED
        for (int line = 0; line < of.lines; line++)
            factors[row][line] =
                vsplat(product->a[(of.row + row) * product->a_row + of.line + line]);
    }
    for (int64_t n = 0; n < length; n += LANES) {
        vfloat b[GROUP];
        UNROLLED
        for (int line = 0; line < of.lines; line++)
            b[line] = load_line(of, line, n);
        UNROLLED
        for (int row = 0; row < of.rows; row++) {
            const cpu_row c = cpu_float_row(product->c + (of.row + row) * product->c_row);
            vfloat sum = vsplat(0);
            UNROLLED
            for (int line = 0; line < of.lines; line++)
                sum = vfma(factors[row][line], b[line], sum);
            store(DP_F32, c, n, length, load(DP_F32, c, n, length) + sum);
        }
    }
}

/* Only the usual case gets tiles of several rows. */
INLINE void add_lines(bool dots, tile of, const cpu_thin_product *product)
{
    const int most = of.dense && of.lines == GROUP ? TILE_ROWS : 1;
    UNROLLED
    for (int rows = most; rows > 0; rows--) {
        for (of.rows = rows; of.row + rows <= product->rows; of.row += rows) {
            if (dots)
                add_dots(of, product);
            else
                add_scaled(of, product);
        }
    }
}

INLINE void multiply(dp_dtype dense, bool dots, cpu_thin_product product)
{
    tile of = {dense, .b = dots ? cpu_matrix_transposed(product.b) : product.b};
    if (dense)
        of.b.dtype = dense;
    of.ahead = product.next ? (intptr_t)product.next - (intptr_t)of.b.data
                            : GROUP * of.b.row_stride * dp_dtype_bytes(of.b.dtype);
    for (of.lines = GROUP; of.line + GROUP <= of.b.rows; of.line += GROUP)
        add_lines(dots, of, &product);
    for (of.lines = 1; of.line < of.b.rows; of.line++)
        add_lines(dots, of, &product);
}

void PER_ISA(cpu_multiply_thin)(const cpu_thin_product *product)
{
    const cpu_matrix *b = &product->b;
    const bool dots = b->row_stride == 1 && (b->column_stride != 1 || b->columns == 1);
    if (!dots && b->column_stride != 1)
        multiply(0, false, *product);
    else if (b->dtype == DP_F32)
        multiply(DP_F32, dots, *product);
    else if (b->dtype == DP_F16)
        multiply(DP_F16, dots, *product);
    else
        multiply(DP_BF16, dots, *product);
}
