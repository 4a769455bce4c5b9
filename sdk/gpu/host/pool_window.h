/* The windows of the pooling operators, from attributes that the shape rule has checked. */
#ifndef GPU_POOL_WINDOW_H
#define GPU_POOL_WINDOW_H

#include "window.h"

#include <devplug/numeric.h>

#include <stdbool.h>

typedef struct gpu_pool_side {
    int64_t input, output;
    int64_t kernel; /* 0 for adaptive windows, which have no stride and no padding */
    int64_t stride, dilation;
    int64_t before, after;
} gpu_pool_side;

typedef struct gpu_pool_window {
    gpu_pool_side axes[2];
    bool counts_padding;
    int64_t divisor;
} gpu_pool_window;

/* Here and below, `size` is the image's height and width, and `pooled` the result's. */
static inline gpu_pool_window gpu_pool_adaptive(const int64_t *size, const int64_t *pooled)
{
    return (gpu_pool_window){.axes = {{.input = size[0], .output = pooled[0], .dilation = 1},
                                      {.input = size[1], .output = pooled[1], .dilation = 1}}};
}

static inline gpu_pool_window gpu_pool_sliding(const dp_value *kernel, const dp_value *dilations,
                                               const int64_t *size, const int64_t *pooled)
{
    const gpu_window window = gpu_window_read(2, NULL, &kernel[2], dilations);
    gpu_pool_window pool = gpu_pool_adaptive(size, pooled);
    for (int32_t i = 0; i < 2; i++) {
        gpu_pool_side *axis = &pool.axes[i];
        axis->kernel = gpu_list_at(kernel, i, 1);
        axis->stride = gpu_list_at(&kernel[1], i, axis->kernel);
        axis->dilation = window.dilations[i];
        axis->before = window.before[i];
        axis->after = window.after[i];
    }
    return pool;
}

/* These two read the attributes from `kernel` on, of the operator or of its gradient. */
static inline gpu_pool_window gpu_pool_of_max(const dp_value *kernel, const int64_t *size,
                                              const int64_t *pooled)
{
    return gpu_pool_sliding(kernel, &kernel[3], size, pooled);
}

static inline gpu_pool_window gpu_pool_of_average(const dp_value *kernel, const int64_t *size,
                                                  const int64_t *pooled)
{
    gpu_pool_window pool = gpu_pool_sliding(kernel, NULL, size, pooled);
    pool.counts_padding = kernel[4].as.integer;
    pool.divisor = kernel[5].as.integer;
    return pool;
}

/* The places of a window that are inside the image, and how many are if the padding counts. */
typedef struct gpu_pool_places {
    int64_t first, count, step;
    int64_t padded;
} gpu_pool_places;

static inline int64_t gpu_pool_extent(const gpu_pool_side *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

static inline gpu_pool_places gpu_pool_span(const gpu_pool_side *axis, int64_t place)
{
    if (!axis->kernel) {
        const int64_t first = place * axis->input / axis->output;
        const int64_t count = ((place + 1) * axis->input - 1) / axis->output + 1 - first;
        return (gpu_pool_places){first, count, 1, count};
    }
    const int64_t step = axis->dilation;
    const int64_t start = place * axis->stride - axis->before;
    const int64_t end = start + gpu_pool_extent(axis);
    const int64_t first = start < 0 ? (start % step + step) % step : start;
    return (gpu_pool_places){first, (dp_clamp_int(end, 0, axis->input) - 1 - first) / step + 1,
                             step, dp_clamp_int(end, 0, axis->input + axis->after) - start};
}

/* No span of the axis has more places. */
static inline int64_t gpu_pool_longest(const gpu_pool_side *axis)
{
    if (axis->kernel)
        return dp_clamp_int(axis->kernel, 1, (axis->input - 1) / axis->dilation + 1);
    const int64_t overhang = axis->input % axis->output ? 2 : 0;
    return dp_clamp_int(axis->input / axis->output + overhang, 1, axis->input);
}

/* No place of the axis lies between the ends of more windows. */
static inline int64_t gpu_pool_deepest(const gpu_pool_side *axis)
{
    if (axis->kernel)
        return dp_clamp_int((gpu_pool_extent(axis) - 1) / axis->stride + 1, 1, axis->output);
    return gpu_pool_longest(&(gpu_pool_side){.input = axis->output, .output = axis->input});
}

#endif
