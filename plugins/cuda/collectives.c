#include "collectives.h"

#include <host/collectives.h>

#include "device.h"

static _Thread_local cuda_scope scope;

static const char *const *list_files(void)
{
    static const char *const files[] = {"libnccl.so.2", NULL};
    return files;
}

/* NCCL uses the CUDA runtime, whose current device is that of the thread's primary context. Its
 * cudaSetDevice replaces only the context that is pushed here. */
static dp_status enter(void *context)
{
    const cuda_device *device = context;
    return cuda_enter(device->context, &scope) ? DP_OK
                                               : cuda_check(scope.refusal, "entering the context");
}

static dp_status leave(dp_status status)
{
    const CUresult result = cuda_leave(&scope, CUDA_SUCCESS);
    return status == DP_OK ? cuda_check(result, "leaving the context") : status;
}

static dp_status open_library(void *context, const char **out_library, const char **out_hardware)
{
    static const gpu_nccl_vendor vendor = {"NCCL", "install NVIDIA's libnccl2", list_files, enter,
                                           leave};
    const cuda_device *device = context;
    *out_hardware = device->uuid;
    return gpu_nccl_open(&vendor, out_library);
}

const dp_collective_calls cuda_collective_calls = {GPU_COLLECTIVES, .open = open_library};
