/* Autocast, by the lists that PyTorch keeps for CUDA. Its own wrappers are a template for each
 * operator, which take longer to compile than the rest of the bridge; these are boxed. */
#include "../runtime.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace torch_devplug
{
namespace
{

constexpr c10::DispatchKey KEY = c10::DispatchKey::AutocastPrivateUse1;

bool is_eligible(const c10::IValue &value)
{
    return value.isTensor() && at::autocast::is_eligible(value.toTensor(), DEVICE_TYPE);
}

c10::IValue *first_argument(const c10::OperatorHandle &op, Stack *stack)
{
    return stack->data() + stack->size() - op.schema().arguments().size();
}

void cast_and_call(const c10::OperatorHandle &op, Stack *stack, ScalarType dtype)
{
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(KEY);
    for (c10::IValue *value = first_argument(op, stack); value <= &stack->back(); value++) {
        if (value->isTensor())
            *value = at::autocast::cached_cast(dtype, value->toTensor(), DEVICE_TYPE);
        else if (value->isTensorList())
            *value = at::autocast::cached_cast(dtype, at::TensorList(value->toTensorVector()),
                                               DEVICE_TYPE);
    }
    op.callBoxed(stack);
}

void in_lower_precision(const c10::OperatorHandle &op, Stack *stack)
{
    cast_and_call(op, stack, at::autocast::get_autocast_dtype(DEVICE_TYPE));
}

void in_f32(const c10::OperatorHandle &op, Stack *stack)
{
    cast_and_call(op, stack, at::kFloat);
}

void in_widest(const c10::OperatorHandle &op, Stack *stack)
{
    ScalarType dtype = at::autocast::get_autocast_dtype(DEVICE_TYPE);
    for (c10::IValue *value = first_argument(op, stack); value <= &stack->back(); value++) {
        if (value->isTensor() && value->toTensor().defined())
            dtype = at::autocast::prioritize(dtype, value->toTensor(), DEVICE_TYPE);
    }
    cast_and_call(op, stack, dtype);
}

void with_f32_result(const c10::OperatorHandle &op, Stack *stack)
{
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(KEY);
    c10::IValue *arguments = first_argument(op, stack);
    c10::IValue &dtype = arguments[op.schema().argumentIndexWithName("dtype").value_or(0)];
    if (is_eligible(arguments[0]) && dtype.isNone())
        dtype = at::kFloat;
    op.callBoxed(stack);
}

/* The overloads of `norm` that take a dtype are others than those that do not. */
void norm_in_f32(const c10::OperatorHandle &op, Stack *stack)
{
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(KEY);
    if (!is_eligible(*first_argument(op, stack)))
        return op.callBoxed(stack);
    const std::string &overload = op.schema().overload_name();
    const std::string typed = (overload == "Scalar" ? "ScalarOpt" : overload) + "_dtype";
    stack->emplace_back(at::kFloat);
    c10::Dispatcher::singleton().findSchemaOrThrow("aten::norm", typed.c_str()).callBoxed(stack);
}

void refuse(const c10::OperatorHandle &, Stack *)
{
    TORCH_CHECK(false,
                "binary_cross_entropy and BCELoss are unsafe to autocast; give the logits to "
                "binary_cross_entropy_with_logits or BCEWithLogitsLoss instead");
}

/* A name is "operator" or "operator, overload". */
template <c10::BoxedKernel::BoxedKernelFunction *policy>
void apply(torch::Library &library, std::initializer_list<const char *> names)
{
    for (std::string name : names) {
        if (const size_t comma = name.find(", "); comma != std::string::npos)
            name.replace(comma, 2, ".");
        library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<policy>());
    }
}

} // namespace

#define NAME(...) #__VA_ARGS__,
#define SECOND(function, name, ...) name,

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library)
{
    apply<in_lower_precision>(library, {AT_FORALL_LOWER_PRECISION_FP(NAME)});
    apply<in_f32>(library, {AT_FORALL_FP32(NAME)});
#if __has_include(<ATen/ops/linalg_matrix_sqrth.h>)
    apply<in_f32>(library, {"linalg_matrix_sqrth"}); /* CUDA has it beside its list */
#endif
    apply<in_widest>(library, {AT_FORALL_PROMOTE(NAME)});
    apply<with_f32_result>(library, {AT_FORALL_FP32_SET_OPT_DTYPE(NAME)});
    apply<norm_in_f32>(library, {AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(SECOND)});
    apply<refuse>(library, {"binary_cross_entropy"});
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library)
{
    library.fallback(torch::CppFunction::makeFallthrough());
}

} // namespace torch_devplug
