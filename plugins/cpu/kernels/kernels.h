/* Each file of this folder gives one family of kernels: a table ended by an element without `op`.
 * table.c lists the families. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include <devplug/plugin.h>

/* The families of each instruction set, ended by NULL. */
extern const dp_kernel *const cpu_families_generic[], *const cpu_families_avx2[],
                                                          *const cpu_families_avx512[];

/* f32, f16 and bf16; and every dtype. */
extern const dp_dtype cpu_float_dtypes[], cpu_all_dtypes[];

#endif
