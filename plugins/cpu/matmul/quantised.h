/* One task of a product with weights of 4 or 8 bits. */
#ifndef CPU_MATMUL_QUANTISED_H
#define CPU_MATMUL_QUANTISED_H

#include "matmul/block.h"

/* out = activation(a (q scale)ᵀ + bias). `block.b` is q as it lies, with a row of bytes for each
 * column of out. Of a packed q, `data` is the first panel and strides mean nothing. */
typedef struct {
    cpu_block block;
    cpu_matrix scale;
    int bits;
} cpu_quantised_block;

/* Takes any group from 1 up. */
void PER_ISA(cpu_plan_quantised)(const cpu_device *device, cpu_matmul_shape shape,
                                 cpu_matmul_plan *out_plan);

/* `scratch` is as for cpu_multiply_block. */
void PER_ISA(cpu_multiply_quantised)(const cpu_matmul_plan *plan, const cpu_quantised_block *of,
                                     char *scratch);

#endif
