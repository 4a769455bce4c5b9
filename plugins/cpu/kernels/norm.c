/* The norms. Memory bounds them: a row comes from it once and from the cache after that, while
 * the next is fetched. */
#include "kernels/kernels.h"
#include "vector/stretch.h"
#include "views.h"

#include <math.h>

enum { X, WEIGHT, OUT, BIAS, MEAN, VARIANCE };
enum { RESIDUAL = OUT + 1, SUM };

static double epsilon_of(const cpu_rows *rows)
{
    return ((const dp_value *)rows->user)->as.real;
}

/* The mean is kept in two parts, an estimate and the mean distance from it, so that neither the
 * variance nor the result loses digits to a large mean. */
typedef struct {
    float estimate;
    double shift, variance;
} moments;

typedef struct {
    cpu_rows rows;
    bool added;                    /* a constant: whether there is a residual */
    float estimate, shift, factor; /* out is (x - estimate - shift) * factor before its weight */
    row_sum distances, squares;
} row_state;

/* The first pass asks for a quarter of the next row, and the last for the rest. */
INLINE void prefetch_start(stretch at, const row_state *state)
{
    prefetch(at.dense, state->rows.row[X], state->rows.length + at.index / 4);
}

INLINE void prefetch_rest(stretch at, const row_state *state)
{
    const int64_t length = state->rows.length;
    prefetch_stretch(at, state->rows.row[X], length + (length - at.index) / 4);
}

INLINE void measure_step(stretch at, row_state *state)
{
    vfloat terms[STRETCH_VECTORS];
    EACH_VECTOR (v, at)
        terms[v] = load_at(at, state->rows.row[X], v) - state->estimate;
    prefetch_start(at, state);
    sum_add_stretch(&state->distances, at, terms);
    EACH_VECTOR (v, at)
        terms[v] *= terms[v];
    sum_add_stretch(&state->squares, at, terms);
}

INLINE moments measure_from(dp_dtype dense, const cpu_rows *rows, float estimate)
{
    const int64_t length = rows->length;
    row_state state = {*rows, .estimate = estimate};
    WALK_STRETCHES(dense, length, measure_step, &state);
    const double shift = sum_total(&state.distances) / (double)length;
    const double variance = sum_total(&state.squares) / (double)length - shift * shift;
    return (moments){estimate, shift, variance < 0 ? 0 : variance};
}

/* The row's start gives the estimate. One that proves poor costs a second pass. */
INLINE moments measure(dp_dtype dense, const cpu_rows *rows)
{
    const int64_t sampled = cpu_min(rows->length, 64);
    vfloat sample = vsplat(0);
    for (int64_t i = 0; i < sampled; i += LANES)
        sample += load(dense, rows->row[X], i, sampled);
    float estimate = vsum(sample) / (float)sampled;
    for (int pass = 0;; pass++) {
        const moments found = measure_from(dense, rows, isfinite(estimate) ? estimate : 0);
        if (pass == 1 || 4 * found.shift * found.shift <= found.variance)
            return found;
        estimate = (float)(found.estimate + found.shift);
    }
}

INLINE void weigh(stretch at, cpu_row weight, vfloat *values)
{
    if (weight.data)
        EACH_VECTOR (v, at)
            values[v] *= load_at(at, weight, v);
}

INLINE void layer_norm_step(stretch at, const row_state *state)
{
    const cpu_row *row = state->rows.row;
    vfloat values[STRETCH_VECTORS];
    EACH_VECTOR (v, at)
        values[v] = (load_at(at, row[X], v) - state->estimate - state->shift) * state->factor;
    prefetch_rest(at, state);
    weigh(at, row[WEIGHT], values);
    if (row[BIAS].data)
        EACH_VECTOR (v, at)
            values[v] += load_at(at, row[BIAS], v);
    store_stretch(at, row[OUT], values);
}

INLINE void layer_norm(dp_dtype dense, const cpu_rows *rows)
{
    const moments row = measure(dense, rows);
    row_state state = {*rows, .estimate = row.estimate, .shift = (float)row.shift,
                       .factor = (float)(1 / sqrt(row.variance + epsilon_of(rows)))};
    WALK_STRETCHES(dense, rows->length, layer_norm_step, &state);
    store_scalar(rows->row[MEAN], (float)(row.estimate + row.shift));
    store_scalar(rows->row[VARIANCE], (float)row.variance);
}

static void layer_norm_rows(const cpu_rows *rows)
{
    specialize(layer_norm, rows);
}

