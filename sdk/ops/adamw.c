/* adamw. */
#include "define.h"

enum { PARAM, GRAD, EXP_AVG, EXP_AVG_SQ, STEP, LR, BETA1, BETA2, EPS, WEIGHT_DECAY };

static const dp_arg_def adamw_args[] = {
    [PARAM] = IN_PLACE("param", "any shape"),
    [GRAD] = INPUT("grad", "as param"),
    [EXP_AVG] = IN_PLACE("exp_avg", "m: param's shape, in its dtype or f32; 0 at first"),
    [EXP_AVG_SQ] = IN_PLACE("exp_avg_sq", "v: as exp_avg"),
    [STEP] = VARYING(DP_VALUE_INT, "step", "t: 1 for the first update; less counts as 1"),
    [LR] = VARYING_FLOAT_OPTION("lr", 1e-3, "the learning rate"),
    [BETA1] = FLOAT_OPTION("beta1", 0.9, "from 0 to below 1"),
    [BETA2] = FLOAT_OPTION("beta2", 0.999, "from 0 to below 1"),
    [EPS] = FLOAT_OPTION("eps", 1e-8, "not negative"),
    [WEIGHT_DECAY] = FLOAT_OPTION("weight_decay", 1e-2, "not negative"),
};

static bool expect_beta(const char *name, double beta)
{
    return (beta >= 0 && beta < 1) ||
           dp_refuse("%s is %g, but must be from 0 to below 1", name, beta);
}

static dp_status adamw_infer(const dp_value *args, dp_tensor *outputs)
{
    (void)outputs;
    const dp_tensor *param = args[PARAM].as.tensor;
    const dp_tensor *exp_avg = args[EXP_AVG].as.tensor;
    const double decay = args[WEIGHT_DECAY].as.real;
    return dp_verdict(
        dp_expect_like("grad", args[GRAD].as.tensor, "param", param) &&
        dp_expect_dtype("exp_avg", exp_avg, param->dtype, DP_F32) &&
        dp_expect_shape("exp_avg", exp_avg, param->rank, param->shape, "that of param") &&
        dp_expect_like("exp_avg_sq", args[EXP_AVG_SQ].as.tensor, "exp_avg", exp_avg) &&
        expect_beta("beta1", args[BETA1].as.real) && expect_beta("beta2", args[BETA2].as.real) &&
        dp_expect_epsilon(args[EPS].as.real) &&
        (decay >= 0 || dp_refuse("weight_decay is %g, but must not be negative", decay)));
}

/* What the new first moment is multiplied by, given the new second moment. */
static double step_size(const dp_value *args, double v)
{
    const double step = fmax((double)args[STEP].as.integer, 1);
    const double spread = sqrt(v / (1 - pow(args[BETA2].as.real, step)));
    return args[LR].as.real / (1 - pow(args[BETA1].as.real, step)) / (spread + args[EPS].as.real);
}

static dp_status adamw_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    const dp_tensor *param = args[PARAM].as.tensor;
    const double beta1 = args[BETA1].as.real;
    const double beta2 = args[BETA2].as.real;
    const double kept = 1 - args[LR].as.real * args[WEIGHT_DECAY].as.real;
    for (int64_t i = 0; i < dp_tensor_count(param); i++) {
        const double grad = dp_get(args[GRAD].as.tensor, i);
        const double m = beta1 * dp_get(args[EXP_AVG].as.tensor, i) + (1 - beta1) * grad;
        const double v = beta2 * dp_get(args[EXP_AVG_SQ].as.tensor, i) + (1 - beta2) * grad * grad;
        dp_set(param, i, dp_get(param, i) * kept - step_size(args, v) * m);
        dp_set(args[EXP_AVG].as.tensor, i, m);
        dp_set(args[EXP_AVG_SQ].as.tensor, i, v);
    }
    return DP_OK;
}

/* The old values are gone, but a term of a sum is at most the sum and the other term together. */
static dp_status adamw_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    for (int64_t i = 0; i < dp_tensor_count(args[PARAM].as.tensor); i++) {
        const double m = fabs(dp_get(args[EXP_AVG].as.tensor, i));
        const double fresh = (1 - args[BETA1].as.real) * fabs(dp_get(args[GRAD].as.tensor, i));
        const double m_error = 4 * F32_ROUNDING * (m + 2 * fresh);
        const double size = fabs(step_size(args, dp_get(args[EXP_AVG_SQ].as.tensor, i)));
        dp_set(&bounds[EXP_AVG], i, m_error);
        dp_allow_share(&bounds[EXP_AVG_SQ], args[EXP_AVG_SQ].as.tensor, i, 6 * F32_ROUNDING);
        dp_set(&bounds[PARAM], i,
               size * (m_error + 32 * F32_ROUNDING * m) +
                   4 * F32_ROUNDING * fabs(dp_get(args[PARAM].as.tensor, i)));
    }
    return DP_OK;
}

#define STATE(shape, moments)                                                                      \
    "param=" shape " grad=" shape " exp_avg=" moments shape " exp_avg_sq=" moments shape           \
    ":uniform(0,2) "

static const dp_op_case adamw_cases[] = {
    CASE("small", STATE("[5,67]", "") "step=3 lr=0.1"),
    CASE("f32_moments", STATE("[3,4,64]", "f32") "step=1000 lr=0.5 beta2=0.95 weight_decay=0.1"),
    CASE("scalar", STATE("[]", "") "step=2"),
    CASE("no_momentum", STATE("[131]", "f32") "step=1 lr=1 beta1=0 beta2=0 eps=0.5 weight_decay=0"),
    CASE("late", STATE("[40]", "") "step=5000000000 lr=0.1"),
    CASE("step_0", STATE("[40]", "") "step=0 lr=0.1"),
    CASE("long", STATE("[40003]", "f32") "step=7 lr=0.1 @dtypes(bf16)"),
    CASE("empty", STATE("[3,0]", "") "step=1"),
    CASE("known", "param=[2]:values(1):expect(0.25,1.25) grad=[2]:values(3,-2) "
                  "exp_avg=f32[2]:values(0) exp_avg_sq=f32[2]:values(0) step=1 lr=0.5 "
                  "weight_decay=0.5"),
    BENCHMARK("bandwidth", STATE("[{8192},4096]", "f32") "step=10"),
};

const dp_op_def dp_def_adamw = {
    OPERATOR(adamw, adamw_args),
    .doc = "One step of AdamW. m becomes beta1·m + (1 − beta1)·grad, and v becomes beta2·v + "
           "(1 − beta2)·grad². With these, before they are rounded, param becomes param·(1 − "
           "lr·weight_decay) − lr·m/(1 − beta1ᵗ)/(√(v/(1 − beta2ᵗ)) + eps).",
    .dtypes = dp_float_dtypes,
    .infer = adamw_infer,
    .reference = adamw_reference,
    .compose = dp_compose_adamw,
    .tolerance = adamw_tolerance,
    CASES(adamw_cases),
};
