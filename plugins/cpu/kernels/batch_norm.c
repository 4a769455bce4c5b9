/* batch_norm and its gradient: sums over each channel, a few numbers for each, and one pass that
 * applies those. Memory bounds them. */
#include "kernels/kernels.h"
#include "vector/access.h"
#include "vision/channel_sums.h"

#include <devplug/numeric.h>

#include <math.h>

/* out = (x - centre) * slope + shift, and with dout, (dout - that) * scale. */
enum { CENTRE, SLOPE, SHIFT, SCALE, TERMS };
enum { OUT, X, DOUT, TABLE };

typedef struct {
    float *of[TERMS];
    int64_t pitch;
} channel_terms;

static dp_status make_terms(const dp_call *call, int64_t channels, channel_terms *terms)
{
    terms->pitch = cpu_round_up(channels, LANES);
    const size_t bytes = (size_t)terms->pitch * TERMS * sizeof(float);
    const dp_status status = dp_call_scratch(call, bytes, (void **)&terms->of[0]);
    if (status != DP_OK)
        return status;
    memset(terms->of[0], 0, bytes);
    for (int term = 1; term < TERMS; term++)
        terms->of[term] = terms->of[term - 1] + terms->pitch;
    return DP_OK;
}

INLINE void apply_row(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row x = rows->row[X], dout = rows->row[DOUT], out = rows->row[OUT];
    const int64_t length = rows->length, pitch = ((const channel_terms *)rows->user)->pitch;
    const float *table = (const float *)rows->row[TABLE].data;
    const bool along_channels = rows->row[TABLE].stride;
    vfloat terms[TERMS];
    UNROLLED
    for (int term = 0; term < TERMS; term++)
        terms[term] = vsplat(table[term * pitch]);
    for (int64_t i = 0; i < length; i += LANES) {
        UNROLLED
        for (int term = 0; term < TERMS; term++)
            if (along_channels)
                terms[term] = vload(table + term * pitch + i);
        vfloat value = vfma(load(dense, x, i, length) - terms[CENTRE], terms[SLOPE], terms[SHIFT]);
        if (dout.data)
            value = (load(dense, dout, i, length) - value) * terms[SCALE];
        store(dense, out, i, length, value);
    }
}

static void apply_rows(const cpu_rows *rows)
{
    specialize(apply_row, rows);
}

static void apply(const channel_terms *terms, const dp_tensor *x, const dp_tensor *dout,
                  const dp_tensor *out)
{
    dp_tensor table = dp_tensor_make(terms->of[0], DP_F32, x->rank, x->shape);
    for (int32_t axis = 0; axis < x->rank; axis++)
        table.strides[axis] = axis == 1;
    if (dp_tensor_count(x) > 0)
        cpu_walk_elements(&(cpu_walk){.user = terms,
                                      .function = apply_rows,
                                      .operands = {out, x, dout, &table},
                                      .outputs = 1 << OUT,
                                      .scalars = 1 << TABLE});
}

static double get(const dp_call *call, uint32_t index, int64_t channel, double absent)
{
    const dp_tensor *vector = dp_call_tensor(call, index);
    return vector ? dp_load(vector->dtype, vector->data, channel * vector->strides[0]) : absent;
}

static void set(const dp_call *call, uint32_t index, int64_t channel, double value)
{
    const dp_tensor *vector = dp_call_tensor(call, index);
    if (vector)
        dp_store(vector->dtype, vector->data, channel * vector->strides[0], value);
}

static double values_per_channel(const dp_tensor *x)
{
    return (double)dp_tensor_count(x) / (double)x->shape[1];
}

/* Sums about the centres, which a first pass sets to the means. */
static dp_status measure(const dp_call *call, const dp_tensor *x, float *centres,
                         const cpu_channel_sum **out_sums)
{
    const dp_status status = PER_ISA(cpu_sum_channels)(call, x, NULL, centres, out_sums);
    if (status != DP_OK)
        return status;
    const double count = values_per_channel(x);
    for (int64_t channel = 0; channel < x->shape[1]; channel++) {
        const float mean = (float)((*out_sums)[channel].plain / count);
        centres[channel] = isfinite(mean) ? mean : 0;
    }
    return PER_ISA(cpu_sum_channels)(call, x, NULL, centres, out_sums);
}

