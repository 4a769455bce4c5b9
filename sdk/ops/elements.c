#include "elements.h"

void dp_move(const dp_tensor *target, int64_t target_index, const dp_tensor *source,
             int64_t source_index, int64_t count)
{
    const int64_t width = dp_dtype_bytes(source->dtype);
    for (int64_t i = 0; i < count; i++)
        memmove((char *)target->data + dp_tensor_offset(target, target_index + i) * width,
                (const char *)source->data + dp_tensor_offset(source, source_index + i) * width,
                (size_t)width);
}

int64_t dp_count_axes(const dp_tensor *tensor, int32_t begin, int32_t end)
{
    int64_t count = 1;
    for (int32_t axis = begin; axis < end; axis++)
        count *= tensor->shape[axis];
    return count;
}

dp_tensor dp_view_broadcast(const dp_tensor *tensor, const dp_tensor *model, int32_t kept)
{
    dp_tensor view = *tensor;
    view.rank = model->rank;
    for (int32_t axis = 0; axis < view.rank; axis++) {
        const int32_t own = axis - (view.rank - tensor->rank);
        view.shape[axis] = axis < view.rank - kept ? model->shape[axis] : tensor->shape[own];
        view.strides[axis] = own >= 0 && tensor->shape[own] != 1 ? tensor->strides[own] : 0;
    }
    return view;
}

dp_tensor dp_view_axis_last(const dp_tensor *tensor, int32_t axis)
{
    dp_tensor view = *tensor;
    for (int32_t place = axis; place < view.rank; place++) {
        const int32_t own = place + 1 < view.rank ? place + 1 : axis;
        view.shape[place] = tensor->shape[own];
        view.strides[place] = tensor->strides[own];
    }
    return view;
}

dp_tensor dp_view_row(const dp_tensor *tensor, int64_t row)
{
    const int32_t last = tensor->rank - 1;
    dp_tensor view = dp_tensor_make(tensor->data, tensor->dtype, 1, &tensor->shape[last]);
    view.strides[0] = tensor->strides[last];
    if (view.shape[0] > 0)
        view.data = (char *)view.data +
                    dp_tensor_offset(tensor, row * view.shape[0]) * dp_dtype_bytes(view.dtype);
    return view;
}

dp_tensor dp_view_range(const dp_tensor *tensor, int64_t first, int64_t count)
{
    if (!tensor)
        return (dp_tensor){.rank = 1};
    dp_tensor view = *tensor;
    view.shape[0] = count;
    if (dp_tensor_count(&view) > 0)
        view.data = (char *)view.data + first * view.strides[0] * dp_dtype_bytes(view.dtype);
    return view;
}

dp_tensor dp_view_at(const dp_tensor *tensor, int64_t place)
{
    dp_tensor view = dp_view_range(tensor, place, 1);
    view.rank--;
    memmove(view.shape, view.shape + 1, (size_t)view.rank * sizeof *view.shape);
    memmove(view.strides, view.strides + 1, (size_t)view.rank * sizeof *view.strides);
    return view;
}

void dp_fill_zeros(const dp_tensor *tensor)
{
    for (int64_t i = tensor ? dp_tensor_count(tensor) : 0; i-- > 0;)
        dp_set(tensor, i, 0);
}
