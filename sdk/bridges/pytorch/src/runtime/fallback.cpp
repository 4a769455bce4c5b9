/* Runs an operator by PyTorch's CPU kernel. The host gets the same views of one copy of each
 * storage, so strides, aliases and checks for overlap are all as they would be on the device. */
#include "host_call.h"
#include "tensors.h"

#include <devplug/philox.h>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <map>

namespace torch_devplug
{
namespace
{

constexpr size_t ALIGNMENT = 64; /* a multiple of the size of every dtype */

/* The value with change(tensor) in place of each of its tensors. */
template <class Change> c10::IValue map_tensors(const c10::IValue &value, const Change &change)
{
    if (value.isTensor())
        return value.toTensor().defined() ? change(value.toTensor()) : value.toTensor();
    if (!value.isTensorList() && !value.isOptionalTensorList())
        return value;
    c10::impl::GenericList changed(value.toList().elementType());
    for (const c10::IValue &item : value.toListRef())
        changed.push_back(map_tensors(item, change));
    return changed;
}

bool is_written(const c10::FunctionSchema &schema, const c10::Argument &argument)
{
    if (argument.alias_info())
        return argument.alias_info()->isWrite();
    /* These two update their statistics without saying so. */
    return (schema.name() == "aten::native_batch_norm" ||
            schema.name() == "aten::batch_norm_update_stats") &&
           (argument.name() == "running_mean" || argument.name() == "running_var");
}

void refuse_views(const c10::OperatorHandle &op)
{
    bool is_view = op.hasTag(at::Tag::inplace_view);
    for (const c10::Argument &result : op.schema().returns())
        is_view = is_view || (result.alias_info() && !result.alias_info()->isWrite());
    TORCH_CHECK_NOT_IMPLEMENTED(!is_view, "devplug lacks ", op.operator_name(),
                                ", and the CPU cannot make a view of a device's memory");
}

/* An axis of stride 0 is one element, however often it is written. */
Tensor without_repeats(const Tensor &tensor, IntArrayRef strides)
{
    at::DimVector sizes(tensor.sizes());
    for (size_t axis = 0; axis < sizes.size(); axis++)
        sizes[axis] = strides[axis] == 0 ? std::min<int64_t>(sizes[axis], 1) : sizes[axis];
    return alias(tensor.storage(), tensor.scalar_type(), sizes, tensor.strides(),
                 tensor.storage_offset());
}

/* The host's copies of the tensors of one call. */
class Mirror
{
  public:
    void add(const Tensor &tensor, bool is_read, bool is_written)
    {
        Twin &twin = twins_[tensor.unsafeGetTensorImpl()];
        twin.original = tensor;
        twin.is_written = twin.is_written || is_written;
        Stretch &stretch = stretches_[tensor.storage().unsafeGetStorageImpl()];
        stretch.is_read = stretch.is_read || is_read;
        if (tensor.numel() > 0) {
            const Span span(tensor);
            TORCH_CHECK(span.end <= tensor.storage().nbytes(), "A tensor of sizes ", tensor.sizes(),
                        " is out of bounds for its storage of ", tensor.storage().nbytes(),
                        " bytes");
            stretch.begin = std::min(stretch.begin, span.begin / ALIGNMENT * ALIGNMENT);
            stretch.end = std::max(stretch.end, span.end);
        }
    }

    void download(dp_stream *stream)
    {
        for (auto &[storage, stretch] : stretches_) {
            stretch.begin = std::min(stretch.begin, stretch.end);
            const auto bytes = static_cast<int64_t>(stretch.end - stretch.begin);
            stretch.host =
                c10::Storage(c10::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator(), true);
            if (!stretch.is_read || stretch.end == 0)
                continue;
            check(dp_copy_to_host(stream, stretch.host.mutable_data(),
                                  static_cast<const char *>(storage->data()) + stretch.begin,
                                  stretch.host.nbytes()));
            check(dp_stream_synchronize(stream));
            bytes_ += stretch.host.nbytes();
        }
        for (auto &[impl, twin] : twins_)
            twin.host = view_on_host(twin.original);
    }

