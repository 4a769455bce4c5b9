#include "launch.h"

#include <stdlib.h>

#include <host/images.h>

#include "stream.h"

/* The kernel may start before the one ahead of it has ended; it waits by itself (dialect.h). */
enum { STARTS_EARLY = 1 };

static CUresult load_module(cuda_device *device, int index, CUmodule *out_module)
{
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&device->lock);
    if (!device->modules)
        device->modules = calloc(gpu_image_count, sizeof *device->modules);
    if (!device->modules)
        result = CUDA_ERROR_OUT_OF_MEMORY;
    else if (!device->modules[index])
        result = cuda.cuModuleLoadData(&device->modules[index], gpu_images[index].data);
    if (result == CUDA_SUCCESS)
        *out_module = device->modules[index];
    pthread_mutex_unlock(&device->lock);
    return result;
}

static CUresult load_function(cuda_device *device, int index, const char *name,
                              gpu_function *out_function)
{
    CUmodule module = NULL;
    CUfunction function = NULL;
    int ptx_version = 0;
    CUresult result = load_module(device, index, &module);
    if (result == CUDA_SUCCESS)
        result = cuda.cuModuleGetFunction(&function, module, name);
    if (result == CUDA_SUCCESS)
        result = cuda.cuFuncGetAttribute(&ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
    out_function->handle = function;
    /* Ask the code, not the chip: what the driver compiles from older PTX does not wait. */
    out_function->flags = ptx_version == 90 ? STARTS_EARLY : 0;
    return result;
}

dp_status cuda_find_kernel(gpu_device *gpu, const char *module, const char *name,
                           gpu_function *out_function)
{
    cuda_device *device = (cuda_device *)gpu;
    const int index = gpu_image_find(module);
    if (index < 0)
        return dp_fail(DP_ERROR_PLUGIN, "the plugin was built without the module %s", module);
    cuda_scope scope;
    const CUresult result =
        CUDA_WITHIN(device, scope, load_function(device, index, name, out_function));
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "no code for this GPU; build the plugin with CUDA_ARCHITECTURES=%d%d",
                       device->major, device->minor);
    return cuda_check(result, "loading a kernel");
}

/* Launching is legal in every capture mode, so a thread that has the context needs no scope. */
dp_status cuda_launch(const cuda_device *device, const CUlaunchConfig *config, CUfunction function,
                      void **values)
{
    CUcontext current = NULL;
    cuda_scope scope;
    const CUresult result =
        cuda.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == device->context
            ? cuda.cuLaunchKernelEx(config, function, values, NULL)
            : CUDA_WITHIN(device, scope, cuda.cuLaunchKernelEx(config, function, values, NULL));
    return cuda_check(result, "launching a kernel");
}

dp_status cuda_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                             uint32_t blocks, void *args, uint32_t args_bytes)
{
    (void)args_bytes;
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {.gridDimX = blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = GPU_BLOCK,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = cuda_stream_handle(stream),
                                   .attrs = &early,
                                   .numAttrs = function->flags & STARTS_EARLY ? 1 : 0};
    return cuda_launch((const cuda_device *)gpu, &config, function->handle, &args);
}

void cuda_unload_kernels(cuda_device *device)
{
    for (uint32_t i = 0; device->modules && i < gpu_image_count; i++) {
        cuda_scope scope;
        if (device->modules[i])
            cuda_warn(CUDA_WITHIN(device, scope, cuda.cuModuleUnload(device->modules[i])),
                      "unloading kernels");
    }
    free(device->modules);
}
