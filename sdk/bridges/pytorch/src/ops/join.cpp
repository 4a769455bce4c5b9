/* Joining, flipping, rolling, repeating and padding. */
#include "formula.h"
#include "indexing.h"

#include <ATen/WrapDimUtilsMulti.h>
#include <c10/core/MemoryFormat.h>

#include <array>

namespace torch_devplug::indexing
{
namespace
{

using Views = c10::SmallVector<dp_tensor, 4>;

void concatenate(const Call &call, c10::ArrayRef<dp_tensor> parts, int64_t axis,
                 const dp_tensor &out)
{
    constexpr size_t MOST = DP_CONCAT_AXIS;
    int64_t start = 0;
    for (size_t first = 0; first < parts.size(); first += MOST) {
        const size_t count = std::min(MOST, parts.size() - first);
        std::array<dp_value, MOST> x{};
        int64_t length = 0;
        for (size_t i = 0; i < count; i++) {
            x[i] = dp_tensor_value(&parts[first + i]);
            length += parts[first + i].shape[axis];
        }
        const dp_tensor slice = narrowed(out, axis, start, length);
        if (count == 1)
            call.run(DP_OP_COPY, x[0], slice);
        else
            call.run(DP_OP_CONCAT, x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], axis, slice);
        start += length;
    }
}

Tensor result_in_format(Call &call, IntArrayRef sizes, ScalarType dtype, at::MemoryFormat format,
                        unsigned flags)
{
    if (format == at::MemoryFormat::ChannelsLast)
        return call.result(sizes, dtype, c10::get_channels_last_strides_2d(sizes), flags);
    if (format == at::MemoryFormat::ChannelsLast3d)
        return call.result(sizes, dtype, c10::get_channels_last_strides_3d(sizes), flags);
    return call.result(sizes, dtype, {}, flags);
}

/* A vector without elements joins a tensor of any shape. */
bool is_placeholder(const Tensor &tensor)
{
    return tensor.dim() == 1 && tensor.numel() == 0;
}

/* It wraps `dim`. */
Ints joined_sizes(const Tensors &tensors, int64_t &dim)
{
    const auto model = std::find_if_not(tensors.begin(), tensors.end(), is_placeholder);
    if (model == tensors.end())
        return {0};
    for (const Tensor &tensor : tensors)
        TORCH_CHECK(tensor.dim() > 0, "zero-dimensional tensor cannot be concatenated");
    dim = c10::maybe_wrap_dim(dim, model->dim());
    Ints sizes(model->sizes());
    sizes[dim] = 0;
    for (const Tensor &tensor : tensors) {
        if (is_placeholder(tensor))
            continue;
        const IntArrayRef own = tensor.sizes();
        TORCH_CHECK(own.size() == sizes.size(), "Tensors must have same number of dimensions: got ",
                    sizes.size(), " and ", own.size());
        for (int64_t axis = 0; axis < tensor.dim(); axis++)
            TORCH_CHECK(axis == dim || own[axis] == sizes[axis],
                        "Sizes of tensors must match except in dimension ", dim, ", but got ",
                        model->sizes(), " and ", own);
        sizes[dim] += own[dim];
    }
    return sizes;
}

void cat(Call &call, Tensors tensors, int64_t dim)
{
    TORCH_CHECK_VALUE(!tensors.empty(), "torch.cat(): expected a non-empty list of Tensors");
    const Ints sizes = joined_sizes(tensors, dim);
    ScalarType dtype = tensors[0].scalar_type();
    at::MemoryFormat format = tensors[0].suggest_memory_format();
    for (const Tensor &tensor : tensors) {
        dtype = c10::promoteTypes(dtype, tensor.scalar_type());
        if (format != at::MemoryFormat::Contiguous && format != tensor.suggest_memory_format())
            format = at::MemoryFormat::Contiguous;
    }
    Views parts;
    for (Tensor &tensor : tensors) {
        tensor = call.cast(apart(call, tensor), dtype);
        if (tensor.numel() > 0)
            parts.push_back(view_of(tensor));
    }
    concatenate(call, parts, dim,
                view_of(result_in_format(call, sizes, dtype, format, MAY_CAST | APART)));
}

void narrow_copy(Call &call, const Tensor &self, int64_t dim, int64_t start, int64_t length)
{
    call.give(apart(call, self).narrow(dim, start, length));
}

void flip(Call &call, const Tensor &self, const Ints &dims)
{
    const auto flipped = at::dim_list_to_bitset(IntArrayRef(dims), self.dim());
    dp_tensor view = view_of(self);
    for (int32_t axis = 0; axis < view.rank && self.numel() > 0; axis++) {
        if (!flipped[axis])
            continue;
        view.data = narrowed(view, axis, view.shape[axis] - 1, 1).data;
        view.strides[axis] = -view.strides[axis];
    }
    call.run(DP_OP_COPY, view, call.result_like(self, self.scalar_type()));
}

Tensor rolled(const Call &call, const Tensor &tensor, int64_t shift, int64_t dim)
{
    dim = c10::maybe_wrap_dim(dim, tensor.dim(), false);
    Tensor out = call.empty(tensor.sizes(), tensor.scalar_type());
    if (tensor.numel() == 0)
        return out;
    const dp_tensor view = view_of(tensor);
    const int64_t length = view.shape[dim];
    const int64_t tail = (shift % length + length) % length;
    concatenate(call,
                {narrowed(view, dim, length - tail, tail), narrowed(view, dim, 0, length - tail)},
                dim, view_of(out));
    return out;
}

void roll(Call &call, const Tensor &self, const Ints &shifts, const Ints &dims)
{
    TORCH_CHECK(!shifts.empty(), "`shifts` required");
    if (dims.empty() && shifts.size() == 1) {
        call.give(rolled(call, self.reshape(-1), shifts[0], 0).view(self.sizes()));
        return;
    }
    TORCH_CHECK(shifts.size() == dims.size(),
                "shifts and dimensions must align. shifts: ", shifts.size(),
                ", dims:", dims.size());
    Tensor out = self;
    for (size_t i = 0; i < dims.size(); i++)
        out = rolled(call, out, shifts[i], dims[i]);
    call.give(out);
}

void repeat_interleave(Call &call, const Tensor &repeats, std::optional<int64_t> output_size)
{
    TORCH_CHECK(repeats.dim() == 1, "repeat_interleave only accept 1D vector as repeat");
    check_index(call, repeats);
    const ScalarType dtype = repeats.scalar_type();
    const int64_t total =
        repeats.numel() == 0 ? 0
        : output_size
            ? *output_size
            : computed(call, {}, at::kLong, DP_OP_SUM, repeats, NONE, NONE).item().toLong();
    /* A call without results would not run, and so not find a bad count. */
    TORCH_CHECK(total > 0 || (total == 0 && !repeats.any().item().toBool()),
                "repeats can not be negative, and must add up to output_size");
    const Tensor out = call.result(total, dtype);
    if (total > 0)
        call.run(DP_OP_REPEAT_INTERLEAVE, call.cast(counting(call, repeats.numel()), dtype),
                 repeats, NONE, 0, total, out);
}

/* The gradient of selecting `places` from an axis of that length. */
Tensor summed_back(const Call &call, const Tensor &gradient, const Tensor &places, int64_t axis,
                   int64_t length)
{
    allow_any_order(call, gradient, true);
    Ints sizes(gradient.sizes().slice(0, axis));
    sizes.push_back(length);
    sizes.append(gradient.sizes().begin() + axis + places.dim(), gradient.sizes().end());
    Tensor sums = filled(call, sizes, gradient.scalar_type(), 0);
    call.run(DP_OP_INDEX_ADD, sums, places, gradient, axis, NONE, sums);
    return sums;
}

void unfold_backward(Call &call, const Tensor &gradient, const Ints &sizes, int64_t dim,
                     int64_t size, int64_t step)
{
    TORCH_CHECK_VALUE(step > 0, "step is ", step, " but must be > 0");
    dim = c10::maybe_wrap_dim(dim, static_cast<int64_t>(sizes.size()));
    const int64_t length = sizes.empty() ? 1 : sizes[dim];
    const Tensor places = counting(call, length).unfold(0, size, step);
    const Tensor windows = sizes.empty() ? gradient.expand(places.sizes())
                                         : gradient.movedim(gradient.dim() - 1, dim + 1);
    call.give(summed_back(call, windows, places, dim, length).view(sizes));
}

/* PyTorch lists the last axis first, and devplug last. */
struct Padding {
    Padding(const Tensor &self, const Ints &pad) : sizes(self.sizes())
    {
        TORCH_CHECK(pad.size() % 2 == 0 && pad.size() / 2 <= sizes.size(),
                    "Length of pad must be even, and at most twice the input's ", sizes.size(),
                    " dimensions, but it is ", pad.size());
        for (size_t i = pad.size() / 2; i-- > 0;) {
            amounts.append({pad[2 * i], pad[2 * i + 1]});
            int64_t &length = sizes[sizes.size() - 1 - i];
            length += pad[2 * i] + pad[2 * i + 1];
            TORCH_CHECK(length >= 0, "Padding ", self.sizes(), " by ", IntArrayRef(pad),
                        " gives a negative size");
        }
    }

