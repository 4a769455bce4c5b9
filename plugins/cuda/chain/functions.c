#include "functions.h"

#include <stdlib.h>

#include "../launch.h"
#include "compiler.h"

typedef struct chain_module {
    struct chain_module *next;
    char *source;
    void *handle; /* NULL if the source did not compile, which is not tried again */
    chain_functions functions;
} chain_module;

static const chain_module *find(cuda_device *device, const char *source)
{
    pthread_mutex_lock(&device->lock);
    const chain_module *module = device->chains;
    pthread_mutex_unlock(&device->lock);
    while (module && strcmp(module->source, source) != 0)
        module = module->next;
    return module;
}

static dp_status load(cuda_device *device, bool reduces, chain_module *module)
{
    gpu_device *gpu = &device->gpu;
    void *cubin = NULL;
    dp_status status = chain_compile(module->source, 10 * device->major + device->minor, &cubin);
    if (status == DP_OK)
        status = cuda_load_image(gpu, &(gpu_image){.data = cubin}, &module->handle);
    free(cubin);
    if (status == DP_OK)
        status = cuda_find_function(gpu, module->handle, "chain", &module->functions.main);
    if (status == DP_OK && reduces)
        status = cuda_find_function(gpu, module->handle, "chain_join", &module->functions.join);
    if (status != DP_OK && module->handle) {
        cuda_unload_image(gpu, module->handle);
        module->handle = NULL;
    }
    return status;
}

/* Takes `source`. Compiling holds no lock, so two threads may each add the same module. */
static dp_status add(cuda_device *device, char *source, bool reduces,
                     chain_functions *out_functions)
{
    chain_module *module = calloc(1, sizeof *module);
    if (!module) {
        free(source);
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a chain's kernel");
    }
    module->source = source;
    const dp_status status = load(device, reduces, module);
    if (status != DP_OK && status != DP_ERROR_UNSUPPORTED) {
        free(source);
        free(module);
        return status;
    }
    *out_functions = module->functions;
    pthread_mutex_lock(&device->lock);
    module->next = device->chains;
    device->chains = module;
    pthread_mutex_unlock(&device->lock);
    return status;
}

dp_status chain_functions_get(cuda_device *device, const chain_form *form,
                              chain_functions *out_functions)
{
    char *source = chain_source(form);
    if (!source)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a chain's source");
    const chain_module *module = find(device, source);
    if (!module)
        return add(device, source, form->program.reduction != 0, out_functions);
    free(source);
    *out_functions = module->functions;
    return module->handle ? DP_OK : dp_fail(DP_ERROR_UNSUPPORTED, "NVRTC has failed on this chain");
}

void chain_functions_close(cuda_device *device)
{
    while (device->chains) {
        chain_module *module = device->chains;
        device->chains = module->next;
        if (module->handle)
            cuda_unload_image(&device->gpu, module->handle);
        free(module->source);
        free(module);
    }
}
