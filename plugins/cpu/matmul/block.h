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

/* Columns k to k + depth of `a`, as cpu_stage_rows leaves them, and where their product goes. */
typedef struct {
    const void *a;
    float *sums;
    char *panels;         /* room for b, unless that is packed */
    int64_t a_row, c_row; /* in units of four bytes */
    int64_t k, depth;
    bool accumulate;
} cpu_slice;

/* In a thread's scratch memory, and without depth. */
static inline cpu_slice cpu_first_slice(const cpu_matmul_plan *plan, char *scratch)
{
    return (cpu_slice){.a = scratch,
                       .sums = (float *)(scratch + plan->c_offset),
                       .panels = scratch + plan->b_offset,
                       .a_row = plan->a_row,
                       .c_row = plan->c_row};
}

static inline dp_dtype cpu_staged_dtype(const cpu_matmul_plan *plan)
{
    return plan->multiply_pairs ? DP_BF16 : DP_F32;
}

/* One step of cpu_add_block, for callers that stage `a` themselves. It reads only b and the size of
 * `out` from the block. */
void PER_ISA(cpu_add_slice)(const cpu_matmul_plan *plan, const cpu_block *block,
                            const cpu_slice *slice);

/* Applies bias and activation to `sums` in place, and stores them as row `row` of the output. */
void PER_ISA(cpu_finish_row)(const cpu_block *block, float *sums, int64_t row);

#endif
