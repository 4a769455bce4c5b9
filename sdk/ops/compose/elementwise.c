/* The elementwise operators that are no primitives. Their output is their last argument. */
#include "views.h"

#define NUMBER(value) dp_float(value)
#define ONE dp_int(1)
#define ZERO dp_int(0)

static bool is_real(dp_value x)
{
    return dp_dtype_is_float(dp_of(x).dtype);
}

static dp_value is_negative(dp_composer *steps, dp_value x)
{
    return DO(LESS, x, ZERO);
}

/* Adding the power of two from which on all floats are whole rounds away the fraction. */
static dp_value round_to_even(dp_composer *steps, dp_value x)
{
    const dp_value whole = NUMBER(dp_of(x).dtype == DP_F64 ? 0x1p52 : 0x1p23);
    const dp_value size = DO(ABS, x);
    const dp_value rounded = DO(SUBTRACT, DO(ADD, size, whole), whole);
    const dp_value changes = DO(LOGICAL_AND, DO(LESS, ZERO, size), DO(LESS, size, whole));
    return DO(WHERE, changes, DO(WHERE, is_negative(steps, x), DO(NEG, rounded), rounded), x);
}

static dp_value rounding(dp_composer *steps, dp_op op, dp_value x)
{
    if (op == DP_OP_CEIL)
        return DO(NEG, DO(FLOOR, DO(NEG, x)));
    if (op == DP_OP_TRUNC)
        return DO(WHERE, is_negative(steps, x), DO(CEIL, x), DO(FLOOR, x));
    if (op == DP_OP_ROUND)
        return round_to_even(steps, x);
    const dp_value nearest = DO(ROUND, x);
    return DO(WHERE, DO(LESS, x, nearest), DO(SUBTRACT, nearest, ONE), nearest);
}

/* Kahan's way to expm1 and log1p. `result` is the function of `seen`, which is x after a rounding
 * near 1; both functions are nearly x itself there, so the ratio corrects it. */
static dp_value corrected(dp_composer *steps, dp_value x, dp_value result, dp_value seen)
{
    const dp_value near =
        DO(WHERE, DO(EQUAL, seen, ZERO), x, DO(MULTIPLY, result, DO(DIVIDE, x, seen)));
    return DO(WHERE, DO(LESS, DO(ABS, x), ONE), near, result);
}

static dp_value unary(dp_composer *steps, dp_op op, dp_value x)
{
    const dp_dtype dtype = dp_of(x).dtype;
    dp_value part;
    switch (op) {
    case DP_OP_NEG:
        return DO(MULTIPLY, x, dp_int(dtype == DP_U8 ? UINT8_MAX : -1));
    case DP_OP_ABS: /* the sum turns -0 into +0 */
        return DO(ADD, DO(WHERE, is_negative(steps, x), DO(NEG, x), x), ZERO);
    case DP_OP_SIGN:
        part = DO(SUBTRACT, dp_compose_as(steps, DO(LESS, ZERO, x), dtype),
                  dp_compose_as(steps, is_negative(steps, x), dtype));
        return DO(WHERE, DO(EQUAL, x, x), part, x);
    case DP_OP_ISNAN:
        return DO(NOT_EQUAL, x, x);
    case DP_OP_ISFINITE:
        return DO(EQUAL, DO(MULTIPLY, x, ZERO), ZERO);
    case DP_OP_ISINF:
        return DO(LOGICAL_XOR, DO(ISFINITE, x), DO(EQUAL, x, x));
    case DP_OP_LOGICAL_NOT:
        return DO(EQUAL, x, ZERO);
    case DP_OP_RSQRT:
        return DO(RECIPROCAL, DO(SQRT, x));
    case DP_OP_RECIPROCAL:
        return DO(DIVIDE, ONE, x);
    case DP_OP_EXPM1:
        part = DO(EXP, x);
        return corrected(steps, x, DO(SUBTRACT, part, ONE), DO(LOG, part));
    case DP_OP_LOG1P:
        part = DO(ADD, x, ONE);
        return corrected(steps, x, DO(LOG, part), DO(SUBTRACT, part, ONE));
    case DP_OP_TAN:
        return DO(DIVIDE, DO(SIN, x), DO(COS, x));
    case DP_OP_ASIN:
        return DO(ATAN,
                  DO(DIVIDE, x, DO(SQRT, DO(MULTIPLY, DO(SUBTRACT, ONE, x), DO(ADD, ONE, x)))));
    case DP_OP_ACOS:
        part = DO(SQRT, DO(DIVIDE, DO(SUBTRACT, ONE, x), DO(ADD, ONE, x)));
        return DO(MULTIPLY, DO(ATAN, part), dp_int(2));
    case DP_OP_TANH: /* beyond 20 it is 1, in f64 too */
        part = DO(EXPM1, DO(MULTIPLY, DO(MINIMUM, x, dp_int(20)), dp_int(2)));
        return DO(DIVIDE, part, DO(ADD, part, dp_int(2)));
    case DP_OP_FLOOR:
    case DP_OP_CEIL:
    case DP_OP_ROUND:
    case DP_OP_TRUNC:
        return is_real(x) ? rounding(steps, op, x) : x;
    default:
        return dp_compose_decline(steps, "it has no formula");
    }
}

