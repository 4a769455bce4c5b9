/* What the planners of the vision operators share. kernels/bundle.h says what a bundle is. */
#ifndef GPU_BUNDLES_H
#define GPU_BUNDLES_H

#include "lines.h"

#include <kernels/vision_args.h>

/* Kernels count the places of a spatial axis in 32 bits, with room for their sums. */
enum { GPU_LONGEST_SIDE = 1 << 29 };

/* How the threads of a launch take the channels, which are axis 1 of every tensor. */
typedef struct gpu_bundles {
    dp_dtype dtype;
    int are_inner; /* neighbouring threads take neighbouring bundles, and not pixels */
    int are_packs;
    int64_t width;
} gpu_bundles;

/* Threads follow the layout of the first of `count` arguments. Others may have been left out. */
gpu_bundles gpu_choose_bundles(const gpu_plan *plan, const uint32_t *sources, uint32_t count);

/* Takes single elements instead of packs. */
void gpu_part_bundles(gpu_bundles *bundles);

/* gpu_end for the entry point of `kernel` that takes such bundles. */
dp_status gpu_end_bundles(gpu_plan *plan, const char *kernel, const gpu_bundles *bundles,
                          int64_t blocks);

/* Tensors [N, C] and up to three spatial axes, all seen as [images, channels, D, H, W]. Where their
 * planes are evenly spaced, those are dealt anew into images of one bundle. */
typedef struct gpu_images {
    gpu_bundles bundles;
    int64_t images, channels;
    int are_dealt;
} gpu_images;

gpu_images gpu_choose_images(const gpu_plan *plan, const uint32_t *sources, uint32_t count);

/* Begins a launch, whose parameter starts with a gpu_pixels, for the pixels of `like`. If
 * `may_repeat`, a thread takes several images so far as the device stays full. */
void *gpu_begin_pixels(gpu_plan *plan, uint32_t args_bytes, const gpu_images *images,
                       const dp_tensor *like, int may_repeat);

void gpu_bind_image(gpu_plan *plan, gpu_operand *operand, const gpu_images *images,
                    uint32_t source);

/* Makes the threads of the current launch walk along the longest of its rows' axes that leaves
 * neighbours together, in at most `steps` steps. */
void gpu_plan_walk(gpu_plan *plan, gpu_walk *walk, int64_t steps);

/* The bytes of one such step. */
static inline int64_t gpu_walk_step(const gpu_space *space, const gpu_walk *walk,
                                    const gpu_operand *operand)
{
    return space->shape[walk->axis] * operand->strides[walk->axis];
}

#endif
