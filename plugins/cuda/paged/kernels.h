/* paged_attention in f16 and bf16, on tensor cores. */
#ifndef CUDA_PAGED_KERNELS_H
#define CUDA_PAGED_KERNELS_H

#include <devplug/plugin.h>

void paged_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

#endif
