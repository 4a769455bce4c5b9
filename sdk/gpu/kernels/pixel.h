/* The pixel and the bundle of channels that a thread of pooling or of interpolate writes. */
#ifndef GPU_PIXEL_H
#define GPU_PIXEL_H

#include "bundle.h"

typedef struct gpu_pixel {
    int64_t image, channel;
    uint32_t depth, row, column;
    int32_t images; /* that the thread takes, from `image` on; 0 for a spare thread */
} gpu_pixel;

/* Divides *index by the length of the space's axis, and returns the remainder. */
GPU_FUNCTION uint64_t split_off(const gpu_space *space, int axis, int narrow, uint64_t *index)
{
    const uint64_t whole = *index;
    if (!narrow) {
        *index = wide_quotient(whole, &space->by_shape[axis]);
        return whole - *index * space->shape[axis];
    }
    *index = narrow_quotient((uint32_t)whole, &space->by_shape[axis]);
    return (uint32_t)whole - (uint32_t)*index * (uint32_t)space->shape[axis];
}

GPU_FUNCTION gpu_pixel split_index(const gpu_pixels *pixels, int form, int has_depth, int narrow,
                                   uint64_t index)
{
    const gpu_space *space = &pixels->space;
    gpu_pixel pixel;
    uint64_t bundle = split_off(space, GPU_INNER_BUNDLES, narrow, &index);
    pixel.column = (uint32_t)split_off(space, GPU_COLUMNS, narrow, &index);
    pixel.row = (uint32_t)split_off(space, GPU_ROWS, narrow, &index);
    pixel.depth = has_depth ? (uint32_t)split_off(space, GPU_DEPTH, narrow, &index) : 0;
    if (is_apart(form))
        bundle += split_off(space, GPU_OUTER_BUNDLES, narrow, &index);
    pixel.channel = (int64_t)bundle * channels_of(form);
    pixel.image = (int64_t)(index * pixels->repeats);
    pixel.images = (int64_t)index < space->shape[GPU_IMAGES]
                       ? (int32_t)smaller(pixels->images - pixel.image, pixels->repeats)
                       : 0;
    return pixel;
}

GPU_FUNCTION gpu_pixel take_pixel(const gpu_pixels *pixels, int form, int has_depth, int64_t index)
{
    if (is_narrow(index))
        return split_index(pixels, form, has_depth, 1, index);
    return split_index(pixels, form, has_depth, 0, index);
}

/* The thread's channels at the origin of its first image. */
GPU_FUNCTION gpu_bundle origin_of(const gpu_pixels *pixels, const gpu_operand *operand,
                                  gpu_pixel pixel)
{
    return bundle_at(operand->address + pixel.image * operand->strides[GPU_IMAGES],
                     operand->strides[GPU_CHANNELS], pixel.channel, pixels->channels);
}

GPU_FUNCTION int64_t offset_in_plane(const gpu_operand *operand, uint32_t row, uint32_t column)
{
    return row * operand->strides[GPU_ROWS] + column * operand->strides[GPU_COLUMNS];
}

/* The thread's own pixel of its first image. */
GPU_FUNCTION gpu_bundle bundle_of(const gpu_pixels *pixels, const gpu_operand *operand,
                                  gpu_pixel pixel)
{
    gpu_bundle bundle = origin_of(pixels, operand, pixel);
    bundle.address += pixel.depth * operand->strides[GPU_DEPTH] +
                      offset_in_plane(operand, pixel.row, pixel.column);
    return bundle;
}

#endif
