/* The compiled modules that images.S embeds in a plugin. */
#ifndef GPU_IMAGES_H
#define GPU_IMAGES_H

#include <stdint.h>
#include <string.h>

typedef struct gpu_image {
    const char *module;
    const void *data;
    uint64_t bytes;
} gpu_image;

extern const gpu_image gpu_images[];
extern const uint32_t gpu_image_count;

/* The module's place in gpu_images, or -1. */
static inline int gpu_image_find(const char *module)
{
    for (uint32_t i = 0; i < gpu_image_count; i++)
        if (strcmp(gpu_images[i].module, module) == 0)
            return (int)i;
    return -1;
}

#endif
