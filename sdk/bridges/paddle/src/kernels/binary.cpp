/* Elementwise functions of several tensors, and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/add_n_kernel.h>
#include <paddle/phi/kernels/allclose_kernel.h>
#include <paddle/phi/kernels/bitwise_kernel.h>
#include <paddle/phi/kernels/clip_grad_kernel.h>
#include <paddle/phi/kernels/clip_kernel.h>
#include <paddle/phi/kernels/compare_kernel.h>
#include <paddle/phi/kernels/elementwise_add_grad_kernel.h>
#include <paddle/phi/kernels/elementwise_add_kernel.h>
#include <paddle/phi/kernels/elementwise_divide_grad_kernel.h>
#include <paddle/phi/kernels/elementwise_divide_kernel.h>
#include <paddle/phi/kernels/elementwise_grad_kernel.h>
#include <paddle/phi/kernels/elementwise_kernel.h>
#include <paddle/phi/kernels/elementwise_multiply_grad_kernel.h>
#include <paddle/phi/kernels/elementwise_multiply_kernel.h>
#include <paddle/phi/kernels/elementwise_subtract_grad_kernel.h>
#include <paddle/phi/kernels/elementwise_subtract_kernel.h>
#include <paddle/phi/kernels/increment_kernel.h>
#include <paddle/phi/kernels/isclose_kernel.h>
#include <paddle/phi/kernels/lerp_grad_kernel.h>
#include <paddle/phi/kernels/lerp_kernel.h>
#include <paddle/phi/kernels/logical_kernel.h>
#include <paddle/phi/kernels/masked_fill_grad_kernel.h>
#include <paddle/phi/kernels/masked_fill_kernel.h>
#include <paddle/phi/kernels/prelu_grad_kernel.h>
#include <paddle/phi/kernels/prelu_kernel.h>
#include <paddle/phi/kernels/scale_kernel.h>
#include <paddle/phi/kernels/where_grad_kernel.h>
#include <paddle/phi/kernels/where_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

template <dp_op op> void binary(In x, In y, Out out)
{
    out.set(op, {x, y.as(x.dtype())});
}

template <dp_op op> void arithmetic(In x, In y, Out out)
{
    if (x.dtype() == DP_BOOL)
        out.set(compute(op, {x.as(DP_U8), y.as(DP_U8)}).as(DP_BOOL));
    else
        binary<op>(x, y, out);
}

template <dp_op op> void logical(In x, In y, Out out)
{
    out.set(op, {x.as(DP_BOOL), y.as(DP_BOOL)});
}

void bitwise_not(In x, Out out)
{
    out.set(DP_OP_BITWISE_XOR, {x, number(-1, x.dtype())});
}

/* Both are computed before either is set, since dx may be dout's memory. */
template <class First, class Second>
void set_gradients(In x, In y, Out dx, Out dy, const First &of_x, const Second &of_y)
{
    const Array first = dx ? sum_to(of_x(), x) : Array();
    dy.set(dy ? sum_to(of_y(), y) : Array());
    dx.set(first);
}

void need_trailing(In x, In y, int64_t axis)
{
    need(axis == -1 || axis == std::abs(x.rank() - y.rank()), "it broadcasts from a given axis");
}

void add_grad(In x, In y, In dout, int64_t axis, Out dx, Out dy)
{
    need_trailing(x, y, axis);
    set_gradients(
        x, y, dx, dy, [&] { return dout; }, [&] { return dout; });
}

void subtract_grad(In x, In y, In dout, int64_t axis, Out dx, Out dy)
{
    need_trailing(x, y, axis);
    set_gradients(
        x, y, dx, dy, [&] { return dout; }, [&] { return -dout; });
}

void multiply_grad(In x, In y, In dout, int64_t axis, Out dx, Out dy)
{
    need_trailing(x, y, axis);
    set_gradients(
        x, y, dx, dy, [&] { return dout * y; }, [&] { return dout * x; });
}

void divide_grad(In x, In y, In out, In dout, int64_t axis, Out dx, Out dy)
{
    need_trailing(x, y, axis);
    set_gradients(
        x, y, dx, dy, [&] { return dout / y; }, [&] { return -dout * out / y; });
}

void power_grad(In x, In y, In dout, Out dx, Out dy)
{
    set_gradients(
        x, y, dx, dy, [&] { return where(y == 0, 0, dout * y * pow(x, y - 1)); },
        [&] { return where((x == 0) & (y >= 0), 0, dout * log(x) * pow(x, y)); });
}

void remainder_grad(In x, In y, In dout, Out dx, Out dy)
{
    set_gradients(
        x, y, dx, dy, [&] { return dout; },
        [&] {
            return -dout * compute(DP_OP_FLOOR_DIVIDE, {x, y});
        });
}

