#include "bundles.h"

#include <stdlib.h>

enum { MOST_REPEATS = 16, LEAST_INNER_WALK = 1024, NEIGHBOURS = 32 };

static int has_channels_last(const dp_tensor *tensor)
{
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        if (axis != 1 && tensor->shape[axis] > 1 && tensor->strides[axis] != 0 &&
            llabs(tensor->strides[axis]) < llabs(tensor->strides[1]))
            return 0;
    return tensor->shape[1] > 1;
}

static int has_packs(const dp_tensor *tensor, int64_t width)
{
    dp_tensor view = *tensor;
    for (int32_t axis = 0; axis < view.rank; axis++)
        view.strides[axis] *= view.shape[axis] > 1;
    return view.shape[1] % width == 0 && gpu_starts_at_packs(&view, 1);
}

gpu_bundles gpu_choose_bundles(const gpu_plan *plan, const uint32_t *sources, uint32_t count)
{
    const dp_tensor *first = gpu_tensor(plan, sources[0]);
    gpu_bundles bundles = {first->dtype, has_channels_last(first), 1,
                           gpu_width(gpu_dtype(first->dtype))};
    for (uint32_t i = 0; i < count; i++) {
        const dp_tensor *tensor = gpu_tensor(plan, sources[i]);
        if (tensor && !has_packs(tensor, bundles.width))
            gpu_part_bundles(&bundles);
    }
    bundles.are_inner |= bundles.are_packs;
    return bundles;
}

void gpu_part_bundles(gpu_bundles *bundles)
{
    bundles->are_packs = 0;
    bundles->width = GPU_BUNDLE;
}

dp_status gpu_end_bundles(gpu_plan *plan, const char *kernel, const gpu_bundles *bundles,
                          int64_t blocks)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s", kernel, bundles->are_packs ? "" : "_apart");
    return gpu_end(plan, name, gpu_dtype(bundles->dtype), blocks);
}

static int has_even_planes(const dp_tensor *tensor)
{
    return !tensor || tensor->shape[0] == 1 || tensor->shape[1] == 1 ||
           tensor->strides[0] == tensor->shape[1] * tensor->strides[1];
}

gpu_images gpu_choose_images(const gpu_plan *plan, const uint32_t *sources, uint32_t count)
{
    const int64_t *shape = gpu_tensor(plan, sources[0])->shape;
    gpu_images images = {gpu_choose_bundles(plan, sources, count), shape[0], shape[1], 0};
    images.are_dealt = !images.bundles.are_inner;
    for (uint32_t i = 0; i < count; i++)
        images.are_dealt &= has_even_planes(gpu_tensor(plan, sources[i]));
    if (images.are_dealt) {
        const int64_t planes = shape[0] * shape[1];
        images.channels = planes % GPU_BUNDLE ? planes : GPU_BUNDLE;
        images.images = planes / images.channels;
    }
    return images;
}

static dp_tensor view_image(const gpu_images *images, const dp_tensor *tensor)
{
    dp_tensor view = *tensor;
    view.rank = GPU_IMAGE_RANK;
    for (int32_t axis = GPU_DEPTH; axis < GPU_IMAGE_RANK; axis++) {
        const int32_t own = axis + tensor->rank - GPU_IMAGE_RANK;
        view.shape[axis] = own < 2 ? 1 : tensor->shape[own];
        view.strides[axis] = own < 2 ? 0 : tensor->strides[own];
    }
    if (images->are_dealt) {
        view.strides[GPU_CHANNELS] = tensor->strides[tensor->shape[1] > 1];
        view.strides[GPU_IMAGES] = view.strides[GPU_CHANNELS] * images->channels;
    }
    view.shape[GPU_IMAGES] = images->images;
    view.shape[GPU_CHANNELS] = images->channels;
    return view;
}

void *gpu_begin_pixels(gpu_plan *plan, uint32_t args_bytes, const gpu_images *images,
                       const dp_tensor *like, int may_repeat)
{
    const int64_t bundles = gpu_divide_up(images->channels, images->bundles.width);
    dp_tensor threads = view_image(images, like);
    threads.shape[GPU_OUTER_BUNDLES] = images->bundles.are_inner ? 1 : bundles;
    threads.shape[threads.rank++] = images->bundles.are_inner ? bundles : 1;
    int64_t repeats = 1;
    while (may_repeat && repeats < MOST_REPEATS && repeats < images->images &&
           dp_tensor_count(&threads) / repeats >= 2 * gpu_wave_threads(plan))
        repeats *= 2;
    threads.shape[GPU_IMAGES] = gpu_divide_up(images->images, repeats);
    gpu_pixels *pixels = gpu_begin(plan, args_bytes, &threads, threads.rank);
    pixels->images = images->images;
    pixels->channels = images->channels;
    pixels->repeats = repeats;
    return pixels;
}

void gpu_bind_image(gpu_plan *plan, gpu_operand *operand, const gpu_images *images, uint32_t source)
{
    if (!gpu_tensor(plan, source))
        return;
    const dp_tensor view = view_image(images, gpu_tensor(plan, source));
    gpu_bind_rows_view(plan, operand, source, &view);
}

void gpu_plan_walk(gpu_plan *plan, gpu_walk *walk, int64_t steps)
{
    gpu_space *space = gpu_current(plan)->space;
    const int32_t last = space->row_rank - 1;
    int32_t axis = 0;
    for (int32_t other = 1; other <= last; other++)
        if (space->shape[other] > space->shape[axis] &&
            (other < last || space->shape[other] >= LEAST_INNER_WALK || space->shape[axis] == 1))
            axis = other;
    *walk = (gpu_walk){.length = space->shape[axis], .inner = 1, .axis = axis};
    for (int32_t other = axis + 1; other <= last; other++)
        walk->inner *= space->shape[other];
    walk->by_inner = gpu_divider_of(walk->inner);
    int64_t step = gpu_divide_up(walk->length, steps);
    if (axis == last && walk->length >= LEAST_INNER_WALK)
        step = gpu_divide_up(step, NEIGHBOURS) * NEIGHBOURS;
    space->shape[axis] = step < walk->length ? step : walk->length;
    space->rows = space->rows / walk->length * space->shape[axis];
}
