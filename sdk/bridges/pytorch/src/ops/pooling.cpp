/* Pooling in two dimensions, and its gradients. */
#include "indexing.h"
#include "layers.h"

#include <ATen/native/Pool.h>

namespace torch_devplug
{
namespace
{

/* Pooling also takes one image without a batch. */
dp_tensor batch_of(const Tensor &images)
{
    return images.dim() == 3 ? with_unit_axis(view_of(images), 0) : view_of(images);
}

IntArrayRef plane_of(const Tensor &images)
{
    TORCH_CHECK(images.dim() == 3 || images.dim() == 4,
                "pooling expected a 3D or 4D tensor, but got ", images.sizes());
    return images.sizes().slice(images.dim() - 2);
}

Ints with_plane(const Tensor &images, IntArrayRef plane)
{
    Ints sizes(images.sizes().slice(0, images.dim() - plane_of(images).size()));
    sizes.append(plane.begin(), plane.end());
    return sizes;
}

struct Windows {
    Windows(const Tensor &input, const Ints &size, const Ints &stride, const Ints &padding,
            const Ints &dilation, bool ceil_mode)
        : kernel(for_each_axis(size, 2, "kernel_size")),
          strides(stride.empty() ? kernel : for_each_axis(stride, 2, "stride")),
          paddings(for_each_axis(padding, 2, "padding")),
          dilations(for_each_axis(dilation, 2, "dilation"))
    {
        Ints plane(plane_of(input));
        for (size_t i = 0; i < 2; i++) {
            TORCH_CHECK(kernel[i] > 0 && strides[i] > 0 && dilations[i] > 0,
                        "kernel size, stride and dilation should be greater than zero");
            TORCH_CHECK(paddings[i] <= kernel[i] / 2,
                        "pad should be at most half of the kernel size, but got pad=", paddings[i],
                        " and kernel_size=", kernel[i]);
            if (paddings[i] > 0 && dilations[i] > plane[i])
                throw Declined("devplug pools no window that lies wholly in the padding");
            plane[i] = at::native::pooling_output_shape(plane[i], kernel[i], paddings[i],
                                                        strides[i], dilations[i], ceil_mode);
            TORCH_CHECK(plane[i] > 0, "Given input size: ", input.sizes(),
                        ". Output size is too small");
        }
        sizes = with_plane(input, plane);
    }