static dp_status run_layer_norm(const dp_call *call)
{
    static const uint32_t sources[] = {
        [X] = DP_LAYER_NORM_X,       [WEIGHT] = DP_LAYER_NORM_WEIGHT,
        [OUT] = DP_LAYER_NORM_OUT,   [BIAS] = DP_LAYER_NORM_BIAS,
        [MEAN] = DP_LAYER_NORM_MEAN, [VARIANCE] = DP_LAYER_NORM_VARIANCE};
    const int32_t axis = cpu_axis(call, DP_LAYER_NORM_AXIS, dp_call_tensor(call, DP_LAYER_NORM_X));
    dp_tensor views[DP_COUNT_OF(sources)];
    cpu_walk walk = {.user = &call->args[DP_LAYER_NORM_EPS],
                     .function = layer_norm_rows,
                     .outputs = 1 << OUT,
                     .scalars = 1 << MEAN | 1 << VARIANCE};
    for (int operand = X; operand <= VARIANCE; operand++) {
        const dp_tensor *tensor = dp_call_tensor(call, sources[operand]);
        if (!tensor)
            continue;
        const int32_t first = operand == WEIGHT || operand == BIAS ? 0 : axis;
        const dp_status status = cpu_flatten(call, tensor, first, operand != OUT, &views[operand]);
        if (status != DP_OK)
            return status;
        walk.operands[operand] = &views[operand];
    }
    cpu_walk_rows(&walk);
    cpu_unflatten(dp_call_tensor(call, DP_LAYER_NORM_OUT), &views[OUT]);
    return DP_OK;
}

/* Both passes form the sum, since the stored one has been rounded. */
INLINE void load_sum(stretch at, const row_state *state, vfloat *values)
{
    load_stretch(at, state->rows.row[X], values);
    if (state->added)
        EACH_VECTOR (v, at)
            values[v] += load_at(at, state->rows.row[RESIDUAL], v);
}

INLINE void squares_step(stretch at, row_state *state)
{
    vfloat terms[STRETCH_VECTORS];
    load_sum(at, state, terms);
    prefetch_start(at, state);
    EACH_VECTOR (v, at)
        terms[v] *= terms[v];
    sum_add_stretch(&state->squares, at, terms);
}

INLINE void rms_norm_step(stretch at, const row_state *state)
{
    const cpu_row *row = state->rows.row;
    vfloat values[STRETCH_VECTORS];
    load_sum(at, state, values);
    prefetch_rest(at, state);
    if (state->added) {
        prefetch_stretch(at, row[RESIDUAL], state->rows.length);
        store_stretch(at, row[SUM], values);
    }
    EACH_VECTOR (v, at)
        values[v] *= state->factor;
    weigh(at, row[WEIGHT], values);
    store_stretch(at, row[OUT], values);
}

INLINE void normalize(dp_dtype dense, bool added, const cpu_rows *rows)
{
    row_state state = {*rows, .added = added};
    WALK_STRETCHES(dense, rows->length, squares_step, &state);
    const double mean = sum_total(&state.squares) / (double)rows->length;
    state.factor = (float)(1 / sqrt(mean + epsilon_of(rows)));
    WALK_STRETCHES(dense, rows->length, rms_norm_step, &state);
}

INLINE void rms_norm(dp_dtype dense, const cpu_rows *rows)
{
    if (rows->row[RESIDUAL].data)
        normalize(dense, true, rows);
    else
        normalize(dense, false, rows);
}

static void rms_norm_rows(const cpu_rows *rows)
{
    specialize(rms_norm, rows);
}

static dp_status run_rms_norm(const dp_call *call)
{
    cpu_walk_rows(&(cpu_walk){.user = &call->args[DP_RMS_NORM_EPS],
                              .function = rms_norm_rows,
                              .operands = {[X] = dp_call_tensor(call, DP_RMS_NORM_X),
                                           [WEIGHT] = dp_call_tensor(call, DP_RMS_NORM_WEIGHT),
                                           [OUT] = dp_call_tensor(call, DP_RMS_NORM_OUT)},
                              .outputs = 1 << OUT});
    return DP_OK;
}

static dp_status run_add_rms_norm(const dp_call *call)
{
    cpu_walk_rows(
        &(cpu_walk){.user = &call->args[DP_ADD_RMS_NORM_EPS],
                    .function = rms_norm_rows,
                    .operands = {[X] = dp_call_tensor(call, DP_ADD_RMS_NORM_X),
                                 [WEIGHT] = dp_call_tensor(call, DP_ADD_RMS_NORM_WEIGHT),
                                 [OUT] = dp_call_tensor(call, DP_ADD_RMS_NORM_OUT),
                                 [RESIDUAL] = dp_call_tensor(call, DP_ADD_RMS_NORM_RESIDUAL),
                                 [SUM] = dp_call_tensor(call, DP_ADD_RMS_NORM_SUM)},
                    .outputs = 1 << OUT | 1 << SUM});
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_norm_kernels)[] = {
    DP_KERNEL(LAYER_NORM, .dtypes = cpu_float_dtypes, .run = run_layer_norm),
    DP_KERNEL(RMS_NORM, .dtypes = cpu_float_dtypes, .run = run_rms_norm),
    DP_KERNEL(ADD_RMS_NORM, .dtypes = cpu_float_dtypes, .run = run_add_rms_norm),
    {0},
};
