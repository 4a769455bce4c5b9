#include "call.h"

#include "runtime/tensors.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/function_schema.h>
#include <ATen/native/Resize.h>

namespace torch_devplug
{
namespace
{

const c10::IValue none;
const Tensor undefined;

/* visit(tensor, is_index) for each tensor in an argument. */
template <class Visit> void for_each_tensor(const c10::IValue &value, const Visit &visit)
{
    if (value.isTensor()) {
        if (value.toTensor().defined())
            visit(value.toTensor(), false);
    } else if (value.isList()) {
        for (const c10::IValue &item : value.toListRef()) {
            if (!item.isTensor() && !item.isNone())
                return;
            if (item.isTensor() && item.toTensor().defined())
                visit(item.toTensor(), value.isOptionalTensorList());
        }
    }
}

bool is_same_view(const Tensor &a, const Tensor &b)
{
    return a.is_same(b) || (a.const_data_ptr() == b.const_data_ptr() && a.dtype() == b.dtype() &&
                            a.sizes() == b.sizes() && a.strides() == b.strides());
}

} // namespace

Overload::Overload(const c10::FunctionSchema &definition)
    : schema(definition), input_count(definition.arguments().size())
{
    const auto &arguments = schema.arguments();
    while (input_count > 0 && arguments[input_count - 1].is_out())
        input_count--;
    in_place = input_count == arguments.size() && input_count > 0 && arguments[0].alias_info() &&
               arguments[0].alias_info()->isWrite();
}

Call::Call(const Overload &overload, c10::ArrayRef<c10::IValue> arguments)
    : overload_(overload), arguments_(arguments)
{
    for (const c10::IValue &value : arguments) {
        for_each_tensor(value,
                        [&](const Tensor &tensor, bool is_index) { admit(tensor, is_index); });
        if (value.isDevice() && value.toDevice().is_privateuseone() && index_ < 0)
            index_ = value.toDevice().index();
    }
    if (index_ < 0)
        index_ = current_index();
    stream_ = current_stream(index_);
}

void Call::admit(const Tensor &tensor, bool is_index)
{
    const c10::Device place = tensor.device();
    if (place.is_privateuseone() && index_ < 0)
        index_ = place.index();
    TORCH_CHECK(place == device() || (place.is_cpu() && (is_index || tensor.dim() == 0)),
                "Expected all tensors to be on the same device, but ", overload_.schema.name(),
                " found at least two devices, devplug", index_ < 0 ? "" : c10::str(":", +index_),
                " and ", place);
    known_dtype(tensor.scalar_type());
    check_rank(tensor);
}

const c10::IValue &Call::input(size_t position) const
{
    return position < overload_.input_count ? arguments_[position] : none;
}

Tensor Call::cast(const Tensor &tensor, ScalarType dtype) const
{
    if (!tensor.defined() || (tensor.is_privateuseone() && tensor.scalar_type() == dtype))
        return tensor;
    known_dtype(dtype);
    if (tensor.is_privateuseone())
        return converted(tensor, dtype);
    if (tensor.dim() > 0)
        return tensor.to(device(), dtype);
    Tensor number = empty({}, dtype); /* filled, since a copy would wait for the stream */
    run(DP_OP_FULL, tensor.to(dtype).item(), IntArrayRef(), dtype, number);
    return number;
}

const Tensor &Call::given() const
{
    const size_t position = overload_.input_count + results_.size();
    const c10::IValue &value = position < arguments_.size()             ? arguments_[position]
                               : overload_.in_place && results_.empty() ? arguments_[0]
                                                                        : none;
    return value.isTensor() ? value.toTensor() : undefined;
}

void Call::prepare(const Tensor &target, IntArrayRef sizes, ScalarType dtype, IntArrayRef strides,
                   unsigned flags) const
{
    TORCH_CHECK(target.device() == device(), "Expected all tensors to be on the same device, but ",
                overload_.schema.name(), " would write from ", device(), " to ", target.device());
    if (flags & MAY_CAST) {
        TORCH_CHECK(c10::canCast(dtype, target.scalar_type()), "result type ", dtype,
                    " can't be cast to the desired output type ", target.scalar_type());
    } else {
        TORCH_CHECK(dtype == target.scalar_type(), "Expected out tensor to have dtype ", dtype,
                    ", but got ", target.scalar_type(), " instead");
    }
    if (!(flags & MAY_REPEAT))
        at::assert_no_internal_overlap(target);
    for (const c10::IValue &earlier : results_) {
        if (earlier.isTensor() && earlier.toTensor().defined() &&
            earlier.toTensor().is_alias_of(target))
            at::assert_no_overlap(earlier.toTensor(), target);
    }
    if (target.sizes() != sizes) {
        bool is_input = false; /* as self is in place; resizing would change what is read */
        for (const c10::IValue &value : arguments_.slice(0, overload_.input_count))
            for_each_tensor(value, [&](const Tensor &tensor, bool) {
                is_input = is_input || tensor.is_same(target);
            });
        TORCH_CHECK(!is_input, "output with shape ", target.sizes(),
                    " doesn't match the broadcast shape ", sizes);
        at::native::resize_output(target, sizes);
        if (!strides.empty())
            target.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
    }
    target.mutable_data_ptr(); /* a lazy clone gets its own memory */
}

bool Call::clashes(const Tensor &target, unsigned flags) const
{
    bool clash = false;
    for (const c10::IValue &value : arguments_.slice(0, overload_.input_count))
        for_each_tensor(value, [&](const Tensor &tensor, bool) {
            clash = clash || (tensor.is_alias_of(target) &&
                              ((flags & APART) || !is_same_view(tensor, target)) &&
                              Span(tensor).meets(Span(target)));
        });
    return clash;
}

Tensor Call::result(IntArrayRef sizes, ScalarType dtype, IntArrayRef strides, unsigned flags)
{
    const Tensor &target = given();
    if (target.defined()) {
        prepare(target, sizes, dtype, strides, flags);
        results_.emplace_back(target);
        const bool is_direct = (flags & MAY_REPEAT) || target.is_non_overlapping_and_dense() ||
                               is_writable(target.sizes(), target.strides());
        if (is_direct && target.scalar_type() == dtype && !clashes(target, flags))
            return target;
    }
    Tensor made =
        strides.empty() ? empty(sizes, dtype) : empty_strided(sizes, strides, dtype, index_);
    if (target.defined())
        copies_.emplace_back(target, made);
    else
        results_.emplace_back(made);
    return made;
}

Tensor Call::result_like(const Tensor &model, ScalarType dtype, unsigned flags)
{
    if (model.is_non_overlapping_and_dense())
        return result(model.sizes(), dtype, model.strides(), flags);
    return result(model.sizes(), dtype, at::infer_dense_strides(model.sizes(), model.strides()),
                  flags);
}

void Call::give(c10::IValue value, unsigned flags)
{
    const Tensor &target = given();
    if (!target.defined()) {
        results_.push_back(std::move(value));
        return;
    }
    const Tensor &source = value.toTensor();
    prepare(target, source.sizes(), source.scalar_type(), {}, flags);
    if (!source.is_same(target))
        copies_.emplace_back(target, source);
    results_.emplace_back(target);
}

void Call::finish(Stack &stack)
{
    for (const auto &[target, source] : copies_)
        copy_on_device(target, source);
    const size_t count = overload_.schema.returns().size();
    TORCH_INTERNAL_ASSERT(results_.size() >= count, overload_.schema.name(), " lacks a result");
    stack.resize(stack.size() - arguments_.size());
    std::move(results_.begin(), results_.begin() + count, std::back_inserter(stack));
}

} // namespace torch_devplug
