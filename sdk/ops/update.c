/* addcmul, addcdiv and lerp: the updates that optimisers are written in. */
#include "elementwise.h"

enum { X, Y, Z, ALPHA, SCALED_OUT };
enum { WEIGHT = Z, LERP_OUT };

/* Each result is a base plus a term, whose roundings can be large beside a sum that cancels. */
typedef struct update {
    double base, term;
} update;

typedef update update_rule(double x, double y, double z, double alpha);

static update product_update(double x, double y, double z, double alpha)
{
    return (update){x, alpha * y * z};
}

static update quotient_update(double x, double y, double z, double alpha)
{
    return (update){x, alpha * y / z};
}

static update lerp_update(double x, double y, double weight, double alpha)
{
    (void)alpha;
    return fabs(weight) < 0.5 ? (update){x, weight * (y - x)} : (update){y, (weight - 1) * (y - x)};
}

/* Fills `target` with the results or, for a `rounding` above 0, with their bounds. */
static dp_status evaluate(update_rule *rule, const dp_value *args, const dp_tensor *target,
                          double rounding)
{
    dp_tensor views[ALPHA];
    for (uint32_t i = 0; i < ALPHA; i++) {
        const dp_tensor own = dp_view_operand(&args[i]);
        views[i] = dp_view_broadcast(&own, target, 0);
    }
    const double alpha = args[ALPHA].kind == DP_VALUE_FLOAT ? args[ALPHA].as.real : 1;
    const int64_t count = dp_tensor_count(target);
    for (int64_t i = 0; i < count; i++) {
        const update at =
            rule(dp_get(&views[X], i), dp_get(&views[Y], i), dp_get(&views[Z], i), alpha);
        const double sum = at.base + at.term;
        dp_set(target, i, rounding > 0 ? rounding * (2 * fabs(sum) + 8 * fabs(at.term)) : sum);
    }
    return DP_OK;
}

#define UPDATE(op, form, rule, out, tests, ...)                                                    \
    static dp_status op##_infer(const dp_value *args, dp_tensor *outputs)                          \
    {                                                                                              \
        return dp_verdict(dp_expect_operands(form, args, ALPHA, X, &outputs[out]));                \
    }                                                                                              \
    static dp_status op##_reference(const dp_call *call)                                           \
    {                                                                                              \
        return evaluate(rule, call->args, dp_call_tensor(call, out), 0);                           \
    }                                                                                              \
    static dp_status op##_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds) \
    {                                                                                              \
        return evaluate(rule, args, &bounds[out], dp_rounding(dtype));                             \
    }                                                                                              \
    const dp_op_def dp_def_##op = {                                                                \
        OPERATOR(op, form),         .doc = __VA_ARGS__,          .flags = DP_OP_COMPOSITE,         \
        .dtypes = dp_float_dtypes,  .infer = op##_infer,         .reference = op##_reference,      \
        .compose = dp_compose_##op, .tolerance = op##_tolerance, CASES(tests)}

#define BROADCAST_OUTPUT OUTPUT("out", "the broadcast shape", .may_alias = BIT(X) | BIT(Y) | BIT(Z))

static const dp_arg_def scaled_args[] = {
    [X] = INPUT("x", "any shape"),
    [Y] = INPUT("y", "broadcasts with the others"),
    [Z] = OPERAND("z", "broadcasts with the others"),
    [ALPHA] = SCALAR_OPTION("alpha", 1, "multiplies y"),
    [SCALED_OUT] = BROADCAST_OUTPUT,
};

static const dp_op_case scaled_cases[] = {
    CASE("small", "x=[5,67] y=[5,67] z=[5,67]:uniform(0.5,2) alpha=-0.3"),
    CASE("known", "x=[2]:values(1,2) y=[2]:values(4,6) z=[2]:values(1,-1) alpha=0.5 "
                  "out:expect(3,-1)"),
    CASE("broadcast", "x=[7,1] y=[32] z=[3,7,32]:uniform(0.5,2)"),
    CASE("number", "x=[80] y=[80] z=0.1 alpha=3"),
    CASE("empty", "x=[2,0] y=[] z=[1]"),
    BENCHMARK("bandwidth", "x=[{8192},8192] y=[{8192},8192] z=[{8192},8192]:uniform(0.5,2)"),
};

UPDATE(addcmul, scaled_args, product_update, SCALED_OUT, scaled_cases, "x + alpha·y·z.");
UPDATE(addcdiv, scaled_args, quotient_update, SCALED_OUT, scaled_cases, "x + alpha·y/z.");

static const dp_arg_def lerp_args[] = {
    [X] = INPUT("x", "any shape"),
    [Y] = INPUT("y", "broadcasts with the others"),
    [WEIGHT] = OPERAND("weight", "broadcasts with the others"),
    [LERP_OUT] = BROADCAST_OUTPUT,
};

static const dp_op_case lerp_cases[] = {
    CASE("small", "x=[5,67] y=[5,67] weight=0.1"),
    CASE("far", "x=[80] y=[80] weight=0.9"),
    CASE("weights", "x=[7,1] y=[32] weight=[3,7,32]:uniform(-1,2)"),
    CASE("ends", "x=[2]:values(3,1000) y=[2]:values(1000,0.25) weight=[2]:values(0,1) "
                 "out:expect(3,0.25)"),
    CASE("empty", "x=[2,0] y=[] weight=0.5"),
    BENCHMARK("bandwidth", "x=[{8192},8192] y=[{8192},8192] weight=0.1"),
};

UPDATE(lerp, lerp_args, lerp_update, LERP_OUT, lerp_cases,
       "x + weight·(y − x) where |weight| < ½, and else y + (weight − 1)·(y − x), so that the "
       "weights 0 and 1 give finite ends exactly.");
