/* PyTorch's values as the arguments of devplug's operators. */
#ifndef TORCH_DEVPLUG_ARGUMENT_H
#define TORCH_DEVPLUG_ARGUMENT_H

#include "runtime.h"

#include <type_traits>

namespace torch_devplug
{

/* Thrown where devplug cannot do something that PyTorch can. A kernel that lets it pass must have
 * changed no argument yet, since the whole call then goes to the CPU. */
class Declined : public c10::NotImplementedError
{
  public:
    explicit Declined(const std::string &why) : c10::NotImplementedError(why, nullptr)
    {
    }
};

/* 0 if devplug has no such dtype. */
constexpr dp_dtype dtype_of(ScalarType type)
{
    switch (type) {
    case at::kBool:
        return DP_BOOL;
    case at::kByte:
        return DP_U8;
    case at::kChar:
        return DP_I8;
    case at::kShort:
        return DP_I16;
    case at::kInt:
        return DP_I32;
    case at::kLong:
        return DP_I64;
    case at::kHalf:
        return DP_F16;
    case at::kBFloat16:
        return DP_BF16;
    case at::kFloat:
        return DP_F32;
    case at::kDouble:
        return DP_F64;
    case at::kFloat8_e4m3fn:
        return DP_F8E4M3;
    case at::kFloat8_e5m2:
        return DP_F8E5M2;
    default:
        return 0;
    }
}

/* Both decline what devplug cannot describe. Editing a view makes no PyTorch tensor, and so is the
 * quickest way to reshape, transpose or flip one. */
dp_dtype known_dtype(ScalarType type);
dp_tensor view_of(const Tensor &tensor);

/* Declines more dimensions than devplug's tensors have. */
void check_rank(const Tensor &tensor);

/* A copy in another dtype on the same device. A dense tensor keeps its strides. */
Tensor converted(const Tensor &tensor, ScalarType dtype);

/* It borrows what it is made from. An undefined tensor and an empty optional are left out. */
class Argument
{
  public:
    Argument(std::nullopt_t) : value_(dp_none())
    {
    }
    Argument(dp_value value) : value_(value)
    {
    }
    Argument(const dp_tensor &view) : value_(dp_tensor_value(&view))
    {
    }
    Argument(const Tensor &tensor);
    Argument(const Scalar &number);
    Argument(ScalarType type) : value_(dp_dtype_value(known_dtype(type)))
    {
    }
    Argument(IntArrayRef integers) : value_(dp_ints(integers.data(), integers.size()))
    {
    }
    Argument(const at::DimVector &integers) : Argument(IntArrayRef(integers))
    {
    }
    template <class T, std::enable_if_t<std::is_arithmetic_v<T> ||
                                            (std::is_enum_v<T> && std::is_convertible_v<T, int>),
                                        int> = 0>
    Argument(T number)
        : value_(std::is_same_v<T, bool>       ? dp_bool(static_cast<bool>(number))
                 : std::is_floating_point_v<T> ? dp_float(static_cast<double>(number))
                                               : dp_int(static_cast<int64_t>(number)))
    {
    }
    template <class T>
    Argument(const std::optional<T> &maybe) : Argument(maybe ? Argument(*maybe) : std::nullopt)
    {
    }

    dp_value value() const
    {
        return value_.kind == DP_VALUE_TENSOR && !value_.as.tensor ? dp_tensor_value(&view_)
                                                                   : value_;
    }

  private:
    dp_value value_;
    dp_tensor view_; /* if the value is a tensor without an address */
};

/* Queues an operator, with its arguments in the order of its schema. Declines a dtype that the
 * operator does not have. */
void run(dp_stream *stream, dp_op op, c10::ArrayRef<Argument> arguments);

} // namespace torch_devplug

#endif
