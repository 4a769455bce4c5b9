#include "formula.h"

#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>

#include <numeric>
#include <utility>

namespace torch_devplug
{
namespace
{

Scalar wrapped_number(const Scalar &number, ScalarType dtype)
{
    switch (dtype) {
    case at::kBool:
        return number.toBool();
    case at::kByte:
        return static_cast<uint8_t>(number.toLong());
    case at::kChar:
        return static_cast<int8_t>(number.toLong());
    case at::kShort:
        return static_cast<int16_t>(number.toLong());
    case at::kInt:
        return static_cast<int32_t>(number.toLong());
    case at::kLong:
        return number.toLong();
    default:
        return number.toDouble();
    }
}

bool is_predicate(dp_op op)
{
    switch (op) {
    case DP_OP_ISNAN:
    case DP_OP_ISINF:
    case DP_OP_EQUAL:
    case DP_OP_NOT_EQUAL:
    case DP_OP_LESS:
    case DP_OP_LESS_EQUAL:
    case DP_OP_GREATER:
    case DP_OP_GREATER_EQUAL:
        return true;
    default:
        return false;
    }
}

/* 0 where the tensor is broadcast. */
int64_t stride_along(const Tensor &tensor, IntArrayRef sizes, int64_t axis)
{
    const int64_t own = axis - static_cast<int64_t>(sizes.size()) + tensor.dim();
    return own >= 0 && tensor.sizes()[own] == sizes[axis] ? tensor.strides()[own] : 0;
}

/* Positive if axis `a` lies further out in memory than `b`, by the first tensor that tells. */
int compare_axes(c10::ArrayRef<const Tensor *> tensors, IntArrayRef sizes, int64_t a, int64_t b)
{
    for (const Tensor *tensor : tensors) {
        const int64_t first = stride_along(*tensor, sizes, a);
        const int64_t second = stride_along(*tensor, sizes, b);
        if (first == 0 || second == 0)
            continue;
        if (first != second)
            return first > second ? 1 : -1;
        if (sizes[a] > sizes[b])
            return 1;
    }
    return 0;
}

/* The order is partial, so only this very insertion sort gives PyTorch's strides. */
Ints strides_in_order_of(c10::ArrayRef<const Tensor *> tensors, IntArrayRef sizes)
{
    Ints inner_first(sizes.size());
    std::iota(inner_first.rbegin(), inner_first.rend(), 0);
    for (size_t next = 1; next < sizes.size(); next++) {
        for (size_t moving = next, other = next; other-- > 0;) {
            const int order = compare_axes(tensors, sizes, inner_first[other], inner_first[moving]);
            if (order < 0)
                break;
            if (order > 0)
                std::swap(inner_first[other], inner_first[std::exchange(moving, other)]);
        }
    }
    Ints strides(sizes.size());
    int64_t stride = 1;
    for (const int64_t axis : inner_first) {
        strides[axis] = stride;
        stride *= std::max<int64_t>(sizes[axis], 1);
    }
    return strides;
}

} // namespace

Geometry::Geometry(c10::ArrayRef<const Tensor *> tensors, bool has_number)
{
    if (tensors.empty())
        return;
    const Tensor &first = *tensors[0];
    sizes.assign(first.sizes().begin(), first.sizes().end());
    bool same_sizes = !has_number, same_strides = true, contiguous = first.is_contiguous();
    for (const Tensor *tensor : tensors.slice(1)) {
        if (tensor->sizes() != IntArrayRef(sizes)) {
            sizes = at::infer_size_dimvector(sizes, tensor->sizes());
            same_sizes = false;
        }
        same_strides = same_strides && tensor->strides() == first.strides();
        contiguous = contiguous && tensor->is_contiguous();
    }
    if (sizes.size() <= 1 || (same_sizes && contiguous))
        return;
    const auto is_channels_last = [](const Tensor *tensor) {
        return tensor->is_contiguous(at::MemoryFormat::ChannelsLast);
    };
    if (same_sizes && std::all_of(tensors.begin(), tensors.end(), is_channels_last))
        strides = {sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]};
    else if (same_sizes && same_strides && first.is_non_overlapping_and_dense())
        strides.assign(first.strides().begin(), first.strides().end());
    else
        strides = strides_in_order_of(tensors, sizes);
}

