/* weight_quant. A span of a row is read twice, for its scales and then from the cache for its
 * weights. It has an even number of groups, so no two spans share a byte. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "vector/greatest.h"
#include "vector/integers.h"

enum { SPAN = 2048, CHUNK = 256 };

typedef struct {
    const dp_tensor *w, *q, *scale;
    int64_t bits, group, span_length, spans;
    float largest;
} quant_job;

typedef struct {
    cpu_row w, q, scale;
    int64_t length;
} span;

/* As integers, magnitudes keep their order and NaN is the largest. */
INLINE void find_scales(dp_dtype dense, const quant_job *job, span of)
{
    float *scale = (float *)of.scale.data;
    for (int64_t first = 0; first < of.length; first += job->group, scale += of.scale.stride) {
        const int64_t end = cpu_min(first + job->group, of.length);
        vint magnitudes = {0};
        for (int64_t i = first; i < end; i += LANES)
            magnitudes = vgreater(magnitudes, (vint)vabs(load(dense, of.w, i, end)));
        const float share = ((vfloat)vgreatest(magnitudes))[0] / job->largest;
        *scale = share == 0 ? 1 : share;
    }
}

/* Gives each element from `first` to `end` its scale, and may write a vector beyond them. */
INLINE void spread_scales(float *target, cpu_row scale, int64_t group, int64_t first, int64_t end)
{
    for (int64_t number = first / group, i = first; i < end; i = ++number * group) {
        const vfloat value = vsplat(((const float *)scale.data)[number * scale.stride]);
        for (; i < cpu_min((number + 1) * group, end); i += LANES)
            vstore(target + i - first, value);
    }
}

/* `weights` is 0 from `count` to the end of that vector. */
INLINE void store_nibbles(cpu_row q, const int8_t *weights, int64_t count)
{
    const int64_t bytes = cpu_divide_up(count, 2);
    for (int64_t i = 0; i < bytes; i += LANES) {
        const vint pairs = widen_integers(DP_I16, weights + 2 * i);
        store_integers(DP_U8, q, i, bytes, (pairs & 0x0f) | (pairs >> 4 & 0xf0));
    }
}

INLINE void quantize_chunk(dp_dtype dense, const quant_job *job, span of, int64_t first)
{
    const int64_t end = cpu_min(first + CHUNK, of.length);
    float scales[CHUNK + LANES];
    int8_t bytes[CHUNK];
    const cpu_row unpacked = {(char *)bytes, 1, DP_I8, false};
    spread_scales(scales, of.scale, job->group, first, end);
    for (int64_t i = first; i < end; i += LANES) {
        prefetch(dense, of.w, of.length + i);
        const vfloat scale = vfirst(vload(scales + i - first), end - i, 1);
        const vint weights = truncate_within(round_small(load(dense, of.w, i, end) / scale),
                                             -job->largest, job->largest);
        if (job->bits == 8)
            store_integers(DP_I8, of.q, i, end, weights);
        else
            store_integers(DP_I8, unpacked, i - first, CHUNK, weights);
    }
    if (job->bits == 4)
        store_nibbles(cpu_row_from(of.q, first / 2), bytes, end - first);
}

INLINE void quantize(dp_dtype dense, const quant_job *job, span of)
{
    find_scales(dense, job, of);
    for (int64_t first = 0; first < of.length; first += CHUNK)
        quantize_chunk(dense, job, of, first);
}

static void quantize_span(const void *data, int64_t number, int thread)
{
    (void)thread;
    const quant_job job = *(const quant_job *)data;
    const int64_t row = number / job.spans, first = number % job.spans * job.span_length;
    const span of = {cpu_row_from(cpu_row_at(job.w, row), first),
                     cpu_row_from(cpu_row_at(job.q, row), first * job.bits / 8),
                     cpu_row_from(cpu_row_at(job.scale, row), first / job.group),
                     cpu_min(job.w->shape[1] - first, job.span_length)};
    if (of.w.stride == 1 && of.w.dtype == DP_BF16)
        quantize(DP_BF16, &job, of);
    else
        quantize(0, &job, of);
}

static dp_status run(const dp_call *call)
{
    const dp_tensor *w = call->args[DP_WEIGHT_QUANT_W].as.tensor;
    if (dp_tensor_count(w) == 0)
        return DP_OK;
    quant_job job = {w, dp_call_tensor(call, DP_WEIGHT_QUANT_Q),
                     dp_call_tensor(call, DP_WEIGHT_QUANT_SCALE),
                     .bits = call->args[DP_WEIGHT_QUANT_BITS].as.integer,
                     .group = cpu_min(call->args[DP_WEIGHT_QUANT_GROUP].as.integer, w->shape[1])};
    job.largest = job.bits == 4 ? 7 : 127;
    job.span_length = cpu_round_up(SPAN, 2 * job.group);
    job.spans = cpu_divide_up(w->shape[1], job.span_length);
    cpu_walk_numbers(quantize_span, &job, w->shape[0] * job.spans,
                     cpu_min(job.span_length, w->shape[1]));
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_weight_quant_kernels)[] = {
    DP_KERNEL(WEIGHT_QUANT, .dtypes = cpu_float_dtypes, .run = run),
    {0},
};
