/* The reductions and searches that are no primitives. They have the arguments of sum, or argmax. */
#include "views.h"

/* The same values in the opposite order, exactly. Doing it twice gives them back. */
static dp_value mirrored(dp_composer *steps, dp_value x)
{
    const dp_dtype dtype = dp_of(x).dtype;
    if (dtype == DP_BOOL)
        return DO(LOGICAL_NOT, x);
    return dp_dtype_is_float(dtype) ? DO(NEG, x)
                                    : DO(SUBTRACT, dp_int(dtype == DP_U8 ? UINT8_MAX : -1), x);
}

/* Folds the second half of each reduced axis onto the first, until one element is left. */
static dp_value product(dp_composer *steps, dp_value x, dp_value axes)
{
    const dp_tensor shape = dp_of(x);
    x = DO(CAST, x, dp_dtype_value(dp_dtype_is_float(shape.dtype) ? shape.dtype : DP_I64));
    for (uint32_t i = 0; i < (dp_given(axes) ? axes.count : (uint32_t)shape.rank); i++) {
        const int32_t axis =
            dp_given(axes) ? dp_axis_index(axes.as.integers[i], &shape) : (int32_t)i;
        const dp_composer_mark mark = dp_compose_mark(steps);
        for (int64_t length = shape.shape[axis]; length > 1; length -= length / 2) {
            const dp_value front = dp_slice(steps, x, axis, 0, length / 2);
            DO(MULTIPLY, front, dp_slice(steps, x, axis, length - length / 2, length / 2), front);
            steps->used = mark;
        }
        x = dp_slice(steps, x, axis, 0, 1);
    }
    return x;
}

static dp_value log_sum_exp(dp_composer *steps, dp_value x, dp_value axes, bool empty)
{
    dp_value shift = dp_int(0);
    if (!empty) {
        const dp_value largest = DO(MAX, x, axes, KEEPDIMS);
        shift = DO(WHERE, DO(ISFINITE, largest), largest, shift);
    }
    return DO(ADD, DO(LOG, DO(SUM, DO(EXP, DO(SUBTRACT, x, shift)), axes, KEEPDIMS)), shift);
}

static dp_value reduced(dp_composer *steps, dp_value x, dp_value axes, int64_t terms)
{
    switch (steps->call->op) {
    case DP_OP_MEAN:
        return DO(DIVIDE, DO(SUM, x, axes), dp_int(terms));
    case DP_OP_PROD:
        return terms ? product(steps, x, axes) : dp_compose_full(steps, dp_int(1), DP_I64, 0, NULL);
    case DP_OP_MIN:
        return mirrored(steps, DO(MAX, mirrored(steps, x), axes));
    case DP_OP_ANY:
        return DO(LESS, dp_int(0), DO(SUM, dp_compose_as(steps, x, DP_BOOL), axes));
    case DP_OP_ALL:
        return DO(EQUAL, dp_int(terms), DO(SUM, dp_compose_as(steps, x, DP_BOOL), axes));
    default:
        return log_sum_exp(steps, x, axes, terms == 0);
    }
}

dp_status dp_compose_reduction(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t terms = dp_tensor_count(dp_call_tensor(call, DP_SUM_X)) /
                          dp_tensor_count(dp_call_tensor(call, DP_SUM_OUT));
    return dp_compose_store(
        steps, reduced(steps, dp_compose_input(steps, DP_SUM_X), call->args[DP_SUM_AXES], terms),
        DP_SUM_OUT);
}

dp_status dp_compose_search(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value axis = call->args[DP_ARGMAX_AXIS];
    const dp_tensor *given = dp_call_tensor(call, DP_ARGMAX_X);
    const int64_t length = dp_given(axis) ? given->shape[dp_axis_index(axis.as.integer, given)]
                                          : dp_tensor_count(given);
    dp_value x = dp_compose_input(steps, DP_ARGMAX_X);
    x = dp_given(axis) ? dp_move_axis(steps, x, (int32_t)axis.as.integer, -1)
                       : dp_reshape(steps, x, SHAPE(length));
    const dp_value best =
        call->op == DP_OP_ARGMAX ? DO(MAX, x, AXES(-1), KEEPDIMS) : DO(MIN, x, AXES(-1), KEEPDIMS);
    const dp_value places = dp_compose_count(steps, length);
    const dp_value nans = DO(WHERE, DO(EQUAL, x, x), dp_int(length), places);
    return dp_compose_store(steps, DO(MIN, DO(WHERE, DO(EQUAL, x, best), places, nans), AXES(-1)),
                            DP_ARGMAX_OUT);
}

dp_status dp_compose_topk(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const dp_tensor *x = args[DP_TOPK_X].as.tensor;
    const int32_t axis = (int32_t)args[DP_TOPK_AXIS].as.integer;
    const int64_t k = args[DP_TOPK_K].as.integer;
    const dp_value sorted = dp_compose_empty(steps, x->dtype, x->rank, x->shape);
    const dp_value order =
        DO_FOR(SORT, INDICES, args[DP_TOPK_X], args[DP_TOPK_AXIS], args[DP_TOPK_LARGEST], sorted);
    dp_compose_store(steps, dp_slice(steps, order, axis, 0, k), DP_TOPK_INDICES);
    return dp_compose_store(steps, dp_slice(steps, sorted, axis, 0, k), DP_TOPK_OUT);
}
