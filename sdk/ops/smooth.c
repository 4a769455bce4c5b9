/* The smooth activations, and the gradients of all activations. */
#include "activation.h"
#include "elementwise.h"

static const char *const gelu_forms[] = {"none", "tanh", NULL};

#define APPROXIMATE CHOICE_OPTION("approximate", "gelu", gelu_forms, "how Φ is computed")
#define LIKE_X OUTPUT("out", "as x", .may_alias = BIT(0))
#define DOUT INPUT("dout", "the gradient of the activation's output")
#define FORWARD_X INPUT("x", "the activation's input, as dout")
#define DX OUTPUT("dx", "as dout", .may_alias = BIT(0) | BIT(1))

static const dp_arg_def forward_args[] = {INPUT("x", "any shape"), LIKE_X};
static const dp_arg_def gelu_args[] = {INPUT("x", "any shape"), APPROXIMATE, LIKE_X};
static const dp_arg_def from_x_args[] = {DOUT, FORWARD_X, DX};
static const dp_arg_def from_out_args[] = {DOUT, INPUT("out", "the activation's output, as dout"),
                                           DX};
static const dp_arg_def gelu_bwd_args[] = {DOUT, FORWARD_X, APPROXIMATE, DX};

static dp_status like_first(const dp_value *args, dp_tensor *output)
{
    *output = dp_shaped_like(args[0].as.tensor, args[0].as.tensor->dtype);
    return DP_OK;
}

static dp_status like_dout(const dp_value *args, const char *second, dp_tensor *dx)
{
    like_first(args, dx);
    return dp_verdict(dp_expect_like(second, args[1].as.tensor, "dout", args[0].as.tensor));
}

static dp_status forward_infer(const dp_value *args, dp_tensor *outputs)
{
    return like_first(args, &outputs[1]);
}

static dp_status gelu_infer(const dp_value *args, dp_tensor *outputs)
{
    return like_first(args, &outputs[2]);
}

static dp_status from_x_infer(const dp_value *args, dp_tensor *outputs)
{
    return like_dout(args, "x", &outputs[2]);
}

static dp_status from_out_infer(const dp_value *args, dp_tensor *outputs)
{
    return like_dout(args, "out", &outputs[2]);
}

static dp_status gelu_bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    return like_dout(args, "x", &outputs[3]);
}

static double silu_slope(double x)
{
    return dp_sigmoid(x) * (1 + x * dp_sigmoid(-x));
}

