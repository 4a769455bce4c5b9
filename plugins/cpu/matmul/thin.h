/* Products of a few rows of f32 with a matrix that is read once, where it lies. */
#ifndef CPU_MATMUL_THIN_H
#define CPU_MATMUL_THIN_H

#include "matmul/product.h"
#include "vector/vector.h"

/* c[rows, n] += a[rows, k] b[k, n]. Rows of `a` and `c` have no gaps. */
typedef struct {
    const float *a;
    int64_t a_row;
    cpu_matrix b;
    float *c;
    int64_t c_row;
    int64_t rows;
    const char *next; /* a matrix like b to fetch meanwhile, or NULL for the rest of b */
} cpu_thin_product;

void PER_ISA(cpu_multiply_thin)(const cpu_thin_product *product);

#endif
