/* What the rest of the plugin sees of cuDNN. This header needs none of cuDNN's. */
#ifndef CUDA_DNN_KERNELS_H
#define CUDA_DNN_KERNELS_H

#include "../device.h"

/* The kernels that stand ahead of the portable ones. They load cuDNN at their first large call. */
void dnn_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

/* Frees the device's plans and handles. */
void dnn_close(cuda_device *device);

#endif
