/* The fused optimizers, and what GradScaler needs. */
#include "layers.h"

#include <ATen/ops/stack.h>

namespace torch_devplug
{
namespace
{

/* In place, with a factor of rank 0 that keeps the precision of f32. */
void rescale(const Call &call, dp_op op, const Tensor &tensor, const Tensor &factor)
{
    const ScalarType dtype = c10::promoteTypes(tensor.scalar_type(), at::kFloat);
    tensor.mutable_data_ptr(); /* a lazy clone gets its own memory */
    const Tensor wide = call.cast(tensor, dtype);
    call.run(op, wide, call.cast(factor, dtype), wide);
    if (!wide.is_same(tensor))
        copy_on_device(tensor, wide);
}

/* PyTorch counts the steps on the device, and `adamw` takes a number. They come in one copy, so the
 * host waits once for all parameters. */
template <bool decouples_decay>
void adam(Call &call, const Tensors &parameters, const Tensors &grads, const Tensors &averages,
          const Tensors &squares, const Tensors &, const Tensors &steps, const c10::IValue &lr,
          double beta1, double beta2, double decay, double eps, bool amsgrad, bool maximize,
          const Tensor &grad_scale, const Tensor &found_inf)
{
    const size_t count = parameters.size();
    TORCH_CHECK(grads.size() == count && averages.size() == count && squares.size() == count &&
                    steps.size() == count,
                "Tensor lists must have the same number of tensors");
    if (amsgrad)
        throw Declined("devplug's adamw has no AMSGrad");
    for (const Tensor &parameter : parameters)
        layer_dtype(parameter);
    if (count == 0 || (found_inf.defined() && found_inf.item().toDouble() != 0))
        return;
    const Tensor counts = at::stack(steps).cpu().to(at::kLong);
    const double rate = lr.isTensor() ? lr.toTensor().item().toDouble() : lr.toDouble();
    for (size_t i = 0; i < count; i++) {
        if (grad_scale.defined())
            rescale(call, DP_OP_DIVIDE, grads[i], grad_scale.reshape({}));
        Tensor grad = maximize ? grads[i].neg() : grads[i];
        if (!decouples_decay && decay != 0)
            grad = grad.add(parameters[i], decay);
        for (const Tensor *updated : {&parameters[i], &averages[i], &squares[i]})
            updated->mutable_data_ptr();
        call.run(DP_OP_ADAMW, parameters[i], grad, averages[i], squares[i],
                 counts.const_data_ptr<int64_t>()[i], rate, beta1, beta2, eps,
                 decouples_decay ? decay : 0.0);
    }
}

void check_one_number(const Tensor &tensor, ScalarType dtype, const char *name)
{
    TORCH_CHECK(tensor.numel() == 1 && tensor.scalar_type() == dtype, name,
                " must be a 1-element tensor of ", dtype);
}

void check_and_unscale(Call &call, const Tensors &grads, const Tensor &found_inf,
                       const Tensor &inv_scale)
{
    check_one_number(found_inf, at::kFloat, "found_inf");
    check_one_number(inv_scale, at::kFloat, "inv_scale");
    for (const Tensor &grad : grads)
        TORCH_CHECK(grad.is_floating_point(), "cannot unscale a gradient of ", grad.scalar_type());
    const Tensor verdicts = call.empty(static_cast<int64_t>(grads.size()), at::kBool);
    const Tensor factor = inv_scale.reshape({});
    int64_t place = 0;
    for (const Tensor &grad : grads) {
        const Tensor finite = call.empty(grad.sizes(), at::kBool);
        call.run(DP_OP_ISFINITE, grad, finite);
        call.run(DP_OP_ALL, finite, std::nullopt, false, verdicts[place++]);
        rescale(call, DP_OP_MULTIPLY, grad, factor);
    }
    found_inf.masked_fill_(verdicts.all().logical_not(), 1);
}

/* The scale backs off after an overflow, and grows after `interval` steps without one, unless it
 * would then be infinite. */
void update_scale(Call &call, const Tensor &scale, const Tensor &good_steps,
                  const Tensor &found_inf, double growth, double backoff, int64_t interval)
{
    check_one_number(scale, at::kFloat, "current_scale");
    check_one_number(good_steps, at::kInt, "growth_tracker");
    check_one_number(found_inf, at::kFloat, "found_inf");
    const Tensor overflowed = found_inf.reshape({}).ne(0);
    const Tensor is_due = good_steps.add_(1).reshape({}).eq(interval);
    good_steps.masked_fill_(is_due.logical_or(overflowed), 0);
    const Tensor grown = scale.mul(growth);
    const Tensor kept = grown.where(is_due.logical_and(grown.isfinite()), scale);
    call.give(scale.mul(backoff).where(overflowed, kept));
}

const Kernels kernels{
    {"_fused_adamw_ _fused_adamw_.tensor_lr", adam<true>},
    {"_fused_adam_ _fused_adam_.tensor_lr", adam<false>},
    {"_amp_foreach_non_finite_check_and_unscale_", check_and_unscale},
    {"_amp_update_scale_", update_scale},
};

} // namespace
} // namespace torch_devplug
