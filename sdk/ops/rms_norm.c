/* rms_norm and add_rms_norm. */
#include "compose.h"
#include "define.h"

typedef struct norm {
    const dp_tensor *x;
    const dp_tensor *residual; /* NULL together with sum */
    const dp_tensor *weight;
    double eps;
    const dp_tensor *out;
    const dp_tensor *sum;
} norm;

static dp_status check(norm of)
{
    return dp_verdict(dp_expect_rank("x", of.x, 1, DP_MAX_RANK) &&
                      dp_expect_like("residual", of.residual, "x", of.x) &&
                      dp_expect_row_of_x("weight", of.weight, of.x) && dp_expect_epsilon(of.eps));
}

static double summed(const norm *of, int64_t index)
{
    return dp_get(of->x, index) + dp_get_or(of->residual, index, -0.0);
}

static dp_status normalise(norm of)
{
    const int64_t length = dp_last_length(of.x);
    for (int64_t first = 0; first < dp_tensor_count(of.x); first += length) {
        double squares = 0;
        for (int64_t i = 0; i < length; i++) {
            const double value = summed(&of, first + i);
            squares += value * value;
        }
        const double root = sqrt(squares / (double)length + of.eps);
        for (int64_t i = 0; i < length; i++) {
            const double value = summed(&of, first + i);
            dp_set(of.out, first + i, value / root * dp_get_or(of.weight, i, 1));
            dp_set(of.sum, first + i, value);
        }
    }
    return DP_OK;
}

enum { PLAIN_X, PLAIN_WEIGHT, PLAIN_EPS, PLAIN_OUT };

static const dp_arg_def plain_args[] = {
    [PLAIN_X] = INPUT("x", "[..., N]"),
    [PLAIN_WEIGHT] = OPTIONAL_INPUT("weight", "[N]"),
    [PLAIN_EPS] = FLOAT_OPTION("eps", 1e-6, "not negative"),
    [PLAIN_OUT] = OUTPUT("out", "as x", .may_alias = BIT(PLAIN_X)),
};

static norm plain_norm(const dp_value *args)
{
    return (norm){.x = args[PLAIN_X].as.tensor,
                  .weight = args[PLAIN_WEIGHT].as.tensor,
                  .eps = args[PLAIN_EPS].as.real,
                  .out = args[PLAIN_OUT].as.tensor};
}

static dp_status plain_infer(const dp_value *args, dp_tensor *outputs)
{
    const norm of = plain_norm(args);
    outputs[PLAIN_OUT] = dp_shaped_like(of.x, of.x->dtype);
    return check(of);
}

static dp_status plain_reference(const dp_call *call)
{
    return normalise(plain_norm(call->args));
}

const dp_op_def dp_def_rms_norm = {
    OPERATOR(10, "rms_norm", plain_args),
    .doc = "x/√(mean(x²) + eps)·weight, over the last axis.",
    .dtypes = dp_float_dtypes,
    .infer = plain_infer,
    .reference = plain_reference,
};

enum { X, RESIDUAL, WEIGHT, EPS, OUT, SUM };

static const dp_arg_def added_args[] = {
    [X] = INPUT("x", "[..., N]"),
    [RESIDUAL] = INPUT("residual", "as x"),
    [WEIGHT] = OPTIONAL_INPUT("weight", "[N]"),
    [EPS] = FLOAT_OPTION("eps", 1e-6, "not negative"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X) | BIT(RESIDUAL)),
    [SUM] = OUTPUT("sum", "as x", .may_alias = BIT(X) | BIT(RESIDUAL)),
};

static norm added_norm(const dp_value *args)
{
    return (norm){args[X].as.tensor, args[RESIDUAL].as.tensor, args[WEIGHT].as.tensor,
                  args[EPS].as.real, args[OUT].as.tensor,      args[SUM].as.tensor};
}

static dp_status added_infer(const dp_value *args, dp_tensor *outputs)
{
    const norm of = added_norm(args);
    outputs[OUT] = outputs[SUM] = dp_shaped_like(of.x, of.x->dtype);
    return check(of);
}

static dp_status added_reference(const dp_call *call)
{
    return normalise(added_norm(call->args));
}

static dp_status added_compose(const dp_call *call)
{
    const norm of = added_norm(call->args);
    dp_composer steps = {.call = call};
    const dp_value x = dp_compose_widen(&steps, of.x);
    const dp_value residual = dp_compose_widen(&steps, of.residual);
    const dp_value weight = dp_compose_widen(&steps, of.weight);
    /* Widened copies are ours to overwrite; f32 results go straight to their places. */
    const bool widened = of.x->dtype != DP_F32;
    const dp_value sum = widened ? x : call->args[SUM];
    const dp_value out = widened ? residual : call->args[OUT];
    COMPOSE(&steps, DP_OP_ADD, x, residual, sum);
    COMPOSE(&steps, DP_OP_RMS_NORM, sum, weight, call->args[EPS], out);
    dp_compose_narrow(&steps, sum, of.sum);
    dp_compose_narrow(&steps, out, of.out);
    return steps.status;
}

const dp_op_def dp_def_add_rms_norm = {
    OPERATOR(11, "add_rms_norm", added_args),
    .doc = "sum = x + residual, and out is `rms_norm` of that sum before it is rounded.",
    .dtypes = dp_float_dtypes,
    .infer = added_infer,
    .reference = added_reference,
    .compose = added_compose,
};