Scalar checked_number(const Scalar &number, ScalarType dtype)
{
    switch (dtype) {
#define CONVERT(type, name)                                                                        \
    case ScalarType::name:                                                                         \
        return number.to<type>();
        AT_FORALL_SCALAR_TYPES_AND3(Bool, Half, BFloat16, CONVERT)
#undef CONVERT
    default:
        return number;
    }
}

Value::Value(Tensor tensor) : tensor_(std::move(tensor)), dtype_(tensor_.scalar_type())
{
}

Value::Value(const Step &step) : Value(step.evaluate())
{
}

Tensor Value::tensor() const
{
    if (!number_)
        return tensor_;
    const DeviceIndex index = current_index();
    Tensor filled = empty({}, dtype_, index);
    run(current_stream(index), DP_OP_FULL, {*number_, IntArrayRef(), dtype_, filled});
    return filled;
}

Value Value::to(ScalarType dtype) const
{
    if (number_) {
        Value typed(wrapped_number(*number_, dtype));
        typed.dtype_ = dtype;
        return typed;
    }
    if (dtype_ == dtype || !tensor_.defined())
        return *this;
    return converted(tensor_, dtype);
}

Value Value::rounded() const
{
    if (!number_ || (dtype_ != at::kHalf && dtype_ != at::kBFloat16))
        return *this;
    const auto real = static_cast<float>(number_->toDouble());
    return Value(dtype_ == at::kHalf ? Scalar(at::Half(real)) : Scalar(at::BFloat16(real)))
        .to(dtype_);
}

Value Value::wide() const
{
    return to(at::toOpMathType(dtype_));
}

Step::Step(dp_op op, Value first, Value second, Value third)
    : op_(op), operands_{std::move(first), std::move(second), std::move(third)}
{
    /* devplug takes the dtype of the call from a tensor, and a number for only some operands. */
    const size_t lead = op == DP_OP_WHERE;
    bool has_tensor = false;
    for (size_t i = lead; i < operands_.size(); i++) {
        has_tensor = has_tensor || operands_[i].tensor_.defined();
        if (operand_dtype_ == ScalarType::Undefined)
            operand_dtype_ = operands_[i].dtype_;
    }
    for (size_t i = lead; i < operands_.size(); i++) {
        if (operands_[i].number_ && operands_[i].dtype_ != operand_dtype_)
            operands_[i] = operands_[i].to(operand_dtype_);
    }
    if (!has_tensor)
        operands_[lead] = operands_[lead].tensor();
    if (arity() == 3 && operands_[0].number_)
        operands_[0] = operands_[0].tensor();
}

size_t Step::arity() const
{
    if (op_ == DP_OP_WHERE || op_ == DP_OP_CLIP)
        return 3;
    return operands_[1].dtype_ == ScalarType::Undefined ? 1 : 2;
}

ScalarType Step::dtype() const
{
    return is_predicate(op_) ? at::kBool : operand_dtype_;
}

Tensor Step::evaluate() const
{
    c10::SmallVector<const Tensor *, 3> tensors;
    for (const Value &operand : operands_) {
        if (operand.tensor_.defined())
            tensors.push_back(&operand.tensor_);
    }
    const Geometry geometry(tensors, false);
    const DeviceIndex index = tensors[0]->device().index();
    Tensor out = geometry.strides.empty()
                     ? empty(geometry.sizes, dtype(), index)
                     : empty_strided(geometry.sizes, geometry.strides, dtype(), index);
    write(out);
    return out;
}

