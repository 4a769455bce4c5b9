/* weight_only_linear, and matmul of few rows, on tensor cores, in f16 and bf16. */
#ifndef CUDA_WEIGHTS_KERNELS_H
#define CUDA_WEIGHTS_KERNELS_H

#include <devplug/plugin.h>

void weights_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

#endif
