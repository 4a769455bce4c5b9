/* Convolution, pooling and interpolation, and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/conv_grad_kernel.h>
#include <paddle/phi/kernels/conv_kernel.h>
#include <paddle/phi/kernels/conv_transpose_grad_kernel.h>
#include <paddle/phi/kernels/conv_transpose_kernel.h>
#include <paddle/phi/kernels/interpolate_grad_kernel.h>
#include <paddle/phi/kernels/interpolate_kernel.h>
#include <paddle/phi/kernels/nms_kernel.h>
#include <paddle/phi/kernels/pool_grad_kernel.h>
#include <paddle/phi/kernels/pool_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* A window's way over the last two axes of x, as devplug takes it. */
struct Window {
    Window(In x, List kernel, List given_strides, List given_paddings, Text algorithm,
           List given_dilations = {1, 1})
        : size(kernel), strides(given_strides), paddings(4), dilations(given_dilations)
    {
        for (int64_t axis = 0; axis < 2; axis++) {
            int64_t &before = paddings[2 * axis], &after = paddings[2 * axis + 1];
            if (algorithm == "SAME") {
                const int64_t length = x.size(2 + axis), stride = strides.at(axis);
                const int64_t reach = (length - 1) / stride * stride + size.at(axis);
                before = std::max<int64_t>(reach - length, 0) / 2;
                after = std::max<int64_t>(reach - length, 0) - before;
                dilations.at(axis) = 1;
            } else if (algorithm != "VALID") {
                const bool both = given_paddings.size() == 4;
                before = given_paddings.at(both ? 2 * axis : axis);
                after = given_paddings.at(both ? 2 * axis + 1 : axis);
            }
        }
    }

    Ints size, strides, paddings, dilations;
};

void conv(In input, In filter, List strides, List paddings, Text algorithm, List dilations,
          int64_t groups, Text format, Out out)
{
    const Array x = channels_first(input, format);
    const Window w(x, filter.shape(2, 4), strides, paddings, algorithm, dilations);
    out.set(in_format(
        compute(DP_OP_CONV2D, {x, filter, dp_none(), w.strides, w.paddings, w.dilations, groups}),
        format));
}

void conv_grad(In input, In filter, In dout, List strides, List paddings, Text algorithm,
               List dilations, int64_t groups, Text format, Out dx, Out dfilter)
{
    const Array x = channels_first(input, format);
    const Window w(x, filter.shape(2, 4), strides, paddings, algorithm, dilations);
    const Arrays made = compute_some(
        DP_OP_CONV2D_BWD,
        {channels_first(dout, format), x, filter, w.strides, w.paddings, w.dilations, groups},
        {bool(dx), bool(dfilter)});
    dx.set(in_format(made[0], format));
    dfilter.set(made[1]);
}

void depthwise(In x, In filter, List strides, List paddings, Text algorithm, int64_t groups,
               List dilations, Text format, Out out)
{
    conv(x, filter, strides, paddings, algorithm, dilations, groups, format, out);
}

void depthwise_grad(In x, In filter, In dout, List strides, List paddings, Text algorithm,
                    int64_t groups, List dilations, Text format, Out dx, Out dfilter)
{
    conv_grad(x, filter, dout, strides, paddings, algorithm, dilations, groups, format, dx,
              dfilter);
}

/* What `y` has beyond the last window of a transposed convolution of x. */
Ints overhang(In x, List y_size, const Window &w)
{
    Ints extra(2);
    for (int64_t i = 0; i < 2; i++) {
        extra[i] = y_size[i] + w.paddings[2 * i] + w.paddings[2 * i + 1] -
                   (x.size(2 + i) - 1) * w.strides[i] - w.dilations[i] * (w.size[i] - 1) - 1;
        need(0 <= extra[i] && extra[i] < w.strides[i], "its output is padded by a whole stride");
    }
    return extra;
}

