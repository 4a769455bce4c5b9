#include "launch.h"

#include <stdlib.h>

#include "compile.h"
#include "stream.h"

typedef struct named_kernel {
    struct named_kernel *next;
    xpu_kernel kernel;
    char name[];
} named_kernel;

typedef struct embedded_module {
    ze_module_handle_t handle;
    pthread_mutex_t lock;
    named_kernel *kernels; /* those asked for so far */
} embedded_module;

/* Addresses inside a struct are hidden from the driver, which must keep all memory resident. */
ze_result_t xpu_kernel_create(ze_module_handle_t module, const char *name, xpu_kernel *out_kernel)
{
    const ze_kernel_desc_t wish = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    *out_kernel = (xpu_kernel){.lock = PTHREAD_MUTEX_INITIALIZER};
    ze_result_t result = ze.zeKernelCreate(module, &wish, &out_kernel->handle);
    if (result != ZE_RESULT_SUCCESS)
        return result;
    result =
        ze.zeKernelSetIndirectAccess(out_kernel->handle, ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST |
                                                             ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE);
    if (result != ZE_RESULT_SUCCESS)
        xpu_kernel_destroy(out_kernel);
    return result;
}

void xpu_kernel_destroy(xpu_kernel *kernel)
{
    xpu_warn(ze.zeKernelDestroy(kernel->handle), "destroying a kernel");
    pthread_mutex_destroy(&kernel->lock);
}

static ze_result_t set_block(xpu_kernel *kernel, const uint32_t block[3])
{
    if (memcmp(kernel->block, block, sizeof kernel->block) == 0)
        return ZE_RESULT_SUCCESS;
    memset(kernel->block, 0, sizeof kernel->block);
    const ze_result_t result =
        ze.zeKernelSetGroupSize(kernel->handle, block[0], block[1], block[2]);
    if (result == ZE_RESULT_SUCCESS)
        memcpy(kernel->block, block, sizeof kernel->block);
    return result;
}

dp_status xpu_launch(void *stream, xpu_kernel *kernel, const dp_launch *launch,
                     const uint64_t *bytes, void *const *values, uint32_t count)
{
    xpu_stream *queue = stream;
    const ze_group_count_t grid = {launch->grid[0], launch->grid[1], launch->grid[2]};
    const dp_status status = xpu_stream_ready(queue);
    if (status != DP_OK)
        return status;
    pthread_mutex_lock(&kernel->lock);
    ze_result_t result = set_block(kernel, launch->block);
    for (uint32_t i = 0; i < count && result == ZE_RESULT_SUCCESS; i++)
        result = ze.zeKernelSetArgumentValue(kernel->handle, i, bytes[i], values[i]);
    if (result == ZE_RESULT_SUCCESS)
        result =
            ze.zeCommandListAppendLaunchKernel(queue->list, kernel->handle, &grid, NULL, 0, NULL);
    pthread_mutex_unlock(&kernel->lock);
    return xpu_stream_order(queue, result, "launching a kernel");
}

dp_status xpu_load_image(gpu_device *gpu, const gpu_image *image, void **out_module)
{
    embedded_module *module = malloc(sizeof *module);
    if (!module)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a module");
    *module = (embedded_module){.lock = PTHREAD_MUTEX_INITIALIZER};
    const dp_status status = xpu_compile((xpu_device *)gpu, image->module,
                                         (gpu_bytes){image->data, image->bytes}, &module->handle);
    if (status == DP_OK)
        *out_module = module;
    else
        free(module);
    /* The SPIR-V is not the caller's. */
    return status == DP_ERROR_INVALID_ARGUMENT ? DP_ERROR_PLUGIN : status;
}

void xpu_unload_image(gpu_device *gpu, void *module)
{
    (void)gpu;
    embedded_module *self = module;
    while (self->kernels) {
        named_kernel *entry = self->kernels;
        self->kernels = entry->next;
        xpu_kernel_destroy(&entry->kernel);
        free(entry);
    }
    xpu_warn(ze.zeModuleDestroy(self->handle), "unloading kernels");
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static ze_result_t find_or_create(embedded_module *module, const char *name, void **out_kernel)
{
    named_kernel *entry = module->kernels;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    if (!entry) {
        entry = malloc(sizeof *entry + strlen(name) + 1);
        const ze_result_t result = entry ? xpu_kernel_create(module->handle, name, &entry->kernel)
                                         : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
        if (result != ZE_RESULT_SUCCESS) {
            free(entry);
            return result;
        }
        memcpy(entry->name, name, strlen(name) + 1);
        entry->next = module->kernels;
        module->kernels = entry;
    }
    *out_kernel = &entry->kernel;
    return ZE_RESULT_SUCCESS;
}

dp_status xpu_find_kernel(gpu_device *gpu, const char *module, const char *name,
                          gpu_function *out_function)
{
    char variant[64];
    void *loaded = NULL;
    snprintf(variant, sizeof variant, "%s%s", module, gpu->has_f64 ? "" : "_no_f64");
    const dp_status status = gpu_modules_get(&((xpu_device *)gpu)->modules, variant, &loaded);
    if (status != DP_OK)
        return status;
    embedded_module *owner = loaded;
    *out_function = (gpu_function){0};
    pthread_mutex_lock(&owner->lock);
    const ze_result_t result = find_or_create(owner, name, &out_function->handle);
    pthread_mutex_unlock(&owner->lock);
    return xpu_check(result, "loading a kernel");
}

dp_status xpu_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                            uint32_t blocks, void *args, uint32_t args_bytes)
{
    (void)gpu;
    const dp_launch launch = {.grid = {blocks, 1, 1}, .block = {GPU_BLOCK, 1, 1}};
    return xpu_launch(stream, function->handle, &launch, &(uint64_t){args_bytes}, &args, 1);
}
