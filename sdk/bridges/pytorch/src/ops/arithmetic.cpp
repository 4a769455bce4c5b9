/* Arithmetic on two or three operands. */
#include "elementwise.h"
#include "layers.h"

#include <ATen/OpMathType.h>

#include <cmath>

namespace torch_devplug
{
namespace
{

bool is_one(const Operand &factor)
{
    return factor.isNone() || (factor.isInt() ? factor.toInt() == 1 : factor.toScalar().equal(1));
}

/* Runs addcmul, addcdiv or lerp, if devplug has it for these operands. */
template <class... Attributes>
bool run_update(const Elementwise &map, dp_op op, const Value &x, const Value &y, const Value &z,
                const Attributes &...attributes)
{
    if (!is_layer_dtype(map.dtype) || x.number() || y.number())
        return false;
    const Tensor out = map.result(map.dtype);
    const std::optional<Scalar> &number = z.number();
    run(current_stream(out.device().index()), op,
        {x.tensor(), y.tensor(), number ? Argument(*number) : Argument(z.tensor()), attributes...,
         out});
    return true;
}

/* x + alpha·y or x − alpha·y. */
void add_scaled(const Elementwise &map, dp_op op, const Operand &x, const Operand &y,
                const Operand &alpha)
{
    TORCH_CHECK(!alpha.isBool() || map.dtype == at::kBool,
                "Boolean alpha only supported for Boolean results.");
    TORCH_CHECK(!alpha.isDouble() || at::isFloatingType(map.dtype),
                "For integral input tensors, argument alpha must not be a floating point number.");
    TORCH_CHECK(!alpha.isComplexDouble(),
                "For non-complex input tensors, argument alpha must not be a complex number.");
    Value term = map[y];
    if (map.dtype == at::kBool)
        map.give(map[x] | (alpha.toScalar().toBool() ? term : term & false));
    else if (is_one(alpha))
        map.give({op, map[x], std::move(term)});
    else if (term.number())
        map.give({op, map[x], scaled(term, alpha.toScalar())});
    else if (!run_update(map, DP_OP_ADDCMUL, map[x], term, op == DP_OP_ADD ? 1 : -1,
                         alpha.toScalar()))
        map.give({op, map.wide(x), scaled(term.wide(), alpha.toScalar())});
}

void add(Call &call, const Operand &self, const Operand &other, const Operand &alpha)
{
    add_scaled(Elementwise(call, {self, other}), DP_OP_ADD, self, other, alpha);
}

void sub(Call &call, const Operand &self, const Operand &other, const Operand &alpha)
{
    const int bools = (own_dtype(self) == at::kBool) + (own_dtype(other) == at::kBool);
    TORCH_CHECK(bools < 2, "Subtraction, the `-` operator, with two bool tensors "
                           "is not supported. Use `^` or `logical_xor()` instead.");
    TORCH_CHECK(bools < 1, "Subtraction, the `-` operator, with a bool tensor is "
                           "not supported. To invert a mask, use `~` instead.");
    add_scaled(Elementwise(call, {self, other}), DP_OP_SUBTRACT, self, other, alpha);
}

void rsub(Call &call, const Operand &self, const Operand &other, const Operand &alpha)
{
    sub(call, other, self, alpha);
}

void mul(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    map.give({map.dtype == at::kBool ? DP_OP_LOGICAL_AND : DP_OP_MULTIPLY, map[self], map[other]});
}

/* An integer 0 in a tensor is the device's fault to report; in a number it is known at once. */
Value divisor(const Value &y)
{
    const std::optional<Scalar> &number = y.number();
    TORCH_CHECK(!number || number->isFloatingPoint() || number->toBool(), "ZeroDivisionError");
    return y;
}

/* Where rounding an integer quotient down is not rounding it towards zero. */
Step rounds_away(const Value &x, const Value &y, const Value &remainder)
{
    return (remainder != 0) & ((x < 0) != (y < 0));
}

void floor_divide(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    map.give({DP_OP_FLOOR_DIVIDE, map[self].rounded(), divisor(map[other])});
}

void trunc_divide(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    const Value x = map[self].rounded(), y = divisor(map[other]);
    if (at::isFloatingType(map.dtype))
        return map.give({DP_OP_TRUNC, y.number() ? x.wide() / y.wide() : x / y});
    const Value quotient = Step(DP_OP_FLOOR_DIVIDE, x, y);
    map.give(where(rounds_away(x, y, Step(DP_OP_REMAINDER, x, y)), quotient + 1, quotient));
}

void div(Call &call, const Operand &self, const Operand &other,
         std::optional<std::string_view> mode)
{
    if (mode == "floor")
        return floor_divide(call, self, other);
    if (mode == "trunc")
        return trunc_divide(call, self, other);
    TORCH_CHECK(!mode, "div expected rounding_mode to be one of None, 'trunc', or 'floor' but ",
                "found '", mode.value_or(""), "'");
    const Elementwise map(call, {self, other}, TO_FLOAT);
    map.give({DP_OP_DIVIDE, map[self], map[other]});
}

void remainder(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    map.give({DP_OP_REMAINDER, map[self].rounded(), divisor(map[other]).rounded()});
}

void fmod(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other});
    const Value x = map[self].rounded(), y = divisor(map[other]).rounded();
    if (at::isFloatingType(map.dtype))
        return map.give(with_sign_of(Step(DP_OP_REMAINDER, abs(x), abs(y)), x));
    const Value rest = Step(DP_OP_REMAINDER, x, y);
    map.give(where(rounds_away(x, y, rest), rest - y, rest));
}