    Ints kernel, strides, paddings, dilations, sizes;
};

Tensor result_for_indices(Call &call, const Tensor &out)
{
    return call.result_like(out, at::kLong, APART);
}

template <bool with_indices>
void max_pool(Call &call, const Tensor &self, const Ints &kernel, const Ints &stride,
              const Ints &padding, const Ints &dilation, bool ceil_mode)
{
    const Windows of(self, kernel, stride, padding, dilation, ceil_mode);
    const Tensor out = image_result(call, of.sizes, self);
    call.run(DP_OP_MAX_POOL2D, batch_of(self), of.kernel, of.strides, of.paddings, of.dilations,
             ceil_mode, batch_of(out),
             with_indices ? std::optional(batch_of(result_for_indices(call, out))) : std::nullopt);
}

/* devplug's own gradients find the maxima again in `self`. But only the indices may decide: for a
 * forward derivative of the gradient, PyTorch passes self's tangent in its place. */
void scatter_to_maxima(Call &call, const Tensor &grad, const Tensor &self, const Tensor &indices)
{
    TORCH_CHECK(grad.dtype() == self.dtype() && grad.sizes() == indices.sizes() &&
                    grad.sizes().equals(with_plane(self, plane_of(grad))),
                "max pooling of ", self.scalar_type(), self.sizes(), " with indices of ",
                indices.sizes(), " cannot have a gradient of ", grad.scalar_type(), grad.sizes());
    const Tensor out = image_result(call, self.sizes(), self);
    const Tensor planes = out.flatten(-2); /* a copy, if `out=` has gaps between its rows */
    indexing::set_all(call, planes, 0);
    call.run(DP_OP_PUT_ALONG_AXIS, planes, indices.flatten(-2), grad.flatten(-2), -1, true, planes);
    if (!planes.is_alias_of(out))
        copy_on_device(out, planes.view(out.sizes()));
}

void max_pool_backward(Call &call, const Tensor &grad, const Tensor &self, const Ints &kernel,
                       const Ints &stride, const Ints &padding, const Ints &dilation,
                       bool ceil_mode, const Tensor &indices)
{
    const Windows of(self, kernel, stride, padding, dilation, ceil_mode);
    TORCH_CHECK(grad.sizes().equals(of.sizes), "Expected a gradient of sizes ",
                IntArrayRef(of.sizes), ", but got ", grad.sizes());
    for (size_t i = 0; i < 2; i++) {
        if (of.dilations[i] * (of.kernel[i] - 1) >= of.strides[i]) /* the windows overlap */
            indexing::allow_any_order(call, grad, true);
    }
    scatter_to_maxima(call, grad, self, indices);
}

/* devplug takes no negative divisor, so apply_sign follows. */
int64_t magnitude_of(std::optional<int64_t> divisor)
{
    TORCH_CHECK(divisor != 0, "divisor must be not zero");
    return std::abs(divisor.value_or(0));
}

void apply_sign(const Call &call, std::optional<int64_t> divisor, const Tensor &result)
{
    if (divisor.value_or(0) < 0)
        call.run(DP_OP_NEG, result, result);
}

void avg_pool(Call &call, const Tensor &self, const Ints &kernel, const Ints &stride,
              const Ints &padding, bool ceil_mode, bool count_padding,
              std::optional<int64_t> divisor)
{
    const Windows of(self, kernel, stride, padding, {1}, ceil_mode);
    const Tensor out = image_result(call, of.sizes, self);
    call.run(DP_OP_AVG_POOL2D, batch_of(self), of.kernel, of.strides, of.paddings, ceil_mode,
             count_padding, magnitude_of(divisor), batch_of(out));
    apply_sign(call, divisor, out);
}

void avg_pool_backward(Call &call, const Tensor &grad, const Tensor &self, const Ints &kernel,
                       const Ints &stride, const Ints &padding, bool ceil_mode, bool count_padding,
                       std::optional<int64_t> divisor)
{
    const Windows of(self, kernel, stride, padding, {1}, ceil_mode);
    const Tensor dx = image_result(call, self.sizes(), self);
    call.run(DP_OP_AVG_POOL2D_BWD, batch_of(grad), plane_of(self), of.kernel, of.strides,
             of.paddings, ceil_mode, count_padding, magnitude_of(divisor), batch_of(dx));
    apply_sign(call, divisor, dx);
}

Tensor adaptive_result(Call &call, const Tensor &self, const Ints &size)
{
    TORCH_CHECK(size.size() == 2 && size[0] >= 0 && size[1] >= 0,
                "output_size must be 2 lengths that are not negative, but got ", IntArrayRef(size));
    return image_result(call, with_plane(self, size), self);
}

void adaptive_avg_pool(Call &call, const Tensor &self, const Ints &size)
{
    const Tensor out = adaptive_result(call, self, size);
    if (size[0] && size[1])
        call.run(DP_OP_ADAPTIVE_AVG_POOL2D, batch_of(self), size, batch_of(out));
}

void adaptive_avg_pool_backward(Call &call, const Tensor &grad, const Tensor &self)
{
    call.run(DP_OP_ADAPTIVE_AVG_POOL2D_BWD, batch_of(grad), plane_of(self),
             batch_of(image_result(call, self.sizes(), self)));
}

void adaptive_max_pool(Call &call, const Tensor &self, const Ints &size)
{
    const Tensor out = adaptive_result(call, self, size);
    const Tensor indices = result_for_indices(call, out);
    if (size[0] && size[1])
        call.run(DP_OP_ADAPTIVE_MAX_POOL2D, batch_of(self), size, batch_of(out), batch_of(indices));
}

void adaptive_max_pool_backward(Call &call, const Tensor &grad, const Tensor &self,
                                const Tensor &indices)
{
    indexing::allow_any_order(call, grad, true);
    scatter_to_maxima(call, grad, self, indices);
}

const Kernels kernels{
    {"max_pool2d_with_indices max_pool2d_with_indices.out", max_pool<true>},
    {"devplug::_max_pool2d", max_pool<false>},
    {"max_pool2d_with_indices_backward max_pool2d_with_indices_backward.grad_input",
     max_pool_backward},
    {"avg_pool2d avg_pool2d.out", avg_pool},
    {"avg_pool2d_backward avg_pool2d_backward.grad_input", avg_pool_backward},
    {"_adaptive_avg_pool2d adaptive_avg_pool2d.out", adaptive_avg_pool},
    {"_adaptive_avg_pool2d_backward", adaptive_avg_pool_backward},
    {"adaptive_max_pool2d adaptive_max_pool2d.out", adaptive_max_pool},
    {"adaptive_max_pool2d_backward adaptive_max_pool2d_backward.grad_input",
     adaptive_max_pool_backward},
};

} // namespace
} // namespace torch_devplug
