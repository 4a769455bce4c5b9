/* A chain as the calls of its steps, in f32. */
#include "../chain.h"
#include "composer.h"

static dp_value run_step(dp_composer *steps, const chain_step *step, const dp_value *values)
{
    dp_value inputs[CHAIN_INPUTS], args[CHAIN_INPUTS + 1];
    for (uint32_t i = 0; i < step->input_count; i++)
        inputs[i] = values[step->inputs[i]];
    const dp_op_def *def = dp_chain_step_call(step, inputs, args);
    const dp_value result =
        dp_compose_step(steps, step->op, DP_OP_OUTPUT_FIRST, args, def->arg_count);
    const dp_dtype dtype = chain_result_dtype(step);
    return dp_compose_as(steps, dp_compose_as(steps, result, dtype), dp_widened(dtype));
}

dp_status dp_compose_elementwise_chain(const dp_call *call)
{
    static const int64_t last_axes[DP_MAX_RANK] = {-1, -2, -3, -4, -5, -6, -7, -8};
    dp_composer *steps = COMPOSER(call);
    dp_value values[CHAIN_VALUES];
    chain_program program;
    chain_decode(call->args, &program);
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++)
        values[CHAIN_FIRST_OPERAND + i] =
            call->args[i].kind == DP_VALUE_FLOAT
                ? dp_compose_full(steps, call->args[i], DP_F32, 0, NULL)
                : dp_compose_input(steps, i);
    dp_value result = dp_none();
    for (uint32_t i = 0; i < program.count; i++)
        result = values[CHAIN_FIRST_STEP + i] = run_step(steps, &program.steps[i], values);
    if (program.reduction)
        result = dp_compose_step(steps, program.reduction, DP_OP_OUTPUT_FIRST,
                                 DP_VALUES(result, dp_ints(last_axes, (uint32_t)program.axes)));
    return dp_compose_store(steps, result, CHAIN_ARG_OUT);
}
