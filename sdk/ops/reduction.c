#include "reduction.h"

#include <inttypes.h>

uint32_t dp_reduced_axes(const dp_value *args)
{
    const dp_tensor *x = args[REDUCE_X].as.tensor;
    const dp_value *axes = &args[REDUCE_AXES];
    uint32_t reduced = 0;
    if (axes->kind == DP_VALUE_NONE)
        return BIT(x->rank) - 1;
    for (uint32_t i = 0; i < axes->count; i++)
        reduced |= BIT(dp_axis_index(axes->as.integers[i], x));
    return reduced;
}

static bool expect_axes(const dp_value *axes, const dp_tensor *x)
{
    uint32_t seen = 0;
    for (uint32_t i = 0; axes->kind != DP_VALUE_NONE && i < axes->count; i++) {
        if (!dp_expect_axis(axes->as.integers[i], x))
            return false;
        const int32_t axis = dp_axis_index(axes->as.integers[i], x);
        if (seen & BIT(axis))
            return dp_refuse("axes names axis %" PRId32 " twice", axis);
        seen |= BIT(axis);
    }
    return true;
}

void dp_reduced_shape(const dp_tensor *x, uint32_t reduced, bool keep, dp_tensor *out)
{
    out->rank = 0;
    for (int32_t axis = 0; axis < x->rank; axis++)
        if (keep || !(reduced & BIT(axis)))
            out->shape[out->rank++] = reduced & BIT(axis) ? 1 : x->shape[axis];
}

dp_status dp_reduction_infer(const dp_value *args, dp_dtype dtype, dp_tensor *outputs)
{
    const dp_tensor *x = args[REDUCE_X].as.tensor;
    if (!expect_axes(&args[REDUCE_AXES], x))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[REDUCE_OUT] = (dp_tensor){.dtype = dtype};
    dp_reduced_shape(x, dp_reduced_axes(args), args[REDUCE_KEEPDIMS].as.integer,
                     &outputs[REDUCE_OUT]);
    return DP_OK;
}

bool dp_expect_terms(const dp_tensor *x, uint32_t reduced, const char *what)
{
    return dp_view_terms(x, reduced).length > 0 ||
           dp_refuse("x has shape %s, and an empty axis has no %s",
                     dp_shape_format(x->rank, x->shape).text, what);
}

dp_terms dp_view_terms(const dp_tensor *x, uint32_t reduced)
{
    dp_terms terms = {*x, 1};
    int32_t moved = 0;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        if (reduced & BIT(axis)) {
            terms.x = dp_view_axis_last(&terms.x, axis - moved++);
            terms.length *= x->shape[axis];
        }
    }
    return terms;
}

/* The sign of element `one` minus element `other`, where NaN is above every number. */
static int compare_elements(const dp_tensor *x, int64_t one, int64_t other)
{
    if (!dp_dtype_is_float(x->dtype)) {
        const int64_t left = dp_get_int(x, one);
        const int64_t right = dp_get_int(x, other);
        return (left > right) - (left < right);
    }
    const double left = dp_get(x, one);
    const double right = dp_get(x, other);
    if (isnan(left) || isnan(right))
        return !isnan(right) - !isnan(left);
    return (left > right) - (left < right);
}

int64_t dp_find_extreme(const dp_terms *terms, int64_t row, int sign)
{
    const int64_t first = row * terms->length;
    int64_t best = 0;
    double extreme = 0;
    for (int64_t i = 0; i < terms->length; i++) {
        const double value = sign * dp_get(&terms->x, first + i);
        if (isnan(value))
            return i;
        /* Different i64 may be the same double. */
        if (i == 0 || value > extreme ||
            (value == extreme && compare_elements(&terms->x, first + i, first + best) == sign)) {
            extreme = value;
            best = i;
        }
    }
    return best;
}
