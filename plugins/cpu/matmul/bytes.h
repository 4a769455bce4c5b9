/* Products of i8 matrices, summed exactly in i32. */
#ifndef CPU_MATMUL_BYTES_H
#define CPU_MATMUL_BYTES_H

#include "matmul/block.h"

/* What a thread needs for cpu_multiply_bytes. */
enum { BYTE_SCRATCH = 1088 << 10 };

/* Computes a block of any size, with its bias and activation. */
void PER_ISA(cpu_multiply_bytes)(const cpu_block *block, char *scratch);

/* Adds the bias to one row's sums, activates them and stores them. `sums` may be that row. */
void PER_ISA(cpu_finish_integers)(const cpu_block *block, const void *sums, int64_t row);

#endif
