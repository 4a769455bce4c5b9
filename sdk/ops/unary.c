/* Elementwise operators of one tensor. The errors allowed are the larger of OpenCL's limits and the
 * four units in the last place that vector libraries promise. */
#include "elementwise.h"

enum { X, OUT };

static const dp_arg_def unary_args[] = {
    [X] = INPUT("x", "any shape"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static dp_status unary_infer(const dp_value *args, dp_tensor *outputs)
{
    outputs[OUT] = dp_shaped_like(args[X].as.tensor, args[X].as.tensor->dtype);
    return DP_OK;
}

static const dp_arg_def test_args[] = {
    [X] = INPUT("x", "any shape"),
    [OUT] = OUTPUT("out", "bool, in x's shape"),
};

static dp_status test_infer(const dp_value *args, dp_tensor *outputs)
{
    outputs[OUT] = dp_shaped_like(args[X].as.tensor, DP_BOOL);
    return DP_OK;
}

#define DEGENERATE_CASES CASE("scalar", "x=[]"), CASE("empty", "x=[2,0]")

static const dp_op_case exact_cases[] = {
    CASE("small", "x=[5,67]:normal(0,9)"),
    FLAGGED_CASE(DP_CASE_EXACT, "edges", "x=[2,256]:edges"),
    FLAGGED_CASE(DP_CASE_EXACT, "halves",
                 "x=[16]:values(0,-0,0.5,-0.5,1.5,-1.5,2.5,-2.5,0.49999997,-0.25,8388607.5,"
                 "-4194304.5,4503599627370495.5,inf,-inf,nan) @dtypes(floats)"),
    DEGENERATE_CASES,
    BENCHMARK("bandwidth", "x=[{8192},8192]:normal(0,9)"),
};

static const dp_op_case logical_cases[] = {
    CASE("small", "x=[5,67]:integers(0,1)"),
    CASE("packs", "x=[9,256]:integers(0,1)"),
    DEGENERATE_CASES,
    BENCHMARK("bandwidth", "x=[{16384},8192]:integers(0,1)"),
};

static const dp_op_case function_cases[] = {
    CASE("small", "x=[5,67]:normal(0,2)"),
    CASE("unit", "x=[4,256]:uniform(-1,1)"),
    CASE("wide", "x=[1024]:uniform(-100,100)"),
    CASE("edges", "x=[1024]:edges"),
    CASE("special", "x=[16]:values(0,-0,1,-1,inf,-inf,nan,1e-6,-1e-6,0.999,1.001,88.7,709.7,"
                    "1.5707964,3.1415927,355)"),
    DEGENERATE_CASES,
    BENCHMARK("bandwidth", "x=[{8192},8192]:uniform(0.01,1)"),
};

EXACT(neg, unary, number, exact, -x, WRAPPED(0, -, x), "−x.");
EXACT(abs, unary, number, exact, fabs(x), x < 0 ? WRAPPED(0, -, x) : x,
      "|x|. The lowest integer wraps round to itself.");
EXACT(sign, unary, number, exact, isnan(x) ? x : (x > 0) - (x < 0), (x > 0) - (x < 0),
      "−1, 0 or 1. Either zero gives +0, and NaN gives NaN.");
EXACT(floor, unary, number, exact, floor(x), x, "The largest whole number that is not above x.");
EXACT(ceil, unary, number, exact, ceil(x), x, "The smallest whole number that is not below x.");
EXACT(round, unary, number, exact, nearbyint(x), x,
      "The nearest whole number, and of two the even one.");
EXACT(trunc, unary, number, exact, trunc(x), x, "x without its fraction.");
EXACT(isnan, test, number, exact, isnan(x) != 0, 0, "Whether x is NaN.");
EXACT(isinf, test, number, exact, isinf(x) != 0, 0, "Whether x is an infinity of either sign.");
EXACT(isfinite, test, number, exact, isfinite(x) != 0, 1, "Whether x is neither NaN nor infinite.");
EXACT(logical_not, unary, truth, logical, NO_RULE, !x, "Whether x is false.");

WITHIN(relu, unary, number, exact, dp_larger(x, 0), x > 0 ? x : 0, 0,
       "The larger of x and 0. −0 may give either zero.");
WITHIN(sqrt, unary, real, function, sqrt(x), NO_RULE, dp_ulps(at, 3), "√x.",
       .flags = DP_OP_PRIMITIVE);
WITHIN(rsqrt, unary, real, function, 1 / sqrt(x), NO_RULE, dp_ulps(at, 3), "1/√x.");
WITHIN(reciprocal, unary, real, function, 1 / x, NO_RULE, dp_ulps(at, 2.5), "1/x.");
/* A quick exponential rounds x·log2(e) first, which costs in proportion to x. */
WITHIN(exp, unary, real, function, exp(x), NO_RULE, dp_ulps(at, 4 + at.quick * fabs(at.x)), "eˣ.",
       .flags = DP_OP_PRIMITIVE);
WITHIN(expm1, unary, real, function, expm1(x), NO_RULE, dp_ulps(at, 4 + at.quick * fmax(at.x, 0)),
       "eˣ − 1, precise near 0.");
WITHIN(log, unary, real, function, log(x), NO_RULE, dp_ulps(at, 4), "The natural logarithm.",
       .flags = DP_OP_PRIMITIVE);
WITHIN(log1p, unary, real, function, log1p(x), NO_RULE, dp_ulps(at, 4),
       "log(1 + x), precise near 0.");
WITHIN(sin, unary, real, function, sin(x), NO_RULE, dp_ulps(at, 4), "The sine of x radians.",
       .flags = DP_OP_PRIMITIVE);
WITHIN(cos, unary, real, function, cos(x), NO_RULE, dp_ulps(at, 4), "The cosine of x radians.",
       .flags = DP_OP_PRIMITIVE);
WITHIN(tan, unary, real, function, tan(x), NO_RULE, dp_ulps(at, 5), "The tangent of x radians.");
WITHIN(asin, unary, real, function, asin(x), NO_RULE, dp_ulps(at, 4),
       "The inverse sine, from −π/2 to π/2.");
WITHIN(acos, unary, real, function, acos(x), NO_RULE, dp_ulps(at, 4),
       "The inverse cosine, from 0 to π.");
WITHIN(atan, unary, real, function, atan(x), NO_RULE, dp_ulps(at, 5),
       "The inverse tangent, from −π/2 to π/2.", .flags = DP_OP_PRIMITIVE);
WITHIN(tanh, unary, real, function, tanh(x), NO_RULE, dp_ulps(at, 5), "The hyperbolic tangent.");
WITHIN(erf, unary, real, function, erf(x), NO_RULE, dp_ulps(at, 16), "The error function.",
       .flags = DP_OP_PRIMITIVE);
