/* All convolutions as one relation of three tensors, for references and kernels alike. Windows
 * slide over the image, and each gives one place of the features. conv2d computes the features;
 * conv_transpose and the gradient of x compute the image. */
#ifndef GPU_CONV_SHAPE_H
#define GPU_CONV_SHAPE_H

#include "window.h"

/* Always in three spatial axes: a call with two has a depth of 1. */
typedef struct gpu_conv_shape {
    dp_tensor image;    /* [N, C, D, H, W] */
    dp_tensor weight;   /* [O, C/groups, KD, KH, KW] */
    dp_tensor features; /* [N, O, D', H', W'] */
    gpu_window window;
    int64_t groups;
} gpu_conv_shape;

static inline dp_tensor gpu_view_with_depth(const dp_tensor *tensor)
{
    dp_tensor view = *tensor;
    if (view.rank == 5)
        return view;
    for (int32_t axis = view.rank++; axis > 2; axis--) {
        view.shape[axis] = view.shape[axis - 1];
        view.strides[axis] = view.strides[axis - 1];
    }
    view.shape[2] = 1;
    view.strides[2] = 0;
    return view;
}

/* `attributes` are strides and paddings, and `last` are dilations and groups. */
static inline gpu_conv_shape gpu_conv_shape_of(const dp_tensor *image, const dp_tensor *weight,
                                               const dp_tensor *features,
                                               const dp_value *attributes, const dp_value *last)
{
    const int32_t axes = image->rank - 2;
    const gpu_window given = gpu_window_read(axes, &attributes[0], &attributes[1], &last[0]);
    gpu_conv_shape conv = {gpu_view_with_depth(image), gpu_view_with_depth(weight),
                           gpu_view_with_depth(features), gpu_window_read(0, NULL, NULL, NULL),
                           last[1].as.integer};
    for (int32_t axis = 0, place = GPU_WINDOW_AXES - axes; axis < axes; axis++, place++) {
        conv.window.strides[place] = given.strides[axis];
        conv.window.dilations[place] = given.dilations[axis];
        conv.window.before[place] = given.before[axis];
        conv.window.after[place] = given.after[axis];
    }
    return conv;
}

/* The places of one channel of the image or the features, or the taps of the weight. */
static inline int64_t gpu_conv_places(const dp_tensor *tensor)
{
    return tensor->shape[2] * tensor->shape[3] * tensor->shape[4];
}

#endif
