#include "kernel.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <mutex>
#include <sstream>

namespace torch_devplug
{
namespace
{

class Boxed final : public c10::OperatorKernel
{
  public:
    explicit Boxed(const Kernel &kernel) : kernel_(kernel)
    {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet, Stack *stack)
    {
        std::call_once(read_schema_, [&] { overload_ = std::make_unique<Overload>(op.schema()); });
        try {
            Call call(*overload_, torch::jit::last(*stack, overload_->schema.arguments().size()));
            decline_unread_inputs(call);
            /* What the kernel composes from PyTorch's operators may ask for the current device. */
            c10::OptionalDeviceGuard guard;
            if (call.index() != current_index())
                guard.reset_device(call.device());
            kernel_(call);
            call.finish(*stack);
        } catch (const Declined &declined) {
            run_on_cpu(op, stack, declined.msg());
        }
    }

  private:
    void decline_unread_inputs(const Call &call) const
    {
        for (size_t i = kernel_.input_count; i < overload_->input_count; i++) {
            const c10::Argument &input = overload_->schema.arguments()[i];
            if (!input.default_value() ||
                !c10::_fastEqualsForContainer(call.input(i), *input.default_value()))
                throw Declined(c10::str("the bridge does not translate its `", input.name(), "`"));
        }
    }

    const Kernel kernel_;
    std::once_flag read_schema_;
    std::unique_ptr<Overload> overload_;
};

/* Never destroyed: other threads, and Python's finalisers, may call operators until the end. */
torch::Library &library_for(const std::string &name)
{
    static auto &libraries = *new std::map<std::string, torch::Library>;
    const size_t length = name.find("::");
    const std::string space = length == std::string::npos ? "aten" : name.substr(0, length);
    return libraries
        .try_emplace(space, torch::Library::IMPL, space, c10::DispatchKey::PrivateUse1, __FILE__,
                     __LINE__)
        .first->second;
}

} // namespace

const Tensor &Unbox<Tensor>::from(const c10::IValue &value)
{
    static const Tensor undefined;
    return value.isNone() ? undefined : value.toTensor();
}

Tensors Unbox<Tensors>::from(const c10::IValue &value)
{
    Tensors tensors;
    tensors.reserve(value.toListRef().size());
    for (const c10::IValue &item : value.toListRef())
        tensors.push_back(Unbox<Tensor>::from(item));
    return tensors;
}

Ints Unbox<Ints>::from(const c10::IValue &value)
{
    Ints integers;
    for (const c10::IValue &item : value.toListRef())
        integers.push_back(item.toInt());
    return integers;
}

Kernels::Kernels(std::initializer_list<Kernel> kernels)
{
    for (const Kernel &kernel : kernels) {
        std::istringstream names(kernel.overloads);
        for (std::string name; names >> name;)
            library_for(name).impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                                     std::make_unique<Boxed>(kernel)));
    }
}

} // namespace torch_devplug
