/* Operators that PyTorch decomposes, and devplug does in one call. A plain eager call of aten::NAME
 * goes to devplug::_NAME, which takes the same arguments. Every other call is decomposed as usual,
 * so dispatch modes, tensor subclasses, functorch, forward-mode derivatives and torch.compile see
 * what they see on any device, and a bad argument gets PyTorch's own error. */
#include "layers.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <mutex>

namespace torch_devplug
{
namespace
{

using c10::DispatchKey;
using Arguments = c10::ArrayRef<c10::IValue>;

const Tensor &tensor_at(Arguments arguments, size_t position)
{
    return Unbox<Tensor>::from(arguments[position]);
}

/* Whether it is left out, or has the first argument's dtype and those sizes. */
bool is_parameter(Arguments arguments, size_t position, IntArrayRef sizes)
{
    const Tensor &tensor = tensor_at(arguments, position);
    return !tensor.defined() ||
           (tensor.dtype() == tensor_at(arguments, 0).dtype() && tensor.sizes() == sizes);
}

bool fits_linear(Arguments arguments)
{
    const Tensor &input = tensor_at(arguments, 0), &weight = tensor_at(arguments, 1);
    return weight.dim() == 2 && weight.size(0) > 0 &&
           is_parameter(arguments, 1, {weight.size(0), input.size(-1)}) &&
           is_parameter(arguments, 2, weight.size(0));
}

/* input, normalized_shape, that many parameters, eps */
template <size_t parameters> bool fits_norm(Arguments arguments)
{
    const IntArrayRef sizes = tensor_at(arguments, 0).sizes();
    const Ints shape = Unbox<Ints>::from(arguments[1]);
    bool fits = !shape.empty() && shape.size() <= sizes.size() &&
                sizes.slice(sizes.size() - shape.size()) == IntArrayRef(shape);
    for (size_t i = 0; i < parameters; i++)
        fits = fits && is_parameter(arguments, 2 + i, shape);
    return fits && arguments[2 + parameters].toOptional<double>().value_or(0) >= 0;
}

/* A dilated window may lie wholly in the padding, which devplug declines. */
bool fits_max_pool(Arguments arguments)
{
    const Ints dilations = Unbox<Ints>::from(arguments[4]);
    return tensor_at(arguments, 0).numel() > 0 &&
           std::all_of(dilations.begin(), dilations.end(), [](int64_t step) { return step == 1; });
}

/* Autocast gives a 16-bit call a loss in f32, by way of the decomposition. */
bool fits_cross_entropy(Arguments arguments)
{
    const Tensor &logits = tensor_at(arguments, 0), &target = tensor_at(arguments, 1);
    const Tensor &weight = tensor_at(arguments, 2);
    const double smoothing = arguments[5].toDouble();
    return logits.dim() == 2 && logits.numel() > 0 && target.scalar_type() == at::kLong &&
           target.sizes().equals({logits.size(0)}) && is_parameter(arguments, 2, logits.size(1)) &&
           !weight.requires_grad() && smoothing >= 0 && smoothing <= 1 &&
           (logits.scalar_type() == at::kFloat ||
            c10::impl::tls_is_dispatch_key_excluded(DispatchKey::AutocastPrivateUse1));
}

struct Shortcut {
    const char *name;
    bool (*fits)(Arguments);
    bool has_gradient; /* in torch_devplug/_gradients.py */
};

constexpr Shortcut SHORTCUTS[] = {
    {"linear", fits_linear, false},
    {"layer_norm", fits_norm<2>, false},
    {"max_pool2d", fits_max_pool, false},
    {"rms_norm", fits_norm<1>, true},
    {"cross_entropy_loss", fits_cross_entropy, true},
};

/* Nothing but the device's kernel is left to see the call. */
bool is_eager(c10::DispatchKeySet keys)
{
    return (keys & c10::after_ADInplaceOrView_keyset).highestPriorityTypeId() ==
           DispatchKey::PrivateUse1;
}

bool are_plain(Arguments arguments)
{
    const Tensor &first = tensor_at(arguments, 0);
    const auto is_plain = [&](const c10::IValue &value) {
        if (!value.isTensor() || !value.toTensor().defined())
            return true;
        const Tensor &tensor = value.toTensor();
        return tensor.device() == first.device() && tensor.dim() > 0 &&
               tensor.dim() <= DP_MAX_RANK && !tensor.is_neg() && !tensor._is_zerotensor() &&
               !tensor._fw_grad(0).defined();
    };
    return first.defined() && is_layer_dtype(first.scalar_type()) &&
           std::all_of(arguments.begin(), arguments.end(), is_plain);
}

bool is_recorded(Arguments arguments)
{
    return c10::GradMode::is_enabled() &&
           std::any_of(arguments.begin(), arguments.end(), [](const c10::IValue &value) {
               return value.isTensor() && value.toTensor().requires_grad();
           });
}

/* Autograd refuses to save one, and the decomposition may not need to. */
bool has_inference_tensor(Arguments arguments)
{
    return std::any_of(arguments.begin(), arguments.end(), [](const c10::IValue &value) {
        return value.isTensor() && value.toTensor().defined() && value.toTensor().is_inference();
    });
}

class Switch final : public c10::OperatorKernel
{
  public:
    explicit Switch(const Shortcut &shortcut) : shortcut_(shortcut)
    {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys, Stack *stack)
    {
        const Arguments arguments = torch::jit::last(*stack, op.schema().arguments().size());
        const size_t result_end = stack->size() - arguments.size() + 1;
        const bool recorded = is_recorded(arguments);
        if ((recorded && (!shortcut_.has_gradient || has_inference_tensor(arguments))) ||
            !is_eager(keys) || !are_plain(arguments) || !shortcut_.fits(arguments)) {
            op.callBoxedForDispatchKey(DispatchKey::CompositeImplicitAutograd, *stack);
        } else if (recorded) {
            twin().callBoxed(stack);
        } else {
            const at::AutoDispatchBelowADInplaceOrView guard;
            twin().callBoxed(stack);
        }
        stack->resize(result_end); /* without what the twin keeps for its gradient */
    }