/* Equal operands share the gradient. */
template <dp_op wins> void extremum_grad(In x, In y, In dout, Out dx, Out dy)
{
    const Array tie = where(x == y, dout * 0.5, 0);
    set_gradients(
        x, y, dx, dy,
        [&] {
            return where(compute(wins, {x, y}), dout, tie);
        },
        [&] {
            return where(compute(wins, {y, x}), dout, tie);
        });
}

void where_grad(In condition, In x, In y, In dout, Out dx, Out dy)
{
    set_gradients(
        x, y, dx, dy, [&] { return where(condition, dout, 0); },
        [&] { return where(condition, 0, dout); });
}

void masked_fill(In x, In mask, In value, Out out)
{
    out.set(DP_OP_WHERE, {mask, value.as(x.dtype()), x});
}

void masked_fill_grad(In x, In mask, In value, In dout, Out dx, Out dvalue)
{
    where_grad(mask, value, x, dout, dvalue, dx);
}

void scale(In x, Number factor, Number bias, bool bias_after_scale, Out out)
{
    const dp_value times = number(factor, x.dtype()), plus = number(bias, x.dtype());
    if (bias.to<double>() == 0)
        out.set(DP_OP_MULTIPLY, {x, times});
    else if (factor.to<double>() == 1)
        out.set(DP_OP_ADD, {x, plus});
    else
        out.set(
            (bias_after_scale ? x.wide() * times + plus : (x.wide() + plus) * times).as(x.dtype()));
}

/* For a limit that is left out, Python may pass one beyond the dtype's. */
dp_value limit(Number value, dp_dtype dtype)
{
    const bool beyond = !is_float(dtype) &&
                        std::abs(value.to<double>()) >= std::ldexp(1, dtype == DP_I64 ? 63 : 31);
    return beyond ? dp_none() : number(value, dtype);
}

void clip_between(In x, Number low, Number high, Out out)
{
    expect(!(low.to<double>() > high.to<double>()), "clip: max must not be below min.");
    need(dp_dtype_bytes(x.dtype()) >= 4 || is_float(x.dtype()), "it clips narrow integers");
    out.set(DP_OP_CLIP, {x, limit(low, x.dtype()), limit(high, x.dtype())});
}

void clip_grad(In x, In dout, Number low, Number high, Out dx)
{
    dx.set(where((x >= low.to<double>()) & (x <= high.to<double>()), dout, 0));
}

void add_n(Ins terms, Out out)
{
    need(!terms.empty(), "no input has memory");
    Array result = terms[0].wide();
    for (size_t i = 1; i < terms.size(); i++)
        result = result + terms[i].wide();
    out.set(result.as(out.dtype()));
}

Array close(In x, In y, Number rtol, Number atol, bool equal_nan)
{
    const Array distance = abs(x - y);
    const Array near = (x == y) | (compute(DP_OP_ISFINITE, {distance}) &
                                   (distance <= abs(y) * rtol.to<double>() + atol.to<double>()));
    return equal_nan ? near | (compute(DP_OP_ISNAN, {x}) & compute(DP_OP_ISNAN, {y})) : near;
}

void equal_all(In x, In y, Out out)
{
    out.set(x.shape() == y.shape() ? compute(DP_OP_ALL, {x == y}) : zeros({}, DP_BOOL));
}

/* From the nearer end, so that both are exact. */
void lerp(In x, In y, In weight, Out out)
{
    const Array span = y - x;
    out.set(where(abs(weight) < 0.5, x + weight * span, y - (1 - weight) * span));
}

void lerp_grad(In x, In y, In weight, In /*out*/, In dout, Out dx, Out dy)
{
    set_gradients(
        x, y, dx, dy, [&] { return dout * (1 - weight); }, [&] { return dout * weight; });
}

/* In a shape that broadcasts with x. */
Array slopes(In x, In alpha, Text format, Text mode)
{
    Ints shape(x.rank(), 1);
    if (mode == "channel")
        shape.at(format == "NCHW" ? 1 : x.rank() - 1) = alpha.count();
    return alpha.reshape(mode == "element" ? x.shape(1, x.rank()) : shape);
}

void prelu(In x, In alpha, Text format, Text mode, Out out)
{
    out.set(where(x > 0, x, x * slopes(x, alpha, format, mode)));
}

void prelu_grad(In x, In alpha, In dout, Text format, Text mode, Out dx, Out dalpha)
{
    const Array slope = slopes(x, alpha, format, mode);
    set_gradients(
        x, slope, dx, dalpha, [&] { return where(x > 0, dout, dout * slope); },
        [&] { return where(x > 0, 0, dout * x); });
}

