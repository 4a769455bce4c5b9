/* Mathematical functions of one tensor. */
#include "elementwise.h"

#include <cmath>

namespace torch_devplug
{
namespace
{

constexpr double INF = std::numeric_limits<double>::infinity();
/* From here on x² + 1 is x², even in f64. */
constexpr double LARGE = 1e9;

template <Step (*formula)(const Value &), unsigned rules>
void exact_formula(Call &call, const Operand &self)
{
    const Elementwise map(call, {self}, rules);
    map.give(formula(map[self]));
}

Step sign(const Value &x)
{
    if (x.dtype() == at::kBool)
        return copy(x);
    const Step step(DP_OP_SIGN, x);
    return at::isFloatingType(x.dtype()) ? where(is_nan(x), 0, step) : step;
}

Step is_inf(const Value &x)
{
    return x.dtype() == at::kBool ? x < false : Step(DP_OP_ISINF, x);
}

template <int side> Step is_inf_on(const Value &x)
{
    return at::isFloatingType(x.dtype()) ? x == side * INF : is_inf(x);
}

Step logical_not(const Value &x)
{
    return x.dtype() == at::kBool ? Step(DP_OP_LOGICAL_NOT, x) : x == 0;
}

Step bitwise_not(const Value &x)
{
    return {DP_OP_BITWISE_XOR, x, -1};
}

Step frac(const Value &x)
{
    return x - Step(DP_OP_TRUNC, x);
}

Step exp2(const Value &x)
{
    return pow(2, x);
}

/* Whole powers of the base give whole numbers, since callers round the result down or up. */
template <int base> Step log_to(const Value &x)
{
    const Value quotient = log(x) / std::log(base);
    const Value whole = Step(DP_OP_ROUND, quotient);
    return where(pow(base, whole) == x, whole, quotient);
}

/* By halves, because eˣ overflows before the result does. */
Step cosh(const Value &x)
{
    const Value root = exp(abs(x) * 0.5);
    const Value half = root * 0.5 * root;
    return half + 0.25 / half;
}

Step sinh(const Value &x)
{
    return tanh(x) * cosh(x);
}

Step asinh(const Value &x)
{
    const Value size = abs(x);
    const Value square = x * x;
    const Value moderate = log1p(size + square / (sqrt(square + 1) + 1));
    return with_sign_of(where(size > LARGE, log(size) + M_LN2, moderate), x);
}

Step acosh(const Value &x)
{
    const Value excess = x - 1;
    return where(x > LARGE, log(x) + M_LN2, log1p(excess + sqrt(excess) * sqrt(x + 1)));
}

Step atanh(const Value &x)
{
    return (log1p(x) - log1p(-x)) * 0.5;
}

Step sinc(const Value &x)
{
    const Value angle = x * M_PI;
    return where(x == 0, 1, Step(DP_OP_SIN, angle) / angle);
}

void round_decimals(Call &call, const Operand &self, int64_t decimals)
{
    const Elementwise map(call, {self}, FLOATS_ONLY | STRICT_OUT);
    const Value x = map.wide(self);
    const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
    map.give(decimals < 0 ? Step(DP_OP_ROUND, x / unit) * unit
                          : Step(DP_OP_ROUND, x * unit) / unit);
}

void logit(Call &call, const Operand &self, std::optional<double> eps)
{
    const Elementwise map(call, {self}, TO_FLOAT);
    Value x = map.wide(self);
    if (eps && *eps >= 0)
        x = where(x < *eps, *eps, Step(DP_OP_MINIMUM, x, 1 - *eps));
    map.give(log(x / (1 - x)));
}

void logit_backward(Call &call, const Operand &grad, const Operand &self, std::optional<double> eps)
{
    const Elementwise map(call, {grad, self}, FLOATS_ONLY);
    const Value x = map.wide(self);
    const bool clamps = eps && *eps >= 0;
    const double low = clamps ? *eps : 0;
    map.give(where((x < low) | (x > 1 - low), clamps ? 0 : NAN, map.wide(grad) / (x * (1 - x))));
}

double largest_finite(ScalarType dtype)
{
    switch (dtype) {
    case at::kHalf:
        return std::numeric_limits<at::Half>::max();
    case at::kBFloat16:
        return std::numeric_limits<at::BFloat16>::max();
    case at::kFloat:
        return std::numeric_limits<float>::max();
    default:
        return std::numeric_limits<double>::max();
    }
}

void nan_to_num(Call &call, const Operand &self, std::optional<double> nan,
                std::optional<double> posinf, std::optional<double> neginf)
{
    const Elementwise map(call, {self}, STRICT_OUT);
    const Value x = map[self];
    if (!at::isFloatingType(map.dtype))
        return map.give(copy(x));
    const double largest = largest_finite(map.dtype);
    const Step finite = posinf || neginf ? where(x == INF, posinf.value_or(largest),
                                                 where(x == -INF, neginf.value_or(-largest), x))
                                         : clip(x, -largest, largest);
    map.give(where(is_nan(x), nan.value_or(0), finite));
}

const Kernels kernels{
    {"neg neg_ neg.out", unary<DP_OP_NEG, STRICT_OUT>},
    {"abs abs_ abs.out", unary<DP_OP_ABS, STRICT_OUT>},
    {"floor floor_ floor.out", unary<DP_OP_FLOOR, STRICT_OUT>},
    {"ceil ceil_ ceil.out", unary<DP_OP_CEIL, STRICT_OUT>},
    {"round round_ round.out", unary<DP_OP_ROUND, STRICT_OUT>},
    {"trunc trunc_ trunc.out", unary<DP_OP_TRUNC, STRICT_OUT>},
    {"sqrt sqrt_ sqrt.out", unary<DP_OP_SQRT, TO_FLOAT>},
    {"rsqrt rsqrt_ rsqrt.out", unary<DP_OP_RSQRT, TO_FLOAT>},
    {"reciprocal reciprocal_ reciprocal.out", unary<DP_OP_RECIPROCAL, TO_FLOAT>},
    {"exp exp_ exp.out", unary<DP_OP_EXP, TO_FLOAT>},
    {"expm1 expm1_ expm1.out", unary<DP_OP_EXPM1, TO_FLOAT>},
    {"log log_ log.out", unary<DP_OP_LOG, TO_FLOAT>},
    {"log1p log1p_ log1p.out", unary<DP_OP_LOG1P, TO_FLOAT>},
    {"sin sin_ sin.out", unary<DP_OP_SIN, TO_FLOAT>},
    {"cos cos_ cos.out", unary<DP_OP_COS, TO_FLOAT>},
    {"tan tan_ tan.out", unary<DP_OP_TAN, TO_FLOAT>},
    {"asin asin_ asin.out", unary<DP_OP_ASIN, TO_FLOAT>},
    {"acos acos_ acos.out", unary<DP_OP_ACOS, TO_FLOAT>},
    {"atan atan_ atan.out", unary<DP_OP_ATAN, TO_FLOAT>},
    {"tanh tanh_ tanh.out", unary<DP_OP_TANH, TO_FLOAT>},
    {"erf erf_ erf.out", unary<DP_OP_ERF, TO_FLOAT>},
    {"sign sign_ sign.out sgn sgn_ sgn.out", exact_formula<sign, STRICT_OUT>},
    {"isnan", exact_formula<is_nan, STRICT_OUT>},
    {"isinf", exact_formula<is_inf, STRICT_OUT>},
    {"isposinf isposinf.out", exact_formula<is_inf_on<1>, STRICT_OUT>},
    {"isneginf isneginf.out", exact_formula<is_inf_on<-1>, STRICT_OUT>},
    {"signbit signbit.out", exact_formula<sign_bit, STRICT_OUT>},
    {"logical_not logical_not_ logical_not.out", exact_formula<logical_not, PROMOTE>},
    {"bitwise_not bitwise_not_ bitwise_not.out", exact_formula<bitwise_not, STRICT_OUT>},
    {"frac frac_ frac.out", exact_formula<frac, FLOATS_ONLY | STRICT_OUT>},
    {"exp2 exp2_ exp2.out", exact_formula<exp2, TO_FLOAT>},
    {"log2 log2_ log2.out", unary_formula<log_to<2>, TO_FLOAT>},
    {"log10 log10_ log10.out", unary_formula<log_to<10>, TO_FLOAT>},
    {"sinh sinh_ sinh.out", unary_formula<sinh, TO_FLOAT>},
    {"cosh cosh_ cosh.out", unary_formula<cosh, TO_FLOAT>},
    {"asinh asinh_ asinh.out", unary_formula<asinh, TO_FLOAT>},
    {"acosh acosh_ acosh.out", unary_formula<acosh, TO_FLOAT>},
    {"atanh atanh_ atanh.out", unary_formula<atanh, TO_FLOAT>},
    {"sinc sinc_ sinc.out", unary_formula<sinc, TO_FLOAT>},
    {"round.decimals round_.decimals round.decimals_out", round_decimals},
    {"logit logit_ logit.out", logit},
    {"logit_backward logit_backward.grad_input", logit_backward},
    {"nan_to_num nan_to_num_ nan_to_num.out", nan_to_num},
};

} // namespace
} // namespace torch_devplug