/* With `tanh`, Φ(x) is the sigmoid of x·(LINEAR + CUBIC·x²). */
#define LINEAR 1.5957691216057307
#define CUBIC (0.044715 * LINEAR)

static dp_value gelu_exponent(dp_composer *steps, dp_value x)
{
    return DO(MULTIPLY, x,
              DO(ADD, DO(MULTIPLY, DO(MULTIPLY, x, x), NUMBER(CUBIC)), NUMBER(LINEAR)));
}

static dp_value normal_share(dp_composer *steps, dp_value x, dp_value approximate)
{
    if (approximate.as.integer == DP_GELU_TANH)
        return DO(SIGMOID, gelu_exponent(steps, x));
    return DO(MULTIPLY, DO(ADD, DO(ERF, DO(MULTIPLY, x, NUMBER(M_SQRT1_2))), ONE), NUMBER(0.5));
}

/* x·Φ′(x). With `tanh` the small factors come first, so that the powers of x do not overflow. */
static dp_value gelu_bell(dp_composer *steps, dp_value x, dp_value approximate)
{
    if (approximate.as.integer != DP_GELU_TANH) {
        const dp_value density = DO(EXP, DO(MULTIPLY, DO(MULTIPLY, x, x), NUMBER(-0.5)));
        return DO(MULTIPLY, DO(MULTIPLY, x, density), NUMBER(M_2_SQRTPI * M_SQRT1_2 / 2));
    }
    const dp_value exponent = gelu_exponent(steps, x);
    const dp_value bell =
        DO(MULTIPLY, DO(MULTIPLY, DO(SIGMOID, exponent), DO(SIGMOID, DO(NEG, exponent))), x);
    return DO(ADD, DO(MULTIPLY, bell, NUMBER(LINEAR)),
              DO(MULTIPLY, DO(MULTIPLY, DO(MULTIPLY, bell, x), x), NUMBER(3 * CUBIC)));
}

