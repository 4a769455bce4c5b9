#include "views.h"

static bool is_view(const dp_composer *steps, dp_value value)
{
    return steps->status == DP_OK && value.kind == DP_VALUE_TENSOR;
}

dp_value dp_reshape(dp_composer *steps, dp_value value, int32_t rank, const int64_t *shape)
{
    if (!is_view(steps, value))
        return value;
    const dp_tensor *tensor = value.as.tensor;
    if (tensor->rank == rank && memcmp(tensor->shape, shape, (size_t)rank * sizeof *shape) == 0)
        return value;
    const dp_tensor dense = dp_tensor_is_contiguous(tensor) ? *tensor : dp_of(DO(COPY, value));
    return dp_compose_keep(steps, dp_tensor_make(dense.data, dense.dtype, rank, shape));
}

dp_value dp_flatten(dp_composer *steps, dp_value value)
{
    const dp_tensor tensor = dp_of(value);
    return dp_reshape(steps, value, SHAPE(dp_tensor_count(&tensor)));
}

dp_value dp_expand(dp_composer *steps, dp_value value, int32_t rank, const int64_t *shape)
{
    const dp_tensor model = dp_tensor_make(NULL, DP_F32, rank, shape);
    return is_view(steps, value)
               ? dp_compose_keep(steps, dp_view_broadcast(value.as.tensor, &model, 0))
               : value;
}

dp_value dp_slice(dp_composer *steps, dp_value value, int32_t axis, int64_t first, int64_t count)
{
    if (!is_view(steps, value))
        return value;
    dp_tensor view = dp_of(value);
    axis = dp_axis_index(axis, &view);
    /* As an integer, since a call whose route is asked for may have no memory. */
    view.data = (void *)((uintptr_t)view.data +
                         (uintptr_t)(first * view.strides[axis] * dp_dtype_bytes(view.dtype)));
    view.shape[axis] = count;
    return dp_compose_keep(steps, view);
}

dp_value dp_pick(dp_composer *steps, dp_value value, int64_t place)
{
    const dp_value slice = dp_slice(steps, value, 0, place, 1);
    if (!is_view(steps, slice))
        return slice;
    dp_tensor view = dp_of(slice);
    view.rank--;
    for (int32_t axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = view.shape[axis + 1];
        view.strides[axis] = view.strides[axis + 1];
    }
    return dp_compose_keep(steps, view);
}

dp_value dp_insert(dp_composer *steps, dp_value value, int32_t axis)
{
    if (!is_view(steps, value))
        return value;
    dp_tensor view = dp_of(value);
    if (view.rank++ == DP_MAX_RANK)
        return dp_compose_decline(steps, "the composition needs one more axis than a tensor has");
    axis = dp_axis_index(axis, &view);
    for (int32_t place = view.rank - 1; place > axis; place--) {
        view.shape[place] = view.shape[place - 1];
        view.strides[place] = view.strides[place - 1];
    }
    view.shape[axis] = view.strides[axis] = 1;
    return dp_compose_keep(steps, view);
}

dp_value dp_split(dp_composer *steps, dp_value value, int32_t axis, int64_t outer, int64_t inner)
{
    if (!is_view(steps, value))
        return value;
    axis = dp_axis_index(axis, value.as.tensor);
    dp_tensor view = dp_of(dp_insert(steps, value, axis));
    view.shape[axis] = outer;
    view.strides[axis] = inner * value.as.tensor->strides[axis];
    if (steps->status == DP_OK)
        view.shape[axis + 1] = inner;
    return dp_compose_keep(steps, view);
}

dp_value dp_move_axis(dp_composer *steps, dp_value value, int32_t from, int32_t to)
{
    if (!is_view(steps, value))
        return value;
    const dp_tensor *tensor = value.as.tensor;
    dp_tensor view = *tensor;
    from = dp_axis_index(from, tensor);
    to = dp_axis_index(to, tensor);
    for (int32_t place = 0, other = 0; place < view.rank; place++) {
        other += place != to && other == from;
        const int32_t own = place == to ? from : other++;
        view.shape[place] = tensor->shape[own];
        view.strides[place] = tensor->strides[own];
    }
    return dp_compose_keep(steps, view);
}

dp_value dp_along(dp_composer *steps, dp_value vector, int32_t axis, int32_t rank)
{
    if (!is_view(steps, vector))
        return vector;
    dp_tensor view = dp_of(vector);
    view.rank = rank;
    axis = dp_axis_index(axis, &view);
    for (int32_t place = 0; place < rank; place++) {
        view.shape[place] = place == axis ? vector.as.tensor->shape[0] : 1;
        view.strides[place] = vector.as.tensor->strides[0];
    }
    return dp_compose_keep(steps, view);
}

dp_value dp_reinterpret(dp_composer *steps, dp_value value, dp_dtype dtype)
{
    if (!is_view(steps, value))
        return value;
    dp_tensor view = dp_of(value);
    view.dtype = dtype;
    return dp_compose_keep(steps, view);
}

dp_value dp_plain_bits(dp_composer *steps, dp_value value)
{
    const dp_dtype dtype = dp_of(value).dtype;
    return dtype == DP_F8E4M3 || dtype == DP_F8E5M2 ? dp_reinterpret(steps, value, DP_U8) : value;
}
