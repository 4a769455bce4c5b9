#include "images.h"

#include <stdlib.h>

extern const gpu_image gpu_images[];
extern const uint32_t gpu_image_count;

static dp_status load_once(gpu_modules *modules, uint32_t index, void **out_module)
{
    if (!modules->loaded)
        modules->loaded = calloc(gpu_image_count, sizeof *modules->loaded);
    if (!modules->loaded)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a module");
    *out_module = modules->loaded[index];
    if (*out_module)
        return DP_OK;
    const dp_status status = modules->load(modules->device, &gpu_images[index], out_module);
    if (status == DP_OK)
        modules->loaded[index] = *out_module;
    return status;
}

dp_status gpu_modules_get(gpu_modules *modules, const char *name, void **out_module)
{
    uint32_t index = 0;
    while (index < gpu_image_count && strcmp(gpu_images[index].module, name) != 0)
        index++;
    if (index == gpu_image_count)
        return dp_fail(DP_ERROR_PLUGIN, "the plugin was built without the module %s", name);
    pthread_mutex_lock(&modules->lock);
    const dp_status status = load_once(modules, index, out_module);
    pthread_mutex_unlock(&modules->lock);
    return status;
}

void gpu_modules_release(gpu_modules *modules)
{
    for (uint32_t i = 0; modules->loaded && i < gpu_image_count; i++)
        if (modules->loaded[i])
            modules->unload(modules->device, modules->loaded[i]);
    free(modules->loaded);
    pthread_mutex_destroy(&modules->lock);
}
