#include "views.h"
#include "move.h"

#include <devplug/numeric.h>

int64_t cpu_index_at(const dp_tensor *vector, int64_t index)
{
    return dp_load_int(vector->dtype, vector->data, index * vector->strides[0]);
}

dp_tensor cpu_view_half(const dp_tensor *tensor, int half)
{
    dp_tensor view = *tensor;
    const int32_t last = view.rank - 1;
    view.shape[last] /= 2;
    if (view.data)
        view.data = (char *)view.data +
                    half * view.shape[last] * view.strides[last] * dp_dtype_bytes(view.dtype);
    return view;
}

dp_tensor cpu_view_axis_last(const dp_tensor *tensor, int32_t axis)
{
    dp_tensor view = *tensor;
    for (int32_t place = axis; place < view.rank; place++) {
        const int32_t source = place + 1 < view.rank ? place + 1 : axis;
        view.shape[place] = tensor->shape[source];
        view.strides[place] = tensor->strides[source];
    }
    return view;
}

dp_tensor cpu_view_padded(const dp_tensor *tensor, int32_t rank)
{
    dp_tensor view = *tensor;
    for (; view.rank < rank; view.rank++)
        view.shape[view.rank] = view.strides[view.rank] = 1;
    return view;
}

static bool join_axes(const dp_tensor *tensor, int32_t axis, dp_tensor *out_flat)
{
    int64_t length = 1, stride = 1;
    bool even = true;
    for (int32_t index = tensor->rank; index-- > axis;) {
        if (length == 1)
            stride = tensor->strides[index];
        else if (tensor->shape[index] != 1 && tensor->strides[index] != stride * length)
            even = false;
        length *= tensor->shape[index];
    }
    *out_flat = *tensor;
    out_flat->rank = axis + 1;
    out_flat->shape[axis] = length;
    out_flat->strides[axis] = stride;
    return even || dp_tensor_count(tensor) == 0;
}

dp_status cpu_flatten(const dp_call *call, const dp_tensor *tensor, int32_t axis, bool read,
                      dp_tensor *out_flat)
{
    if (join_axes(tensor, axis, out_flat))
        return DP_OK;
    dp_tensor copy = dp_tensor_make(NULL, tensor->dtype, tensor->rank, tensor->shape);
    const dp_status status = dp_call_scratch(call, dp_tensor_bytes(tensor), &copy.data);
    if (status != DP_OK)
        return status;
    if (read)
        cpu_copy_tensor(&copy, tensor);
    join_axes(&copy, axis, out_flat);
    return DP_OK;
}

void cpu_unflatten(const dp_tensor *tensor, const dp_tensor *flat)
{
    if (flat->data == tensor->data)
        return;
    const dp_tensor copy = dp_tensor_make(flat->data, tensor->dtype, tensor->rank, tensor->shape);
    cpu_copy_tensor(tensor, &copy);
}
