/* Large matrix products on cuBLASLt, as gpu_driver describes them. The library is optional, and is
 * opened when the first such product is planned. */
#ifndef CUDA_BLAS_H
#define CUDA_BLAS_H

#include "device.h"

dp_status cuda_blas_prepare(gpu_device *gpu, const gpu_product *product, void **out_plan,
                            uint64_t *out_workspace_bytes);
dp_status cuda_blas_run(gpu_device *gpu, void *stream, void *plan, const gpu_product_data *data);
void cuda_blas_release(void *plan);
void cuda_blas_close(cuda_device *device);

#endif
