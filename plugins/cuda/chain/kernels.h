/* elementwise_chain, compiled for each program when a call is planned. */
#ifndef CUDA_CHAIN_KERNELS_H
#define CUDA_CHAIN_KERNELS_H

#include <devplug/plugin.h>

void chain_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

#endif
