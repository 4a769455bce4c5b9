/* Comparing, choosing between operands, and their bits. */
#include "elementwise.h"

namespace torch_devplug
{
namespace
{

template <dp_op op> void binary(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    map.give({op, map[self].rounded(), map[other].rounded()});
}

template <dp_op op> void logical(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other}, at::kBool, PROMOTE);
    map.give({op, map[self], map[other]});
}

template <dp_op op> void extreme_number(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    const Value x = map[self], y = map[other];
    const Step extreme(op, x, y);
    map.give(at::isFloatingType(map.dtype) ? where(is_nan(x), y, where(is_nan(y), x, extreme))
                                           : extreme);
}

void heaviside(Call &call, const Operand &self, const Operand &values)
{
    TORCH_CHECK(own_dtype(self) == own_dtype(values),
                "heaviside is not yet implemented for tensors with different dtypes.");
    const Elementwise map(call, {self, values}, STRICT_OUT);
    const Value x = map[self];
    map.give(where(x == 0, map[values], Value(x > 0).to(map.dtype)));
}

void where_self(Call &call, const Operand &condition, const Operand &self, const Operand &other)
{
    TORCH_CHECK(own_dtype(condition) == at::kBool || own_dtype(condition) == at::kByte,
                "where expected condition to be a boolean tensor, but got a tensor with dtype ",
                own_dtype(condition));
    const Elementwise map(call, {condition, self, other}, common_dtype({self, other}), STRICT_OUT);
    map.give(where(value_of(condition, at::kBool), map[self], map[other]));
}

void masked_fill(Call &call, const Operand &self, const Operand &mask, const Operand &value)
{
    TORCH_CHECK(own_dtype(mask) == at::kBool,
                "masked_fill_ only supports boolean masks, but got mask with dtype ",
                own_dtype(mask));
    TORCH_CHECK(!value.isTensor() || value.toTensor().dim() == 0,
                "masked_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
                value.toTensor().dim(), " dimension(s).");
    const Elementwise map(call, {self, mask}, own_dtype(self), STRICT_OUT);
    const Value filler =
        value.isTensor() ? map[value] : checked_number(value.toScalar(), map.dtype);
    const Step step = where(value_of(mask, at::kBool), filler, map[self]);
    step.write(call.result(map.geometry.sizes, map.dtype));
}

/* An integer limit that wrapped round would clamp to something else. */
Value limit(const Elementwise &map, const Operand &operand)
{
    if (operand.isScalar() && !at::isFloatingType(map.dtype))
        return checked_number(operand.toScalar(), map.dtype);
    return map[operand];
}

void clamp(Call &call, const Operand &self, const Operand &min, const Operand &max)
{
    TORCH_CHECK(is_given(min) || is_given(max),
                "torch.clamp: At least one of 'min' or 'max' must not be None");
    const bool has_tensor = min.isTensor() || max.isTensor();
    const Elementwise map(call, {self, min, max}, has_tensor ? PROMOTE : STRICT_OUT);
    if (!is_given(max))
        map.give({DP_OP_MAXIMUM, map[self], limit(map, min)});
    else if (!is_given(min))
        map.give({DP_OP_MINIMUM, map[self], limit(map, max)});
    else
        map.give(clip(map[self], limit(map, min), limit(map, max)));
}

void clamp_max(Call &call, const Operand &self, const Operand &max)
{
    clamp(call, self, {}, max);
}

/* devplug's integer powers wrap round, and negative ones are 0, just as shifts by too much are. */
void shift_left(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    require_dtype(call, map.dtype, at::isIntegralType(map.dtype, false));
    map.give(map[self] * pow(2, map[other]));
}

void shift_right(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    require_dtype(call, map.dtype, at::isIntegralType(map.dtype, false));
    const auto digits =
        static_cast<int>(8 * c10::elementSize(map.dtype)) - (map.dtype != at::kByte);
    const Value x = map[self], count = map[other];
    const std::optional<Scalar> &number = count.number();
    if (number && number->toLong() >= 0 && number->toLong() < digits)
        return map.give({DP_OP_FLOOR_DIVIDE, x, int64_t{1} << number->toLong()});
    const Value usable = clip(count, 0, digits - 1);
    map.give(where(usable == count, Step(DP_OP_FLOOR_DIVIDE, x, pow(2, usable)),
                   -Value(x < 0).to(map.dtype)));
}

