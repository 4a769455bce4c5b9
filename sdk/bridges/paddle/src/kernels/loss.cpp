/* Losses and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/bce_loss_grad_kernel.h>
#include <paddle/phi/kernels/bce_loss_kernel.h>
#include <paddle/phi/kernels/cross_entropy_grad_kernel.h>
#include <paddle/phi/kernels/cross_entropy_kernel.h>
#include <paddle/phi/kernels/huber_loss_grad_kernel.h>
#include <paddle/phi/kernels/huber_loss_kernel.h>
#include <paddle/phi/kernels/kldiv_loss_grad_kernel.h>
#include <paddle/phi/kernels/kldiv_loss_kernel.h>
#include <paddle/phi/kernels/label_smooth_grad_kernel.h>
#include <paddle/phi/kernels/label_smooth_kernel.h>
#include <paddle/phi/kernels/nll_loss_grad_kernel.h>
#include <paddle/phi/kernels/nll_loss_kernel.h>
#include <paddle/phi/kernels/sigmoid_cross_entropy_with_logits_grad_kernel.h>
#include <paddle/phi/kernels/sigmoid_cross_entropy_with_logits_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* Hard labels, with a valid class in the place of each that is ignored. */
struct Labels {
    Labels(In given, int64_t classes, int64_t ignore_index)
        : ignored(given.as(DP_I64) == ignore_index),
          indices(where(ignored, 0, from_start(given, classes)))
    {
    }

    Array pick(In x, int64_t axis) const
    {
        return where(ignored, 0, compute(DP_OP_TAKE_ALONG_AXIS, {x, indices, axis}));
    }

    /* Adds `values` to x, at each label's class. */
    Array add(In x, In values, int64_t axis) const
    {
        return compute(DP_OP_PUT_ALONG_AXIS, {x, indices, where(ignored, 0, values), axis, true},
                       x);
    }

    Array ignored, indices;
};

/* Without `use_softmax` the logits are probabilities already. */
void cross_entropy(In logits, In label, bool soft_label, bool use_softmax, bool /*stable*/,
                   int64_t ignore_index, int64_t axis, Out softmax, Out loss)
{
    const Array logs = use_softmax ? compute(DP_OP_LOG_SOFTMAX, {logits, axis})
                                   : clip(log(logits), -1e20, dp_none());
    loss.set(soft_label ? -sum(where(label == 0, 0, label.as(logs.dtype()) * logs), {axis})
                        : 0 - Labels(label, logits.size(axis), ignore_index).pick(logs, axis));
    softmax.set(use_softmax ? exp(logs) : logits);
}

void cross_entropy_grad(In label, In softmax, In dloss, bool soft_label, bool use_softmax,
                        bool /*stable*/, int64_t ignore_index, int64_t axis, Out dlogits)
{
    if (soft_label) {
        const Array wanted = label.as(softmax.dtype());
        return dlogits.set(dloss * (use_softmax ? softmax - wanted : -wanted / softmax));
    }
    const Labels labels(label, softmax.size(axis), ignore_index);
    if (use_softmax)
        dlogits.set(labels.add(softmax * where(labels.ignored, 0, dloss), -dloss, axis));
    else
        dlogits.set(labels.add(zeros(softmax.shape(), softmax.dtype()),
                               -dloss / labels.pick(softmax, axis), axis));
}

Array weights_of(const Labels &labels, In weight, dp_dtype dtype)
{
    return weight ? where(labels.ignored, 0, compute(DP_OP_INDEX_SELECT, {weight, labels.indices}))
                  : logical_not(labels.ignored).as(dtype);
}

void nll_loss(In x, In label, In weight, int64_t ignore_index, Text reduction, Out out,
              Out total_weight)
{
    const Labels labels(label.unsqueeze(1), x.size(1), ignore_index);
    const Array weights = weights_of(labels, weight, x.dtype()), weight_sum = total(weights);
    const Array losses = 0 - labels.pick(x, 1) * weights;
    out.set(reduction == "none"  ? losses
            : reduction == "sum" ? total(losses)
                                 : total(losses) / where(weight_sum == 0, 1, weight_sum));
    total_weight.set(weight_sum);
}

void nll_loss_grad(In x, In label, In weight, In total_weight, In dout, int64_t ignore_index,
                   Text reduction, Out dx)
{
    const Labels labels(label.unsqueeze(1), x.size(1), ignore_index);
    const Array each = reduction == "none"  ? dout.unsqueeze(1)
                       : reduction == "sum" ? dout
                                            : dout / total_weight;
    dx.set(
        labels.add(zeros(x.shape(), x.dtype()), -each * weights_of(labels, weight, x.dtype()), 1));
}

