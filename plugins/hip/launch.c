#include "launch.h"

#include <host/stream.h>

dp_status hip_load_image(gpu_device *gpu, const gpu_image *image, void **out_module)
{
    const hip_device *device = (hip_device *)gpu;
    hip_scope scope;
    hipModule_t module = NULL;
    const hipError_t error = HIP_WITHIN(gpu, scope, hip.hipModuleLoadData(&module, image->data));
    if (error == hipErrorNoBinaryForGpu)
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "no code for this GPU; build the plugin with HIP_ARCHITECTURES=%s",
                       device->names.target);
    *out_module = module;
    return hip_check(error, "loading kernels");
}

void hip_unload_image(gpu_device *gpu, void *module)
{
    hip_scope scope;
    hip_warn(HIP_WITHIN(gpu, scope, hip.hipModuleUnload(module)), "unloading kernels");
}

dp_status hip_find_kernel(gpu_device *gpu, const char *module, const char *name,
                          gpu_function *out_function)
{
    void *loaded = NULL;
    const dp_status status = gpu_modules_get(&((hip_device *)gpu)->modules, module, &loaded);
    if (status != DP_OK)
        return status;
    hip_scope scope;
    hipFunction_t function = NULL;
    const hipError_t error =
        HIP_WITHIN(gpu, scope, hip.hipModuleGetFunction(&function, loaded, name));
    *out_function = (gpu_function){.handle = function};
    return hip_check(error, "loading a kernel");
}

/* Of the two ways to pass parameters, this is the one that every release documents. */
dp_status hip_launch(const hip_device *device, void *stream, hipFunction_t function,
                     const dp_launch *launch, void *args, size_t args_bytes)
{
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, args, HIP_LAUNCH_PARAM_BUFFER_SIZE,
                     &args_bytes, HIP_LAUNCH_PARAM_END};
    const uint32_t *grid = launch->grid;
    const uint32_t *block = launch->block;
    hip_scope scope;
    const hipError_t error = HIP_WITHIN(
        device, scope,
        hip.hipModuleLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                  launch->shared_bytes, gpu_stream_handle(stream), NULL, extra));
    return hip_check(error, "launching a kernel");
}

dp_status hip_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                            uint32_t blocks, void *args, uint32_t args_bytes)
{
    const dp_launch launch = {.grid = {blocks, 1, 1}, .block = {GPU_BLOCK, 1, 1}};
    return hip_launch((hip_device *)gpu, stream, function->handle, &launch, args, args_bytes);
}
