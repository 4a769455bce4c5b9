/* The compiled modules that embed.S embeds in a plugin, each loaded at its first use. */
#ifndef GPU_IMAGES_H
#define GPU_IMAGES_H

#include <pthread.h>

#include "gpu.h"

typedef struct gpu_image {
    const char *module;
    const void *data; /* aligned to 64 */
    uint64_t bytes;
} gpu_image;

/* The modules that one device has loaded. */
typedef struct gpu_modules {
    gpu_device *device;
    dp_status (*load)(gpu_device *device, const gpu_image *image, void **out_module);
    void (*unload)(gpu_device *device, void *module);
    pthread_mutex_t lock;
    void **loaded;
} gpu_modules;

#define GPU_MODULES_INIT(device, load, unload)                                                     \
    ((gpu_modules){device, load, unload, PTHREAD_MUTEX_INITIALIZER, NULL})

/* Any thread may call it. The module lasts until gpu_modules_release. */
dp_status gpu_modules_get(gpu_modules *modules, const char *name, void **out_module);
void gpu_modules_release(gpu_modules *modules);

#endif
