/* softmax, and the losses. Those that take several steps are in f32 or f64 between them. */
#include "layers.h"

#include <ATen/OpMathType.h>
#include <ATen/core/Reduction.h>

namespace torch_devplug
{
namespace
{

using at::Reduction::Mean;
using at::Reduction::None;
using at::Reduction::Sum;

/* A tensor of rank 0 counts as one row. */
dp_tensor rows_of(const Tensor &tensor)
{
    return tensor.dim() ? view_of(tensor) : with_unit_axis(view_of(tensor), 0);
}

template <dp_op op> void softmax(Call &call, const Tensor &self, int64_t dim, bool half_to_float)
{
    const int64_t axis = c10::maybe_wrap_dim(dim, self.dim());
    const ScalarType own = layer_dtype(self);
    const ScalarType dtype = half_to_float ? at::kFloat : own;
    call.run(op, rows_of(call.cast(self, dtype)), axis, rows_of(call.result(self.sizes(), dtype)));
}

template <dp_op op>
void softmax_backward(Call &call, const Tensor &grad, const Tensor &output, int64_t dim,
                      ScalarType input_dtype)
{
    const int64_t axis = c10::maybe_wrap_dim(dim, grad.dim());
    const ScalarType dtype = layer_dtype(grad);
    const Tensor result = call.result(grad.sizes(), input_dtype);
    const Tensor dx = input_dtype == dtype ? result : call.empty(grad.sizes(), dtype);
    call.run(op, rows_of(grad), rows_of(output), axis, rows_of(dx));
    if (!dx.is_same(result))
        copy_on_device(result, dx);
}

/* A row of nothing but −inf gives zeros. */
void safe_softmax(Call &call, const Tensor &self, int64_t dim, std::optional<ScalarType> dtype)
{
    const Tensor logits = call.cast(self, dtype.value_or(self.scalar_type()));
    const Tensor out = logits.softmax(dim);
    if (out.numel())
        out.masked_fill_(logits.amax(dim, true).eq(-std::numeric_limits<double>::infinity()), 0);
    call.give(out);
}

int reduction_of(int64_t reduction)
{
    TORCH_CHECK(reduction == None || reduction == Mean || reduction == Sum, reduction,
                " is not a valid value for reduction");
    return reduction == None   ? DP_REDUCTION_NONE
           : reduction == Mean ? DP_REDUCTION_MEAN
                               : DP_REDUCTION_SUM;
}

void cross_entropy(Call &call, const Tensor &logits, const Tensor &target, const Tensor &weight,
                   int64_t reduction, int64_t ignore_index, double smoothing)
{
    const IntArrayRef rows = target.sizes();
    const Tensor loss = call.result(reduction == None ? rows : IntArrayRef(), logits.scalar_type());
    call.run(DP_OP_CROSS_ENTROPY, logits, target, weight, ignore_index, smoothing,
             reduction_of(reduction), loss, call.result(rows, at::kFloat));
}

void cross_entropy_backward(Call &call, const Tensor &grad, const Tensor &lse, const Tensor &logits,
                            const Tensor &target, const Tensor &weight, int64_t reduction,
                            int64_t ignore_index, double smoothing)
{
    call.run(DP_OP_CROSS_ENTROPY_BWD, grad, logits, target, lse, weight, ignore_index, smoothing,
             reduction_of(reduction), call.result_like(logits, logits.scalar_type()));
}

ScalarType wide_dtype(ScalarType dtype)
{
    if (!c10::isFloatingType(dtype))
        throw Declined(c10::str("the bridge has no losses in ", dtype));
    return at::toOpMathType(dtype);
}

/* The class that each target names, and its weight. All have the shape of the scores, with one
 * class. */
struct Choices {
    Choices(const Call &call, const Tensor &scores, const Tensor &target, const Tensor &weight,
            int64_t ignore_index)
    {
        TORCH_CHECK(scores.dim() > 0, "input tensor should be 1D or 2D");
        TORCH_CHECK(target.scalar_type() == at::kLong || target.scalar_type() == at::kByte,
                    "expected target dtype to be Long or Byte, but got ", target.scalar_type());
        axis = scores.dim() > 1 ? 1 : 0;
        const int64_t classes = scores.size(axis);
        Ints sizes(scores.sizes());
        sizes.erase(sizes.begin() + axis);
        TORCH_CHECK(target.sizes() == IntArrayRef(sizes) || (axis == 0 && target.numel() == 1),
                    "size mismatch (got input: ", scores.sizes(), ", target: ", target.sizes(),
                    ")");
        TORCH_CHECK(!weight.defined() || weight.sizes().equals({classes}),
                    "weight tensor should be defined either for all ", classes,
                    " classes or no classes but got weight tensor of shape: ", weight.sizes());
        const Tensor named = call.cast(target, at::kLong).reshape(sizes);
        ignored = named.eq(ignore_index).unsqueeze(axis);
        index = named.unsqueeze(axis).masked_fill(ignored, 0);

        /* `embedding` faults on any class that is out of range, a negative one too. */
        const ScalarType dtype = wide_dtype(scores.scalar_type());
        const Tensor table = weight.defined() ? call.cast(weight, dtype).unsqueeze(1)
                                              : call.empty({classes, 1}, dtype).fill_(1);
        weights = call.empty(index.sizes(), dtype);
        call.run(DP_OP_EMBEDDING, index, table, weights.unsqueeze(-1));
        weights.masked_fill_(ignored, 0);
    }