static double gelu_slope(double x)
{
    return erfc(-x * M_SQRT1_2) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

/* The small factors come first, so that the powers of a large x do not overflow. */
static double gelu_tanh_slope(double x)
{
    const double scale = 2 * sqrt(M_2_PI);
    const double t = scale * (x + 0.044715 * x * x * x);
    const double bell = dp_sigmoid(t) * dp_sigmoid(-t) * x;
    return dp_sigmoid(t) + scale * (bell + bell * x * x * 3 * 0.044715);
}

/* Only for negative x does the sigmoid inherit a quick exponential's error, which grows with x. */
static double sigmoid_ulps(double x)
{
    return 8 + 2 * fmax(-x, 0);
}

/* The slope's two terms cancel near x = −1.28, and 1 − σ may be taken from a rounded σ. */
static double silu_bwd_roundings(double dout, double x)
{
    const double size = fmin(fabs(x), 1000);
    return fabs(dout) * dp_sigmoid(x) * (1 + size) * 2 * sigmoid_ulps(x);
}

#define FAR "[8]:values(0,1e-3,-1e-3,40,-40,6e4,-6e4,100)"

static const dp_op_case forward_cases[] = {
    CASE("small", "x=[5,67]:normal(0,2)"),
    CASE("wide", "x=[4,256]:uniform(-20,20)"),
    CASE("edges", "x=[1024]:edges"),
    CASE("scalar", "x=[]"),
    CASE("empty", "x=[2,0]"),
    BENCHMARK("bandwidth", "x=[{8192},8192]"),
};

static const dp_op_case gelu_cases[] = {
    CASE("small", "x=[5,67]:normal(0,2)"),
    CASE("tanh", "x=[5,67]:normal(0,2) approximate=tanh"),
    CASE("wide", "x=[2,1024]:uniform(-12,12)"),
    CASE("wide_tanh", "x=[2,1024]:uniform(-12,12) approximate=tanh"),
    CASE("long", "x=[3,16384]:uniform(-12,12) @dtypes(bf16)"),
    CASE("far", "x=" FAR),
    CASE("far_tanh", "x=" FAR " approximate=tanh"),
    CASE("scalar", "x=[]"),
    CASE("empty", "x=[2,0]"),
    BENCHMARK("bandwidth", "x=[{8192},8192] approximate=tanh"),
    BENCHMARK("exact", "x=[{8192},8192]"),
};

#define FROM_X_CASES                                                                               \
    CASE("small", "dout=[5,67] x=[5,67]:normal(0,2)"),                                             \
        CASE("wide", "dout=[4,256]:no_infinity x=[4,256]:uniform(-20,20)"),                        \
        CASE("far", "dout=[8]:no_infinity x=" FAR), CASE("scalar", "dout=[] x=[]"),                \
        CASE("empty", "dout=[2,0] x=[2,0]"),                                                       \
        BENCHMARK("bandwidth", "dout=[{8192},8192] x=[{8192},8192]")

static const dp_op_case from_x_cases[] = {FROM_X_CASES};

static const dp_op_case gelu_bwd_cases[] = {
    FROM_X_CASES,
    CASE("tanh", "dout=[4,256]:no_infinity x=[4,256]:normal(0,3) approximate=tanh"),
    CASE("far_tanh", "dout=[8]:no_infinity x=" FAR " approximate=tanh"),
};

static const dp_op_case from_out_cases[] = {
    CASE("small", "dout=[5,67] out=[5,67]:uniform(0,0.99)"),
    CASE("packs", "dout=[4,256]:no_infinity out=[4,256]:uniform(-1,1)"),
    CASE("scalar", "dout=[] out=[]:uniform(0.1,0.9)"),
    CASE("empty", "dout=[2,0] out=[2,0]"),
    BENCHMARK("bandwidth", "dout=[{8192},8192] out=[{8192},8192]:uniform(0,1)"),
};

WITHIN(sigmoid, forward, real, forward, dp_sigmoid(x), NO_RULE, dp_ulps(at, sigmoid_ulps(at.x)),
       "σ(x) = 1/(1 + e⁻ˣ).");
WITHIN(silu, forward, real, forward, dp_silu(x), NO_RULE, dp_ulps(at, sigmoid_ulps(at.x)),
       "x·σ(x), where σ is the sigmoid.");
/* 1 + erf cancels for negative x, so a part of the error goes by x. */
WITHIN(gelu, gelu, real, gelu, y ? dp_gelu_tanh(x) : dp_gelu(x), NO_RULE,
       8 * fabs(at.x) + dp_ulps(at, 8),
       "x·Φ(x), where Φ is the normal distribution function. With `tanh`, Φ(x) is "
       "(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2.");

/* Below, x is the first argument, dout. */
EXACT(relu_bwd, from_x, real, from_x, y <= 0 ? 0 : x, NO_RULE,
      "The gradient of relu: 0 where x ≤ 0, and else dout.");
WITHIN(silu_bwd, from_x, real, from_x, (x * silu_slope(y)), NO_RULE, silu_bwd_roundings(at.x, at.y),
       "The gradient of silu: dout·σ(x)·(1 + x·(1 − σ(x))).");
/* The slope is at most 1.13, but with `tanh` a rounding of 1 − σ is multiplied by up to 30. */
WITHIN(gelu_bwd, gelu_bwd, real, gelu_bwd, (x * (z ? gelu_tanh_slope(y) : gelu_slope(y))), NO_RULE,
       (at.z ? 128 : 32) * fabs(at.x) + dp_ulps(at, 0),
       "The gradient of gelu: dout·(Φ(x) + x·Φ′(x)).");
WITHIN(sigmoid_bwd, from_out, real, from_out, (x * y * (1 - y)), NO_RULE, 6 * fabs(at.out),
       "The gradient of sigmoid: dout·out·(1 − out).");
WITHIN(tanh_bwd, from_out, real, from_out, (x * (1 - y * y)), NO_RULE,
       4 * fabs(at.out) + 2 * fabs(at.x * at.y * at.y), "The gradient of tanh: dout·(1 − out²).");