    Tensor on_host(const Tensor &tensor) const
    {
        return tensor.is_cpu() ? tensor : twins_.at(tensor.unsafeGetTensorImpl()).host;
    }

    void write_back()
    {
        for (auto &[impl, twin] : twins_) {
            if (!twin.is_written)
                continue;
            if (twin.host.sizes() != twin.original.sizes())
                set_layout(twin.original, twin.host.sizes(), twin.host.strides());
            const IntArrayRef strides = twin.original.strides();
            const Tensor target = without_repeats(twin.original, strides);
            const Tensor source = without_repeats(twin.host, strides);
            source._set_conj(twin.host.is_conj() != twin.original.is_conj());
            source._set_neg(twin.host.is_neg() != twin.original.is_neg());
            copy_anywhere(target, source, false);
            bytes_ += target.nbytes();
        }
    }

    /* What a result stands for: an argument that was written, or else a new tensor. */
    Tensor on_device(const Tensor &result, DeviceIndex index)
    {
        for (const auto &[impl, twin] : twins_) {
            if (twin.is_written && twin.host.is_same(result))
                return twin.original;
        }
        TORCH_CHECK_NOT_IMPLEMENTED(result.layout() == at::kStrided && !result.is_quantized() &&
                                        !result.is_nested(),
                                    "devplug has no sparse, quantised or nested tensors");
        Tensor made =
            result.is_non_overlapping_and_dense()
                ? empty_strided(result.sizes(), result.strides(), result.scalar_type(), index)
                : empty(result.sizes(), result.scalar_type(), index);
        copy_anywhere(made, result, false);
        bytes_ += made.nbytes();
        return made;
    }

    size_t copied_bytes() const
    {
        return bytes_;
    }

  private:
    struct Twin {
        Tensor original;
        Tensor host;
        bool is_written = false;
    };

    /* The part of a storage that the tensors reach. */
    struct Stretch {
        size_t begin = SIZE_MAX;
        size_t end = 0;
        bool is_read = false;
        c10::Storage host;
    };

    Tensor view_on_host(const Tensor &tensor) const
    {
        const Stretch &stretch = stretches_.at(tensor.storage().unsafeGetStorageImpl());
        const size_t begin = tensor.numel() > 0 ? Span(tensor).begin - stretch.begin : 0;
        Tensor view = alias(stretch.host, tensor.scalar_type(), tensor.sizes(), tensor.strides(),
                            static_cast<int64_t>(begin / tensor.itemsize()));
        view._set_conj(tensor.is_conj());
        view._set_neg(tensor.is_neg());
        return view;
    }