void pow_tensor(Call &call, const Operand &self, const Operand &exponent)
{
    const Elementwise map(call, {self, exponent});
    map.give(pow(map[self].rounded(), map[exponent].rounded()));
}

/* PyTorch takes roots and products where it can, which differ from pow at −0 and −∞. */
Step power(const Value &x, const Value &y, double exponent)
{
    if (exponent == 1)
        return copy(x);
    if (exponent == 2)
        return x * x;
    if (exponent == 3 && !at::isReducedFloatingType(x.dtype()))
        return x * x * x;
    if (exponent == 0.5)
        return sqrt(x);
    if (exponent == -0.5)
        return {DP_OP_RSQRT, x};
    if (exponent == -1)
        return {DP_OP_RECIPROCAL, x};
    return x.dtype() == at::kBool ? x | true : pow(x, y.rounded());
}

void pow_number(Call &call, const Operand &self, const Operand &exponent)
{
    const Elementwise map(call, {self, exponent});
    const double number = exponent.toScalar().toDouble();
    TORCH_CHECK(number >= 0 || at::isFloatingType(own_dtype(self)) || exponent.isDouble(),
                "Integers to negative integer powers are not allowed.");
    map.give(power(map[self], map[exponent], number));
}

void addcmul(Call &call, const Operand &self, const Operand &first, const Operand &second,
             const Scalar &value)
{
    const Elementwise map(call, {self, first, second});
    const Value x = map[self], y = map[first], z = map[second];
    const Scalar factor = checked_number(value, at::toOpMathType(map.dtype));
    if (!run_update(map, DP_OP_ADDCMUL, x, y, z, factor))
        map.give(x.wide() + scaled(y.wide(), factor) * z.wide());
}

void addcdiv(Call &call, const Operand &self, const Operand &first, const Operand &second,
             const Scalar &value)
{
    TORCH_CHECK(at::isFloatingType(own_dtype(first)) || at::isFloatingType(own_dtype(second)),
                "Integer division with addcdiv is no longer supported");
    const Elementwise map(call, {self, first, second});
    const Value x = map[self], y = map[first], z = map[second];
    if (!run_update(map, DP_OP_ADDCDIV, x, y, z, value))
        map.give(x.wide() + scaled(y.wide(), value) / z.wide());
}

