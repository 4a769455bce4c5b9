/* Kernels: those of any module, and the embedded ones as gpu_driver describes them. */
#ifndef XPU_LAUNCH_H
#define XPU_LAUNCH_H

#include <host/checks.h>

#include "device.h"

/* The handle holds a launch's arguments and group size, so one thread at a time may use it. */
typedef struct xpu_kernel {
    ze_kernel_handle_t handle;
    pthread_mutex_t lock;
    uint32_t block[3]; /* as it was last set */
} xpu_kernel;

ze_result_t xpu_kernel_create(ze_module_handle_t module, const char *name, xpu_kernel *out_kernel);
void xpu_kernel_destroy(xpu_kernel *kernel);

/* Parameter i has bytes[i] at values[i], or if that is NULL is so much shared local memory. */
dp_status xpu_launch(void *stream, xpu_kernel *kernel, const dp_launch *launch,
                     const uint64_t *bytes, void *const *values, uint32_t count);

dp_status xpu_load_image(gpu_device *gpu, const gpu_image *image, void **out_module);
void xpu_unload_image(gpu_device *gpu, void *module);
dp_status xpu_find_kernel(gpu_device *gpu, const char *module, const char *name,
                          gpu_function *out_function);
dp_status xpu_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                            uint32_t blocks, void *args, uint32_t args_bytes);

#endif
