/* The norms and their gradients, on a matrix with a row for each group that is normalised. */
#include "views.h"

static dp_value rows_of(dp_composer *steps, uint32_t index, int64_t axis)
{
    const dp_tensor *x = dp_call_tensor(steps->call, index);
    const int32_t first = dp_axis_index(axis, x);
    return dp_reshape(steps, dp_compose_input(steps, index),
                      SHAPE(dp_count_axes(x, 0, first), dp_count_axes(x, first, x->rank)));
}

static dp_value flat_input(dp_composer *steps, uint32_t index)
{
    const dp_tensor tensor = dp_of(steps->call->args[index]);
    return dp_reshape(steps, dp_compose_input(steps, index), SHAPE(dp_tensor_count(&tensor)));
}

static dp_value weighted(dp_composer *steps, dp_value rows, uint32_t weight)
{
    return dp_given(steps->call->args[weight]) ? DO(MULTIPLY, rows, flat_input(steps, weight))
                                               : rows;
}

static dp_value row_means(dp_composer *steps, dp_value rows)
{
    return DO(MEAN, rows, AXES(1), KEEPDIMS);
}

static dp_value spread_of(dp_composer *steps, dp_value mean_square, uint32_t eps)
{
    return DO(SQRT, DO(ADD, mean_square, steps->call->args[eps]));
}

dp_status dp_compose_layer_norm(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = rows_of(steps, DP_LAYER_NORM_X, call->args[DP_LAYER_NORM_AXIS].as.integer);
    const dp_value mean = row_means(steps, x);
    const dp_value centred = DO(SUBTRACT, x, mean);
    const dp_value variance = row_means(steps, DO(MULTIPLY, centred, centred));
    dp_value out =
        weighted(steps, DO(DIVIDE, centred, spread_of(steps, variance, DP_LAYER_NORM_EPS)),
                 DP_LAYER_NORM_WEIGHT);
    if (dp_given(call->args[DP_LAYER_NORM_BIAS]))
        out = DO(ADD, out, flat_input(steps, DP_LAYER_NORM_BIAS));
    dp_compose_store(steps, mean, DP_LAYER_NORM_MEAN);
    dp_compose_store(steps, variance, DP_LAYER_NORM_VARIANCE);
    return dp_compose_store(steps, out, DP_LAYER_NORM_OUT);
}

dp_status dp_compose_rms_norm(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = rows_of(steps, DP_RMS_NORM_X, -1);
    const dp_value spread = spread_of(steps, row_means(steps, DO(MULTIPLY, x, x)), DP_RMS_NORM_EPS);
    return dp_compose_store(steps, weighted(steps, DO(DIVIDE, x, spread), DP_RMS_NORM_WEIGHT),
                            DP_RMS_NORM_OUT);
}

dp_status dp_compose_add_rms_norm(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = dp_compose_input(steps, DP_ADD_RMS_NORM_X);
    const dp_value sum = DO(ADD, x, dp_compose_input(steps, DP_ADD_RMS_NORM_RESIDUAL));
    const dp_value out = DO(RMS_NORM, sum, dp_compose_input(steps, DP_ADD_RMS_NORM_WEIGHT),
                            call->args[DP_ADD_RMS_NORM_EPS]);
    dp_compose_store(steps, sum, DP_ADD_RMS_NORM_SUM);
    return dp_compose_store(steps, out, DP_ADD_RMS_NORM_OUT);
}

/* The gradient without its part along the normalised row. */
static dp_value across(dp_composer *steps, dp_value gradient, dp_value normal)
{
    return DO(SUBTRACT, gradient,
              DO(MULTIPLY, normal, row_means(steps, DO(MULTIPLY, gradient, normal))));
}

dp_status dp_compose_layer_norm_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t axis = call->args[DP_LAYER_NORM_BWD_AXIS].as.integer;
    const dp_value dout = rows_of(steps, DP_LAYER_NORM_BWD_DOUT, axis);
    const dp_value mean = dp_insert(steps, flat_input(steps, DP_LAYER_NORM_BWD_MEAN), 1);
    const dp_value variance = dp_insert(steps, flat_input(steps, DP_LAYER_NORM_BWD_VARIANCE), 1);
    const dp_value spread = spread_of(steps, variance, DP_LAYER_NORM_BWD_EPS);
    const dp_value normal =
        DO(DIVIDE, DO(SUBTRACT, rows_of(steps, DP_LAYER_NORM_BWD_X, axis), mean), spread);
    const dp_value gradient = weighted(steps, dout, DP_LAYER_NORM_BWD_WEIGHT);
    const dp_value dx = DO(
        DIVIDE, DO(SUBTRACT, across(steps, gradient, normal), row_means(steps, gradient)), spread);
    if (dp_given(call->args[DP_LAYER_NORM_BWD_DWEIGHT]))
        dp_compose_store(steps, DO(SUM, DO(MULTIPLY, dout, normal), AXES(0)),
                         DP_LAYER_NORM_BWD_DWEIGHT);
    if (dp_given(call->args[DP_LAYER_NORM_BWD_DBIAS]))
        dp_compose_store(steps, DO(SUM, dout, AXES(0)), DP_LAYER_NORM_BWD_DBIAS);
    return dp_compose_store(steps, dx, DP_LAYER_NORM_BWD_DX);
}

dp_status dp_compose_rms_norm_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value dout = rows_of(steps, DP_RMS_NORM_BWD_DOUT, -1);
    const dp_value x = rows_of(steps, DP_RMS_NORM_BWD_X, -1);
    const dp_value spread =
        spread_of(steps, row_means(steps, DO(MULTIPLY, x, x)), DP_RMS_NORM_BWD_EPS);
    const dp_value normal = DO(DIVIDE, x, spread);
    const dp_value dx =
        DO(DIVIDE, across(steps, weighted(steps, dout, DP_RMS_NORM_BWD_WEIGHT), normal), spread);
    if (dp_given(call->args[DP_RMS_NORM_BWD_DWEIGHT]))
        dp_compose_store(steps, DO(SUM, DO(MULTIPLY, dout, normal), AXES(0)),
                         DP_RMS_NORM_BWD_DWEIGHT);
    return dp_compose_store(steps, dx, DP_RMS_NORM_BWD_DX);
}
