/* softmax and what is made of it: its logarithm, cross entropy, and their gradients. */
#include "views.h"

/* softmax and log_softmax have the same arguments. */
dp_status dp_compose_softmax(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value axes = AXES(call->args[DP_SOFTMAX_AXIS].as.integer);
    const dp_value x = dp_compose_input(steps, DP_SOFTMAX_X);
    const dp_value shifted = DO(SUBTRACT, x, DO(MAX, x, axes, KEEPDIMS));
    const dp_value weights = DO(EXP, shifted);
    const dp_value total = DO(SUM, weights, axes, KEEPDIMS);
    const dp_value out = call->op == DP_OP_SOFTMAX ? DO(DIVIDE, weights, total)
                                                   : DO(SUBTRACT, shifted, DO(LOG, total));
    return dp_compose_store(steps, out, DP_SOFTMAX_OUT);
}

/* So have their gradients. */
dp_status dp_compose_softmax_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value axes = AXES(call->args[DP_SOFTMAX_BWD_AXIS].as.integer);
    const dp_value dout = dp_compose_input(steps, DP_SOFTMAX_BWD_DOUT);
    const dp_value out = dp_compose_input(steps, DP_SOFTMAX_BWD_OUT);
    const dp_value dx =
        call->op == DP_OP_SOFTMAX_BWD
            ? DO(MULTIPLY, out,
                 DO(SUBTRACT, dout, DO(SUM, DO(MULTIPLY, dout, out), axes, KEEPDIMS)))
            : DO(SUBTRACT, dout, DO(MULTIPLY, DO(EXP, out), DO(SUM, dout, axes, KEEPDIMS)));
    return dp_compose_store(steps, dx, DP_SOFTMAX_BWD_DX);
}

/* Each is [N, 1], but for the classes' weights. */
typedef struct labels {
    dp_value counted;
    dp_value targets; /* 0 in a row that is ignored */
    dp_value weights, target_weights;
    double smoothing;
    int64_t classes, reduction;
} labels;

/* weight, ignore_index, label_smoothing and reduction are the arguments from `weight` on. */
static labels read_labels(dp_composer *steps, uint32_t x, uint32_t target, uint32_t weight)
{
    const dp_value *args = steps->call->args;
    const dp_value given = dp_insert(steps, dp_compose_as(steps, args[target], DP_I64), 1);
    labels of = {.counted = DO(NOT_EQUAL, given, args[weight + 1]),
                 .smoothing = args[weight + 2].as.real,
                 .classes = args[x].as.tensor->shape[1],
                 .reduction = args[weight + 3].as.integer};
    of.targets = DO(WHERE, of.counted, given, dp_int(0));
    dp_compose_fault_if(steps, DO(LESS, of.targets, dp_int(0)));
    of.weights = dp_given(args[weight])
                     ? dp_compose_input(steps, weight)
                     : dp_compose_full(steps, dp_int(1), DP_F32, SHAPE(of.classes));
    of.target_weights = DO(WHERE, of.counted, DO(INDEX_SELECT, of.weights, of.targets), dp_int(0));
    return of;
}

static dp_value target_shares(dp_composer *steps, const labels *of)
{
    return DO(MULTIPLY, of->target_weights, dp_float(1 - of->smoothing));
}

static dp_value smoothing_shares(dp_composer *steps, const labels *of)
{
    return DO(MULTIPLY, of->weights, dp_float(of->smoothing / (double)of->classes));
}

static dp_value averaged(dp_composer *steps, const labels *of, dp_value total)
{
    return of->reduction == DP_REDUCTION_MEAN ? DO(DIVIDE, total, DO(SUM, of->target_weights))
                                              : total;
}

dp_status dp_compose_cross_entropy(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const labels of =
        read_labels(steps, DP_CROSS_ENTROPY_X, DP_CROSS_ENTROPY_TARGET, DP_CROSS_ENTROPY_WEIGHT);
    const dp_value x = dp_compose_input(steps, DP_CROSS_ENTROPY_X);
    const dp_value logs = DO(LOG_SOFTMAX, x);
    dp_value terms = DO(MULTIPLY, DO(TAKE_ALONG_AXIS, logs, of.targets), target_shares(steps, &of));
    if (of.smoothing > 0)
        terms = DO(ADD, terms,
                   DO(SUM, DO(MULTIPLY, logs, smoothing_shares(steps, &of)), AXES(1), KEEPDIMS));
    const dp_value losses = DO(WHERE, of.counted, DO(NEG, terms), dp_int(0));
    if (dp_given(call->args[DP_CROSS_ENTROPY_LSE]))
        dp_compose_store(steps, DO(SUBTRACT, DO(MAX, x, AXES(1)), DO(MAX, logs, AXES(1))),
                         DP_CROSS_ENTROPY_LSE);
    return dp_compose_store(
        steps, of.reduction == DP_REDUCTION_NONE ? losses : averaged(steps, &of, DO(SUM, losses)),
        DP_CROSS_ENTROPY_OUT);
}

dp_status dp_compose_cross_entropy_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const labels of = read_labels(steps, DP_CROSS_ENTROPY_BWD_X, DP_CROSS_ENTROPY_BWD_TARGET,
                                  DP_CROSS_ENTROPY_BWD_WEIGHT);
    const dp_value is_target = DO(EQUAL, dp_compose_count(steps, of.classes), of.targets);
    dp_value wanted = DO(WHERE, is_target, target_shares(steps, &of), dp_int(0));
    if (of.smoothing > 0)
        wanted = DO(ADD, wanted, smoothing_shares(steps, &of));
    const dp_value lse = dp_insert(steps, call->args[DP_CROSS_ENTROPY_BWD_LSE], 1);
    const dp_value chances =
        DO(EXP, DO(SUBTRACT, dp_compose_input(steps, DP_CROSS_ENTROPY_BWD_X), lse));
    const dp_value predicted = DO(MULTIPLY, chances, DO(SUM, wanted, AXES(1), KEEPDIMS));
    const dp_value scale = averaged(
        steps, &of, dp_insert(steps, dp_compose_input(steps, DP_CROSS_ENTROPY_BWD_DOUT), -1));
    const dp_value dx = DO(MULTIPLY, DO(SUBTRACT, predicted, wanted), scale);
    return dp_compose_store(steps, DO(WHERE, of.counted, dx, dp_int(0)), DP_CROSS_ENTROPY_BWD_DX);
}
