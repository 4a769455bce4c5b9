/* Each update is one elementwise_chain, and so one pass on a device that has a kernel for that. */
#include "../chain.h"
#include "composer.h"

#define OPERAND_AT(index) (CHAIN_FIRST_OPERAND + (index))
#define STEP_AT(index) (CHAIN_FIRST_STEP + (index))
#define STEP(OP, ...)                                                                              \
    chain_encode(                                                                                  \
        &(chain_step){.op = DP_OP_##OP, .precision = CHAIN_AS_F32, .inputs = {__VA_ARGS__}})
#define TEST_STEP(OP, ...) chain_encode(&(chain_step){.op = DP_OP_##OP, .inputs = {__VA_ARGS__}})

enum { X = OPERAND_AT(0), Y, Z, FOURTH, FIFTH };

/* The operands are the call's first two and these three. */
static dp_status run_program(const dp_call *call, uint32_t out, const dp_value later[3],
                             const int64_t *program, uint32_t count)
{
    const dp_value args[] = {call->args[0],
                             call->args[1],
                             later[0],
                             later[1],
                             later[2],
                             [CHAIN_ARG_PROGRAM] = dp_ints(program, count),
                             [CHAIN_ARG_ENCODING] = dp_int(CHAIN_ENCODING),
                             [CHAIN_ARG_DTYPE] = dp_dtype_value(dp_call_tensor(call, out)->dtype),
                             [CHAIN_ARG_OUT] = call->args[out]};
    return dp_call_op(call, DP_OP_ELEMENTWISE_CHAIN, args, DP_COUNT_OF(args));
}

static dp_status add_scaled(const dp_call *call, int64_t term)
{
    const int64_t program[] = {STEP(MULTIPLY, Y, FOURTH), term, STEP(ADD, X, STEP_AT(1))};
    const dp_value later[3] = {call->args[DP_ADDCMUL_Z], call->args[DP_ADDCMUL_ALPHA]};
    return run_program(call, DP_ADDCMUL_OUT, later, program, DP_COUNT_OF(program));
}

dp_status dp_compose_addcmul(const dp_call *call)
{
    return add_scaled(call, STEP(MULTIPLY, STEP_AT(0), Z));
}

dp_status dp_compose_addcdiv(const dp_call *call)
{
    return add_scaled(call, STEP(DIVIDE, STEP_AT(0), Z));
}

static dp_status lerp_by_number(const dp_call *call, double weight)
{
    const bool near = fabs(weight) < 0.5;
    const int64_t program[] = {STEP(SUBTRACT, Y, X), STEP(MULTIPLY, STEP_AT(0), Z),
                               STEP(ADD, near ? X : Y, STEP_AT(1))};
    const dp_value later[3] = {dp_float(near ? weight : weight - 1)};
    return run_program(call, DP_LERP_OUT, later, program, DP_COUNT_OF(program));
}

dp_status dp_compose_lerp(const dp_call *call)
{
    enum { SIZE = STEP_AT(0), NEAR, BEYOND, FACTOR, BASE, SPAN, TERM };
    const dp_value weight = call->args[DP_LERP_WEIGHT];
    if (weight.kind == DP_VALUE_FLOAT)
        return lerp_by_number(call, weight.as.real);
    const int64_t program[] = {STEP(ABS, Z),
                               TEST_STEP(LESS, SIZE, FOURTH),
                               STEP(SUBTRACT, Z, FIFTH),
                               STEP(WHERE, NEAR, Z, BEYOND),
                               STEP(WHERE, NEAR, X, Y),
                               STEP(SUBTRACT, Y, X),
                               STEP(MULTIPLY, SPAN, FACTOR),
                               STEP(ADD, BASE, TERM)};
    const dp_value later[3] = {weight, dp_float(0.5), dp_float(1)};
    return run_program(call, DP_LERP_OUT, later, program, DP_COUNT_OF(program));
}
