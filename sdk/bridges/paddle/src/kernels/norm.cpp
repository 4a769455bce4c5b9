/* Normalisations, softmax and SwiGLU, and their gradients. */
#include "kernel.h"
#include "undeclared.h"

#include <paddle/phi/kernels/batch_norm_grad_kernel.h>
#include <paddle/phi/kernels/batch_norm_kernel.h>
#include <paddle/phi/kernels/fused_softmax_mask_upper_triangle_kernel.h>
#include <paddle/phi/kernels/group_norm_grad_kernel.h>
#include <paddle/phi/kernels/group_norm_kernel.h>
#include <paddle/phi/kernels/instance_norm_grad_kernel.h>
#include <paddle/phi/kernels/instance_norm_kernel.h>
#include <paddle/phi/kernels/layer_norm_grad_kernel.h>
#include <paddle/phi/kernels/layer_norm_kernel.h>
#include <paddle/phi/kernels/log_softmax_grad_kernel.h>
#include <paddle/phi/kernels/log_softmax_kernel.h>
#include <paddle/phi/kernels/softmax_grad_kernel.h>
#include <paddle/phi/kernels/softmax_kernel.h>
#include <paddle/phi/kernels/swiglu_grad_kernel.h>
#include <paddle/phi/kernels/swiglu_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* Paddle's weight and bias may differ in dtype. devplug wants both in x's, or both in f32. */
dp_dtype affine_dtype(In x, In weight, In bias)
{
    const bool same =
        (!weight || weight.dtype() == x.dtype()) && (!bias || bias.dtype() == x.dtype());
    return same ? x.dtype() : dp_dtype{DP_F32};
}

/* The weight for a gradient operator, whose dtype is also that of the bias's gradient. */
Array weight_or_ones(In x, In weight, In bias, int64_t count)
{
    const dp_dtype dtype = affine_dtype(x, weight, bias);
    return weight ? weight.as(dtype).flat() : full({count}, 1, dtype);
}

Array as_matrix(In x, int64_t first_column)
{
    const int64_t axis = axis_of(first_column, x.rank());
    return x.reshape({product(x.shape(0, axis)), product(x.shape(axis, x.rank()))});
}

void layer_norm(In x, In weight, In bias, double epsilon, int64_t axis, Out out, Out mean,
                Out variance)
{
    const dp_dtype dtype = affine_dtype(x, weight, bias);
    const Arrays made = compute_some(
        DP_OP_LAYER_NORM, {as_matrix(x, axis), weight.as(dtype), bias.as(dtype), epsilon},
        {true, bool(mean), bool(variance)});
    out.set(made[0]);
    mean.set(made[1]);
    variance.set(made[2]);
}

void layer_norm_grad(In x, In weight, In bias, In mean, In variance, In dout, double epsilon,
                     int64_t axis, Out dx, Out dweight, Out dbias)
{
    const Array rows = as_matrix(x, axis);
    const Arrays made = compute_some(DP_OP_LAYER_NORM_BWD,
                                     {as_matrix(dout, axis), rows, mean.flat(), variance.flat(),
                                      weight_or_ones(x, weight, bias, rows.size(1)), epsilon},
                                     {true, weight && dweight, bias && dbias});
    dx.set(made[0]);
    dweight.set(made[1].as(weight.dtype()));
    dbias.set(made[2].as(bias.dtype()));
}

bool uses_batch(bool is_test, bool use_global_stats, bool trainable_statistics)
{
    return !use_global_stats && (!is_test || trainable_statistics);
}

/* Paddle does not normalise by the statistics of one element or none, but passes x on. */
bool is_passed_on(In x, Text format, bool training)
{
    return training && x.count() <= channels_first(x, format).size(1);
}

/* Like Paddle's own kernels, it saves 1/√(variance + epsilon) in the place of the variance. */
void batch_norm(In x, In mean, In variance, In weight, In bias, bool is_test, double momentum,
                double epsilon, Text format, bool use_global_stats, bool trainable_statistics,
                Out out, Out new_mean, Out new_variance, Out saved_mean, Out saved_scale,
                Out reserve)
{
    const bool by_batch = uses_batch(is_test, use_global_stats, trainable_statistics);
    const bool passed_on = is_passed_on(x, format, by_batch), training = by_batch && !passed_on;
    const dp_dtype dtype = affine_dtype(x, weight, bias);
    const Arrays made =
        compute_some(DP_OP_BATCH_NORM,
                     {channels_first(x, format), weight.as(dtype), bias.as(dtype), mean.wide(),
                      variance.wide(), training, 1 - momentum, epsilon, false},
                     {true, true, true, training, training});
    out.set(passed_on ? x : in_format(made[0], format));
    saved_mean.set(made[1]);
    saved_scale.set(rsqrt(made[2] + epsilon));
    new_mean.set(training ? made[3].as(mean.dtype()) : mean);
    new_variance.set(training ? made[4].as(variance.dtype()) : variance);
    reserve.set(Array({0}, DP_U8));
}