void transposed(In input, In filter, List strides, List paddings, List /*output_padding*/,
                List /*output_size*/, Text algorithm, int64_t groups, List dilations, Text format,
                Out out)
{
    const Array x = channels_first(input, format);
    const Window w(x, filter.shape(2, 4), strides, paddings, algorithm, dilations);
    const Ints size = channels_first(x.restrided(out.shape(), {}), format).shape(2, 4);
    out.set(in_format(compute(DP_OP_CONV_TRANSPOSE, {x, filter, dp_none(), w.strides, w.paddings,
                                                     overhang(x, size, w), w.dilations, groups}),
                      format));
}

/* It is the gradient of the convolution of `dout`, so the roles are swapped. */
void transposed_grad(In input, In filter, In dout, List strides, List paddings,
                     List /*output_padding*/, List /*output_size*/, Text algorithm, int64_t groups,
                     List dilations, Text format, Out dx, Out dfilter)
{
    const Array x = channels_first(input, format);
    const Window w(x, filter.shape(2, 4), strides, paddings, algorithm, dilations);
    overhang(x, channels_first(dout, format).shape(2, 4), w);
    if (dx)
        conv(dout, filter, strides, w.paddings, "EXPLICIT", w.dilations, groups, format, dx);
    if (dfilter)
        conv_grad(dout, filter, input, strides, w.paddings, "EXPLICIT", w.dilations, groups, format,
                  Output(nullptr), dfilter);
}

/* Declines what Paddle defines in another way than devplug. */
Window pool_window(In x, List kernel, List strides, List paddings, Text algorithm, bool ceil_mode,
                   bool counts_padding)
{
    Window w(x, kernel, strides, paddings, algorithm);
    for (int64_t i = 0; i < 2; i++) {
        const int64_t before = w.paddings[2 * i], after = w.paddings[2 * i + 1];
        const int64_t room = x.size(2 + i) + before + after - w.size[i];
        need(std::max(before, after) < w.size[i] && room >= 0, "a window lies outside the image");
        need(!ceil_mode ||
                 (room + w.strides[i] - 1) / w.strides[i] * w.strides[i] < x.size(2 + i) + before,
             "a window lies outside the image");
        need(!counts_padding || before == after, "it counts padding that is uneven");
    }
    return w;
}

void pool(In input, List kernel, List strides, List paddings, bool ceil_mode, bool exclusive,
          Text format, Text type, bool global, bool adaptive, Text algorithm, Out out)
{
    const Array x = channels_first(input, format);
    const bool takes_max = type == "max";
    if (global || adaptive) {
        const dp_op op = takes_max ? DP_OP_ADAPTIVE_MAX_POOL2D : DP_OP_ADAPTIVE_AVG_POOL2D;
        return out.set(in_format(compute(op, {x, global ? Ints{1} : kernel}), format));
    }
    const Window w =
        pool_window(x, kernel, strides, paddings, algorithm, ceil_mode, !takes_max && !exclusive);
    out.set(in_format(
        takes_max
            ? compute(DP_OP_MAX_POOL2D, {x, w.size, w.strides, w.paddings, dp_none(), ceil_mode})
            : compute(DP_OP_AVG_POOL2D, {x, w.size, w.strides, w.paddings, ceil_mode, !exclusive}),
        format));
}

void pool_grad(In input, In /*out*/, In dout, List kernel, List strides, List paddings,
               bool ceil_mode, bool exclusive, Text format, Text type, bool global, bool adaptive,
               Text algorithm, Out dx)
{
    const Array x = channels_first(input, format), d = channels_first(dout, format);
    const bool takes_max = type == "max";
    if (global || adaptive)
        return dx.set(in_format(takes_max
                                    ? compute(DP_OP_ADAPTIVE_MAX_POOL2D_BWD, {d, x})
                                    : compute(DP_OP_ADAPTIVE_AVG_POOL2D_BWD, {d, x.shape(2, 4)}),
                                format));
    const Window w =
        pool_window(x, kernel, strides, paddings, algorithm, ceil_mode, !takes_max && !exclusive);
    dx.set(in_format(takes_max ? compute(DP_OP_MAX_POOL2D_BWD, {d, x, w.size, w.strides, w.paddings,
                                                                dp_none(), ceil_mode})
                               : compute(DP_OP_AVG_POOL2D_BWD, {d, x.shape(2, 4), w.size, w.strides,
                                                                w.paddings, ceil_mode, !exclusive}),
                     format));
}

