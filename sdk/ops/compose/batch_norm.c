/* batch_norm and its gradient, on bands of channels. */
#include "views.h"

static int64_t values_per_channel(const dp_tensor *x)
{
    return x->shape[0] * dp_count_axes(x, 2, x->rank);
}

static int64_t channel_band(const dp_tensor *x)
{
    enum { VALUES_PER_ELEMENT = 4 };
    return dp_compose_band(VALUES_PER_ELEMENT * values_per_channel(x));
}

/* Those channels of an argument. A vector lies along axis 1, so that it broadcasts with x. */
static dp_value channels_of(dp_composer *steps, uint32_t index, dp_band band)
{
    const dp_value *args = steps->call->args;
    const bool vector = dp_of(args[index]).rank == 1;
    const dp_value all =
        vector ? dp_along(steps, args[index], 1, dp_of(args[0]).rank) : args[index];
    return dp_slice(steps, all, 1, band.first, band.count);
}

static dp_value input_or(dp_composer *steps, uint32_t index, dp_band band, double absent)
{
    return dp_given(steps->call->args[index])
               ? dp_compose_as(steps, channels_of(steps, index, band), DP_F32)
               : dp_compose_full(steps, dp_float(absent), DP_F32, SHAPE(1));
}

static dp_value input(dp_composer *steps, uint32_t index, dp_band band)
{
    return dp_compose_as(steps, channels_of(steps, index, band), DP_F32);
}

static void output(dp_composer *steps, dp_value value, uint32_t index, dp_band band)
{
    dp_compose_put(steps, value, channels_of(steps, index, band));
}

static dp_value channel_sums(dp_composer *steps, dp_value x)
{
    static const int64_t others[DP_MAX_RANK - 1] = {0, 2, 3, 4, 5, 6, 7};
    return DO(SUM, x, dp_ints(others, (uint32_t)dp_of(x).rank - 1), KEEPDIMS);
}

static dp_value spread_of(dp_composer *steps, dp_value variance, uint32_t eps)
{
    return DO(SQRT, DO(ADD, variance, steps->call->args[eps]));
}

/* The running value `old` after a batch whose own is `batch` times `factor`. */
static void update(dp_composer *steps, dp_value old, dp_value batch, double factor, uint32_t index,
                   dp_band band)
{
    const dp_value *args = steps->call->args;
    const double momentum = args[DP_BATCH_NORM_MOMENTUM].as.real;
    if (dp_given(args[index]) && args[DP_BATCH_NORM_TRAINING].as.integer &&
        dp_tensor_count(args[DP_BATCH_NORM_X].as.tensor) > 0) {
        const dp_value kept = DO(MULTIPLY, old, dp_float(1 - momentum));
        old = DO(ADD, kept, DO(MULTIPLY, batch, dp_float(momentum * factor)));
    }
    output(steps, old, index, band);
}

dp_status dp_compose_batch_norm(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor *whole = call->args[DP_BATCH_NORM_X].as.tensor;
    const double count = (double)values_per_channel(whole);
    const bool training = call->args[DP_BATCH_NORM_TRAINING].as.integer;
    const bool unbiased = call->args[DP_BATCH_NORM_UNBIASED].as.integer && count > 1;
    FOR_EACH_BAND (band, whole->shape[1], channel_band(whole)) {
        const dp_value x = input(steps, DP_BATCH_NORM_X, band);
        const dp_value old_mean = input_or(steps, DP_BATCH_NORM_RUNNING_MEAN, band, 0);
        const dp_value old_variance = input_or(steps, DP_BATCH_NORM_RUNNING_VARIANCE, band, 1);
        const dp_value mean =
            training ? DO(DIVIDE, channel_sums(steps, x), dp_float(count)) : old_mean;
        const dp_value out = DO(SUBTRACT, x, mean);
        const dp_value variance =
            training ? DO(DIVIDE, channel_sums(steps, DO(MULTIPLY, out, out)), dp_float(count))
                     : old_variance;
        const dp_value spread = spread_of(steps, variance, DP_BATCH_NORM_EPS);
        DO(MULTIPLY, out, DO(DIVIDE, input_or(steps, DP_BATCH_NORM_WEIGHT, band, 1), spread), out);
        DO(ADD, out, input_or(steps, DP_BATCH_NORM_BIAS, band, 0), out);
        output(steps, out, DP_BATCH_NORM_OUT, band);
        output(steps, mean, DP_BATCH_NORM_MEAN, band);
        output(steps, variance, DP_BATCH_NORM_VARIANCE, band);
        update(steps, old_mean, mean, 1, DP_BATCH_NORM_NEW_RUNNING_MEAN, band);
        update(steps, old_variance, variance, unbiased ? count / (count - 1) : 1,
               DP_BATCH_NORM_NEW_RUNNING_VARIANCE, band);
    }
    return steps->status;
}

dp_status dp_compose_batch_norm_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor *whole = call->args[DP_BATCH_NORM_BWD_X].as.tensor;
    const dp_value count = dp_float((double)values_per_channel(whole));
    FOR_EACH_BAND (band, whole->shape[1], channel_band(whole)) {
        dp_value dout = input(steps, DP_BATCH_NORM_BWD_DOUT, band);
        const dp_value x = input(steps, DP_BATCH_NORM_BWD_X, band);
        const dp_value spread =
            spread_of(steps, input(steps, DP_BATCH_NORM_BWD_VARIANCE, band), DP_BATCH_NORM_BWD_EPS);
        const dp_value normal = DO(SUBTRACT, x, input(steps, DP_BATCH_NORM_BWD_MEAN, band));
        DO(DIVIDE, normal, spread, normal);
        const dp_value dweight = channel_sums(steps, DO(MULTIPLY, dout, normal));
        const dp_value dbias = channel_sums(steps, dout);
        output(steps, dweight, DP_BATCH_NORM_BWD_DWEIGHT, band);
        output(steps, dbias, DP_BATCH_NORM_BWD_DBIAS, band);
        if (!dp_given(call->args[DP_BATCH_NORM_BWD_DX]))
            continue;
        if (call->args[DP_BATCH_NORM_BWD_TRAINING].as.integer) {
            DO(MULTIPLY, normal, DO(DIVIDE, dweight, count), normal);
            DO(ADD, normal, DO(DIVIDE, dbias, count), normal);
            dout = DO(SUBTRACT, dout, normal, normal);
        }
        const dp_value scale =
            DO(DIVIDE, input_or(steps, DP_BATCH_NORM_BWD_WEIGHT, band, 1), spread);
        output(steps, DO(MULTIPLY, dout, scale, normal), DP_BATCH_NORM_BWD_DX, band);
    }
    return steps->status;
}
