/* The operators that make and join tensors. */
#include "views.h"

/* The primitive `full` is needed only in the dtypes that numbers come in. */
dp_status dp_compose_fill(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_dtype dtype = dp_call_tensor(call, DP_FULL_OUT)->dtype;
    const dp_value one =
        dp_compose_full(steps, call->args[DP_FULL_VALUE],
                        dp_dtype_is_float(dtype) ? dp_widened(dtype) : DP_I64, 0, NULL);
    return dp_compose_store(steps, dp_compose_as(steps, one, dtype), DP_FULL_OUT);
}

dp_status dp_compose_arange(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor *out = dp_call_tensor(call, DP_ARANGE_OUT);
    const bool real = dp_dtype_is_float(out->dtype);
    const double start = call->args[DP_ARANGE_START].as.real;
    const double step = call->args[DP_ARANGE_STEP].as.real;
    const dp_value ones = dp_compose_full(steps, dp_int(1), DP_I64, 1, out->shape);
    const dp_value places = dp_compose_as(steps, DO(ADD, DO(CUMSUM, ones), dp_int(-1)),
                                          real ? dp_widened(out->dtype) : DP_I64);
    const dp_value distances = DO(MULTIPLY, places, real ? dp_float(step) : dp_int((int64_t)step));
    return dp_compose_store(
        steps, DO(ADD, distances, real ? dp_float(start) : dp_int((int64_t)start)), DP_ARANGE_OUT);
}

/* The number of each element's diagonal in the last two axes of `like`. */
static dp_value diagonals(dp_composer *steps, const dp_tensor *like)
{
    const dp_value rows = dp_insert(steps, dp_compose_count(steps, like->shape[like->rank - 2]), 1);
    return DO(SUBTRACT, dp_compose_count(steps, dp_last_length(like)), rows);
}

dp_status dp_compose_eye(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    return dp_compose_store(
        steps, DO(EQUAL, diagonals(steps, dp_call_tensor(call, DP_EYE_OUT)), call->args[DP_EYE_K]),
        DP_EYE_OUT);
}

/* tril and triu have the same arguments. They gather from x and a column of zeros, since `where`
 * need not keep the bits of a NaN. */
dp_status dp_compose_triangle(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = call->args[DP_TRIL_X];
    const dp_value k = call->args[DP_TRIL_K];
    const dp_value numbers = diagonals(steps, x.as.tensor);
    const dp_value beyond = call->op == DP_OP_TRIL ? DO(LESS, k, numbers) : DO(LESS, numbers, k);
    dp_tensor column = dp_of(x);
    const int64_t width = dp_last_length(&column);
    column.shape[column.rank - 1] = 1;
    const dp_value zeros =
        dp_compose_full(steps, dp_int(0), column.dtype, column.rank, column.shape);
    const dp_value sources = DO(WHERE, beyond, dp_int(width), dp_compose_count(steps, width));
    const dp_value out = DO(TAKE_ALONG_AXIS, dp_compose_join(steps, x, zeros),
                            dp_expand(steps, sources, column.rank, x.as.tensor->shape));
    return dp_compose_store(steps, out, DP_TRIL_OUT);
}

dp_status dp_compose_concat(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value out = call->args[DP_CONCAT_OUT];
    const int32_t axis = dp_axis_index(call->args[DP_CONCAT_AXIS].as.integer, out.as.tensor);
    int64_t first = 0;
    for (uint32_t part = DP_CONCAT_X; part <= DP_CONCAT_X7; part++) {
        const int64_t length = dp_of(call->args[part]).shape[axis];
        if (length > 0)
            DO(COPY, call->args[part], dp_slice(steps, out, axis, first, length));
        first += length;
    }
    return steps->status;
}