void pool_with_index(In x, List kernel, List strides, List paddings, bool global, bool adaptive,
                     bool ceil_mode, Out out, Out indices)
{
    Arrays made;
    if (global || adaptive) {
        made =
            compute_some(DP_OP_ADAPTIVE_MAX_POOL2D, {x, global ? Ints{1} : kernel}, {true, true});
    } else {
        const Window w = pool_window(x, kernel, strides, paddings, "EXPLICIT", ceil_mode, false);
        made = compute_some(DP_OP_MAX_POOL2D,
                            {x, w.size, w.strides, w.paddings, dp_none(), ceil_mode}, {true, true});
    }
    out.set(made[0]);
    indices.set(made[1].as(DP_I32));
}

void pool_with_index_grad(In x, In indices, In dout, List /*kernel*/, List /*strides*/,
                          List /*paddings*/, bool /*global*/, bool /*adaptive*/, bool /*ceil_mode*/,
                          Out dx)
{
    const auto planes = [](In y) { return Ints{y.size(0), y.size(1), y.size(2) * y.size(3)}; };
    const Array sums = zeros(planes(x), dout.dtype());
    dx.set(compute(DP_OP_PUT_ALONG_AXIS,
                   {sums, indices.reshape(planes(dout)), dout.reshape(planes(dout)), 2, true},
                   sums));
}

using Scales = const std::vector<double> &;

struct Resize {
    Resize(In x, In scale_tensor, Scales given, Text method, bool corners, int64_t align_mode)
        : mode(method == "nearest"   ? DP_INTERPOLATE_NEAREST
               : method == "bicubic" ? DP_INTERPOLATE_CUBIC
                                     : DP_INTERPOLATE_LINEAR),
          align_corners(corners)
    {
        need(!scale_tensor, "its scale is a tensor");
        need(mode != DP_INTERPOLATE_NEAREST || !corners, "it aligns corners of nearest places");
        need(mode != DP_INTERPOLATE_LINEAR || corners || align_mode == 0, "its align_mode is 1");
        const size_t axes = x.rank() - 2;
        for (size_t i = 0; given.size() >= axes && i < axes; i++)
            scales[3 - axes + i] = std::max(given[i], 0.0);
    }

    /* Into a single place Paddle puts the first element, and devplug the middle. */
    void need_agreement(int64_t from, int64_t to) const
    {
        need(to != 1 || from == 1 || align_corners || mode == DP_INTERPOLATE_NEAREST,
             "it shrinks an axis to one place");
    }

    int mode;
    bool align_corners;
    double scales[3] = {}; /* of depth, height and width */
};

void interpolate(In input, In size_tensor, Ins size_tensors, In scale_tensor, Text format,
                 int64_t /*depth*/, int64_t /*height*/, int64_t /*width*/, Scales scales,
                 Text method, bool align_corners, int64_t align_mode, Out out)
{
    const Array x = channels_first(input, format);
    const Resize r(x, scale_tensor, scales, method, align_corners, align_mode);
    Ints size;
    for (In lengths : size_tensors.empty() && size_tensor ? Arrays{size_tensor} : size_tensors)
        for (Number length : download(lengths))
            size.push_back(length.to<int64_t>());
    if (size.empty())
        size = channels_first(x.restrided(out.shape(), {}), format).shape(2, x.rank());
    for (int64_t axis = 2; axis < x.rank(); axis++)
        r.need_agreement(x.size(axis), size.at(axis - 2));
    out.set(in_format(compute(DP_OP_INTERPOLATE, {x, size, r.mode, r.align_corners, r.scales[0],
                                                  r.scales[1], r.scales[2]}),
                      format));
}