bool Step::forbids_writing(const Tensor &out) const
{
    const auto holds = [&](size_t position) {
        const Tensor &tensor = operands_[position].tensor_;
        return tensor.defined() && tensor.is_alias_of(out);
    };
    if (op_ == DP_OP_WHERE)
        return holds(0);
    if (op_ == DP_OP_CLIP)
        return holds(1) || holds(2);
    return is_predicate(op_) && (holds(0) || holds(1));
}

void Step::write(const Tensor &out) const
{
    if (out.scalar_type() != dtype() || forbids_writing(out)) {
        copy_on_device(out, op_ == DP_OP_COPY ? operands_[0].tensor_ : evaluate());
        return;
    }
    c10::SmallVector<Argument, 4> arguments;
    for (const Value &operand : c10::ArrayRef<Value>(operands_.data(), arity())) {
        if (operand.number_)
            arguments.emplace_back(*operand.number_);
        else
            arguments.emplace_back(operand.tensor_);
    }
    arguments.emplace_back(out);
    run(current_stream(out.device().index()), op_, arguments);
}

#define UNARY(name, op)                                                                            \
    Step name(const Value &x)                                                                      \
    {                                                                                              \
        return {op, x};                                                                            \
    }
#define BINARY(name, op)                                                                           \
    Step name(const Value &x, const Value &y)                                                      \
    {                                                                                              \
        return {op, x, y};                                                                         \
    }

UNARY(operator-, DP_OP_NEG)
UNARY(copy, DP_OP_COPY)
UNARY(abs, DP_OP_ABS)
UNARY(sqrt, DP_OP_SQRT)
UNARY(exp, DP_OP_EXP)
UNARY(log, DP_OP_LOG)
UNARY(log1p, DP_OP_LOG1P)
UNARY(tanh, DP_OP_TANH)
UNARY(sigmoid, DP_OP_SIGMOID)
BINARY(operator+, DP_OP_ADD)
BINARY(operator-, DP_OP_SUBTRACT)
BINARY(operator*, DP_OP_MULTIPLY)
BINARY(operator/, DP_OP_DIVIDE)
BINARY(operator==, DP_OP_EQUAL)
BINARY(operator!=, DP_OP_NOT_EQUAL)
BINARY(operator<, DP_OP_LESS)
BINARY(operator<=, DP_OP_LESS_EQUAL)
BINARY(operator>, DP_OP_GREATER)
BINARY(operator>=, DP_OP_GREATER_EQUAL)
BINARY(operator&, DP_OP_LOGICAL_AND)
BINARY(operator|, DP_OP_LOGICAL_OR)
BINARY(pow, DP_OP_POW)

#undef UNARY
#undef BINARY

Step is_nan(const Value &x)
{
    return x.dtype() == at::kBool ? x < false : Step(DP_OP_ISNAN, x);
}

Step sign_bit(const Value &x)
{
    if (!at::isFloatingType(x.dtype()))
        return x < 0;
    const size_t bytes = c10::elementSize(x.dtype());
    const ScalarType bits = bytes == 8   ? at::kLong
                            : bytes == 4 ? at::kInt
                            : bytes == 2 ? at::kShort
                                         : at::kChar;
    return Value(x.tensor().view(bits)) < 0;
}

Step with_sign_of(const Value &magnitude, const Value &sign)
{
    const Value positive = abs(magnitude);
    return where(sign_bit(sign), -positive, positive);
}

Step clip(const Value &x, const Value &low, const Value &high)
{
    return {DP_OP_CLIP, x, low, high};
}

Step where(const Value &condition, const Value &x, const Value &y)
{
    return {DP_OP_WHERE, condition, x, y};
}

Value scaled(const Value &x, const Scalar &factor)
{
    const std::optional<Scalar> &number = x.number();
    if (factor.toDouble() == 1)
        return x;
    if (!number)
        return x * factor;
    if (at::isFloatingType(x.dtype()))
        return Value(number->toDouble() * factor.toDouble()).to(x.dtype());
    const uint64_t product = static_cast<uint64_t>(number->toLong()) * factor.toLong();
    return Value(static_cast<int64_t>(product)).to(x.dtype());
}

} // namespace torch_devplug
