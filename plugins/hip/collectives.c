#include "collectives.h"

#include <dlfcn.h>
#include <limits.h>

#include <host/collectives.h>

#include "device.h"

#define RCCL_FILE "librccl.so.1"

static _Thread_local hip_scope scope;

/* The one beside the HIP runtime is of the same ROCm. Another might bring a second runtime. */
static const char *const *list_files(void)
{
    static char beside[PATH_MAX];
    static const char *const files[] = {beside, RCCL_FILE, NULL};
    Dl_info runtime;
    const char *slash =
        dladdr((void *)hip.hipInit, &runtime) ? strrchr(runtime.dli_fname, '/') : NULL;
    if (!slash)
        return files + 1;
    snprintf(beside, sizeof beside, "%.*s/" RCCL_FILE, (int)(slash - runtime.dli_fname),
             runtime.dli_fname);
    return files;
}

static dp_status enter(void *context)
{
    const hip_device *device = context;
    return hip_enter(device->index, &scope) ? DP_OK : hip_check(scope.refusal, "choosing the GPU");
}

static dp_status leave(dp_status status)
{
    const hipError_t error = hip_leave(&scope, hipSuccess);
    return status == DP_OK ? hip_check(error, "returning to the thread's GPU") : status;
}

static dp_status open_library(void *context, const char **out_library, const char **out_hardware)
{
    static const gpu_nccl_vendor vendor = {"RCCL", "install rccl of ROCm 6.2 or later", list_files,
                                           enter, leave};
    const hip_device *device = context;
    *out_hardware = device->bus_id;
    return gpu_nccl_open(&vendor, out_library);
}

const dp_collective_calls hip_collective_calls = {GPU_COLLECTIVES, .open = open_library};