/* Resizing an axis is a product with a matrix, which resizing the identity gives. */
void interpolate_grad(In input, In /*size_tensor*/, Ins /*size_tensors*/, In scale_tensor, In dout,
                      Text format, int64_t /*depth*/, int64_t /*height*/, int64_t /*width*/,
                      Scales scales, Text method, bool align_corners, int64_t align_mode, Out dx)
{
    const Array x = channels_first(input, format);
    const Resize r(x, scale_tensor, scales, method, align_corners, align_mode);
    Array result = channels_first(dout, format);
    for (int64_t axis = 2; axis < x.rank(); axis++) {
        const int64_t from = x.size(axis), to = result.size(axis);
        r.need_agreement(from, to);
        const Array identity = compute(DP_OP_EYE, {from, from, 0, dp_dtype_value(DP_F32)});
        const Array matrix =
            compute(DP_OP_INTERPOLATE, {identity.reshape({1, from, 1, from}), Ints{1, to}, r.mode,
                                        r.align_corners, 0.0, 0.0, r.scales[3 - x.rank() + axis]});
        result = compute(DP_OP_MATMUL, {result.move_axis(axis, -1), matrix.reshape({from, to}),
                                        dp_none(), false, true})
                     .move_axis(-1, axis);
    }
    dx.set(in_format(result, format));
}

/* The boxes come in the order of their scores, and devplug takes equal scores in order. */
void nms(In boxes, double threshold, Out kept)
{
    const Arrays made = compute_some(
        DP_OP_NMS, {boxes, zeros({boxes.size(0)}, boxes.dtype()), dp_none(), threshold},
        {true, true});
    kept.replace(counted(made));
}

const Registration KERNELS[] = {
    KERNEL(conv2d, Conv, FLOATS, conv),
    KERNEL(conv2d_grad, ConvGrad, FLOATS, conv_grad),
    KERNEL(depthwise_conv2d, DepthwiseConv, FLOATS, depthwise),
    KERNEL(depthwise_conv2d_grad, DepthwiseConvGrad, FLOATS, depthwise_grad),
    KERNEL(conv2d_transpose, Conv2dTranspose, FLOATS, transposed),
    KERNEL(conv2d_transpose_grad, Conv2dTransposeGrad, FLOATS, transposed_grad),
    KERNEL(depthwise_conv2d_transpose, DepthwiseConv2dTranspose, FLOATS, transposed),
    KERNEL(depthwise_conv2d_transpose_grad, DepthwiseConv2dTransposeGrad, FLOATS, transposed_grad),
    KERNEL(pool2d, Pool2d, FLOATS, pool),
    KERNEL(pool2d_grad, Pool2dGrad, FLOATS, pool_grad),
    KERNEL(max_pool2d_with_index, MaxPool2dWithIndex, FLOATS, pool_with_index),
    KERNEL(max_pool2d_with_index_grad, MaxPool2dWithIndexGrad, FLOATS, pool_with_index_grad),
    KERNEL(nearest_interp, NearestInterp, FLOATS, interpolate),
    KERNEL(linear_interp, LinearInterp, FLOATS, interpolate),
    KERNEL(bilinear_interp, BilinearInterp, FLOATS, interpolate),
    KERNEL(trilinear_interp, TrilinearInterp, FLOATS, interpolate),
    KERNEL(bicubic_interp, BicubicInterp, FLOATS, interpolate),
    FORMULA(nearest_interp_grad, NearestInterpGrad, FLOATS, interpolate_grad),
    FORMULA(linear_interp_grad, LinearInterpGrad, FLOATS, interpolate_grad),
    FORMULA(bilinear_interp_grad, BilinearInterpGrad, FLOATS, interpolate_grad),
    FORMULA(trilinear_interp_grad, TrilinearInterpGrad, FLOATS, interpolate_grad),
    FORMULA(bicubic_interp_grad, BicubicInterpGrad, FLOATS, interpolate_grad),
    KERNEL(nms, NMS, FLOATS, nms),
};

} // namespace
} // namespace paddle_devplug::kernels
