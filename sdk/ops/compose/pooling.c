/* Pooling and its gradients, one axis at a time: gather each window's places, and reduce them. A
 * gradient gathers the windows of each place instead, so it needs no atomics. */
#include "../../gpu/host/pool_window.h"
#include "planes.h"

/* For each place of a result, the places of its source from `first` to `last`, `step` apart. */
typedef struct spans {
    dp_value first, last;
    int64_t step, longest;
} spans;

static spans adaptive_spans(dp_composer *steps, const gpu_pool_side *axis)
{
    const dp_value scaled =
        DO(MULTIPLY, dp_compose_count(steps, axis->output), dp_int(axis->input));
    return (spans){DO(FLOOR_DIVIDE, scaled, dp_int(axis->output)),
                   DO(FLOOR_DIVIDE, DO(ADD, scaled, dp_int(axis->input - 1)), dp_int(axis->output)),
                   1, gpu_pool_longest(axis)};
}

static dp_value starts_of(dp_composer *steps, const gpu_pool_side *axis)
{
    return DO(ADD, DO(MULTIPLY, dp_compose_count(steps, axis->output), dp_int(axis->stride)),
              dp_int(-axis->before));
}

static spans windows_of(dp_composer *steps, const gpu_pool_side *axis)
{
    if (!axis->kernel)
        return adaptive_spans(steps, axis);
    const dp_value start = starts_of(steps, axis);
    const dp_value last = DO(ADD, start, dp_int(gpu_pool_extent(axis) - 1));
    return (spans){DO(MAXIMUM, start, DO(REMAINDER, start, dp_int(axis->dilation))),
                   DO(MINIMUM, last, dp_int(axis->input - 1)), axis->dilation,
                   gpu_pool_longest(axis)};
}

/* The windows between whose ends each place of the image lies. There may be none. */
static spans covers_of(dp_composer *steps, const gpu_pool_side *axis)
{
    if (!axis->kernel)
        return adaptive_spans(steps,
                              &(gpu_pool_side){.input = axis->output, .output = axis->input});
    const dp_value stride = dp_int(axis->stride);
    const dp_value place = DO(ADD, dp_compose_count(steps, axis->input), dp_int(axis->before));
    const dp_value back = DO(ADD, place, dp_int(axis->stride - gpu_pool_extent(axis)));
    return (spans){DO(MAXIMUM, DO(FLOOR_DIVIDE, back, stride), dp_int(0)),
                   DO(MINIMUM, DO(FLOOR_DIVIDE, place, stride), dp_int(axis->output - 1)), 1,
                   gpu_pool_deepest(axis)};
}

/* [band, longest]. Places that are not `inside` their span repeat its first, or else are valid. */
typedef struct taps {
    dp_value places, inside;
} taps;

static taps taps_of(dp_composer *steps, spans of, dp_band band)
{
    const dp_value first = dp_insert(steps, dp_rows(steps, of.first, band), 1);
    const dp_value last = dp_insert(steps, dp_rows(steps, of.last, band), 1);
    const dp_value places =
        DO(ADD, first, DO(MULTIPLY, dp_compose_count(steps, of.longest), dp_int(of.step)));
    const dp_value inside = DO(LESS_EQUAL, places, last);
    return (taps){DO(WHERE, inside, places, DO(MINIMUM, first, last)), inside};
}

static dp_value gathered(dp_composer *steps, dp_value x, taps at)
{
    return DO(INDEX_SELECT, x, at.places, dp_int(3));
}

/* Room for x with a place for each span along its last axis. */
static dp_value result_for(dp_composer *steps, dp_value x, spans of, dp_dtype dtype)
{
    dp_tensor model = dp_of(x);
    model.shape[3] = dp_of(of.first).shape[0];
    return dp_compose_empty(steps, dtype, 4, model.shape);
}

static int64_t span_band(dp_value x, spans of)
{
    const dp_tensor source = dp_of(x);
    return dp_compose_band(4 * dp_count_axes(&source, 0, 3) * of.longest);
}

static dp_value columns(dp_composer *steps, dp_value x, dp_band band)
{
    return dp_slice(steps, x, 3, band.first, band.count);
}

static dp_value transposed(dp_composer *steps, dp_value x)
{
    return dp_move_axis(steps, x, 3, 2);
}

/* The sum of each span of the last axis. With `chosen`, a term counts only for the span that its
 * element of that names. */
