/* Elementwise functions of one tensor, and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/abs_grad_kernel.h>
#include <paddle/phi/kernels/abs_kernel.h>
#include <paddle/phi/kernels/activation_grad_kernel.h>
#include <paddle/phi/kernels/activation_kernel.h>
#include <paddle/phi/kernels/erf_grad_kernel.h>
#include <paddle/phi/kernels/erf_kernel.h>
#include <paddle/phi/kernels/gelu_grad_kernel.h>
#include <paddle/phi/kernels/gelu_kernel.h>
#include <paddle/phi/kernels/isfinite_kernel.h>
#include <paddle/phi/kernels/sign_kernel.h>
#include <paddle/phi/kernels/trunc_grad_kernel.h>
#include <paddle/phi/kernels/trunc_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

template <dp_op op> void unary(In x, Out out)
{
    out.set(op, {x});
}

/* Paddle takes integers to f32. */
template <dp_op op> void unary_real(In x, Out out)
{
    out.set(op, {is_float(x.dtype()) ? x : x.as(DP_F32)});
}

template <dp_op op> void gradient(In saved, In dout, Out dx)
{
    dx.set(op, {dout, saved});
}

void flat_gradient(In dout, Out dx)
{
    dx.set(zeros(dout.shape(), dout.dtype()));
}

void round(In x, int64_t decimals, Out out)
{
    need(decimals == 0 || is_float(x.dtype()), "it rounds integers to a number of decimals");
    const double scale = std::pow(10.0, std::abs(decimals));
    if (decimals == 0)
        out.set(DP_OP_ROUND, {x});
    else if (decimals > 0)
        out.set(compute(DP_OP_ROUND, {x * scale}) / scale);
    else
        out.set(compute(DP_OP_ROUND, {x / scale}) * scale);
}

void power(In x, Number exponent, Out out)
{
    const double real = exponent.to<double>();
    need(is_float(x.dtype()) || real == std::trunc(real), "it takes a root of integers");
    if (real == 2)
        out.set(DP_OP_MULTIPLY, {x, x});
    else
        out.set(DP_OP_POW, {x, number(exponent, x.dtype())});
}

void power_grad(In x, In dout, Number exponent, Out dx)
{
    const double real = exponent.to<double>();
    dx.set(real == 0 ? zeros(x.shape(), x.dtype()) : dout * real * pow(x, real - 1));
}

void gelu(In x, bool approximate, Out out)
{
    out.set(DP_OP_GELU, {x, approximate ? DP_GELU_TANH : DP_GELU_NONE});
}

void gelu_grad(In x, In dout, bool approximate, Out dx)
{
    dx.set(DP_OP_GELU_BWD, {dout, x, approximate ? DP_GELU_TANH : DP_GELU_NONE});
}

Array between(In x, double low, double high, In dout)
{
    return where((x > low) & (x < high), dout, 0);
}

Array hyperbolic_cosine(In x)
{
    /* Two halves, since eˣ overflows before cosh does. */
    const Array half = exp(abs(x) * 0.5);
    return half * 0.5 * half + 0.5 / half / half;
}

Array hyperbolic_sine(In x)
{
    return compute(DP_OP_TANH, {x}) * hyperbolic_cosine(x);
}

void hardswish_grad(In x, In dout, Out dx)
{
    dx.set(where(x < 3, between(x, -3, 3, dout * (x / 3 + 0.5)), dout));
}

void elu(In x, double alpha, Out out)
{
    out.set(where(x > 0, x, compute(DP_OP_EXPM1, {x}) * alpha));
}

void soft_plus(In x, double beta, double threshold, Out out)
{
    out.set(where(x * beta > threshold, x, softplus(x * beta) / beta));
}

void soft_plus_grad(In x, In dout, double beta, double threshold, Out dx)
{
    dx.set(where(x * beta > threshold, dout, dout * sigmoid(x * beta)));
}

Array mish_gate(In x, double threshold)
{
    return compute(DP_OP_TANH, {where(x > threshold, x, softplus(x))});
}

void mish_grad(In x, In dout, double threshold, Out dx)
{
    const Array gate = mish_gate(x, threshold);
    dx.set(dout * (gate + x * (1 - gate * gate) * sigmoid(x)));
}

