/* softmax, the norms and the norms' gradients on long rows, for Hopper. */
#ifndef CUDA_ROWS_KERNELS_H
#define CUDA_ROWS_KERNELS_H

#include <devplug/plugin.h>

void rows_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

#endif
