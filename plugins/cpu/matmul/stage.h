/* Copies of small blocks of a matrix, in the form that the inner loops read. */
#ifndef CPU_MATMUL_STAGE_H
#define CPU_MATMUL_STAGE_H

#include "matmul/matrices.h"
#include "vector/vector.h"

/* Converts `source` to rows of `dtype` that are `pitch` bytes apart, without gaps, and padded with
 * zeros to a multiple of PAIR_DEPTH. `dtype` is f32, or bf16 for a source of bf16 or e4m3. */
void PER_ISA(cpu_stage_rows)(void *staged, int64_t pitch, dp_dtype dtype, const cpu_matrix *source);

#endif
