/* The norms. Memory bounds them: a row comes from it once and from the cache after that, and the
 * pass that writes a row fetches the next. */
#include "kernels/kernels.h"
#include "vector/access.h"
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

INLINE moments measure_from(dp_dtype dense, cpu_row x, int64_t length, float estimate)
{
    row_sum distances = {0}, squares = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat distance = load(dense, x, i, length) - estimate;
        prefetch(dense, x, length + i / 4);
        sum_add(&distances, distance, i, length);
        sum_add(&squares, distance * distance, i, length);
    }
    const double shift = sum_total(&distances) / (double)length;
    const double variance = sum_total(&squares) / (double)length - shift * shift;
    return (moments){estimate, shift, variance < 0 ? 0 : variance};
}

/* The row's start gives the estimate. One that proves poor costs a second pass. */
INLINE moments measure(dp_dtype dense, cpu_row x, int64_t length)
{
    const int64_t sampled = cpu_min(length, 64);
    vfloat sample = vsplat(0);
    for (int64_t i = 0; i < sampled; i += LANES)
        sample += load(dense, x, i, sampled);
    float estimate = vsum(sample) / (float)sampled;
    for (int pass = 0;; pass++) {
        const moments found = measure_from(dense, x, length, isfinite(estimate) ? estimate : 0);
        if (pass == 1 || 4 * found.shift * found.shift <= found.variance)
            return found;
        estimate = (float)(found.estimate + found.shift);
    }
}

INLINE void layer_norm(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row x = rows->row[X], out = rows->row[OUT];
    const cpu_row weight = rows->row[WEIGHT], bias = rows->row[BIAS];
    const int64_t length = rows->length;
    const moments row = measure(dense, x, length);
    const float factor = (float)(1 / sqrt(row.variance + epsilon_of(rows)));
    for (int64_t i = 0; i < length; i += LANES) {
        vfloat value = (load(dense, x, i, length) - row.estimate - (float)row.shift) * factor;
        prefetch(dense, x, length + (length + 3 * i) / 4);
        if (weight.data)
            value *= load(dense, weight, i, length);
        if (bias.data)
            value += load(dense, bias, i, length);
        store(dense, out, i, length, value);
    }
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

/* The sum is formed again in the second pass, since the stored one has been rounded. */
INLINE void normalize(dp_dtype dense, bool added, const cpu_rows *rows)
{
    const cpu_row x = rows->row[X], weight = rows->row[WEIGHT], out = rows->row[OUT];
    const cpu_row residual = rows->row[RESIDUAL], sum = rows->row[SUM];
    const int64_t length = rows->length;
    row_sum squares = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        vfloat value = load(dense, x, i, length);
        if (added)
            value += load(dense, residual, i, length);
        sum_add(&squares, value * value, i, length);
    }
    const float factor = (float)(1 / sqrt(sum_total(&squares) / (double)length + epsilon_of(rows)));
    for (int64_t i = 0; i < length; i += LANES) {
        vfloat value = load(dense, x, i, length);
        prefetch(dense, x, length + i);
        if (added) {
            value += load(dense, residual, i, length);
            prefetch(dense, residual, length + i);
            store(dense, sum, i, length, value);
        }
        value *= factor;
        store(dense, out, i, length, weight.data ? value * load(dense, weight, i, length) : value);
    }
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