/* From the nearer end, so that the weights 0 and 1 give the ends exactly. */
void lerp(Call &call, const Operand &self, const Operand &end, const Operand &weight)
{
    const ScalarType dtype = own_dtype(self);
    TORCH_CHECK(own_dtype(end) == dtype, "expected dtype ", dtype, " for `end` but got dtype ",
                own_dtype(end));
    TORCH_CHECK(!weight.isTensor() || weight.toTensor().dim() == 0 || own_dtype(weight) == dtype,
                "expected dtype ", dtype, " for `weight` but got dtype ", own_dtype(weight));
    const Elementwise map(call, {self, end, weight}, FLOATS_ONLY);
    if (run_update(map, DP_OP_LERP, map[self], map[end], map[weight]))
        return;
    const Value from = map.wide(self), to = map.wide(end), share = map.wide(weight);
    const Value span = to - from;
    if (const std::optional<Scalar> &number = share.number()) {
        const double real = number->toDouble();
        return map.give(std::abs(real) < 0.5 ? from + span * real : to - span * (1 - real));
    }
    map.give(where(abs(share) < 0.5, from + span * share, to - span * (1 - share)));
}

Step atan2(const Value &y, const Value &x)
{
    const Value rise = abs(y), base = abs(x);
    /* Two zeros and two infinities have no quotient. */
    const Value slope = where(rise == base, Step(DP_OP_SIGN, rise), rise / base);
    const Value angle = Step(DP_OP_ATAN, slope);
    return with_sign_of(where(sign_bit(x), M_PI - angle, angle), y);
}

Step hypot(const Value &x, const Value &y)
{
    const Value a = abs(x), b = abs(y);
    const Value longer = Step(DP_OP_MAXIMUM, a, b);
    const Value ratio = where(a == b, 1, Step(DP_OP_MINIMUM, a, b) / longer);
    return where(Step(DP_OP_ISINF, a) | Step(DP_OP_ISINF, b), INFINITY,
                 longer * sqrt(ratio * ratio + 1));
}

Step logaddexp(const Value &x, const Value &y)
{
    /* Equal infinities have no difference. */
    return Step(DP_OP_MAXIMUM, x, y) + log1p(exp(where(x == y, 0, -abs(x - y))));
}

Step xlogy(const Value &x, const Value &y)
{
    return where(is_nan(y), y, where(x == 0, 0, x * log(y)));
}

const Kernels kernels{
    {"add.Tensor add_.Tensor add.out add.Scalar add_.Scalar", add},
    {"sub.Tensor sub_.Tensor sub.out sub.Scalar sub_.Scalar", sub},
    {"rsub.Tensor rsub.Scalar", rsub},
    {"mul.Tensor mul_.Tensor mul.out mul.Scalar mul_.Scalar", mul},
    {"div.Tensor div_.Tensor div.out div.Scalar div_.Scalar div.Tensor_mode div_.Tensor_mode "
     "div.out_mode",
     div},
    {"floor_divide floor_divide_.Tensor floor_divide.out", floor_divide},
    {"remainder.Tensor remainder_.Tensor remainder.Tensor_out remainder.Scalar_Tensor", remainder},
    {"fmod.Tensor fmod_.Tensor fmod.Tensor_out", fmod},
    {"pow.Tensor_Tensor pow_.Tensor pow.Tensor_Tensor_out pow.Scalar pow.Scalar_out", pow_tensor},
    {"pow.Tensor_Scalar pow_.Scalar pow.Tensor_Scalar_out", pow_number},
    {"addcmul addcmul_ addcmul.out", addcmul},
    {"addcdiv addcdiv_ addcdiv.out", addcdiv},
    {"lerp.Scalar lerp_.Scalar lerp.Scalar_out lerp.Tensor lerp_.Tensor lerp.Tensor_out", lerp},
    {"atan2 atan2_ atan2.out", binary_formula<atan2, TO_FLOAT>},
    {"hypot hypot_ hypot.out", binary_formula<hypot, FLOATS_ONLY>},
    {"logaddexp logaddexp.out", binary_formula<logaddexp, FLOATS_ONLY>},
    {"xlogy.Tensor xlogy_.Tensor xlogy.OutTensor", binary_formula<xlogy, TO_FLOAT>},
    {"copysign.Tensor copysign_.Tensor copysign.out", binary_formula<with_sign_of, TO_FLOAT>},
};

} // namespace
} // namespace torch_devplug
