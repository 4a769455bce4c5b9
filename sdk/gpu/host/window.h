/* The geometry of a sliding window, as the list attributes of convolution and pooling give it. */
#ifndef GPU_WINDOW_H
#define GPU_WINDOW_H

#include <devplug/types.h>

enum { GPU_WINDOW_AXES = 3 };

/* Indexed by spatial axis: with two, 0 is the height. Window i starts at i * strides - before. */
typedef struct gpu_window {
    int64_t strides[GPU_WINDOW_AXES];
    int64_t dilations[GPU_WINDOW_AXES];
    int64_t before[GPU_WINDOW_AXES];
    int64_t after[GPU_WINDOW_AXES];
} gpu_window;

/* A list has a value for each axis, or one for all. NULL, none or an empty one gives `absent`. */
static inline int64_t gpu_list_at(const dp_value *list, int32_t axis, int64_t absent)
{
    if (!list || list->kind != DP_VALUE_INTS || list->count == 0)
        return absent;
    return list->as.integers[list->count == 1 ? 0 : axis];
}

/* Of lists whose lengths the shape rule has checked. Any may be NULL. */
static inline gpu_window gpu_window_read(int32_t axes, const dp_value *strides,
                                         const dp_value *paddings, const dp_value *dilations)
{
    const int32_t sides = paddings && paddings->count == 2 * (uint32_t)axes ? 2 : 1;
    gpu_window window = {{1, 1, 1}, {1, 1, 1}, {0}, {0}};
    for (int32_t axis = 0; axis < axes; axis++) {
        window.strides[axis] = gpu_list_at(strides, axis, 1);
        window.dilations[axis] = gpu_list_at(dilations, axis, 1);
        window.before[axis] = gpu_list_at(paddings, sides * axis, 0);
        window.after[axis] = gpu_list_at(paddings, sides * axis + sides - 1, 0);
    }
    return window;
}

#endif