/* In a gradient, x is dout. */
static dp_value activation(dp_composer *steps, dp_op op, dp_value x, dp_value y, dp_value z)
{
    switch (op) {
    case DP_OP_RELU:
        return DO(WHERE, is_negative(steps, x), ZERO, x);
    case DP_OP_SIGMOID:
        return DO(RECIPROCAL, DO(ADD, DO(EXP, DO(NEG, x)), ONE));
    case DP_OP_SILU:
        return DO(MULTIPLY, x, DO(SIGMOID, x));
    case DP_OP_GELU:
        return DO(MULTIPLY, x, normal_share(steps, x, y));
    case DP_OP_RELU_BWD:
        return DO(WHERE, DO(LESS_EQUAL, y, ZERO), ZERO, x);
    case DP_OP_SIGMOID_BWD:
        return DO(MULTIPLY, x, DO(MULTIPLY, y, DO(SUBTRACT, ONE, y)));
    case DP_OP_TANH_BWD:
        return DO(MULTIPLY, x, DO(SUBTRACT, ONE, DO(MULTIPLY, y, y)));
    case DP_OP_SILU_BWD:
        return DO(
            MULTIPLY, x,
            DO(MULTIPLY, DO(SIGMOID, y), DO(ADD, DO(MULTIPLY, y, DO(SIGMOID, DO(NEG, y))), ONE)));
    case DP_OP_GELU_BWD:
        return DO(MULTIPLY, x, DO(ADD, normal_share(steps, y, z), gelu_bell(steps, y, z)));
    default:
        return unary(steps, op, x);
    }
}

/* y where `y_wins` or y is NaN, and else x. */
static dp_value choose(dp_composer *steps, dp_value y_wins, dp_value x, dp_value y)
{
    const dp_value chosen = DO(WHERE, y_wins, y, x);
    return is_real(y) ? DO(WHERE, DO(EQUAL, y, y), chosen, y) : chosen;
}

static dp_value formula(dp_composer *steps, dp_op op, dp_value x, dp_value y, dp_value z)
{
    const bool truths = dp_of(x).dtype == DP_BOOL;
    switch (op) {
    case DP_OP_SUBTRACT:
        return DO(ADD, x, DO(NEG, y));
    case DP_OP_MAXIMUM:
        return choose(steps, DO(LESS, x, y), x, y);
    case DP_OP_MINIMUM:
        return choose(steps, DO(LESS, y, x), x, y);
    case DP_OP_CLIP:
        x = dp_given(y) ? DO(MAXIMUM, x, y) : x;
        return dp_given(z) ? DO(MINIMUM, x, z) : x;
    case DP_OP_NOT_EQUAL:
    case DP_OP_LOGICAL_XOR:
        return DO(LOGICAL_NOT, DO(EQUAL, x, y));
    case DP_OP_LESS_EQUAL:
        return DO(LOGICAL_OR, DO(LESS, x, y), DO(EQUAL, x, y));
    case DP_OP_GREATER:
        return DO(LESS, y, x);
    case DP_OP_GREATER_EQUAL:
        return DO(LESS_EQUAL, y, x);
    case DP_OP_LOGICAL_AND:
        return DO(WHERE, x, y, ZERO);
    case DP_OP_LOGICAL_OR:
        return DO(WHERE, x, ONE, y);
    case DP_OP_BITWISE_OR:
        return truths ? DO(LOGICAL_OR, x, y) : DO(SUBTRACT, DO(ADD, x, y), DO(BITWISE_AND, x, y));
    case DP_OP_BITWISE_XOR:
        return truths ? DO(LOGICAL_XOR, x, y)
                      : DO(SUBTRACT, DO(BITWISE_OR, x, y), DO(BITWISE_AND, x, y));
    default:
        return activation(steps, op, x, y, z);
    }
}

dp_status dp_compose_elementwise(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_op_def *def = dp_compose_definition(call->op);
    const dp_dtype dtype = dp_widened(dp_def_dtype(def, call->args));
    const uint32_t out = def->arg_count - 1;
    dp_value inputs[3] = {0};
    for (uint32_t i = 0; i < out; i++) {
        inputs[i] = dp_compose_input(steps, i);
        if (def->args[i].flags & DP_ARG_SCALAR && dp_given(inputs[i]) && !dp_call_tensor(call, i))
            inputs[i] = dp_compose_full(steps, inputs[i], dtype, 0, NULL);
    }
    return dp_compose_store(steps, formula(steps, call->op, inputs[0], inputs[1], inputs[2]), out);
}
