#include "kernel.h"

namespace paddle_devplug::kernels
{
namespace
{

using phi::DenseTensor;
using Tensors = std::vector<const DenseTensor *>;

thread_local Call *current;

std::vector<const KernelState *> &all_kernels()
{
    static std::vector<const KernelState *> kernels;
    return kernels;
}

Array input(const DenseTensor &tensor)
{
    Array array(tensor);
    if (!current->state.widens || (array.dtype() != DP_F16 && array.dtype() != DP_BF16))
        return array;
    current->widened = array.dtype();
    return array.wide();
}

bool has_channels_last(Text format)
{
    return format.size() > 2 && format.back() == 'C';
}

} // namespace

const phi::CustomContext &context()
{
    return current->context;
}

void KernelState::enlist(const char *kernel_name, bool in_f32)
{
    name = kernel_name;
    widens = in_f32;
    all_kernels().push_back(this);
}

Call::Call(const phi::CustomContext &device, KernelState &kernel)
    : context(device), state(kernel), outer_(std::exchange(current, this))
{
}

Call::~Call()
{
    current = outer_;
}

Output::Output(DenseTensor *tensor) : tensor_(tensor)
{
}

Output::operator bool() const
{
    return tensor_;
}

Ints Output::shape() const
{
    return common::vectorize(tensor_->dims());
}

dp_dtype Output::dtype() const
{
    return dtype_of(tensor_->dtype());
}

Array Output::memory() const
{
    if (!tensor_ || !tensor_->initialized() || tensor_->numel() <= 0 ||
        tensor_->place() != context().GetPlace() || tensor_->dtype() == Type::UNDEFINED)
        return {};
    const auto room = static_cast<int64_t>(tensor_->Holder()->size() - tensor_->offset());
    const auto bytes = static_cast<int64_t>(tensor_->numel() * phi::SizeOf(tensor_->dtype()));
    return tensor_->meta().is_contiguous() && bytes > room ? Array() : Array(*tensor_);
}

Array Output::start_from(const Array &input) const
{
    return memory().is_same_view(input) ? input : input.clone();
}

void Output::set(const Array &value) const
{
    if (!tensor_ || !value)
        return;
    const Array result =
        current->widened && value.dtype() == DP_F32 ? value.as(current->widened) : value;
    const Ints inferred = shape();
    const bool fits = product(inferred) == result.count() &&
                      std::all_of(inferred.begin(), inferred.end(), [](auto n) { return n >= 0; });
    if (const Array own = memory(); own && fits && own.dtype() == result.dtype())
        return own.assign(result.reshape(inferred));
    replace(fits ? result.reshape(inferred) : result);
}

void Output::replace(const Array &value) const
{
    std::shared_ptr<phi::Allocation> holder = value.spare_memory();
    if (!holder)
        holder = value.clone().spare_memory();
    const phi::DenseTensorMeta meta(paddle_dtype(value.dtype()), common::make_ddim(value.shape()),
                                    tensor_->layout(), tensor_->lod());
    tensor_->clear();
    tensor_->set_meta(meta);
    if (holder)
        tensor_->ResetHolder(holder);
    else
        context().Alloc(tensor_, meta.dtype);
}

Array Output::view_as(const Ints &shape, const Ints &strides, int64_t offset, dp_dtype dtype) const
{
    expect(product(shape) == 0 ||
               (tensor_->initialized() && tensor_->place() == context().GetPlace()),
           "The target of a strided copy must be on the device of its source.");
    phi::DenseTensorMeta meta(paddle_dtype(dtype), common::make_ddim(shape), tensor_->layout(),
                              offset);
    meta.strides = common::make_ddim(strides);
    tensor_->set_meta(meta);
    return Array(*tensor_);
}

void Output::set(dp_op op, Arguments arguments) const
{
    if (tensor_)
        set(compute(op, arguments, memory()));
}

Array Parameter<const DenseTensor &>::from(const DenseTensor &value)
{
    return input(value);
}

Array Parameter<const paddle::optional<DenseTensor> &>::from(
    const paddle::optional<DenseTensor> &value)
{
    return value && value->dtype() != Type::UNDEFINED ? input(*value) : Array();
}

Arrays Parameter<const Tensors &>::from(const Tensors &value)
{
    Arrays arrays;
    for (const DenseTensor *tensor : value)
        arrays.push_back(tensor ? input(*tensor) : Array());
    return arrays;
}

Arrays Parameter<const std::vector<const phi::TensorBase *> &>::from(
    const std::vector<const phi::TensorBase *> &value)
{
    Arrays arrays;
    for (const phi::TensorBase *tensor : value) {
        need(DenseTensor::classof(tensor), "an input is sparse");
        if (tensor->initialized() || tensor->numel() == 0)
            arrays.push_back(input(*static_cast<const DenseTensor *>(tensor)));
    }
    return arrays;
}

Arrays Parameter<const paddle::optional<Tensors> &>::from(const paddle::optional<Tensors> &value)
{
    return value ? Parameter<const Tensors &>::from(*value) : Arrays();
}

Ints Parameter<const phi::IntArray &>::from(const phi::IntArray &value)
{
    return value.GetData();
}

Ints Parameter<const std::vector<int> &>::from(const std::vector<int> &value)
{
    return {value.begin(), value.end()};
}

int64_t Parameter<int>::from(int value)
{
    return value;
}

double Parameter<float>::from(float value)
{
    return value;
}

Output Parameter<DenseTensor *>::from(DenseTensor *value)
{
    return Output(value);
}

std::vector<Output> Parameter<std::vector<DenseTensor *>>::from(std::vector<DenseTensor *> value)
{
    return std::vector<Output>(value.begin(), value.end());
}

Array channels_first(In x, Text format)
{
    return has_channels_last(format) ? x.move_axis(-1, 1) : x;
}

Array in_format(In x, Text format)
{
    return x && has_channels_last(format) ? x.move_axis(1, -1) : x;
}

/* The name of kernel `index`, or null after the last, and whether it has served a call. The tests
 * prove with it that they reach every kernel. */
extern "C" DP_API const char *paddle_devplug_kernel_at(size_t index, bool *out_has_run)
{
    if (index >= all_kernels().size())
        return nullptr;
    *out_has_run = all_kernels()[index]->has_run;
    return all_kernels()[index]->name;
}

} // namespace paddle_devplug::kernels
