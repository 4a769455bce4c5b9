#include "module.h"

#include <stdlib.h>

#include "image.h"
#include "launch.h"
#include "metadata.h"

enum { MOST_ARGS_BYTES = 4096 };

typedef struct {
    hipModule_t handle;
    gpu_bytes code; /* empty if it cannot be seen */
} user_module;

typedef struct {
    hipFunction_t handle;
    gpu_limits limits;
    hip_kernel_facts facts;
    size_t args_bytes;
} user_function;

static dp_status refuse_image(const hip_device *device, hipError_t error)
{
    switch (error) {
    case hipErrorNoBinaryForGpu:
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "the image has no code for this GPU; build it with --offload-arch=%s",
                       device->chip);
    case hipErrorInvalidImage:
    case hipErrorInvalidKernelFile:
    case hipErrorSharedObjectInitFailed:
    case hipErrorSharedObjectSymbolNotFound:
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "ROCm refuses the image (%s); it must be for %s, in a code object version "
                       "that this ROCm knows",
                       hip.hipGetErrorName(error), device->chip);
    default:
        return hip_check(error, "loading the image");
    }
}

/* Older runtimes end the process over a bundle that lacks the chip, and misread a compressed one.
 */
static dp_status check_unseen(const hip_device *device, gpu_bytes image)
{
    enum { FIRST_TO_DECOMPRESS = 60200000 };
    if (!hip_image_is_compressed(image))
        return refuse_image(device, hipErrorNoBinaryForGpu);
    if (device->runtime_version < FIRST_TO_DECOMPRESS)
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "a compressed bundle needs ROCm 6.2; build it without --offload-compress");
    return DP_OK;
}

static dp_status load(void *context, const void *image, uint64_t bytes, const char *path,
                      void **out_module)
{
    (void)path;
    const hip_device *device = context;
    gpu_bytes code;
    const char *problem = hip_image_problem((gpu_bytes){image, bytes}, device->chip, &code);
    if (problem)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the image %s", problem);
    const dp_status status = code.data ? DP_OK : check_unseen(device, (gpu_bytes){image, bytes});
    if (status != DP_OK)
        return status;
    user_module *module = malloc(sizeof *module);
    if (!module)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a module");
    module->code = code;
    hip_scope scope;
    const hipError_t error =
        HIP_WITHIN(device, scope, hip.hipModuleLoadData(&module->handle, image));
    if (error != hipSuccess) {
        free(module);
        return refuse_image(device, error);
    }
    *out_module = module;
    return DP_OK;
}

static dp_status unload(void *context, void *module)
{
    hip_scope scope;
    const hipError_t error =
        HIP_WITHIN(context, scope, hip.hipModuleUnload(((user_module *)module)->handle));
    free(module);
    return hip_check(error, "unloading the module");
}

static hipError_t read_limits(const hip_device *device, user_function *function)
{
    int threads = 0;
    int own_shared = 0;
    hipError_t error = hip.hipFuncGetAttribute(&threads, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                               function->handle);
    if (error == hipSuccess)
        error = hip.hipFuncGetAttribute(&own_shared, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                        function->handle);
    function->limits = device->limits;
    function->limits.threads = (uint32_t)threads;
    function->limits.shared_bytes -= (uint32_t)own_shared;
    return error;
}

/* Where the kernel cannot be seen, its parameters are taken to lie as the signature's do. */
static dp_status lay_out(const user_module *module, const char *name, const dp_parameter *signature,
                         user_function *function)
{
    hip_kernel_facts *facts = &function->facts;
    if (!hip_read_kernel_facts(module->code, name, facts)) {
        *facts = (hip_kernel_facts){0};
        for (uint32_t i = 0; i < signature->field_count && i < DP_MAX_ARGS; i++) {
            facts->offsets[i] = signature->fields[i]->offset;
            gpu_add_parameter(&facts->parameters, signature->fields[i]->bytes);
        }
    }
    const dp_status status = gpu_check_signature(name, &facts->parameters, signature);
    for (uint32_t i = 0; status == DP_OK && i < facts->parameters.count; i++) {
        if (facts->offsets[i] > MOST_ARGS_BYTES - facts->parameters.bytes[i])
            return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the parameters of %s exceed %d bytes", name,
                           MOST_ARGS_BYTES);
        function->args_bytes = facts->offsets[i] + facts->parameters.bytes[i];
    }
    return status;
}

static dp_status find(void *context, void *loaded, const char *name, const dp_parameter *signature,
                      void **out_function)
{
    const user_module *module = loaded;
    user_function found = {0};
    hip_scope scope;
    hipError_t error =
        HIP_WITHIN(context, scope, hip.hipModuleGetFunction(&found.handle, module->handle, name));
    if (error == hipErrorNotFound)
        return dp_fail(DP_ERROR_NOT_FOUND,
                       "the module has no function %s; one must be extern \"C\" and __global__",
                       name);
    if (error == hipSuccess)
        error = HIP_WITHIN(context, scope, read_limits(context, &found));
    const dp_status status = error == hipSuccess ? lay_out(module, name, signature, &found)
                                                 : hip_check(error, "loading the kernel");
    return gpu_keep_function(status, &found, sizeof found, out_function);
}

static dp_status launch_function(void *context, void *stream, void *handle, const dp_launch *launch,
                                 void **values)
{
    const user_function *function = handle;
    const dp_status status = gpu_check_launch(&function->limits, launch);
    if (status != DP_OK)
        return status;
    for (int axis = 0; axis < 3; axis++)
        if ((uint64_t)launch->grid[axis] * launch->block[axis] > UINT32_MAX)
            return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                           "the grid has %u blocks of %u threads along %c; HIP allows fewer than "
                           "2^32 threads",
                           launch->grid[axis], launch->block[axis], 'x' + axis);
    /* The runtime reads what the kernel takes, which may be more than a signature has said. */
    _Alignas(max_align_t) char args[MOST_ARGS_BYTES] = {0};
    const hip_kernel_facts *facts = &function->facts;
    for (uint32_t i = 0; i < facts->parameters.count; i++)
        memcpy(args + facts->offsets[i], values[i], facts->parameters.bytes[i]);
    return hip_launch(context, stream, function->handle, launch, args, function->args_bytes);
}

const dp_module_calls hip_module_calls = {
    .size = sizeof(dp_module_calls),
    .load = load,
    .unload = unload,
    .find = find,
    .release = gpu_release_function,
    .launch = launch_function,
};