static dp_value sum_spans(dp_composer *steps, dp_value x, spans of, dp_value chosen)
{
    const int64_t length = dp_of(of.first).shape[0];
    const dp_value sums = result_for(steps, x, of, DP_F32);
    const dp_value own = dp_insert(steps, dp_compose_count(steps, length), 1);
    FOR_EACH_BAND (band, length, span_band(x, of)) {
        const taps at = taps_of(steps, of, band);
        dp_value counted = at.inside;
        if (dp_given(chosen))
            counted = DO(LOGICAL_AND, counted,
                         DO(EQUAL, gathered(steps, chosen, at), dp_rows(steps, own, band)));
        const dp_value terms = DO(WHERE, counted, gathered(steps, x, at), dp_int(0));
        DO(SUM, terms, AXES(4), [DP_SUM_OUT] = columns(steps, sums, band));
    }
    return sums;
}

typedef struct maxima {
    dp_value values, places;
} maxima;

static maxima search_spans(dp_composer *steps, dp_value x, spans of, bool with_places)
{
    const maxima found = {result_for(steps, x, of, DP_F32),
                          with_places ? result_for(steps, x, of, DP_I64) : dp_none()};
    FOR_EACH_BAND (band, dp_of(of.first).shape[0], span_band(x, of)) {
        const dp_value values = gathered(steps, x, taps_of(steps, of, band));
        DO(MAX, values, AXES(4), [DP_MAX_OUT] = columns(steps, found.values, band));
        if (with_places)
            DO(ADD, DO(MULTIPLY, DO(ARGMAX, values, dp_int(4)), dp_int(of.step)),
               dp_rows(steps, of.first, band), columns(steps, found.places, band));
    }
    return found;
}

/* Rows are searched first, which makes the winner the first in row-major order. `across` is
 * [H, OW], and `down` is [OW, OH]. */
typedef struct search {
    maxima across, down;
} search;

static search search_planes(dp_composer *steps, dp_value x, const spans *windows, bool with_places)
{
    const maxima across =
        search_spans(steps, dp_compose_as(steps, x, DP_F32), windows[1], with_places);
    return (search){across,
                    search_spans(steps, transposed(steps, across.values), windows[0], with_places)};
}

static dp_status pool_max(const dp_call *call, gpu_pool_window pool, uint32_t out)
{
    dp_composer *steps = COMPOSER(call);
    const bool with_indices = dp_given(call->args[out + 1]);
    const spans windows[] = {windows_of(steps, &pool.axes[0]), windows_of(steps, &pool.axes[1])};
    FOR_EACH_PLANE_BAND (call->args[0].as.tensor, call->args[out].as.tensor) {
        const search found = search_planes(steps, PLANES(0), windows, with_indices);
        dp_compose_put(steps, transposed(steps, found.down.values), PLANES(out));
        if (!with_indices)
            continue;
        const dp_value rows = transposed(steps, found.down.places);
        DO(ADD, DO(MULTIPLY, rows, dp_int(pool.axes[1].input)),
           DO(TAKE_ALONG_AXIS, found.across.places, rows, dp_int(2)), PLANES(out + 1));
    }
    return steps->status;
}

static dp_status pool_max_bwd(const dp_call *call, gpu_pool_window pool, uint32_t dx)
{
    enum { DOUT, X };
    dp_composer *steps = COMPOSER(call);
    const spans windows[] = {windows_of(steps, &pool.axes[0]), windows_of(steps, &pool.axes[1])};
    const spans covers[] = {covers_of(steps, &pool.axes[0]), covers_of(steps, &pool.axes[1])};
    FOR_EACH_PLANE_BAND (call->args[X].as.tensor, call->args[DOUT].as.tensor) {
        const search found = search_planes(steps, PLANES(X), windows, true);
        dp_value sums = transposed(steps, dp_compose_as(steps, PLANES(DOUT), DP_F32));
        sums = transposed(steps, sum_spans(steps, sums, covers[0], found.down.places));
        dp_compose_put(steps, sum_spans(steps, sums, covers[1], found.across.places), PLANES(dx));
    }
    return steps->status;
}

