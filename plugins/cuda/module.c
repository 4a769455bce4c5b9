#include "module.h"

#include <host/checks.h>

#include "image.h"
#include "launch.h"
#include "stream.h"

enum { LOG_BYTES = 768 };

typedef struct {
    CUfunction handle;
    gpu_limits limits;
} module_function;

static dp_status refuse_image(const cuda_device *device, CUresult result, char *log)
{
    gpu_join_lines(log);
    const char *colon = *log ? ": " : "";
    switch (result) {
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "the image has no code for this GPU; build it with -arch=sm_%d%d%s%s",
                       device->major, device->minor, colon, log);
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "the PTX is newer than the driver; update that, or build a cubin%s%s", colon,
                       log);
    case CUDA_ERROR_INVALID_PTX:
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the PTX does not compile%s%s", colon, log);
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND:
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "the driver refuses the image (CUDA error %d)%s%s", (int)result, colon, log);
    default:
        return cuda_check(result, *log ? log : "loading the image");
    }
}

static dp_status load(void *context, const void *image, uint64_t bytes, const char *path,
                      void **out_module)
{
    (void)path;
    const char *problem = cuda_image_problem(image, bytes);
    if (problem)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the image %s", problem);
    char log[LOG_BYTES + 1] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)LOG_BYTES};
    CUmodule module = NULL;
    cuda_scope scope;
    const CUresult result =
        CUDA_WITHIN(context, scope,
                    cuda.cuModuleLoadDataEx(&module, image, DP_COUNT_OF(options), options, values));
    if (result != CUDA_SUCCESS)
        return refuse_image(context, result, log);
    *out_module = module;
    return DP_OK;
}

static dp_status unload(void *context, void *module)
{
    cuda_scope scope;
    return cuda_check(CUDA_WITHIN(context, scope, cuda.cuModuleUnload(module)),
                      "unloading the module");
}

/* Also lifts the kernel's default of 48 KB of dynamic shared memory to all that there is. */
static CUresult read_limits(const cuda_device *device, module_function *function)
{
    gpu_limits *limits = &function->limits;
    uint32_t own_shared = 0;
    const struct {
        uint32_t *value;
        CUdevice_attribute attribute;
    } facts[] = {
        {&limits->grid[0], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X},
        {&limits->grid[1], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y},
        {&limits->grid[2], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z},
        {&limits->block[0], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X},
        {&limits->block[1], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y},
        {&limits->block[2], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z},
        {&limits->shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
    };
    CUresult result = cuda.cuFuncGetAttribute(
        (int *)&limits->threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function->handle);
    if (result == CUDA_SUCCESS)
        result = cuda.cuFuncGetAttribute((int *)&own_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                         function->handle);
    for (size_t i = 0; i < DP_COUNT_OF(facts) && result == CUDA_SUCCESS; i++)
        result =
            cuda.cuDeviceGetAttribute((int *)facts[i].value, facts[i].attribute, device->handle);
    if (result != CUDA_SUCCESS)
        return result;
    limits->shared_bytes -= own_shared;
    return cuda.cuFuncSetAttribute(function->handle,
                                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   (int)limits->shared_bytes);
}

static CUresult read_parameters(CUfunction handle, gpu_parameters *parameters)
{
    for (;;) {
        size_t offset = 0;
        size_t bytes = 0;
        const CUresult result = cuda.cuFuncGetParamInfo(handle, parameters->count, &offset, &bytes);
        if (result != CUDA_SUCCESS) /* an index past the last is an invalid value */
            return result == CUDA_ERROR_INVALID_VALUE ? CUDA_SUCCESS : result;
        gpu_add_parameter(parameters, bytes);
    }
}

static dp_status check_signature(void *context, CUfunction handle, const char *name,
                                 const dp_parameter *signature)
{
    gpu_parameters parameters = {0};
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(context, scope, read_parameters(handle, &parameters));
    if (result != CUDA_SUCCESS)
        return cuda_check(result, "reading the kernel's parameters");
    return gpu_check_signature(name, &parameters, signature);
}

static dp_status find(void *context, void *module, const char *name, const dp_parameter *signature,
                      void **out_function)
{
    module_function found = {0};
    cuda_scope scope;
    CUresult result =
        CUDA_WITHIN(context, scope, cuda.cuModuleGetFunction(&found.handle, module, name));
    if (result == CUDA_ERROR_NOT_FOUND)
        return dp_fail(DP_ERROR_NOT_FOUND,
                       "the module has no function %s; one must be extern \"C\" and __global__",
                       name);
    if (result == CUDA_SUCCESS)
        result = CUDA_WITHIN(context, scope, read_limits(context, &found));
    dp_status status = cuda_check(result, "loading the kernel");
    if (status == DP_OK && cuda.cuFuncGetParamInfo)
        status = check_signature(context, found.handle, name, signature);
    return gpu_keep_function(status, &found, sizeof found, out_function);
}

/* A user's kernel does not wait for the one ahead by itself, so it never starts early. One of ours
 * that follows it does wait, for its end and its writes. */
static dp_status launch_function(void *context, void *stream, void *handle, const dp_launch *launch,
                                 void **values)
{
    const module_function *function = handle;
    const dp_status status = gpu_check_launch(&function->limits, launch);
    if (status != DP_OK)
        return status;
    const CUlaunchConfig config = {.gridDimX = launch->grid[0],
                                   .gridDimY = launch->grid[1],
                                   .gridDimZ = launch->grid[2],
                                   .blockDimX = launch->block[0],
                                   .blockDimY = launch->block[1],
                                   .blockDimZ = launch->block[2],
                                   .sharedMemBytes = launch->shared_bytes,
                                   .hStream = gpu_stream_handle(stream)};
    return cuda_launch(context, &config, function->handle, values);
}

const dp_module_calls cuda_module_calls = {
    .size = sizeof(dp_module_calls),
    .load = load,
    .unload = unload,
    .find = find,
    .release = gpu_release_function,
    .launch = launch_function,
};