  private:
    const c10::OperatorHandle &twin()
    {
        std::call_once(find_twin_, [&] {
            twin_ = c10::Dispatcher::singleton().findSchemaOrThrow(
                c10::str("devplug::_", shortcut_.name).c_str(), "");
        });
        return *twin_; // NOLINT(bugprone-unchecked-optional-access)
    }

    const Shortcut shortcut_;
    std::once_flag find_twin_;
    std::optional<c10::OperatorHandle> twin_;
};

void register_switches(torch::Library &library)
{
    for (const Shortcut &shortcut : SHORTCUTS)
        library.impl(shortcut.name,
                     torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Switch>(shortcut)));
}

} // namespace
} // namespace torch_devplug

TORCH_LIBRARY_FRAGMENT(devplug, library)
{
    library.def("_linear(Tensor input, Tensor weight, Tensor? bias) -> Tensor");
    library.def("_layer_norm(Tensor input, int[] shape, Tensor? weight, Tensor? bias, float eps, "
                "bool cudnn_enable) -> Tensor");
    library.def("_max_pool2d(Tensor self, int[] kernel_size, int[] stride, int[] padding, "
                "int[] dilation, bool ceil_mode) -> Tensor");
    library.def("_rms_norm(Tensor input, int[] shape, Tensor? weight, float? eps) -> Tensor");
    library.def("_rms_norm_backward(Tensor grad, Tensor input, int[] shape, Tensor? weight, "
                "float? eps, bool wants_weight) -> (Tensor, Tensor)");
    library.def("_cross_entropy_loss(Tensor self, Tensor target, Tensor? weight, int reduction, "
                "int ignore_index, float label_smoothing) -> (Tensor loss, Tensor lse)");
    library.def(
        "_cross_entropy_loss_backward(Tensor grad, Tensor lse, Tensor self, Tensor target, "
        "Tensor? weight, int reduction, int ignore_index, float label_smoothing) -> Tensor");
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library)
{
    torch_devplug::register_switches(library);
}

/* Inference mode skips autograd's key. */
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    torch_devplug::register_switches(library);
}
