/* dropout and adamw. */
#include "composer.h"

dp_status dp_compose_dropout(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor *x = dp_call_tensor(call, DP_DROPOUT_X);
    const dp_value p = call->args[DP_DROPOUT_P];
    const dp_value draws = DO(UNIFORM, dp_ints(x->shape, (uint32_t)x->rank), dp_dtype_value(DP_F32),
                              call->args[DP_DROPOUT_SEED], call->args[DP_DROPOUT_OFFSET]);
    const dp_value kept = DO(GREATER_EQUAL, draws, p);
    const dp_value scaled =
        DO(MULTIPLY, dp_compose_input(steps, DP_DROPOUT_X), dp_float((float)(1 / (1 - p.as.real))));
    dp_compose_store(steps, kept, DP_DROPOUT_MASK);
    return dp_compose_store(steps, DO(WHERE, kept, scaled, dp_int(0)), DP_DROPOUT_OUT);
}

static dp_value moving_average(dp_composer *steps, uint32_t old, dp_value fresh, double beta)
{
    return DO(ADD, DO(MULTIPLY, dp_compose_input(steps, old), dp_float(beta)),
              DO(MULTIPLY, fresh, dp_float(1 - beta)));
}

dp_status dp_compose_adamw(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const double step = fmax((double)args[DP_ADAMW_STEP].as.integer, 1);
    const double rate = args[DP_ADAMW_LR].as.real;
    const double beta1 = args[DP_ADAMW_BETA1].as.real;
    const double beta2 = args[DP_ADAMW_BETA2].as.real;
    const dp_value grad = dp_compose_input(steps, DP_ADAMW_GRAD);
    const dp_value m = moving_average(steps, DP_ADAMW_EXP_AVG, grad, beta1);
    const dp_value v = moving_average(steps, DP_ADAMW_EXP_AVG_SQ, DO(MULTIPLY, grad, grad), beta2);
    const dp_value spread =
        DO(ADD, DO(SQRT, DO(DIVIDE, v, dp_float(1 - pow(beta2, step)))), args[DP_ADAMW_EPS]);
    const dp_value change =
        DO(MULTIPLY, DO(DIVIDE, m, spread), dp_float(-rate / (1 - pow(beta1, step))));
    const dp_value decayed = DO(MULTIPLY, dp_compose_input(steps, DP_ADAMW_PARAM),
                                dp_float(1 - rate * args[DP_ADAMW_WEIGHT_DECAY].as.real));
    dp_compose_store(steps, DO(ADD, decayed, change), DP_ADAMW_PARAM);
    dp_compose_store(steps, m, DP_ADAMW_EXP_AVG);
    return dp_compose_store(steps, v, DP_ADAMW_EXP_AVG_SQ);
}
