/* Loading the embedded images and launching their kernels, as gpu_driver describes it. */
#ifndef HIP_LAUNCH_H
#define HIP_LAUNCH_H

#include "device.h"

dp_status hip_load_image(gpu_device *gpu, const gpu_image *image, void **out_module);
void hip_unload_image(gpu_device *gpu, void *module);
dp_status hip_find_kernel(gpu_device *gpu, const char *module, const char *name,
                          gpu_function *out_function);
dp_status hip_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                            uint32_t blocks, void *args, uint32_t args_bytes);

/* Queues any kernel of the device. `args` holds its parameters, each where the kernel has it. */
dp_status hip_launch(const hip_device *device, void *stream, hipFunction_t function,
                     const dp_launch *launch, void *args, size_t args_bytes);

#endif
