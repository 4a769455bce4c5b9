/* One task of a matrix product. */
#ifndef CPU_MATMUL_BLOCK_H
#define CPU_MATMUL_BLOCK_H

#include "matmul/plan.h"
#include "vector/vector.h"

/* out = activation(a b + bias). Of a packed b, `data` is the first panel and strides mean nothing.
 */
typedef struct {
    cpu_matrix a, b, out;
    cpu_row bias;
    int64_t activation;
} cpu_block;

/* `scratch` has plan->thread_bytes and is aligned to a cache line. */
void PER_ISA(cpu_multiply_block)(const cpu_matmul_plan *plan, const cpu_block *block,
                                 char *scratch);

/* The first half of that: leaves a b in the sums in `scratch`, or adds it to them. */
void PER_ISA(cpu_add_block)(const cpu_matmul_plan *plan, const cpu_block *block, bool accumulate,
                            char *scratch);

/* Applies bias and activation to `sums` in place, and stores them as row `row` of the output. */
void PER_ISA(cpu_finish_row)(const cpu_block *block, float *sums, int64_t row);

#endif
