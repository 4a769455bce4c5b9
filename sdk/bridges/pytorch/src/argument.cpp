#include "argument.h"

namespace torch_devplug
{
namespace
{

void decline_foreign_dtype(const dp_op_def *definition, const dp_value *values)
{
    const dp_dtype dtype = dp_def_dtype(definition, values);
    const dp_dtype *known = definition->dtypes;
    while (*known && *known != dtype)
        known++;
    if (dtype && !*known)
        throw Declined(c10::str("devplug's ", definition->name, " has no ", dp_dtype_name(dtype)));
}

} // namespace

dp_dtype known_dtype(ScalarType type)
{
    const dp_dtype dtype = dtype_of(type);
    if (!dtype)
        throw Declined(c10::str("devplug has no dtype ", type));
    return dtype;
}

void check_rank(const Tensor &tensor)
{
    if (tensor.dim() > DP_MAX_RANK)
        throw Declined(c10::str("devplug's tensors have at most ", DP_MAX_RANK, " dimensions"));
}

Tensor converted(const Tensor &tensor, ScalarType dtype)
{
    const DeviceIndex index = tensor.device().index();
    Tensor copy = tensor.is_non_overlapping_and_dense()
                      ? empty_strided(tensor.sizes(), tensor.strides(), dtype, index)
                      : empty(tensor.sizes(), dtype, index);
    copy_on_device(copy, tensor);
    return copy;
}

dp_tensor view_of(const Tensor &tensor)
{
    TORCH_CHECK(tensor.is_privateuseone(),
                "Expected all tensors to be on the same device, but one ", "is on ",
                tensor.device(), " and another on devplug");
    check_rank(tensor);
    const IntArrayRef sizes = tensor.sizes();
    dp_tensor view{};
    /* The mutable address would copy a lazily cloned input. Call::result does that for outputs. */
    view.data = const_cast<void *>(tensor.const_data_ptr());
    view.dtype = known_dtype(tensor.scalar_type());
    view.rank = static_cast<int32_t>(sizes.size());
    std::copy(sizes.begin(), sizes.end(), view.shape);
    std::copy_n(tensor.strides().begin(), sizes.size(), view.strides);
    return view;
}

Argument::Argument(const Tensor &tensor) : value_(dp_none())
{
    if (!tensor.defined())
        return;
    view_ = view_of(tensor);
    value_.kind = DP_VALUE_TENSOR;
}

Argument::Argument(const Scalar &number)
{
    if (number.isComplex())
        throw Declined("devplug has no complex numbers");
    value_ = number.isBoolean()         ? dp_bool(number.toBool())
             : number.isFloatingPoint() ? dp_float(number.toDouble())
                                        : dp_int(number.toLong());
}

void run(dp_stream *stream, dp_op op, c10::ArrayRef<Argument> arguments)
{
    dp_value values[DP_MAX_ARGS] = {};
    TORCH_INTERNAL_ASSERT(arguments.size() <= DP_MAX_ARGS);
    for (size_t i = 0; i < arguments.size(); i++)
        values[i] = arguments[i].value();
    const dp_status status = dp_op_call(stream, op, values, arguments.size());
    if (status == DP_ERROR_INVALID_ARGUMENT)
        decline_foreign_dtype(dp_op_definition(op), values);
    check(status);
}

} // namespace torch_devplug