const Registration FUNCTIONS[] = {
    KERNEL(abs, Abs, NUMBERS, unary<DP_OP_ABS>),
    KERNEL(sign, Sign, NUMBERS, unary<DP_OP_SIGN>),
    KERNEL(floor, Floor, NUMBERS, unary<DP_OP_FLOOR>),
    KERNEL(ceil, Ceil, NUMBERS, unary<DP_OP_CEIL>),
    KERNEL(trunc, Trunc, NUMBERS, unary<DP_OP_TRUNC>),
    FORMULA(round, Round, NUMBERS, round),
    KERNEL(isnan, Isnan, NUMBERS, unary<DP_OP_ISNAN>),
    KERNEL(isinf, Isinf, NUMBERS, unary<DP_OP_ISINF>),
    KERNEL(isfinite, Isfinite, NUMBERS, unary<DP_OP_ISFINITE>),
    KERNEL(sqrt, Sqrt, REALS, unary<DP_OP_SQRT>),
    KERNEL(rsqrt, Rsqrt, REALS, unary<DP_OP_RSQRT>),
    KERNEL(reciprocal, Reciprocal, REALS, unary<DP_OP_RECIPROCAL>),
    KERNEL(exp, Exp, NUMBERS, unary_real<DP_OP_EXP>),
    KERNEL(expm1, Expm1, NUMBERS, unary_real<DP_OP_EXPM1>),
    KERNEL(log, Log, NUMBERS, unary_real<DP_OP_LOG>),
    KERNEL(log1p, Log1p, NUMBERS, unary_real<DP_OP_LOG1P>),
    KERNEL(sin, Sin, REALS, unary<DP_OP_SIN>),
    KERNEL(cos, Cos, REALS, unary<DP_OP_COS>),
    KERNEL(tan, Tan, REALS, unary<DP_OP_TAN>),
    KERNEL(asin, Asin, REALS, unary<DP_OP_ASIN>),
    KERNEL(acos, Acos, REALS, unary<DP_OP_ACOS>),
    KERNEL(atan, Atan, REALS, unary<DP_OP_ATAN>),
    KERNEL(tanh, Tanh, REALS, unary<DP_OP_TANH>),
    KERNEL(erf, Erf, REALS, unary<DP_OP_ERF>),
    KERNEL(pow, Pow, NUMBERS, power),
    KERNEL(square, Square, NUMBERS, [](In x, Out out) { out.set(x * x); }),
    FORMULA(log2, Log2, REALS, [](In x, Out out) { out.set(log(x) / M_LN2); }),
    FORMULA(log10, Log10, REALS, [](In x, Out out) { out.set(log(x) / M_LN10); }),
    FORMULA(sinh, Sinh, REALS, [](In x, Out out) { out.set(hyperbolic_sine(x)); }),
    FORMULA(cosh, Cosh, REALS, [](In x, Out out) { out.set(hyperbolic_cosine(x)); }),
};

const Registration GRADIENTS[] = {
    KERNEL(floor_grad, FloorGrad, REALS, flat_gradient),
    KERNEL(ceil_grad, CeilGrad, REALS, flat_gradient),
    KERNEL(trunc_grad, TruncGrad, REALS, flat_gradient),
    KERNEL(round_grad, RoundGrad, REALS, flat_gradient),
    KERNEL(tanh_grad, TanhGrad, REALS, gradient<DP_OP_TANH_BWD>),
    KERNEL(abs_grad, AbsGrad, REALS, [](In x, In d, Out dx) { dx.set(d * sign(x)); }),
    KERNEL(exp_grad, ExpGrad, REALS, gradient<DP_OP_MULTIPLY>),
    KERNEL(log_grad, LogGrad, REALS, gradient<DP_OP_DIVIDE>),
    FORMULA(pow_grad, PowGrad, REALS, power_grad),
    FORMULA(sqrt_grad, SqrtGrad, REALS, [](In y, In d, Out dx) { dx.set(d * 0.5 / y); }),
    FORMULA(rsqrt_grad, RsqrtGrad, REALS, [](In y, In d, Out dx) { dx.set(d * -0.5 * y * y * y); }),
    FORMULA(reciprocal_grad, ReciprocalGrad, REALS, [](In y, In d, Out dx) { dx.set(-d * y * y); }),
    FORMULA(square_grad, SquareGrad, REALS, [](In x, In d, Out dx) { dx.set(d * 2 * x); }),
    FORMULA(expm1_grad, Expm1Grad, REALS, [](In y, In d, Out dx) { dx.set(d * (y + 1)); }),
    FORMULA(log1p_grad, Log1pGrad, REALS, [](In x, In d, Out dx) { dx.set(d / (x + 1)); }),
    FORMULA(log2_grad, Log2Grad, REALS, [](In x, In d, Out dx) { dx.set(d / (x * M_LN2)); }),
    FORMULA(log10_grad, Log10Grad, REALS, [](In x, In d, Out dx) { dx.set(d / (x * M_LN10)); }),
    FORMULA(sin_grad, SinGrad, REALS,
            [](In x, In d, Out dx) { dx.set(d * compute(DP_OP_COS, {x})); }),
    FORMULA(cos_grad, CosGrad, REALS,
            [](In x, In d, Out dx) { dx.set(-d * compute(DP_OP_SIN, {x})); }),
    FORMULA(tan_grad, TanGrad, REALS,
            [](In x, In d, Out dx) { dx.set(d / pow(compute(DP_OP_COS, {x}), 2)); }),
    FORMULA(asin_grad, AsinGrad, REALS, [](In x, In d, Out dx) { dx.set(d * rsqrt(1 - x * x)); }),
    FORMULA(acos_grad, AcosGrad, REALS, [](In x, In d, Out dx) { dx.set(-d * rsqrt(1 - x * x)); }),
    FORMULA(atan_grad, AtanGrad, REALS, [](In x, In d, Out dx) { dx.set(d / (1 + x * x)); }),
    FORMULA(sinh_grad, SinhGrad, REALS,
            [](In x, In d, Out dx) { dx.set(d * hyperbolic_cosine(x)); }),
    FORMULA(cosh_grad, CoshGrad, REALS, [](In x, In d, Out dx) { dx.set(d * hyperbolic_sine(x)); }),
    FORMULA(erf_grad, ErfGrad, REALS,
            [](In x, In d, Out dx) { dx.set(d * M_2_SQRTPI * exp(-x * x)); }),
};

