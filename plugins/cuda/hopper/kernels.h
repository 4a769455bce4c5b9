/* The fp8 and grouped products on compute capability 9.0. Other chips decline them. */
#ifndef CUDA_HOPPER_KERNELS_H
#define CUDA_HOPPER_KERNELS_H

#include <devplug/plugin.h>

void hopper_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

#endif
