/* Views of a tensor, for planners. They compute addresses as integers: one may be NULL. */
#ifndef GPU_VIEW_H
#define GPU_VIEW_H

#include <devplug/types.h>

/* `length` places of the last axis, from `first` on. */
static inline dp_tensor gpu_view_columns(const dp_tensor *tensor, int64_t first, int64_t length)
{
    const int32_t last = tensor->rank - 1;
    const int64_t offset = first * tensor->strides[last] * dp_dtype_bytes(tensor->dtype);
    dp_tensor view = *tensor;
    view.data = (void *)((uintptr_t)tensor->data + (uintptr_t)offset);
    view.shape[last] = length;
    return view;
}

static inline dp_tensor gpu_view_without(const dp_tensor *tensor, int32_t axis)
{
    dp_tensor view = *tensor;
    view.rank--;
    for (int32_t i = axis; i < view.rank; i++) {
        view.shape[i] = tensor->shape[i + 1];
        view.strides[i] = tensor->strides[i + 1];
    }
    return view;
}

static inline dp_tensor gpu_view_axis_last(const dp_tensor *tensor, int32_t axis)
{
    dp_tensor view = gpu_view_without(tensor, axis);
    view.shape[view.rank] = tensor->shape[axis];
    view.strides[view.rank++] = tensor->strides[axis];
    return view;
}

/* Place 0 of `axis` alone, which then broadcasts. The kernel moves along the axis by itself. */
static inline dp_tensor gpu_view_fixed(const dp_tensor *tensor, int32_t axis)
{
    dp_tensor view = *tensor;
    view.shape[axis] = 1;
    return view;
}

#endif
