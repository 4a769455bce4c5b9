#include "module.h"

#include <inttypes.h>
#include <stdlib.h>

#include "compile.h"
#include "launch.h"
#include "spirv.h"

typedef struct {
    ze_module_handle_t handle;
    gpu_bytes image;
} user_module;

typedef struct {
    xpu_kernel kernel;
    xpu_spirv_kernel form;
    gpu_limits limits;
    uint32_t required_block[3]; /* or zeros */
} user_function;

static dp_status load(void *context, const void *image, uint64_t bytes, const char *path,
                      void **out_module)
{
    const gpu_bytes spirv = {image, bytes};
    const char *problem = xpu_spirv_problem(spirv);
    if (problem)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the image %s", problem);
    user_module *module = malloc(sizeof *module);
    if (!module)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a module");
    module->image = spirv;
    const dp_status status = xpu_compile(context, path ? path : "a module", spirv, &module->handle);
    if (status == DP_OK)
        *out_module = module;
    else
        free(module);
    return status;
}

static dp_status unload(void *context, void *module)
{
    (void)context;
    const ze_result_t result = ze.zeModuleDestroy(((user_module *)module)->handle);
    free(module);
    return xpu_check(result, "unloading the module");
}

static dp_status read_form(const xpu_device *device, gpu_bytes image, const char *name,
                           const dp_parameter *signature, xpu_spirv_kernel *form)
{
    if (!xpu_spirv_find(image, name, form))
        return dp_fail(DP_ERROR_NOT_FOUND, "the module has no function %s; one must be a kernel",
                       name);
    if (form->takes_other_shared)
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "only the last parameter of %s may point to local memory", name);
    uint64_t total = 0;
    for (uint32_t i = 0; i < signature->field_count && i < DP_MAX_ARGS; i++) {
        if (form->parameters.bytes[i] == 0)
            form->parameters.bytes[i] = signature->fields[i]->bytes;
        total += signature->fields[i]->bytes;
    }
    const dp_status status = gpu_check_signature(name, &form->parameters, signature);
    if (status == DP_OK && total > device->facts.modules.maxArgumentsSize)
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "the parameters of %s have %" PRIu64 " bytes; the GPU allows at most %u",
                       name, total, device->facts.modules.maxArgumentsSize);
    return status;
}

static ze_result_t read_limits(const xpu_device *device, user_function *function)
{
    const ze_device_compute_properties_t *chip = &device->facts.compute;
    ze_kernel_properties_t own = {.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
    const ze_result_t result = ze.zeKernelGetProperties(function->kernel.handle, &own);
    const uint32_t threads = own.maxSubgroupSize * own.maxNumSubgroups;
    function->limits = (gpu_limits){
        .grid = {chip->maxGroupCountX, chip->maxGroupCountY, chip->maxGroupCountZ},
        .block = {chip->maxGroupSizeX, chip->maxGroupSizeY, chip->maxGroupSizeZ},
        .threads = threads && threads < chip->maxTotalGroupSize ? threads : chip->maxTotalGroupSize,
        .shared_bytes =
            function->form.takes_shared ? chip->maxSharedLocalMemory - own.localMemSize : 0};
    function->required_block[0] = own.requiredGroupSizeX;
    function->required_block[1] = own.requiredGroupSizeY;
    function->required_block[2] = own.requiredGroupSizeZ;
    return result;
}

static dp_status open_kernel(const xpu_device *device, const user_module *module, const char *name,
                             user_function *function)
{
    ze_result_t result = xpu_kernel_create(module->handle, name, &function->kernel);
    if (result == ZE_RESULT_SUCCESS) {
        result = read_limits(device, function);
        if (result != ZE_RESULT_SUCCESS)
            xpu_kernel_destroy(&function->kernel);
    }
    return xpu_check(result, "loading the kernel");
}

static dp_status find(void *context, void *loaded, const char *name, const dp_parameter *signature,
                      void **out_function)
{
    const user_module *module = loaded;
    user_function *function = calloc(1, sizeof *function);
    if (!function)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a function");
    dp_status status = read_form(context, module->image, name, signature, &function->form);
    if (status == DP_OK)
        status = open_kernel(context, module, name, function);
    if (status == DP_OK)
        *out_function = function;
    else
        free(function);
    return status;
}

static void release(void *context, void *function)
{
    (void)context;
    xpu_kernel_destroy(&((user_function *)function)->kernel);
    free(function);
}

static dp_status launch_function(void *context, void *stream, void *handle, const dp_launch *launch,
                                 void **values)
{
    (void)context;
    user_function *function = handle;
    const uint32_t *required = function->required_block;
    const dp_status status = gpu_check_launch(&function->limits, launch);
    if (status != DP_OK)
        return status;
    if (required[0] && memcmp(required, launch->block, sizeof launch->block) != 0)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the kernel requires blocks of %u by %u by %u",
                       required[0], required[1], required[2]);
    uint64_t bytes[DP_MAX_ARGS + 1];
    void *all[DP_MAX_ARGS + 1];
    const uint32_t count = function->form.parameters.count;
    for (uint32_t i = 0; i < count; i++) {
        bytes[i] = function->form.parameters.bytes[i];
        all[i] = values[i];
    }
    /* Local memory cannot be empty. */
    bytes[count] = launch->shared_bytes ? launch->shared_bytes : 1;
    all[count] = NULL;
    return xpu_launch(stream, &function->kernel, launch, bytes, all,
                      count + function->form.takes_shared);
}

const dp_module_calls xpu_module_calls = {
    .size = sizeof(dp_module_calls),
    .load = load,
    .unload = unload,
    .find = find,
    .release = release,
    .launch = launch_function,
};