    int64_t axis;
    Tensor ignored, index, weights;
};

void nll_loss(Call &call, const Tensor &self, const Tensor &target, const Tensor &weight,
              int64_t reduction, int64_t ignore_index)
{
    const Choices choices(call, self, target, weight, ignore_index);
    const Tensor losses = choices.weights.mul(self.gather(choices.axis, choices.index))
                              .neg_()
                              .masked_fill_(choices.ignored, 0);
    /* As in PyTorch, a batch that is not reduced has a total weight of 0. */
    const bool is_reduced = reduction_of(reduction) != DP_REDUCTION_NONE || self.dim() == 1;
    const Tensor total = is_reduced ? choices.weights.sum() : losses.new_zeros({});
    const Tensor loss = !is_reduced         ? losses.squeeze(choices.axis)
                        : reduction == Mean ? losses.sum().div_(total)
                                            : losses.sum();
    call.give(call.cast(loss, self.scalar_type()));
    call.give(call.cast(total, self.scalar_type()));
}

void nll_loss_backward(Call &call, const Tensor &grad, const Tensor &self, const Tensor &target,
                       const Tensor &weight, int64_t reduction, int64_t ignore_index,
                       const Tensor &total_weight)
{
    const Choices choices(call, self, target, weight, ignore_index);
    const Tensor values =
        choices.weights.mul_(grad.numel() == 1 ? grad.reshape({}) : grad.unsqueeze(choices.axis));
    if (reduction == Mean)
        values.div_(total_weight);
    values.neg_().masked_fill_(choices.ignored, 0);
    const Tensor dx = call.result(self.sizes(), self.scalar_type(), {}, APART).zero_();
    call.run(DP_OP_PUT_ALONG_AXIS, dx, choices.index, call.cast(values, self.scalar_type()),
             choices.axis, false, dx);
}

/* A loss that compares each element with its target. */
struct Pair {
    Pair(Call &call, const Tensor &self, const Tensor &target, int64_t reduction)
        : call(call), dtype(c10::promoteTypes(self.scalar_type(), target.scalar_type())),
          x(call.cast(self, wide_dtype(dtype))), y(call.cast(target, wide_dtype(dtype))),
          reduction(reduction_of(reduction))
    {
    }

    void give_loss(const Tensor &losses) const
    {
        call.give(call.cast(reduction == DP_REDUCTION_NONE   ? losses
                            : reduction == DP_REDUCTION_MEAN ? losses.mean()
                                                             : losses.sum(),
                            dtype));
    }

    void give_gradient(const Tensor &slopes, const Tensor &grad) const
    {
        const Tensor dx = slopes.mul(call.cast(grad, x.scalar_type()));
        call.give(call.cast(reduction == DP_REDUCTION_MEAN ? dx.div_(slopes.numel()) : dx, dtype));
    }