const Registration KERNELS[] = {
    KERNEL(add, Add, ALL, arithmetic<DP_OP_ADD>),
    KERNEL(subtract, Subtract, NUMBERS, binary<DP_OP_SUBTRACT>),
    KERNEL(multiply, Multiply, ALL, arithmetic<DP_OP_MULTIPLY>),
    KERNEL(divide, Divide, REALS, binary<DP_OP_DIVIDE>),
    KERNEL(floor_divide, FloorDivide, NUMBERS, binary<DP_OP_FLOOR_DIVIDE>),
    KERNEL(remainder, Remainder, NUMBERS, binary<DP_OP_REMAINDER>),
    KERNEL(elementwise_pow, ElementwisePow, NUMBERS, binary<DP_OP_POW>),
    KERNEL(maximum, Maximum, ALL, binary<DP_OP_MAXIMUM>),
    KERNEL(minimum, Minimum, ALL, binary<DP_OP_MINIMUM>),
    KERNEL(add_grad, AddGrad, REALS, add_grad),
    KERNEL(subtract_grad, SubtractGrad, REALS, subtract_grad),
    KERNEL(multiply_grad, MultiplyGrad, REALS, multiply_grad),
    FORMULA(divide_grad, DivideGrad, REALS, divide_grad),
    FORMULA(remainder_grad, RemainderGrad, REALS, remainder_grad),
    FORMULA(elementwise_pow_grad, ElementwisePowGrad, REALS, power_grad),
    KERNEL(maximum_grad, MaximumGrad, REALS, extremum_grad<DP_OP_GREATER>),
    KERNEL(minimum_grad, MinimumGrad, REALS, extremum_grad<DP_OP_LESS>),
    KERNEL(equal, Equal, ALL, binary<DP_OP_EQUAL>),
    KERNEL(not_equal, NotEqual, ALL, binary<DP_OP_NOT_EQUAL>),
    KERNEL(less_than, LessThan, ALL, binary<DP_OP_LESS>),
    KERNEL(less_equal, LessEqual, ALL, binary<DP_OP_LESS_EQUAL>),
    KERNEL(greater_than, GreaterThan, ALL, binary<DP_OP_GREATER>),
    KERNEL(greater_equal, GreaterEqual, ALL, binary<DP_OP_GREATER_EQUAL>),
    KERNEL(equal_all, EqualAll, ALL, equal_all),
    FORMULA(isclose, Isclose, REALS,
            [](In x, In y, Number rtol, Number atol, bool equal_nan, Out out) {
                out.set(close(x, y, rtol, atol, equal_nan));
            }),
    FORMULA(allclose, AllClose, REALS,
            [](In x, In y, Number rtol, Number atol, bool equal_nan, Out out) {
                out.set(DP_OP_ALL, {close(x, y, rtol, atol, equal_nan)});
            }),
    KERNEL(logical_and, LogicalAnd, ALL, logical<DP_OP_LOGICAL_AND>),
    KERNEL(logical_or, LogicalOr, ALL, logical<DP_OP_LOGICAL_OR>),
    KERNEL(logical_xor, LogicalXor, ALL, logical<DP_OP_LOGICAL_XOR>),
    KERNEL(logical_not, LogicalNot, ALL,
           [](In x, Out out) { out.set(logical_not(x.as(DP_BOOL))); }),
    KERNEL(bitwise_and, BitwiseAnd, BITS, binary<DP_OP_BITWISE_AND>),
    KERNEL(bitwise_or, BitwiseOr, BITS, binary<DP_OP_BITWISE_OR>),
    KERNEL(bitwise_xor, BitwiseXor, BITS, binary<DP_OP_BITWISE_XOR>),
    KERNEL(bitwise_not, BitwiseNot, BITS, bitwise_not),
    KERNEL(where, Where, ALL,
           [](In condition, In x, In y, Out out) {
               out.set(DP_OP_WHERE, {condition, x, y});
           }),
    KERNEL(where_grad, WhereGrad, REALS, where_grad),
    KERNEL(masked_fill, MaskedFill, ALL, masked_fill),
    KERNEL(masked_fill_grad, MaskedFillGrad, REALS, masked_fill_grad),
    KERNEL(scale, Scale, NUMBERS, scale),
    KERNEL(div_scale, DivScale, REALS,
           [](In x, Number divisor, Out out) {
               out.set(DP_OP_DIVIDE, {x, divisor.to<double>()});
           }),
    KERNEL(increment, Increment, NUMBERS,
           [](In x, double step, Out out) {
               out.set(DP_OP_ADD, {x, number(step, x.dtype())});
           }),
    KERNEL(clip, Clip, NUMBERS, clip_between),
    KERNEL(clip_grad, ClipGrad, REALS, clip_grad),
    KERNEL(add_n, AddN, NUMBERS, add_n),
    FORMULA(lerp, Lerp, REALS, lerp),
    FORMULA(lerp_grad, LerpGrad, REALS, lerp_grad),
    KERNEL(prelu, PRelu, REALS, prelu),
    KERNEL(prelu_grad, PReluGrad, REALS, prelu_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
