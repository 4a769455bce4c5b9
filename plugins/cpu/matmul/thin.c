/* Memory bounds these. Both forms walk GROUP lines of b side by side along its fast axis, and take
 * them from the cache again for each further row of a. */
#include "matmul/thin.h"
#include "vector/access.h"

enum { GROUP = 4 };

/* k is the fast axis: each column of b gives a dot product. */
INLINE void add_dots(dp_dtype dense, int count, const cpu_thin_product *product, int64_t first)
{
    const cpu_matrix columns = cpu_matrix_transposed(product->b);
    const int64_t depth = columns.columns;
    for (int64_t row = 0; row < product->rows; row++) {
        const cpu_row a = cpu_float_row(product->a + row * product->a_row);
        vfloat sums[GROUP] = {0};
        for (int64_t k = 0; k < depth; k += LANES) {
            const vfloat factor = load(DP_F32, a, k, depth);
            UNROLLED
            for (int line = 0; line < count; line++) {
                const cpu_row b = cpu_matrix_row(&columns, first + line);
                prefetch(dense, b, k + GROUP * columns.row_stride);
                sums[line] = vfma(factor, load(dense, b, k, depth), sums[line]);
            }
        }
        UNROLLED
        for (int line = 0; line < count; line++)
            product->c[row * product->c_row + first + line] += vsum(sums[line]);
    }
}

/* n is the fast axis: each row of b is scaled and added. */
INLINE void add_scaled(dp_dtype dense, int count, const cpu_thin_product *product, int64_t first)
{
    const cpu_matrix b = product->b;
    for (int64_t row = 0; row < product->rows; row++) {
        const cpu_row c = cpu_float_row(product->c + row * product->c_row);
        vfloat factors[GROUP];
        UNROLLED
        for (int line = 0; line < count; line++)
            factors[line] = vsplat(product->a[row * product->a_row + first + line]);
        for (int64_t n = 0; n < b.columns; n += LANES) {
            vfloat sum = vsplat(0);
            UNROLLED
            for (int line = 0; line < count; line++) {
                const cpu_row source = cpu_matrix_row(&b, first + line);
                prefetch(dense, source, n + GROUP * b.row_stride);
                sum = vfma(factors[line], load(dense, source, n, b.columns), sum);
            }
            store(DP_F32, c, n, b.columns, load(DP_F32, c, n, b.columns) + sum);
        }
    }
}

INLINE void multiply(dp_dtype dense, bool dots, cpu_thin_product product)
{
    const int64_t lines = dots ? product.b.columns : product.b.rows;
    int64_t line = 0;
    UNROLLED
    for (int count = GROUP; count > 0; count /= GROUP) {
        for (; line + count <= lines; line += count) {
            if (dots)
                add_dots(dense, count, &product, line);
            else
                add_scaled(dense, count, &product, line);
        }
    }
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