const Registration ACTIVATIONS[] = {
    KERNEL(relu, Relu, NUMBERS, unary<DP_OP_RELU>),
    KERNEL(relu_grad, ReluGrad, REALS, gradient<DP_OP_RELU_BWD>),
    KERNEL(sigmoid, Sigmoid, REALS, unary<DP_OP_SIGMOID>),
    KERNEL(sigmoid_grad, SigmoidGrad, REALS, gradient<DP_OP_SIGMOID_BWD>),
    KERNEL(silu, Silu, REALS, unary<DP_OP_SILU>),
    KERNEL(silu_grad, SiluGrad, REALS,
           [](In x, In, In d, Out dx) {
               dx.set(DP_OP_SILU_BWD, {d, x});
           }),
    KERNEL(swish, Swish, REALS, unary<DP_OP_SILU>),
    KERNEL(swish_grad, SwishGrad, REALS, gradient<DP_OP_SILU_BWD>),
    KERNEL(gelu, Gelu, REALS, gelu),
    KERNEL(gelu_grad, GeluGrad, REALS, gelu_grad),
    KERNEL(relu6, Relu6, REALS, [](In x, Out out) { out.set(clip(x, 0, 6)); }),
    KERNEL(relu6_grad, Relu6Grad, REALS, [](In y, In d, Out dx) { dx.set(between(y, 0, 6, d)); }),
    KERNEL(hardtanh, HardTanh, REALS,
           [](In x, double low, double high, Out out) { out.set(clip(x, low, high)); }),
    KERNEL(hardtanh_grad, HardTanhGrad, REALS,
           [](In x, In d, double low, double high, Out dx) { dx.set(between(x, low, high, d)); }),
    KERNEL(leaky_relu, LeakyRelu, REALS,
           [](In x, double slope, Out out) { out.set(where(x > 0, x, x * slope)); }),
    KERNEL(leaky_relu_grad, LeakyReluGrad, REALS,
           [](In x, In d, double slope, Out dx) { dx.set(where(x < 0, d * slope, d)); }),
    FORMULA(hardsigmoid, HardSigmoid, REALS,
            [](In x, double slope, double offset, Out out) {
                out.set(clip(x * slope + offset, 0, 1));
            }),
    FORMULA(hardsigmoid_grad, HardSigmoidGrad, REALS,
            [](In y, In d, double slope, double, Out dx) { dx.set(between(y, 0, 1, d * slope)); }),
    FORMULA(hardswish, HardSwish, REALS, [](In x, Out out) { out.set(clip(x + 3, 0, 6) * x / 6); }),
    FORMULA(hardswish_grad, HardSwishGrad, REALS, hardswish_grad),
    FORMULA(elu, Elu, REALS, elu),
    FORMULA(elu_grad, EluGrad, REALS,
            [](In x, In y, In d, double alpha, Out dx) {
                dx.set(where((alpha > 0 ? y : x) > 0, d, d * (y + alpha)));
            }),
    FORMULA(softplus, Softplus, REALS, soft_plus),
    FORMULA(softplus_grad, SoftplusGrad, REALS, soft_plus_grad),
    FORMULA(logsigmoid, LogSigmoid, REALS, [](In x, Out out) { out.set(-softplus(-x)); }),
    FORMULA(logsigmoid_grad, LogSigmoidGrad, REALS,
            [](In x, In d, Out dx) { dx.set(d * sigmoid(-x)); }),
    FORMULA(mish, Mish, REALS,
            [](In x, double threshold, Out out) { out.set(x * mish_gate(x, threshold)); }),
    FORMULA(mish_grad, MishGrad, REALS, mish_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