static dp_value counts_of(dp_composer *steps, const gpu_pool_side *axis, bool with_padding)
{
    if (with_padding) {
        const dp_value room =
            DO(SUBTRACT, dp_int(axis->input + axis->after), starts_of(steps, axis));
        return dp_compose_as(steps, DO(MINIMUM, room, dp_int(axis->kernel)), DP_F32);
    }
    const spans of = windows_of(steps, axis);
    return dp_compose_as(steps, DO(ADD, DO(SUBTRACT, of.last, of.first), dp_int(1)), DP_F32);
}

static dp_value divisors_of(dp_composer *steps, const gpu_pool_window *pool)
{
    if (pool->divisor)
        return dp_int(pool->divisor);
    const dp_value down = counts_of(steps, &pool->axes[0], pool->counts_padding);
    return DO(MULTIPLY, dp_insert(steps, down, 1),
              counts_of(steps, &pool->axes[1], pool->counts_padding));
}

static dp_status pool_average(const dp_call *call, gpu_pool_window pool, uint32_t out,
                              bool backward)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value divisors = divisors_of(steps, &pool);
    const spans down = (backward ? covers_of : windows_of)(steps, &pool.axes[0]);
    const spans across = (backward ? covers_of : windows_of)(steps, &pool.axes[1]);
    FOR_EACH_PLANE_BAND (call->args[0].as.tensor, call->args[out].as.tensor) {
        dp_value sums = dp_compose_as(steps, PLANES(0), DP_F32);
        sums = backward ? DO(DIVIDE, sums, divisors) : sums;
        sums = transposed(steps, sum_spans(steps, transposed(steps, sums), down, dp_none()));
        sums = sum_spans(steps, sums, across, dp_none());
        dp_compose_put(steps, backward ? sums : DO(DIVIDE, sums, divisors), PLANES(out));
    }
    return steps->status;
}

static const int64_t *size_of(const dp_call *call, uint32_t index)
{
    return call->args[index].as.tensor->shape + 2;
}

#define SIZES(OP, IMAGE, POOLED) size_of(call, DP_##OP##_##IMAGE), size_of(call, DP_##OP##_##POOLED)
#define SLIDING(OP, IMAGE, POOLED) &call->args[DP_##OP##_KERNEL], SIZES(OP, IMAGE, POOLED)

dp_status dp_compose_max_pool2d(const dp_call *call)
{
    return pool_max(call, gpu_pool_of_max(SLIDING(MAX_POOL2D, X, OUT)), DP_MAX_POOL2D_OUT);
}

dp_status dp_compose_max_pool2d_bwd(const dp_call *call)
{
    return pool_max_bwd(call, gpu_pool_of_max(SLIDING(MAX_POOL2D_BWD, X, DOUT)),
                        DP_MAX_POOL2D_BWD_DX);
}

dp_status dp_compose_avg_pool2d(const dp_call *call)
{
    return pool_average(call, gpu_pool_of_average(SLIDING(AVG_POOL2D, X, OUT)), DP_AVG_POOL2D_OUT,
                        false);
}

dp_status dp_compose_avg_pool2d_bwd(const dp_call *call)
{
    return pool_average(call, gpu_pool_of_average(SLIDING(AVG_POOL2D_BWD, DX, DOUT)),
                        DP_AVG_POOL2D_BWD_DX, true);
}

dp_status dp_compose_adaptive_avg_pool2d(const dp_call *call)
{
    return pool_average(call, gpu_pool_adaptive(SIZES(ADAPTIVE_AVG_POOL2D, X, OUT)),
                        DP_ADAPTIVE_AVG_POOL2D_OUT, false);
}

dp_status dp_compose_adaptive_avg_pool2d_bwd(const dp_call *call)
{
    return pool_average(call, gpu_pool_adaptive(SIZES(ADAPTIVE_AVG_POOL2D_BWD, DX, DOUT)),
                        DP_ADAPTIVE_AVG_POOL2D_BWD_DX, true);
}

dp_status dp_compose_adaptive_max_pool2d(const dp_call *call)
{
    return pool_max(call, gpu_pool_adaptive(SIZES(ADAPTIVE_MAX_POOL2D, X, OUT)),
                    DP_ADAPTIVE_MAX_POOL2D_OUT);
}

dp_status dp_compose_adaptive_max_pool2d_bwd(const dp_call *call)
{
    return pool_max_bwd(call, gpu_pool_adaptive(SIZES(ADAPTIVE_MAX_POOL2D_BWD, X, DOUT)),
                        DP_ADAPTIVE_MAX_POOL2D_BWD_DX);
}