/* `sum` is NULL outside training. */
static void settle_channel(const dp_call *call, const channel_terms *terms, int64_t channel,
                           const cpu_channel_sum *sum, double count)
{
    const dp_value *args = call->args;
    double running_mean = get(call, DP_BATCH_NORM_RUNNING_MEAN, channel, 0);
    double running_variance = get(call, DP_BATCH_NORM_RUNNING_VARIANCE, channel, 1);
    double mean = running_mean, variance = running_variance;
    if (sum) {
        const double shift = sum->plain / count;
        mean = terms->of[CENTRE][channel] + shift;
        variance = sum->product / count - shift * shift;
        variance = variance < 0 ? 0 : variance;
    }
    if (sum && count > 0) {
        const double share = args[DP_BATCH_NORM_MOMENTUM].as.real;
        const bool unbiased = args[DP_BATCH_NORM_UNBIASED].as.integer && count > 1;
        running_mean = (1 - share) * running_mean + share * mean;
        running_variance = (1 - share) * running_variance +
                           share * (unbiased ? variance * count / (count - 1) : variance);
    }
    terms->of[CENTRE][channel] = (float)mean;
    terms->of[SLOPE][channel] = (float)(get(call, DP_BATCH_NORM_WEIGHT, channel, 1) /
                                        sqrt(variance + args[DP_BATCH_NORM_EPS].as.real));
    terms->of[SHIFT][channel] = (float)get(call, DP_BATCH_NORM_BIAS, channel, 0);
    set(call, DP_BATCH_NORM_MEAN, channel, mean);
    set(call, DP_BATCH_NORM_VARIANCE, channel, variance);
    set(call, DP_BATCH_NORM_NEW_RUNNING_MEAN, channel, running_mean);
    set(call, DP_BATCH_NORM_NEW_RUNNING_VARIANCE, channel, running_variance);
}

static dp_status run_batch_norm(const dp_call *call)
{
    const dp_tensor *x = call->args[DP_BATCH_NORM_X].as.tensor;
    const cpu_channel_sum *sums = NULL;
    channel_terms terms;
    dp_status status = make_terms(call, x->shape[1], &terms);
    if (status == DP_OK && call->args[DP_BATCH_NORM_TRAINING].as.integer)
        status = measure(call, x, terms.of[CENTRE], &sums);
    if (status != DP_OK)
        return status;
    const double count = values_per_channel(x);
    for (int64_t channel = 0; channel < x->shape[1]; channel++)
        settle_channel(call, &terms, channel, sums ? &sums[channel] : NULL, count);
    apply(&terms, x, NULL, call->args[DP_BATCH_NORM_OUT].as.tensor);
    return DP_OK;
}

static void settle_gradient(const dp_call *call, const channel_terms *terms, int64_t channel,
                            cpu_channel_sum sum, double count)
{
    const double inverse = 1 / sqrt(get(call, DP_BATCH_NORM_BWD_VARIANCE, channel, 1) +
                                    call->args[DP_BATCH_NORM_BWD_EPS].as.real);
    const float scale = (float)(inverse * get(call, DP_BATCH_NORM_BWD_WEIGHT, channel, 1));
    /* The statistics of an empty batch are NaN. */
    set(call, DP_BATCH_NORM_BWD_DWEIGHT, channel, count > 0 ? sum.product * inverse : 0);
    set(call, DP_BATCH_NORM_BWD_DBIAS, channel, sum.plain);
    if (call->args[DP_BATCH_NORM_BWD_TRAINING].as.integer) {
        terms->of[SLOPE][channel] = (float)(sum.product * inverse * inverse / count);
        terms->of[SHIFT][channel] = (float)(sum.plain / count);
        terms->of[SCALE][channel] = scale;
    } else {
        terms->of[CENTRE][channel] = 0;
        terms->of[SLOPE][channel] = scale;
    }
}

static dp_status run_batch_norm_bwd(const dp_call *call)
{
    const dp_tensor *dout = call->args[DP_BATCH_NORM_BWD_DOUT].as.tensor;
    const dp_tensor *x = call->args[DP_BATCH_NORM_BWD_X].as.tensor;
    const dp_tensor *dx = dp_call_tensor(call, DP_BATCH_NORM_BWD_DX);
    const bool training = call->args[DP_BATCH_NORM_BWD_TRAINING].as.integer;
    const cpu_channel_sum *sums = NULL;
    channel_terms terms;
    dp_status status = make_terms(call, x->shape[1], &terms);
    if (status != DP_OK)
        return status;
    for (int64_t channel = 0; channel < x->shape[1]; channel++)
        terms.of[CENTRE][channel] = (float)get(call, DP_BATCH_NORM_BWD_MEAN, channel, 0);
    if (training || dp_call_tensor(call, DP_BATCH_NORM_BWD_DWEIGHT) ||
        dp_call_tensor(call, DP_BATCH_NORM_BWD_DBIAS))
        status = PER_ISA(cpu_sum_channels)(call, x, dout, terms.of[CENTRE], &sums);
    if (status != DP_OK)
        return status;
    const double count = values_per_channel(x);
    for (int64_t channel = 0; channel < x->shape[1]; channel++)
        settle_gradient(call, &terms, channel, sums ? sums[channel] : (cpu_channel_sum){0}, count);
    if (dx)
        apply(&terms, training ? x : dout, training ? dout : NULL, dx);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_batch_norm_kernels)[] = {
    DP_KERNEL(BATCH_NORM, .dtypes = cpu_float_dtypes, .run = run_batch_norm),
    DP_KERNEL(BATCH_NORM_BWD, .dtypes = cpu_float_dtypes, .run = run_batch_norm_bwd),
    {0},
};