/* devplug has no assertion to queue, so this one waits for the device. */
void assert_true(Call & /*call*/, const Tensor &self, std::optional<std::string_view> message)
{
    TORCH_CHECK(self.is_nonzero(),
                message.value_or("Expected Tensor with single nonzero value, but got zero"));
}

const Kernels kernels{
    {"_assert_async _assert_async.msg", assert_true},
    {"eq.Tensor eq_.Tensor eq.Tensor_out eq.Scalar eq_.Scalar eq.Scalar_out", binary<DP_OP_EQUAL>},
    {"ne.Tensor ne_.Tensor ne.Tensor_out ne.Scalar ne_.Scalar ne.Scalar_out",
     binary<DP_OP_NOT_EQUAL>},
    {"lt.Tensor lt_.Tensor lt.Tensor_out lt.Scalar lt_.Scalar lt.Scalar_out", binary<DP_OP_LESS>},
    {"le.Tensor le_.Tensor le.Tensor_out le.Scalar le_.Scalar le.Scalar_out",
     binary<DP_OP_LESS_EQUAL>},
    {"gt.Tensor gt_.Tensor gt.Tensor_out gt.Scalar gt_.Scalar gt.Scalar_out",
     binary<DP_OP_GREATER>},
    {"ge.Tensor ge_.Tensor ge.Tensor_out ge.Scalar ge_.Scalar ge.Scalar_out",
     binary<DP_OP_GREATER_EQUAL>},
    {"logical_and logical_and_ logical_and.out", logical<DP_OP_LOGICAL_AND>},
    {"logical_or logical_or_ logical_or.out", logical<DP_OP_LOGICAL_OR>},
    {"logical_xor logical_xor_ logical_xor.out", logical<DP_OP_LOGICAL_XOR>},
    {"bitwise_and.Tensor bitwise_and_.Tensor bitwise_and.Tensor_out", binary<DP_OP_BITWISE_AND>},
    {"bitwise_or.Tensor bitwise_or_.Tensor bitwise_or.Tensor_out", binary<DP_OP_BITWISE_OR>},
    {"bitwise_xor.Tensor bitwise_xor_.Tensor bitwise_xor.Tensor_out", binary<DP_OP_BITWISE_XOR>},
    {"bitwise_left_shift.Tensor bitwise_left_shift_.Tensor bitwise_left_shift.Tensor_out "
     "__lshift__.Tensor __lshift__.Scalar __ilshift__.Tensor __ilshift__.Scalar",
     shift_left},
    {"bitwise_right_shift.Tensor bitwise_right_shift_.Tensor bitwise_right_shift.Tensor_out "
     "__rshift__.Tensor __rshift__.Scalar __irshift__.Tensor __irshift__.Scalar",
     shift_right},
    {"maximum maximum.out", binary<DP_OP_MAXIMUM>},
    {"minimum minimum.out", binary<DP_OP_MINIMUM>},
    {"fmax fmax.out", extreme_number<DP_OP_MAXIMUM>},
    {"fmin fmin.out", extreme_number<DP_OP_MINIMUM>},
    {"heaviside heaviside_ heaviside.out", heaviside},
    {"where.self where.self_out", where_self},
    {"masked_fill.Scalar masked_fill_.Scalar masked_fill.Tensor masked_fill_.Tensor", masked_fill},
    {"clamp clamp_ clamp.out clamp.Tensor clamp_.Tensor clamp.Tensor_out clamp_min clamp_min_ "
     "clamp_min.out clamp_min.Tensor clamp_min_.Tensor clamp_min.Tensor_out",
     clamp},
    {"clamp_max clamp_max_ clamp_max.out clamp_max.Tensor clamp_max_.Tensor clamp_max.Tensor_out",
     clamp_max},
};

} // namespace
} // namespace torch_devplug