    Ints sizes;
    Ints amounts;
};

void constant_pad(Call &call, const Tensor &self, const Ints &pad, const Scalar &value)
{
    const Padding padding(self, pad);
    const ScalarType dtype = self.scalar_type();
    call.run(DP_OP_PAD, self, padding.amounts, DP_PAD_CONSTANT, checked_number(value, dtype),
             result_in_format(call, padding.sizes, dtype, self.suggest_memory_format(), 0));
}

Padding edge_padding(const Tensor &self, const Ints &pad, int64_t axes)
{
    TORCH_CHECK(static_cast<int64_t>(pad.size()) == 2 * axes, "padding size is expected to be ",
                2 * axes, ", but got: ", pad.size());
    TORCH_CHECK(self.dim() == axes + 1 || self.dim() == axes + 2, "Expected a ", axes + 1, "D or ",
                axes + 2, "D (batch mode) tensor to pad, but got: ", self.sizes());
    Padding padding(self, pad);
    for (int64_t axis = self.dim() - axes - 1; axis < self.dim(); axis++)
        TORCH_CHECK(self.size(axis) > 0 && padding.sizes[axis] > 0, "Only the batch may be empty, ",
                    "but padding turns ", self.sizes(), " into ", IntArrayRef(padding.sizes));
    return padding;
}

template <int mode, int axes> void edge_pad(Call &call, const Tensor &self, const Ints &pad)
{
    const Padding padding = edge_padding(self, pad, axes);
    call.run(DP_OP_PAD, self, padding.amounts, mode, NONE,
             result_in_format(call, padding.sizes, self.scalar_type(), self.suggest_memory_format(),
                              APART));
}

/* Padding the numbers of an axis's places tells where each element came from. */
template <int mode, int axes>
void edge_pad_backward(Call &call, const Tensor &gradient, const Tensor &self, const Ints &pad)
{
    const Padding padding = edge_padding(self, pad, axes);
    TORCH_CHECK(gradient.sizes() == IntArrayRef(padding.sizes), "Expected grad_output of size ",
                IntArrayRef(padding.sizes), ", but got ", gradient.sizes());
    const ScalarType dtype = self.scalar_type();
    Tensor sums = call.cast(gradient, c10::isReducedFloatingType(dtype) ? at::kFloat : dtype);
    for (int64_t i = 0; i < axes; i++) {
        const int64_t axis = self.dim() - axes + i;
        const Tensor places = computed(call, padding.sizes[axis], at::kLong, DP_OP_PAD,
                                       counting(call, self.size(axis)),
                                       IntArrayRef(padding.amounts).slice(2 * i, 2), mode, NONE);
        sums = summed_back(call, sums, places, axis, self.size(axis));
    }
    call.give(call.cast(sums, dtype));
}

const Kernels kernels{
    {"cat cat.out", cat},
    {"narrow_copy.out", narrow_copy},
    {"flip", flip},
    {"roll", roll},
    {"repeat_interleave.Tensor", repeat_interleave},
    {"unfold_backward", unfold_backward},
    {"constant_pad_nd", constant_pad},
    {"reflection_pad1d reflection_pad1d.out", edge_pad<DP_PAD_REFLECT, 1>},
    {"reflection_pad1d_backward reflection_pad1d_backward.grad_input",
     edge_pad_backward<DP_PAD_REFLECT, 1>},
    {"reflection_pad2d reflection_pad2d.out", edge_pad<DP_PAD_REFLECT, 2>},
    {"reflection_pad2d_backward reflection_pad2d_backward.grad_input",
     edge_pad_backward<DP_PAD_REFLECT, 2>},
    {"reflection_pad3d reflection_pad3d.out", edge_pad<DP_PAD_REFLECT, 3>},
    {"reflection_pad3d_backward reflection_pad3d_backward.grad_input",
     edge_pad_backward<DP_PAD_REFLECT, 3>},
    {"replication_pad1d replication_pad1d.out", edge_pad<DP_PAD_REPLICATE, 1>},
    {"replication_pad1d_backward replication_pad1d_backward.grad_input",
     edge_pad_backward<DP_PAD_REPLICATE, 1>},
    {"replication_pad2d replication_pad2d.out", edge_pad<DP_PAD_REPLICATE, 2>},
    {"replication_pad2d_backward replication_pad2d_backward.grad_input",
     edge_pad_backward<DP_PAD_REPLICATE, 2>},
    {"replication_pad3d replication_pad3d.out", edge_pad<DP_PAD_REPLICATE, 3>},
    {"replication_pad3d_backward replication_pad3d_backward.grad_input",
     edge_pad_backward<DP_PAD_REPLICATE, 3>},
};

} // namespace
} // namespace torch_devplug::indexing
