#include "conv/conv.h"
#include "move.h"

dp_status cpu_room_reserve(cpu_room *room, int64_t bytes)
{
    if (bytes <= room->bytes)
        return DP_OK;
    void *data;
    const dp_status status = dp_call_scratch(room->call, (uint64_t)bytes, &data);
    if (status == DP_OK)
        *room = (cpu_room){room->call, data, bytes};
    return status;
}

dp_tensor cpu_view_volume(const dp_tensor *tensor)
{
    if (!tensor)
        return (dp_tensor){0};
    dp_tensor view = *tensor;
    const int32_t missing = CONV_RANK - tensor->rank;
    view.rank = CONV_RANK;
    for (int32_t axis = SPACE; axis < CONV_RANK; axis++) {
        const bool own = axis - missing >= SPACE;
        view.shape[axis] = own ? tensor->shape[axis - missing] : 1;
        view.strides[axis] = own ? tensor->strides[axis - missing] : 0;
    }
    return view;
}

dp_tensor cpu_view_channels_last(const dp_tensor *tensor, void *data)
{
    dp_tensor view = dp_tensor_make(data, tensor->dtype, CONV_RANK, tensor->shape);
    view.strides[CHANNEL] = 1;
    for (int axis = SPACE; axis < CONV_RANK; axis++)
        view.strides[axis] *= view.shape[CHANNEL];
    return view;
}

dp_tensor cpu_view_images(const dp_tensor *tensor, int64_t first, int64_t count)
{
    dp_tensor view = *tensor;
    view.data = view.data ? cpu_element(tensor, (int64_t[CONV_RANK]){first}) : NULL;
    view.shape[IMAGE] = cpu_min(count, tensor->shape[IMAGE] - first);
    return view;
}

static bool has_joined_channels(const dp_tensor *tensor)
{
    return tensor->shape[CHANNEL] == 1 || tensor->strides[CHANNEL] == 1;
}

bool cpu_has_even_pixels(const dp_tensor *tensor, int32_t axis, int64_t *out_stride)
{
    int64_t count = 1;
    bool even = has_joined_channels(tensor);
    *out_stride = tensor->shape[CHANNEL];
    for (int32_t index = WIDTH; index >= axis; index--) {
        if (index == CHANNEL || tensor->shape[index] == 1)
            continue;
        if (count == 1)
            *out_stride = tensor->strides[index];
        even &= tensor->strides[index] == count * *out_stride;
        count *= tensor->shape[index];
    }
    return even;
}

bool cpu_is_channels_last(const dp_tensor *tensor)
{
    int64_t stride;
    return cpu_has_even_pixels(tensor, IMAGE, &stride) && stride == tensor->shape[CHANNEL];
}

static dp_status move_to_room(cpu_room *room, bool read, dp_tensor *tensor)
{
    const dp_status status = cpu_room_reserve(room, (int64_t)dp_tensor_bytes(tensor));
    if (status != DP_OK)
        return status;
    const dp_tensor copy = cpu_view_channels_last(tensor, room->data);
    if (read)
        cpu_copy_tensor(&copy, tensor);
    *tensor = copy;
    return DP_OK;
}

dp_status cpu_make_channels_last(const dp_call *call, bool read, dp_tensor *tensor)
{
    return move_to_room(&(cpu_room){.call = call}, read, tensor);
}

dp_status cpu_join_channels(cpu_room *room, bool read, dp_tensor *tensor)
{
    return !tensor->data || has_joined_channels(tensor) ? DP_OK : move_to_room(room, read, tensor);
}

void cpu_write_back(const dp_tensor *tensor, const dp_tensor *written)
{
    if (written->data != tensor->data)
        cpu_copy_tensor(tensor, written);
}