    Call &call;
    ScalarType dtype;
    Tensor x, y;
    int reduction;
};

void mse_loss(Call &call, const Tensor &self, const Tensor &target, int64_t reduction)
{
    const Pair pair(call, self, target, reduction);
    const Tensor error = pair.x.sub(pair.y);
    pair.give_loss(error.mul_(error));
}

void mse_loss_backward(Call &call, const Tensor &grad, const Tensor &self, const Tensor &target,
                       int64_t reduction)
{
    const Pair pair(call, self, target, reduction);
    pair.give_gradient(pair.x.sub(pair.y).mul_(2), grad);
}

/* Quadratic up to `bend`, and linear beyond: with a slope of 1, or for huber_loss of `bend`. */
template <bool is_huber>
void smooth_loss(Call &call, const Tensor &self, const Tensor &target, int64_t reduction,
                 double bend)
{
    TORCH_CHECK(!is_huber || bend > 0,
                "huber_loss does not support non-positive values for delta.");
    TORCH_CHECK(bend >= 0, "smooth_l1_loss does not support negative values for beta.");
    const Pair pair(call, self, target, reduction);
    const Tensor error = pair.x.sub(pair.y).abs_();
    const Tensor losses =
        error.mul(error).div_(2 * bend).where(error.lt(bend), error.sub(bend / 2));
    pair.give_loss(is_huber ? losses.mul_(bend) : losses);
}

template <bool is_huber>
void smooth_loss_backward(Call &call, const Tensor &grad, const Tensor &self, const Tensor &target,
                          int64_t reduction, double bend)
{
    const Pair pair(call, self, target, reduction);
    const Tensor error = pair.x.sub(pair.y);
    const Tensor slopes = is_huber   ? error.clamp_(-bend, bend)
                          : bend > 0 ? error.div_(bend).clamp_(-1, 1)
                                     : error.sign_();
    pair.give_gradient(slopes, grad);
}

/* PyTorch's bounds, which keep the loss and its gradient finite at 0 and 1. */
constexpr double LEAST_LOGARITHM = -100, LEAST_VARIANCE = 1e-12;

/* Faults at the next synchronisation, where CUDA's kernel asserts. */
void require_probabilities(const Call &call, const Tensor &x, const Tensor &y)
{
    const Tensor outside = x.clamp(0, 1).ne(x).logical_or(y.clamp(0, 1).ne(y)).any();
    const Tensor one_row = call.empty({1, 1}, at::kBool).zero_();
    call.run(DP_OP_EMBEDDING, call.cast(outside, at::kInt), one_row, call.empty({1}, at::kBool));
}

void binary_cross_entropy(Call &call, const Tensor &self, const Tensor &target,
                          const Tensor &weight, int64_t reduction)
{
    const Pair pair(call, self, target, reduction);
    require_probabilities(call, pair.x, pair.y);
    const Tensor if_true = pair.x.log().clamp_min_(LEAST_LOGARITHM);
    const Tensor if_false = pair.x.neg().log1p_().clamp_min_(LEAST_LOGARITHM);
    const Tensor losses = pair.y.sub(1).mul(if_false).sub_(pair.y.mul(if_true));
    pair.give_loss(weight.defined() ? losses.mul_(weight) : losses);
}

void binary_cross_entropy_backward(Call &call, const Tensor &grad, const Tensor &self,
                                   const Tensor &target, const Tensor &weight, int64_t reduction)
{
    const Pair pair(call, self, target, reduction);
    const Tensor variance = pair.x.neg().add_(1).mul_(pair.x).clamp_min_(LEAST_VARIANCE);
    const Tensor slopes = pair.x.sub(pair.y).div_(variance);
    pair.give_gradient(weight.defined() ? slopes.mul_(weight) : slopes, grad);
}

const Kernels kernels{
    {"_softmax _softmax.out", softmax<DP_OP_SOFTMAX>},
    {"_log_softmax _log_softmax.out", softmax<DP_OP_LOG_SOFTMAX>},
    {"_softmax_backward_data _softmax_backward_data.out", softmax_backward<DP_OP_SOFTMAX_BWD>},
    {"_log_softmax_backward_data _log_softmax_backward_data.out",
     softmax_backward<DP_OP_LOG_SOFTMAX_BWD>},
    {"_safe_softmax", safe_softmax},
    {"devplug::_cross_entropy_loss", cross_entropy},
    {"devplug::_cross_entropy_loss_backward", cross_entropy_backward},
    {"nll_loss_forward nll_loss_forward.output nll_loss2d_forward nll_loss2d_forward.output",
     nll_loss},
    {"nll_loss_backward nll_loss_backward.grad_input nll_loss2d_backward "
     "nll_loss2d_backward.grad_input",
     nll_loss_backward},
    {"mse_loss mse_loss.out", mse_loss},
    {"mse_loss_backward mse_loss_backward.grad_input", mse_loss_backward},
    {"smooth_l1_loss smooth_l1_loss.out", smooth_loss<false>},
    {"smooth_l1_loss_backward smooth_l1_loss_backward.grad_input", smooth_loss_backward<false>},
    {"huber_loss huber_loss.out", smooth_loss<true>},
    {"huber_loss_backward huber_loss_backward.out", smooth_loss_backward<true>},
    {"binary_cross_entropy binary_cross_entropy.out", binary_cross_entropy},
    {"binary_cross_entropy_backward binary_cross_entropy_backward.grad_input",
     binary_cross_entropy_backward},
};

} // namespace
} // namespace torch_devplug
