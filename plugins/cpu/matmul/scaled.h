/* Products of block-scaled e4m3. */
#ifndef CPU_MATMUL_SCALED_H
#define CPU_MATMUL_SCALED_H

#include "matmul/parts.h"
#include "vector/vector.h"

/* Adds the terms of one span to the sums of the block at `place`, which are in `scratch`. */
void PER_ISA(cpu_add_scaled)(const cpu_part *part, cpu_matmul_place place, const cpu_span *terms,
                             char *scratch);

#endif
