/* What interpolate calls, and its gradients. */
#include "layers.h"

namespace torch_devplug
{
namespace
{

/* What an upsampling operator takes after its sizes: align_corners, unless it takes the nearest
 * place, and a scale for each of its axes. */
struct Resampling {
    Resampling(const Call &call, size_t first, size_t axes)
        : aligned(call.input(first).isBool() && call.input(first).toBool())
    {
        first += call.input(first).isBool();
        TORCH_CHECK(first + axes == call.overload().input_count, "output_size must have ",
                    call.overload().input_count - first, " lengths, but has ", axes);
        for (size_t i = 0; i < axes; i++)
            scales[3 - axes + i] =
                std::max(call.input(first + i).toOptional<double>().value_or(0), 0.0);
    }

    bool aligned;
    double scales[3] = {}; /* of depth, height and width, or 0 */
};

template <int mode>
void upsample(Call &call, const Tensor &self, const Ints &size, Unread, Unread, Unread, Unread)
{
    const Resampling how(call, 2, size.size());
    TORCH_CHECK(self.sizes().size() == size.size() + 2, "Expected a ", size.size() + 2,
                "D tensor, but got one with sizes ", self.sizes());
    Ints sizes(self.sizes().slice(0, 2));
    sizes.append(size);
    call.run(DP_OP_INTERPOLATE, self, size, mode, how.aligned, how.scales[0], how.scales[1],
             how.scales[2], image_result(call, sizes, self));
}

/* [to, from]: the share of each place of an axis in each that it becomes. Resizing the identity
 * gives exactly the weights that the forward operator used. */
Tensor shares(const Call &call, int mode, bool aligned, double scale, int64_t from, int64_t to)
{
    constexpr int64_t MOST_SHARES = int64_t{1} << 26;
    if (from * std::max(from, to) > MOST_SHARES)
        throw Declined("the axis is too long to form upsampling's gradient as a matrix product");
    const Tensor identity = call.empty({from, from}, at::kFloat);
    const Tensor resized = call.empty({from, to}, at::kFloat);
    call.run(DP_OP_EYE, from, from, 0, at::kFloat, identity);
    call.run(DP_OP_INTERPOLATE, identity.view({1, from, 1, from}), Ints{1, to}, mode, aligned, 0.0,
             0.0, scale, resized.view({1, from, 1, to}));
    return resized.t();
}

/* Resizing is linear and separable, so its gradient is one matrix product for each axis. */
template <int mode>
void upsample_backward(Call &call, const Tensor &grad, const Ints &size, const Ints &input_sizes,
                       Unread, Unread, Unread, Unread)
{
    const Resampling how(call, 3, size.size());
    TORCH_CHECK(input_sizes.size() == size.size() + 2 && grad.sizes().size() == input_sizes.size(),
                "upsampling from ", IntArrayRef(input_sizes), " to ", IntArrayRef(size),
                " cannot have a gradient of size ", grad.sizes());
    const Tensor dx = image_result(call, input_sizes, grad);
    Tensor sums = call.cast(grad, at::kFloat);
    /* Each round resizes the first spatial axis and makes it the last. */
    for (size_t i = 0; i < size.size(); i++) {
        const Tensor matrix = shares(call, mode, how.aligned, how.scales[3 - size.size() + i],
                                     input_sizes[2 + i], size[i]);
        const Tensor lines = sums.movedim(2, -1).contiguous();
        Ints sizes(lines.sizes());
        sizes.back() = matrix.size(1);
        sums = call.empty(sizes, at::kFloat);
        call.run(DP_OP_MATMUL, lines.flatten(0, -2), matrix, std::nullopt, false, false,
                 std::nullopt, sums.flatten(0, -2));
    }
    copy_on_device(dx, sums);
}

const Kernels kernels{
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d "
     "upsample_nearest1d.out upsample_nearest2d.out upsample_nearest3d.out",
     upsample<DP_INTERPOLATE_NEAREST>},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
     "_upsample_nearest_exact1d.out _upsample_nearest_exact2d.out _upsample_nearest_exact3d.out",
     upsample<DP_INTERPOLATE_NEAREST_EXACT>},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d "
     "upsample_linear1d.out upsample_bilinear2d.out upsample_trilinear3d.out",
     upsample<DP_INTERPOLATE_LINEAR>},
    {"upsample_bicubic2d upsample_bicubic2d.out", upsample<DP_INTERPOLATE_CUBIC>},
    {"upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
     upsample_backward<DP_INTERPOLATE_NEAREST>},
    {"_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
     "_upsample_nearest_exact3d_backward",
     upsample_backward<DP_INTERPOLATE_NEAREST_EXACT>},
    {"upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward",
     upsample_backward<DP_INTERPOLATE_LINEAR>},
    {"upsample_bicubic2d_backward", upsample_backward<DP_INTERPOLATE_CUBIC>},
};

} // namespace
} // namespace torch_devplug