    std::map<const c10::TensorImpl *, Twin> twins_;
    std::map<const c10::StorageImpl *, Stretch> stretches_;
    size_t bytes_ = 0;
};

/* The device of a call, and the dtype of its first tensor there. */
std::pair<c10::Device, ScalarType> locate(c10::ArrayRef<c10::IValue> arguments)
{
    Tensor first;
    c10::Device device(DEVICE_TYPE, current_index());
    for (const c10::IValue &value : arguments) {
        if (value.isDevice() && value.toDevice().is_privateuseone() && value.toDevice().has_index())
            device = value.toDevice();
        map_tensors(value, [&](const Tensor &tensor) {
            if (!first.defined() && tensor.is_privateuseone())
                first = tensor;
            return tensor;
        });
    }
    return first.defined() ? std::pair(first.device(), first.scalar_type())
                           : std::pair(device, ScalarType::Undefined);
}

/* As on CUDA, the CPU may hold numbers, indices, and the lengths of CTC's sequences. */
Mirror gather(const c10::FunctionSchema &schema, c10::ArrayRef<c10::IValue> arguments,
              c10::Device device)
{
    Mirror mirror;
    for (size_t i = 0; i < arguments.size(); i++) {
        const c10::Argument &argument = schema.arguments()[i];
        const bool written = is_written(schema, argument);
        const bool anywhere = arguments[i].isOptionalTensorList() ||
                              argument.name() == "input_lengths" ||
                              argument.name() == "target_lengths";
        map_tensors(arguments[i], [&](const Tensor &tensor) {
            if (tensor.is_cpu() && !written && (anywhere || tensor.dim() == 0))
                return tensor;
            TORCH_CHECK(tensor.device() == device,
                        "Expected all tensors to be on the same device, but ", schema.name(),
                        " found at least two devices, ", device, " and ", tensor.device());
            mirror.add(tensor, !argument.is_out(), written);
            return tensor;
        });
    }
    return mirror;
}

/* One block of the device's generator seeds the CPU's. */
uint64_t draw_seed(const std::optional<at::Generator> &generator, DeviceIndex index)
{
    const Philox state = draw(generator, index, 1);
    return dp_philox_long_word(state.seed, state.offset, 0);
}

bool is_generator(const c10::Argument &argument)
{
    return argument.type()->isSubtypeOf(*c10::OptionalType::create(c10::GeneratorType::get()));
}

void call_cpu_kernel(const c10::OperatorHandle &op, Stack &stack, DeviceIndex index)
{
    bool needs_seed = op.hasTag(at::Tag::nondeterministic_seeded);
    for (size_t i = 0; i < stack.size(); i++) {
        if (stack[i].isDevice() && stack[i].toDevice().is_privateuseone())
            stack[i] = c10::Device(at::kCPU);
        if (is_generator(op.schema().arguments()[i])) {
            stack[i] = at::detail::createCPUGenerator(
                draw_seed(stack[i].toOptional<at::Generator>(), index));
            needs_seed = false;
        }
    }
    const c10::DispatchKeySet cpu(c10::DispatchKey::CPU);
    if (!needs_seed)
        return op.redispatchBoxed(cpu, &stack);

    /* The operator can draw only from the CPU's default generator, which is lent to it. */
    at::Generator lent = at::detail::getDefaultCPUGenerator();
    const auto set_state = [&](const Tensor &state) {
        const std::lock_guard lock(lent.mutex());
        Tensor previous = lent.get_state();
        lent.set_state(state);
        return previous;
    };
    const Tensor saved =
        set_state(at::detail::createCPUGenerator(draw_seed(std::nullopt, index)).get_state());
    const auto restore = c10::make_scope_exit([&] { set_state(saved); });
    op.redispatchBoxed(cpu, &stack);
}

void fall_back(const c10::OperatorHandle &op, Stack *stack)
{
    run_on_cpu(op, stack, "the bridge has no kernel for it");
}

} // namespace

void run_on_cpu(const c10::OperatorHandle &op, Stack *stack, const std::string &reason)
{
    refuse_views(op);
    TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU),
                                "devplug cannot run ", op.operator_name(), ": ", reason,
                                ", and PyTorch has no CPU kernel to fall back on");
    const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
    const auto [device, dtype] = locate(arguments);
    const DeviceIndex index = device.index();
    Mirror mirror = gather(op.schema(), arguments, device);
    Stack values;
    as_host_call(index, c10::toString(op.operator_name()), dtype, reason, [&] {
        mirror.download(current_stream(index));
        for (const c10::IValue &value : arguments)
            values.push_back(
                map_tensors(value, [&](const Tensor &t) { return mirror.on_host(t); }));
        call_cpu_kernel(op, values, index);
        mirror.write_back();
        for (c10::IValue &value : values)
            value = map_tensors(value, [&](const Tensor &t) { return mirror.on_device(t, index); });
        return mirror.copied_bytes();
    });
    torch::jit::drop(*stack, arguments.size());
    std::move(values.begin(), values.end(), std::back_inserter(*stack));
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library)
{
    library.fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
}

} // namespace torch_devplug