void batch_norm_grad(In input, In weight, In bias, In /*mean*/, In /*variance*/, In saved_mean,
                     In saved_scale, In /*reserve*/, In dout, double /*momentum*/,
                     double /*epsilon*/, Text format, bool is_test, bool use_global_stats,
                     bool trainable_statistics, Out dx, Out dweight, Out dbias)
{
    const bool training = uses_batch(is_test, use_global_stats, trainable_statistics);
    if (is_passed_on(input, format, training)) {
        dx.set(dout);
        dweight.set(weight ? zeros(weight.shape(), weight.dtype()) : weight);
        return dbias.set(bias ? zeros(bias.shape(), bias.dtype()) : bias);
    }
    const Array x = channels_first(input, format);
    const Arrays made =
        compute_some(DP_OP_BATCH_NORM_BWD,
                     {channels_first(dout, format), x, weight_or_ones(x, weight, bias, x.size(1)),
                      saved_mean, 1 / (saved_scale * saved_scale), training, 0.0},
                     {bool(dx), weight && dweight, bias && dbias});
    dx.set(in_format(made[0], format));
    dweight.set(made[1].as(weight.dtype()));
    dbias.set(made[2].as(bias.dtype()));
}

/* [N, C, places] in f32. */
Array by_channel(In input, Text format)
{
    const Array x = channels_first(input.wide(), format);
    return x.reshape({x.size(0), x.size(1), product(x.shape(2, x.rank()))});
}

Array by_group(In x, int64_t groups)
{
    return x.reshape({x.size(0), groups, x.size(1) / groups * x.size(2)});
}

Array like_input(In result, In input, Text format)
{
    const Ints shape = channels_first(input, format).shape();
    return in_format(result.reshape(shape), format).as(input.dtype());
}

/* The result, and each group's mean and variance. */
Arrays normalize_groups(In input, In weight, In bias, double epsilon, int64_t groups, Text format)
{
    const Array x = by_channel(input, format);
    const Arrays made = compute_some(
        DP_OP_LAYER_NORM, {by_group(x, groups), dp_none(), dp_none(), epsilon}, {true, true, true});
    Array result = made[0].reshape(x.shape());
    if (weight)
        result = result * weight.wide().unsqueeze(1);
    if (bias)
        result = result + bias.wide().unsqueeze(1);
    return {like_input(result, input, format), made[1], made[2]};
}

void group_norm(In x, In weight, In bias, double epsilon, int64_t groups, Text format, Out out,
                Out mean, Out variance)
{
    const Arrays made = normalize_groups(x, weight, bias, epsilon, groups, format);
    out.set(made[0]);
    mean.set(made[1]);
    variance.set(made[2]);
}

void group_norm_grad(In input, In weight, In bias, In /*out*/, In mean, In variance, In dout,
                     double epsilon, int64_t groups, Text format, Out dx, Out dweight, Out dbias)
{
    const Array x = by_channel(input, format), d = by_channel(dout, format);
    const Array rows = by_group(x, groups);
    if (weight && dweight) {
        const Array normal = (rows - mean.unsqueeze(2)) * rsqrt(variance.unsqueeze(2) + epsilon);
        dweight.set(sum(d * normal.reshape(x.shape()), {0, 2}).as(weight.dtype()));
    }
    if (bias && dbias)
        dbias.set(sum(d, {0, 2}).as(bias.dtype()));
    const Array scaled = by_group(weight ? d * weight.wide().unsqueeze(1) : d, groups);
    if (dx)
        dx.set(like_input(
            compute(DP_OP_LAYER_NORM_BWD, {scaled, rows, mean, variance, dp_none(), epsilon}),
            input, format));
}

/* devplug wants the weight in x's dtype, so a wider one takes the call to f32. */
Array rms_rows(In x, In weight, List normalized)
{
    const auto axes = static_cast<int64_t>(std::max<size_t>(normalized.size(), 1));
    const Array rows = as_matrix(x, x.rank() - axes);
    return weight && weight.dtype() != x.dtype() ? rows.wide() : rows;
}

Array rms_weight(In weight, In rows)
{
    return weight ? weight.as(rows.dtype()).flat() : weight;
}

void rms_norm(In x, In weight, List normalized, double epsilon, Out out, Out inverse)
{
    const Array rows = rms_rows(x, weight, normalized), wide = rows.wide();
    inverse.set(rsqrt(mean(wide * wide, {1}) + epsilon).flat());
    out.set(compute(DP_OP_RMS_NORM, {rows, rms_weight(weight, rows), epsilon}).as(out.dtype()));
}

void rms_norm_grad(In x, In weight, In /*inverse*/, In dout, List normalized, double epsilon,
                   Out dx, Out dweight)
{
    const Array rows = rms_rows(x, weight, normalized);
    const Array d = dout.as(rows.dtype()).reshape(rows.shape());
    const Arrays made =
        compute_some(DP_OP_RMS_NORM_BWD, {d, rows, rms_weight(weight, rows), epsilon},
                     {true, weight && dweight});
    dx.set(made[0].as(x.dtype()));
    dweight.set(made[1].as(weight.dtype()));
}

