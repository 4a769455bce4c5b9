/* The CPU kernel is given twins of the tensors, over copies of their whole allocations. So views,
 * aliases and updates in place mean there what they mean on the device. */
#include "fallback.h"

#include "device.h"

#include <paddle/common/flags.h>

#include <chrono>
#include <set>

COMMON_DECLARE_bool(enable_api_kernel_fallback);

namespace paddle_devplug
{
namespace
{

using phi::DenseTensor;
using phi::TensorBase;
using Memory = std::shared_ptr<phi::Allocation>;
using Rebind = std::function<void(DenseTensor &)>;

/* Each makes `target` like `source`, and passes its dense parts to `rebind`. */

void assign(DenseTensor &target, const DenseTensor &source, const Rebind &rebind)
{
    target = source;
    rebind(target);
}

/* Its own assignment would share the values. */
void assign(phi::SelectedRows &target, const phi::SelectedRows &source, const Rebind &rebind)
{
    target.set_rows(source.rows());
    target.set_height(source.height());
    assign(*target.mutable_value(), source.value(), rebind);
}

void assign(phi::SparseCooTensor &target, const phi::SparseCooTensor &source, const Rebind &rebind)
{
    target = source;
    target.SetCoalesced(source.coalesced());
    target.SetIndicesDict(source.GetIndicesDict());
    rebind(*target.mutable_indices());
    rebind(*target.mutable_values());
}

void assign(phi::SparseCsrTensor &target, const phi::SparseCsrTensor &source, const Rebind &rebind)
{
    target = source;
    rebind(*target.mutable_crows());
    rebind(*target.mutable_cols());
    rebind(*target.mutable_values());
}

void assign(phi::TensorArray &target, const phi::TensorArray &source, const Rebind &rebind)
{
    target = source;
    std::for_each(target.begin(), target.end(), rebind);
}

struct Twin {
    std::shared_ptr<TensorBase> tensor;
    void (*assign_to)(TensorBase &original, const TensorBase &twin, const Rebind &rebind);
};

template <typename Kind, typename... Others>
Twin make_twin(const TensorBase &original, const Rebind &rebind)
{
    if (const auto *typed = dynamic_cast<const Kind *>(&original)) {
        const auto twin = std::make_shared<Kind>();
        assign(*twin, *typed, rebind);
        return {twin, [](TensorBase &target, const TensorBase &source, const Rebind &back) {
                    assign(static_cast<Kind &>(target), static_cast<const Kind &>(source), back);
                }};
    }
    if constexpr (sizeof...(Others) > 0)
        return make_twin<Others...>(original, rebind);
    else
        PADDLE_THROW(common::errors::Unimplemented("a %s cannot be copied to the host",
                                                   original.type_info().name()));
}

void set_memory(DenseTensor &tensor, const Memory &memory)
{
    tensor.ShareBufferWith(DenseTensor(memory, tensor.meta()), /*only_buffer=*/true);
}

/* A tensor of which only the shape is kept has an allocation without an address. */
size_t bytes_in(const Memory &memory)
{
    return memory->ptr() ? memory->size() : 0;
}

Memory allocate_like(const phi::DeviceContext &context, const Memory &model)
{
    DenseTensor bytes;
    bytes.Resize({static_cast<int64_t>(bytes_in(model))});
    context.Alloc(&bytes, phi::DataType::UINT8);
    return bytes.Holder();
}

/* One call's trip to the host and back. */
class Trip
{
  public:
    /* Random numbers come from the device's generator, so that its state governs them. */
    explicit Trip(const phi::CustomContext &device) : device_(device)
    {
        host_.SetAllocator(&device.GetHostAllocator());
        host_.SetHostAllocator(&device.GetHostAllocator());
        host_.SetZeroAllocator(&device.GetHostZeroAllocator());
        host_.SetHostZeroAllocator(&device.GetHostZeroAllocator());
        host_.SetGenerator(device.GetGenerator());
        host_.SetHostGenerator(device.GetGenerator());
    }