/* Zeroes what is ignored, and with `normalize` divides by the number of the others. */
Array counted_only(In values, In label, bool normalize, int64_t ignore_index)
{
    const Array counts = label.as(DP_I32) != ignore_index;
    const Array kept = where(counts, values, 0);
    return normalize ? kept / clip(total(counts).as(values.dtype()), 1e-5, dp_none()) : kept;
}

/* Python has already mixed the weight of positive labels with the labels. */
Array weighted(In x, In weight)
{
    return weight ? x * weight : x;
}

void logistic(In x, In label, In weight, bool normalize, int64_t ignore_index, Out out)
{
    const Array losses = (1 - label) * x + weighted(softplus(-x), weight);
    out.set(counted_only(losses, label, normalize, ignore_index));
}

void logistic_grad(In x, In label, In weight, In dout, bool normalize, int64_t ignore_index, Out dx)
{
    const Array slope = 1 - label - weighted(sigmoid(-x), weight);
    dx.set(counted_only(dout * slope, label, normalize, ignore_index));
}

void bce(In x, In label, Out out)
{
    const auto floored = [](In y) { return clip(log(y), -100, dp_none()); };
    out.set((label - 1) * floored(1 - x) - label * floored(x));
}

void huber(In x, In label, double delta, Out out, Out residual)
{
    const Array error = label - x, size = abs(error);
    out.set(where(size <= delta, error * error * 0.5, (size - 0.5 * delta) * delta));
    residual.set(error);
}

void huber_grad(In residual, In dout, double delta, Out dx, Out dlabel)
{
    const Array slope = dout * clip(residual, -delta, delta);
    dx.set(DP_OP_NEG, {slope});
    dlabel.set(slope);
}

void label_smooth(In label, In prior, double epsilon, Out out)
{
    const Array kept = label * (1 - epsilon);
    out.set(prior ? kept + prior.flat() * epsilon
                  : kept + epsilon / static_cast<double>(label.size(-1)));
}

double divisor(In x, Text reduction)
{
    return static_cast<double>(reduction == "mean"        ? x.count()
                               : reduction == "batchmean" ? std::max<int64_t>(x.size(0), 1)
                                                          : 1);
}

void divergence(In x, In label, Text reduction, bool log_target, Out out)
{
    const Array losses =
        log_target ? exp(label) * (label - x) : where(label <= 0, 0, label * (log(label) - x));
    out.set(reduction == "none" ? losses : total(losses) / divisor(x, reduction));
}

void divergence_grad(In x, In label, In dout, Text reduction, bool log_target, Out dx)
{
    dx.set((log_target ? exp(label) : compute(DP_OP_RELU, {label})) *
           (dout / -divisor(x, reduction)));
}

const Registration KERNELS[] = {
    FORMULA(cross_entropy_with_softmax, CrossEntropyWithSoftmax, FLOATS, cross_entropy),
    FORMULA(cross_entropy_with_softmax_grad, CrossEntropyWithSoftmaxGrad, FLOATS,
            cross_entropy_grad),
    FORMULA(nll_loss, NllLossRaw, REALS, nll_loss),
    FORMULA(nll_loss_grad, NllLossGrad, REALS, nll_loss_grad),
    FORMULA(sigmoid_cross_entropy_with_logits, SigmoidCrossEntropyWithLogits, REALS, logistic),
    FORMULA(sigmoid_cross_entropy_with_logits_grad, SigmoidCrossEntropyWithLogitsGrad, REALS,
            logistic_grad),
    FORMULA(bce_loss, BCELoss, REALS, bce),
    FORMULA(bce_loss_grad, BCELossGrad, REALS,
            [](In x, In label, In dout, Out dx) {
                dx.set(dout * (x - label) / clip((1 - x) * x, 1e-12, dp_none()));
            }),
    FORMULA(huber_loss, HuberLoss, REALS, huber),
    FORMULA(huber_loss_grad, HuberLossGrad, REALS, huber_grad),
    FORMULA(label_smooth, LabelSmooth, REALS, label_smooth),
    KERNEL(label_smooth_grad, LabelSmoothGrad, REALS,
           [](In dout, double epsilon, Out dlabel) { dlabel.set(dout * (1 - epsilon)); }),
    FORMULA(kldiv_loss, KLDivLoss, REALS, divergence),
    FORMULA(kldiv_loss_grad, KLDivLossGrad, REALS, divergence_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
