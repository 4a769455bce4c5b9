/* Convolutions and their gradients. */
#include "layers.h"

#include <ATen/Context.h>

namespace torch_devplug
{
namespace
{

using Format = at::MemoryFormat;

/* A convolution's geometry. In one dimension it is that of images with one row. */
struct Convolution {
    Convolution(const Tensor &input, const Tensor &weight, const Ints &stride, const Ints &padding,
                const Ints &dilation, bool transposed, const Ints &output_padding, int64_t groups)
    {
        TORCH_CHECK(weight.dim() >= 3 && input.dim() == weight.dim(), "Expected ", weight.dim(),
                    "-dimensional input for weight ", weight.sizes(),
                    ", which needs at least three dimensions, but got input of size ",
                    input.sizes());
        const size_t axes = weight.dim() - 2;
        strides = for_each_axis(stride, axes, "stride");
        paddings = for_each_axis(padding, axes, "padding");
        dilations = for_each_axis(dilation, axes, "dilation");
        extra = transposed ? for_each_axis(output_padding, axes, "output_padding") : Ints(axes, 0);
        TORCH_CHECK(groups > 0, "non-positive groups is not supported");
        sizes = {input.size(0), transposed ? weight.size(1) * groups : weight.size(0)};
        for (size_t i = 0; i < axes; i++)
            sizes.push_back(length(i, input.sizes()[2 + i], weight.sizes()[2 + i], transposed));
        const Format own = input.suggest_memory_format();
        format = own != Format::Contiguous ? own : weight.suggest_memory_format();
        if (axes == 1) {
            strides.insert(strides.begin(), 1);
            paddings.insert(paddings.begin(), 0);
            dilations.insert(dilations.begin(), 1);
            extra.insert(extra.begin(), 0);
        }
    }

    int64_t length(size_t axis, int64_t input, int64_t kernel, bool transposed) const
    {
        TORCH_CHECK(strides[axis] > 0, "non-positive stride is not supported");
        TORCH_CHECK(paddings[axis] >= 0, "negative padding is not supported");
        TORCH_CHECK(dilations[axis] > 0, "dilation should be greater than zero");
        const int64_t margin = dilations[axis] * (kernel - 1) + 1 - 2 * paddings[axis];
        if (!transposed) {
            TORCH_CHECK(input >= margin, "Kernel size can't be greater than actual input size");
            return (input - margin) / strides[axis] + 1;
        }
        const int64_t output = (input - 1) * strides[axis] + margin + extra[axis];
        TORCH_CHECK(output > 0, "Output size is too small");
        return output;
    }

    Ints strides, paddings, dilations, extra, sizes;
    Format format;
};

Tensor with_rows(const Tensor &tensor)
{
    return tensor.defined() && tensor.dim() == 3 ? tensor.unsqueeze(2) : tensor;
}

void decline_volumes(const Tensor &input)
{
    if (input.dim() > 4)
        throw Declined("devplug has no such convolution in three dimensions");
}

/* _convolution, which traced models call, adds four of cuDNN's settings. */
void convolution(Call &call, const Tensor &input, const Tensor &weight, const Tensor &bias,
                 const Ints &stride, const Ints &padding, const Ints &dilation, bool transposed,
                 const Ints &output_padding, int64_t groups, Unread, Unread, Unread, Unread)
{
    const Convolution of(input, weight, stride, padding, dilation, transposed, output_padding,
                         groups);
    if (!transposed)
        decline_volumes(input);
    const Tensor out = with_rows(image_result(call, of.sizes, input, of.format));
    if (transposed) {
        at::globalContext().alertNotDeterministic("devplug's conv_transpose");
        call.run(DP_OP_CONV_TRANSPOSE, with_rows(input), with_rows(weight), bias, of.strides,
                 of.paddings, of.extra, of.dilations, groups, out);
    } else {
        call.run(DP_OP_CONV2D, with_rows(input), with_rows(weight), bias, of.strides, of.paddings,
                 of.dilations, groups, out);
    }
}

/* The plain convolution of the gradient goes the way back. An output padding of a stride or more
 * makes that longer than x, by places which count as zeros. */
void transposed_backward(const Call &call, const Convolution &of, int64_t groups,
                         const Tensor &grad, const Tensor &x, const Tensor &weight,
                         const Tensor &dx, const Tensor &dweight)
{
    const int64_t below = of.extra[0] / of.strides[0], right = of.extra[1] / of.strides[1];
    const bool is_longer = below || right;
    const Tensor longer =
        is_longer ? x.new_empty({x.size(0), x.size(1), x.size(2) + below, x.size(3) + right}) : x;
    if (dweight.defined()) {
        if (is_longer)
            call.run(DP_OP_PAD, x, Ints{0, below, 0, right}, std::nullopt, std::nullopt, longer);
        call.run(DP_OP_CONV2D_BWD, longer, grad, weight, of.strides, of.paddings, of.dilations,
                 groups, std::nullopt, dweight, std::nullopt);
    }
    if (dx.defined()) {
        call.run(DP_OP_CONV2D, grad, weight, std::nullopt, of.strides, of.paddings, of.dilations,
                 groups, is_longer ? longer : dx);
        if (is_longer)
            copy_on_device(dx, longer.narrow(2, 0, x.size(2)).narrow(3, 0, x.size(3)));
    }
}

void convolution_backward(Call &call, const Tensor &grad, const Tensor &input, const Tensor &weight,
                          Unread, const Ints &stride, const Ints &padding, const Ints &dilation,
                          bool transposed, const Ints &output_padding, int64_t groups,
                          Wanted wanted)
{
    const Convolution of(input, weight, stride, padding, dilation, transposed, output_padding,
                         groups);
    decline_volumes(input);
    const ScalarType dtype = layer_dtype(input);
    at::globalContext().alertNotDeterministic("devplug's conv2d_bwd");
    const auto gradient = [&](bool is_wanted, IntArrayRef sizes) {
        return with_rows(result_if(call, is_wanted, sizes, dtype, image_strides(sizes, of.format)));
    };
    const Tensor dx = gradient(wanted[0], input.sizes());
    const Tensor dweight = gradient(wanted[1], weight.sizes());
    const Tensor dbias = gradient(wanted[2], of.sizes[1]);
    const Tensor dout = with_rows(grad);
    if (!transposed) {
        call.run(DP_OP_CONV2D_BWD, dout, with_rows(input), with_rows(weight), of.strides,
                 of.paddings, of.dilations, groups, dx, dweight, dbias);
        return;
    }
    transposed_backward(call, of, groups, dout, with_rows(input), with_rows(weight), dx, dweight);
    if (dbias.defined())
        call.run(DP_OP_SUM, dout, Ints{0, 2, 3}, false, dbias);
}

const Kernels kernels{
    {"convolution _convolution", convolution},
    {"convolution_backward", convolution_backward},
};

} // namespace
} // namespace torch_devplug
