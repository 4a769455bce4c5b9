/* x as a matrix that is never whole in memory: a row for each pixel of the output, which holds the
 * window of one group, tap after tap, with zeros for the padding. */
#ifndef CPU_CONV_WINDOWS_H
#define CPU_CONV_WINDOWS_H

#include "conv/conv.h"
#include "matmul/product.h"
#include "vector/vector.h"

/* Fills `target` with the block of that matrix that starts at row `pixel` and column `k`. Its rows
 * have no gaps, and its dtype is x's or f32. */
void PER_ISA(cpu_gather_windows)(const cpu_matrix *target, const cpu_conv *conv, int64_t group,
                                 int64_t pixel, int64_t k);

#endif
