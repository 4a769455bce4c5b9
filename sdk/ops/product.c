#include "product.h"

#include <inttypes.h>
#include <stdlib.h>

/* Matrix units add e4m3 products after lining them up with the largest of the terms and the sum so
 * far, and keep as few as 13 bits of fraction. */
#define FP8_ADDITION_ERROR 0x1p-13

/* Decoding an element costs far more than multiplying it, so a band of a's rows is decoded once. */
enum { BAND_ROWS = 64 };

/* A row of an operand with the terms that count, and the scales of the blocks that have any. */
typedef struct line {
    double *values;
    double *scales;
} line;

typedef struct layout {
    const dp_product *product;
    int64_t depth;
    int64_t blocks;
    int64_t *terms; /* how many count in each block */
} layout;

static bool counts(const dp_product *product, int64_t term)
{
    return !product->term_group.dtype || dp_get_int(&product->term_group, term) == product->chosen;
}

static line line_at(const layout *of, double *buffer, int64_t number)
{
    double *values = buffer + number * (of->depth + of->blocks);
    return (line){values, values + of->depth};
}

static void load_line(const layout *of, const dp_tensor *matrix, const dp_tensor *scales,
                      int64_t row, line target)
{
    const dp_tensor source = dp_view_row(matrix, row);
    const int64_t scale_row = scales->shape[0] == matrix->shape[0] ? row : row / DP_BLOCK;
    for (int64_t block = 0; block < of->blocks; block++) {
        if (of->terms[block] == 0)
            continue;
        *target.scales++ = scales->dtype ? dp_get(scales, scale_row * of->blocks + block) : 1;
        for (int64_t k = block * DP_BLOCK; k < of->depth && k < (block + 1) * DP_BLOCK; k++)
            if (counts(of->product, k))
                *target.values++ = dp_load(source.dtype, source.data, k * source.strides[0]);
    }
}

static double sum_of(const layout *of, line a, line b, double c)
{
    for (int64_t block = 0; block < of->blocks; block++) {
        double sum = 0;
        for (int64_t k = 0; k < of->terms[block]; k++)
            sum += *a.values++ * *b.values++;
        if (of->terms[block] > 0)
            c += sum * (*a.scales++ * *b.scales++);
    }
    return c;
}

static double bound_of(const layout *of, line a, line b, double c)
{
    double magnitudes = fabs(c);
    double within_blocks = 0;
    int64_t terms = 0;
    for (int64_t block = 0; block < of->blocks; block++) {
        double sum = 0;
        double magnitude = 0;
        double largest = 0;
        if (of->terms[block] == 0)
            continue;
        for (int64_t k = 0; k < of->terms[block]; k++) {
            const double term = *a.values++ * *b.values++;
            sum += term;
            magnitude += fabs(term);
            largest = fabs(term) > largest ? fabs(term) : largest;
            largest = fabs(sum) > largest ? fabs(sum) : largest;
        }
        const double scale = fabs(*a.scales++ * *b.scales++);
        magnitudes += magnitude * scale;
        within_blocks += (double)of->terms[block] * FP8_ADDITION_ERROR * largest * scale;
        terms += of->terms[block];
    }
    return magnitudes * dp_sum_error(terms) + (of->product->a_scale.dtype ? within_blocks : 0);
}

static void compute_band(const layout *of, dp_product_goal goal, int64_t first, double *buffer)
{
    const dp_product *product = of->product;
    const int64_t rows = dp_clamp_int(product->a.shape[0] - first, 0, BAND_ROWS);
    const int64_t columns = product->b.shape[0];
    const line b = line_at(of, buffer, BAND_ROWS);
    for (int64_t row = 0; row < rows; row++)
        load_line(of, &product->a, &product->a_scale, first + row, line_at(of, buffer, row));
    for (int64_t column = 0; column < columns; column++) {
        load_line(of, &product->b, &product->b_scale, column, b);
        for (int64_t row = 0; row < rows; row++) {
            const int64_t index = (first + row) * columns + column;
            const double c = product->c.dtype ? dp_get(&product->c, index) : 0;
            const line a = line_at(of, buffer, row);
            dp_set(&product->out, index,
                   goal == DP_PRODUCT_RESULT ? sum_of(of, a, b, c) : bound_of(of, a, b, c));
        }
    }
}

dp_status dp_product_compute(const dp_product *product, dp_product_goal goal)
{
    layout of = {.product = product, .depth = product->a.shape[1]};
    of.blocks = dp_count_blocks(of.depth, DP_BLOCK);
    of.terms = calloc((size_t)of.blocks + 1, sizeof *of.terms);
    double *buffer = calloc((size_t)(of.depth + of.blocks) + 1, (BAND_ROWS + 1) * sizeof *buffer);
    const bool room = of.terms && buffer;
    for (int64_t k = 0; room && k < of.depth; k++)
        of.terms[k / DP_BLOCK] += counts(product, k);
    for (int64_t first = 0; room && first < product->a.shape[0]; first += BAND_ROWS)
        compute_band(&of, goal, first, buffer);
    free(of.terms);
    free(buffer);
    return room ? DP_OK
                : dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for rows of %" PRId64 " elements",
                          of.depth);
}
