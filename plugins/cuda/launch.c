#include "launch.h"

#include "stream.h"

enum { PORTABLE_CLUSTER = 8 };

/* The driver may put off loading an image's code until a function is asked for. */
static dp_status check_loaded(const cuda_device *device, CUresult result)
{
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "no code for this GPU; build the plugin with CUDA_ARCHITECTURES=%d%d",
                       device->major, device->minor);
    return cuda_check(result, "loading a kernel");
}

dp_status cuda_load_image(gpu_device *gpu, const gpu_image *image, void **out_module)
{
    cuda_scope scope;
    CUmodule module = NULL;
    const CUresult result = CUDA_WITHIN(gpu, scope, cuda.cuModuleLoadData(&module, image->data));
    *out_module = module;
    return check_loaded((cuda_device *)gpu, result);
}

void cuda_unload_image(gpu_device *gpu, void *module)
{
    cuda_scope scope;
    cuda_warn(CUDA_WITHIN(gpu, scope, cuda.cuModuleUnload(module)), "unloading kernels");
}

static CUresult load_function(CUmodule module, const char *name, gpu_function *out_function)
{
    CUfunction function = NULL;
    int ptx_version = 0;
    CUresult result = cuda.cuModuleGetFunction(&function, module, name);
    if (result == CUDA_SUCCESS)
        result = cuda.cuFuncGetAttribute(&ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
    out_function->handle = function;
    /* Ask the code, not the chip: what the driver compiles from older PTX does not wait. */
    out_function->flags = ptx_version == 90 ? CUDA_STARTS_EARLY : 0;
    return result;
}

dp_status cuda_find_function(gpu_device *gpu, void *module, const char *name,
                             gpu_function *out_function)
{
    cuda_scope scope;
    return check_loaded((cuda_device *)gpu,
                        CUDA_WITHIN(gpu, scope, load_function(module, name, out_function)));
}

dp_status cuda_find_kernel(gpu_device *gpu, const char *module, const char *name,
                           gpu_function *out_function)
{
    cuda_device *device = (cuda_device *)gpu;
    void *loaded = NULL;
    const dp_status status = gpu_modules_get(&device->modules, module, &loaded);
    return status == DP_OK ? cuda_find_function(gpu, loaded, name, out_function) : status;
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

static CUlaunchAttribute cluster_attribute(uint32_t blocks)
{
    return (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {blocks, 1, 1}};
}

static CUlaunchConfig config_of(cuda_grid grid, CUlaunchAttribute *attributes, uint32_t count)
{
    return (CUlaunchConfig){.gridDimX = grid.blocks[0],
                            .gridDimY = grid.blocks[1],
                            .gridDimZ = 1,
                            .blockDimX = grid.threads,
                            .blockDimY = 1,
                            .blockDimZ = 1,
                            .sharedMemBytes = grid.shared_bytes,
                            .attrs = attributes,
                            .numAttrs = count};
}

dp_status cuda_launch_grid(const cuda_device *device, void *stream, const gpu_function *function,
                           cuda_grid grid, void **values)
{
    CUlaunchAttribute attributes[3];
    uint32_t count = 0;
    if (function->flags & CUDA_STARTS_EARLY)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    if (grid.cluster > 1)
        attributes[count++] = cluster_attribute(grid.cluster);
    if (grid.shared_percent)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                .value.sharedMemCarveout = grid.shared_percent};
    CUlaunchConfig config = config_of(grid, attributes, count);
    config.hStream = gpu_stream_handle(stream);
    return cuda_launch(device, &config, function->handle, values);
}

static CUresult count_clusters(CUfunction function, cuda_grid grid, int *out_count)
{
    if (grid.cluster > PORTABLE_CLUSTER) {
        const CUresult result = cuda.cuFuncSetAttribute(
            function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
        if (result != CUDA_SUCCESS)
            return result;
    }
    CUlaunchAttribute cluster = cluster_attribute(grid.cluster);
    grid.blocks[0] = grid.cluster;
    grid.blocks[1] = 1;
    const CUlaunchConfig config = config_of(grid, &cluster, 1);
    return cuda.cuOccupancyMaxActiveClusters(out_count, function, &config);
}

dp_status cuda_count_clusters(const cuda_device *device, const gpu_function *function,
                              cuda_grid grid, int *out_count)
{
    cuda_scope scope;
    return cuda_check(CUDA_WITHIN(device, scope, count_clusters(function->handle, grid, out_count)),
                      "counting clusters");
}

dp_status cuda_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                             uint32_t blocks, void *args, uint32_t args_bytes)
{
    (void)args_bytes;
    const cuda_grid grid = {.blocks = {blocks, 1}, .threads = GPU_BLOCK};
    return cuda_launch_grid((const cuda_device *)gpu, stream, function, grid, &args);
}