template <dp_op op> void softmax(In x, int64_t axis, Out out)
{
    out.set(op, {x.rank() ? x : x.flat(), axis});
}

template <dp_op op> void softmax_grad(In out, In dout, int64_t axis, Out dx)
{
    dx.set(op, {dout.rank() ? dout : dout.flat(), out.rank() ? out : out.flat(), axis});
}

void causal_softmax(In x, Out out)
{
    const Array seen = compute(DP_OP_TRIL, {full({x.size(-2), x.size(-1)}, true, DP_BOOL)});
    out.set(DP_OP_SOFTMAX, {where(seen, x, -INFINITY)});
}

void swiglu_grad(In x, In y, In dout, Out dx, Out dy)
{
    if (!y)
        return dx.set(DP_OP_FUSED_SWIGLU_BWD, {dout, x});
    const Array both =
        compute(DP_OP_FUSED_SWIGLU_BWD,
                {dout, compute(DP_OP_CONCAT, {x, y, dp_none(), dp_none(), dp_none(), dp_none(),
                                              dp_none(), dp_none(), -1})});
    dx.set(both.narrow(-1, 0, x.size(-1)));
    dy.set(both.narrow(-1, x.size(-1), x.size(-1)));
}

/* Each channel is a group. Like batch_norm, it saves 1/√(variance + epsilon). */
void instance_norm(In x, In weight, In bias, double epsilon, Out out, Out mean, Out scale)
{
    const Arrays made = normalize_groups(x, weight, bias, epsilon, x.size(1), "NCHW");
    out.set(made[0]);
    mean.set(made[1]);
    scale.set(rsqrt(made[2] + epsilon));
}

void instance_norm_grad(In x, In weight, In bias, In mean, In scale, In dout, double /*epsilon*/,
                        Out dx, Out dweight, Out dbias)
{
    const Ints shape = x.shape(0, 2);
    group_norm_grad(x, weight, bias, {}, mean.reshape(shape), (1 / (scale * scale)).reshape(shape),
                    dout, 0, x.size(1), "NCHW", dx, dweight, dbias);
}

const Registration KERNELS[] = {
    KERNEL(layer_norm, LayerNorm, FLOATS, layer_norm),
    KERNEL(layer_norm_grad, LayerNormGrad, FLOATS, layer_norm_grad),
    KERNEL(batch_norm, BatchNorm, FLOATS, batch_norm),
    KERNEL(batch_norm_grad, BatchNormGrad, FLOATS, batch_norm_grad),
    KERNEL(group_norm, GroupNorm, FLOATS, group_norm),
    KERNEL(group_norm_grad, GroupNormGrad, FLOATS, group_norm_grad),
    KERNEL(rms_norm, RMSNormFwd, FLOATS, rms_norm),
    KERNEL(rms_norm_grad, RMSNormBwd, FLOATS, rms_norm_grad),
    KERNEL(softmax, Softmax, FLOATS, softmax<DP_OP_SOFTMAX>),
    KERNEL(softmax_grad, SoftmaxGrad, FLOATS, softmax_grad<DP_OP_SOFTMAX_BWD>),
    KERNEL(log_softmax, LogSoftmax, FLOATS, softmax<DP_OP_LOG_SOFTMAX>),
    KERNEL(log_softmax_grad, LogSoftmaxGrad, FLOATS, softmax_grad<DP_OP_LOG_SOFTMAX_BWD>),
    KERNEL(fused_softmax_mask_upper_triangle, FusedSoftmaxMaskFuseUpperTriangle, FLOATS,
           causal_softmax),
    KERNEL(fused_softmax_mask_upper_triangle_grad, FusedSoftmaxMaskFuseUpperTriangleGrad, FLOATS,
           [](In out, In dout, Out dx) {
               dx.set(DP_OP_SOFTMAX_BWD, {dout, out});
           }),
    KERNEL(swiglu, SwiGLU, FLOATS,
           [](In x, In y, Out out) {
               out.set(DP_OP_SWIGLU, {x, y});
           }),
    KERNEL(swiglu_grad, SwiGLUGrad, FLOATS, swiglu_grad),
    KERNEL(instance_norm, InstanceNorm, FLOATS, instance_norm),
    KERNEL(instance_norm_grad, InstanceNormGrad, FLOATS, instance_norm_grad),
    KERNEL(fused_rms_norm_ext, RMSLnFwd, FLOATS,
           [](In x, In weight, double epsilon, Out out, Out inverse) {
               rms_norm(x, weight, {}, epsilon, out, inverse);
           }),
    KERNEL(fused_rms_norm_ext_grad, RMSLnBwd, FLOATS,
           [](In x, In weight, In inverse, In dout, double epsilon, Out dx, Out dweight) {
               rms_norm_grad(x, weight, inverse, dout, {}, epsilon, dx, dweight);
           }),
};

} // namespace
} // namespace paddle_devplug::kernels
