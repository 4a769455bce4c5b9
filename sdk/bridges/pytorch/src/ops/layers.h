/* What the kernels of neural-network layers share. */
#ifndef TORCH_DEVPLUG_OPS_LAYERS_H
#define TORCH_DEVPLUG_OPS_LAYERS_H

#include "../kernel.h"

namespace torch_devplug
{

/* bool[3] output_mask: the gradients of the input, the weight and the bias. */
using Wanted = std::array<bool, 3>;

/* An input that a kernel accepts, and does not need or reads from the Call. */
using Unread = const c10::IValue &;

/* devplug's layers take these alone. */
inline bool is_layer_dtype(ScalarType dtype)
{
    return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16;
}

/* The tensor's dtype. Declines any other, before a kernel has cast it to f32 or changed a thing. */
inline ScalarType layer_dtype(const Tensor &tensor)
{
    if (!is_layer_dtype(tensor.scalar_type()))
        throw Declined(c10::str("devplug's layers have no ", tensor.scalar_type()));
    return tensor.scalar_type();
}

/* The next result, or an undefined tensor for it. */
inline Tensor result_if(Call &call, bool wanted, IntArrayRef sizes, ScalarType dtype,
                        IntArrayRef strides = {})
{
    if (wanted)
        return call.result(sizes, dtype, strides, APART);
    call.give(Tensor());
    return {};
}

/* Tensor::contiguous, without the dispatcher. */
inline Tensor contiguous_copy(const Call &call, const Tensor &tensor)
{
    Tensor copy = call.empty(tensor.sizes(), tensor.scalar_type());
    copy_on_device(copy, tensor);
    return copy;
}

/* The view with a new axis of length 1 at that place. */
inline dp_tensor with_unit_axis(dp_tensor view, int32_t axis)
{
    TORCH_INTERNAL_ASSERT(view.rank < DP_MAX_RANK);
    for (int32_t later = view.rank++; later > axis; later--) {
        view.shape[later] = view.shape[later - 1];
        view.strides[later] = view.strides[later - 1];
    }
    view.shape[axis] = 1;
    view.strides[axis] = axis + 1 < view.rank ? view.shape[axis + 1] * view.strides[axis + 1] : 1;
    return view;
}

/* Of a result that is channels-last if its input is. Empty stands for contiguous. */
inline Ints image_strides(IntArrayRef sizes, at::MemoryFormat format)
{
    if (sizes.size() == 4 && format == at::MemoryFormat::ChannelsLast)
        return Ints(IntArrayRef(c10::get_channels_last_strides_2d(sizes)));
    if (sizes.size() == 5 && format == at::MemoryFormat::ChannelsLast3d)
        return Ints(IntArrayRef(c10::get_channels_last_strides_3d(sizes)));
    return {};
}

/* One value for each spatial axis, from a list that may hold one for all. */
inline Ints for_each_axis(const Ints &values, size_t count, const char *name)
{
    TORCH_CHECK(values.size() == 1 || values.size() == count, "expected ", name,
                " to be a single integer or a list of ", count, ", but got ", IntArrayRef(values));
    return values.size() == count ? values : Ints(count, values[0]);
}

/* Results are channels-last where their inputs are. */
inline Tensor image_result(Call &call, IntArrayRef sizes, const Tensor &model,
                           at::MemoryFormat format)
{
    return call.result(sizes, layer_dtype(model), image_strides(sizes, format), APART);
}

inline Tensor image_result(Call &call, IntArrayRef sizes, const Tensor &model)
{
    return image_result(call, sizes, model, model.suggest_memory_format());
}

} // namespace torch_devplug

#endif