    /* The same call on the twins, which live as long as this object. */
    phi::KernelContext leave(phi::KernelContext &call, const phi::KernelArgsDef &definition)
    {
        phi::KernelContext twin_call = call;
        twin_call.SetDeviceContext(&host_);
        twin_call.ClearInputOutput();
        for (size_t i = 0; i < call.InputsSize(); i++)
            twin_call.EmplaceBackInputWithoutSetRange(twin_of(call.MutableInputAt(i)));
        for (size_t i = 0; i < call.OutputsSize(); i++)
            twin_call.EmplaceBackOutputWithoutSetRange(twin_of(call.MutableOutputAt(i)));
        for (size_t i = 0; i < definition.input_defs().size(); i++)
            twin_call.AssignInputRange(std::pair(call.InputRangeAt(i)), i);
        for (size_t i = 0; i < definition.output_defs().size(); i++)
            twin_call.AssignOutputRange(std::pair(call.OutputRangeAt(i)), i);
        return twin_call;
    }

    void come_back(phi::KernelContext &call)
    {
        for (size_t i = 0; i < call.OutputsSize(); i++) {
            if (TensorBase *output = call.MutableOutputAt(i)) {
                const Twin &twin = twins_.at(output);
                twin.assign_to(*output, *twin.tensor, [&](DenseTensor &part) { to_device(part); });
            }
        }
    }

    [[nodiscard]] uint64_t copied_bytes() const
    {
        return copied_bytes_;
    }

  private:
    TensorBase *twin_of(const TensorBase *original)
    {
        if (!original)
            return nullptr;
        Twin &twin = twins_[original];
        if (!twin.tensor)
            twin = make_twin<DenseTensor, phi::SelectedRows, phi::SparseCooTensor,
                             phi::SparseCsrTensor, phi::TensorArray>(
                *original, [&](DenseTensor &part) { to_host(part); });
        return twin.tensor.get();
    }

    template <typename Copy>
    void copy(Copy function, dp_stream *stream, const Memory &target, const Memory &source)
    {
        const size_t bytes = std::min(bytes_in(target), bytes_in(source));
        check(function(stream, target->ptr(), source->ptr(), bytes));
        check(dp_stream_synchronize(stream));
        copied_bytes_ += bytes;
    }

    void to_host(DenseTensor &tensor)
    {
        const Memory original = tensor.Holder();
        if (!original || !phi::is_custom_place(original->place()))
            return;
        Memory &on_host = host_copies_[original];
        if (!on_host) {
            const bool is_here = original->place() == device_.GetPlace();
            on_host = allocate_like(host_, original);
            copy(dp_copy_to_host,
                 is_here ? stream_of(device_) : current_stream(original->place().GetDeviceId()),
                 on_host, original);
            if (is_here)
                homes_[on_host] = original;
        }
        set_memory(tensor, on_host);
    }

    void to_device(DenseTensor &tensor)
    {
        const Memory on_host = tensor.Holder();
        if (!on_host)
            return;
        Memory &home = homes_[on_host];
        if (!home)
            home = allocate_like(device_, on_host);
        if (returned_.insert(home).second)
            copy(dp_copy_to_device, stream_of(device_), home, on_host);
        set_memory(tensor, home);
    }

    const phi::CustomContext &device_;
    phi::CPUContext host_;
    std::map<const TensorBase *, Twin> twins_;
    std::map<Memory, Memory> host_copies_; /* by the device's memory */
    std::map<Memory, Memory> homes_;       /* by the host's */
    std::set<Memory> returned_;
    uint64_t copied_bytes_ = 0;
};

} // namespace

void run_on_cpu(const std::string &name, phi::DataType dtype, const std::string &reason,
                phi::KernelContext &call)
{
    const auto &context = call.GetDeviceContext<phi::CustomContext>();
    const phi::Kernel &kernel = phi::KernelFactory::Instance().SelectKernel(
        name, {phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, dtype});
    if (!kernel.IsValid() || !FLAGS_enable_api_kernel_fallback)
        PADDLE_THROW(common::errors::NotFound(
            "devplug:%d cannot run %s in %s: %s; %s", int{context.GetPlace().GetDeviceId()}, name,
            dtype, reason,
            kernel.IsValid() ? "FLAGS_enable_api_kernel_fallback=1 would run it on the host"
                             : "Paddle's CPU has no kernel for it either"));

    const std::string full_name = "paddle::" + name;
    dp_host_call account = {
        sizeof account, devplug_dtype(dtype), full_name.c_str(), reason.c_str(), 0, 0};
    check(dp_host_call_begin(stream_of(context), &account));
    const auto start = std::chrono::steady_clock::now();
    Trip trip(context);
    phi::KernelContext twin_call = trip.leave(call, kernel.args_def());
    kernel(&twin_call);
    trip.come_back(call);
    account.copied_bytes = trip.copied_bytes();
    account.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    check(dp_host_call_end(stream_of(context), &account));
}

} // namespace paddle_devplug
