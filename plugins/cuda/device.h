/* One GPU, on its primary context. */
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include <pthread.h>

#include <host/images.h>

#include "driver.h"

typedef struct cuda_device {
    gpu_device gpu; /* first: sdk/gpu reads the context as one */
    CUdevice handle;
    CUcontext context;
    int major;
    int minor;
    char uuid[2 * sizeof(CUuuid) + 1];
    dp_kernel *kernels; /* the plugin's own, then the portable ones */
    uint32_t kernel_count;
    gpu_modules modules;
    pthread_mutex_t lock;   /* guards what is loaded on first use: all below */
    void *blas;             /* the cuBLASLt handle */
    struct dnn_device *dnn; /* cuDNN's handles and plans */
    struct chain_module *chains;
} cuda_device;

dp_status cuda_device_count(int32_t *out_count);
dp_status cuda_device_open(int32_t index, void **out_context);
void cuda_device_close(void *context);
dp_status cuda_device_describe(void *context, dp_properties *properties);
dp_status cuda_device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count);
const void *cuda_device_extension(void *context, const char *name);

/* Evaluates `call`, an expression that gives a CUresult, in the context of a cuda_device. `scope`
 * is a cuda_scope of the caller's. */
#define CUDA_WITHIN(device, scope, call)                                                           \
    (cuda_enter(((const cuda_device *)(device))->context, &(scope)) ? cuda_leave(&(scope), (call)) \
                                                                    : (scope).refusal)

#endif
