/* uniform, normal and dropout, and arange, which also goes by an element's number. A chunk is
 * computed in a buffer, and then converted into the output. */
#include "chunks.h"
#include "kernels/kernels.h"
#include "vector/access.h"
#include "vector/convert.h"
#include "vector/philox.h"

enum { RANDOM_GRAIN = 8192, ARANGE_GRAIN = 32768 };

typedef struct {
    const dp_call *call;
    const dp_tensor *out;
    uint64_t seed, offset;
    dp_uniform_range range;
} draw_job;

static void write_chunk(const dp_tensor *out, int64_t first, int64_t count, void *values,
                        dp_dtype dtype)
{
    cpu_chunk spare;
    const cpu_row row = cpu_chunk_row(out, first, &spare);
    PER_ISA(cpu_cast_row)(&row, &(cpu_row){values, 1, dtype, false}, count);
    cpu_chunk_write(out, first, count, row);
}

/* `count` of the call's words from `first` on, and up to 2·LANES more. */
static void draw_words(const draw_job *job, int64_t first, int64_t count, uint32_t *words)
{
    const uint64_t seed = job->seed, counter = job->offset + (uint64_t)first / 4;
    for (int64_t i = 0; i < count; i += 2 * (int64_t)LANES) {
        vuint even, odd;
        vfloat ordered[2];
        vphilox(seed, counter + (uint64_t)i / 4, &even, &odd);
        vinterleave((vfloat)even, (vfloat)odd, ordered);
        vstore(words + i, ordered[0]);
        vstore(words + i + LANES, ordered[1]);
    }
}

static void uniform_chunk(const void *user, int64_t first, int64_t count)
{
    const draw_job *job = user;
    _Alignas(64) uint32_t words[CPU_CHUNK];
    const vfloat low = vsplat((float)job->range.low), top = vsplat((float)job->range.top);
    const vfloat half_span = vsplat((float)job->range.half_span);
    draw_words(job, first, count, words);
    for (int64_t i = 0; i < count; i += LANES) {
        const vfloat twice =
            __builtin_convertvector((vint)((vuint)vload(words + i) >> 8), vfloat) * 0x1p-23F;
        vstore(words + i, vmax(vmin(vfused(twice, half_span, low), top), low));
    }
    write_chunk(job->out, first, count, words, DP_F32);
}

static void uniform_f64_chunk(const void *user, int64_t first, int64_t count)
{
    const draw_job *job = user;
    const dp_uniform_range range = job->range;
    _Alignas(64) uint32_t words[2 * CPU_CHUNK];
    double values[CPU_CHUNK];
    draw_words(job, 2 * first, 2 * count, words);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, words + 2 * i, sizeof bits);
        double value = fma((double)(int64_t)(bits >> 11) * 0x1p-52, range.half_span, range.low);
        value = value < range.top ? value : range.top;
        values[i] = value > range.low ? value : range.low;
    }
    write_chunk(job->out, first, count, values, DP_F64);
}

static void normal_chunk(const void *user, int64_t first, int64_t count)
{
    const draw_job *job = user;
    const double mean = job->call->args[DP_NORMAL_MEAN].as.real;
    const double std = job->call->args[DP_NORMAL_STD].as.real;
    const uint64_t seed = job->seed, counter = job->offset + (uint64_t)first / 4;
    _Alignas(64) float values[CPU_CHUNK];
    for (int64_t i = 0; i < count; i += 2 * (int64_t)LANES) {
        vuint even, odd;
        vphilox(seed, counter + (uint64_t)i / 4, &even, &odd);
        vstore(values + i, (vfloat)even);
        vstore(values + i + LANES, (vfloat)odd);
    }
    for (int64_t i = 0; i < count; i += 2 * (int64_t)LANES) {
        vfloat pairs[2];
        vnormal_pairs((vuint)vload(values + i), (vuint)vload(values + i + LANES), pairs);
        vstore(values + i, pairs[0]);
        vstore(values + i + LANES, pairs[1]);
    }
    if (job->out->dtype == DP_F64) {
        double wide[CPU_CHUNK];
        for (int64_t i = 0; i < count; i++)
            wide[i] = fma((double)values[i], std, mean);
        write_chunk(job->out, first, count, wide, DP_F64);
        return;
    }
    for (int64_t i = 0; i < count; i += LANES)
        vstore(values + i, vfused(vload(values + i), vsplat((float)std), vsplat((float)mean)));
    write_chunk(job->out, first, count, values, DP_F32);
}

static void dropout_chunk(const void *user, int64_t first, int64_t count)
{
    const draw_job *job = user;
    const dp_tensor *mask = dp_call_tensor(job->call, DP_DROPOUT_MASK);
    const double p = job->call->args[DP_DROPOUT_P].as.real;
    const float scale = (float)(1 / (1 - p));
    const int32_t least = (int32_t)ceilf((float)p * 0x1p24F);
    _Alignas(64) uint32_t kept[CPU_CHUNK];
    cpu_chunk spare;
    const cpu_row x = cpu_chunk_read(dp_call_tensor(job->call, DP_DROPOUT_X), first, count, &spare);
    const cpu_row out = cpu_chunk_row(job->out, first, &spare);
    draw_words(job, first, count, kept);
    for (int64_t i = 0; i < count; i += LANES) {
        const vint keep = (vint)((vuint)vload(kept + i) >> 8) >= least;
        vstore(kept + i, (vfloat)keep);
        if (x.dtype != DP_F64)
            store_dense(x.dtype, out, i, count - i,
                        (vfloat)(keep & (vint)(load_dense(x.dtype, x.data, i, count - i) * scale)));
    }
    for (int64_t i = 0; x.dtype == DP_F64 && i < count; i++) {
        const double choices[] = {0, ((const double *)x.data)[i] * scale};
        ((double *)out.data)[i] = choices[kept[i] & 1];
    }
    cpu_chunk_write(job->out, first, count, out);
    if (mask)
        write_chunk(mask, first, count, kept, DP_I32);
}

/* The offset follows the seed in every schema. */
static draw_job start_job(const dp_call *call, uint32_t seed, uint32_t out)
{
    return (draw_job){.call = call,
                      .out = call->args[out].as.tensor,
                      .seed = (uint64_t)call->args[seed].as.integer,
                      .offset = (uint64_t)call->args[seed + 1].as.integer};
}

static dp_status run_uniform(const dp_call *call)
{
    draw_job job = start_job(call, DP_UNIFORM_SEED, DP_UNIFORM_OUT);
    job.range = dp_uniform_range_make(job.out->dtype, call->args[DP_UNIFORM_LOW].as.real,
                                      call->args[DP_UNIFORM_HIGH].as.real);
    cpu_walk_chunks(job.out->dtype == DP_F64 ? uniform_f64_chunk : uniform_chunk, &job,
                    dp_tensor_count(job.out), RANDOM_GRAIN);
    return DP_OK;
}

static dp_status run_normal(const dp_call *call)
{
    const draw_job job = start_job(call, DP_NORMAL_SEED, DP_NORMAL_OUT);
    cpu_walk_chunks(normal_chunk, &job, dp_tensor_count(job.out), RANDOM_GRAIN);
    return DP_OK;
}

static dp_status run_dropout(const dp_call *call)
{
    const draw_job job = start_job(call, DP_DROPOUT_SEED, DP_DROPOUT_OUT);
    cpu_walk_chunks(dropout_chunk, &job, dp_tensor_count(job.out), RANDOM_GRAIN);
    return DP_OK;
}

/* The whole chunk from element `first` on. False, with nothing done, if it may not fit i32. */
static bool count_narrowly(int32_t *values, int64_t first, double start, double step)
{
    if (!(fabs(start) + fabs(step) * (double)(first + CPU_CHUNK) < INT32_MAX))
        return false;
    const int32_t stride = (int32_t)step, base = (int32_t)((int32_t)start + first * stride);
    for (int32_t i = 0; i < CPU_CHUNK; i++)
        values[i] = base + i * stride;
    return true;
}

static void arange_chunk(const void *user, int64_t first, int64_t count)
{
    static const double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const dp_call *call = user;
    const dp_tensor *out = dp_call_tensor(call, DP_ARANGE_OUT);
    const double start = call->args[DP_ARANGE_START].as.real;
    const double step = call->args[DP_ARANGE_STEP].as.real;
    if (out->dtype == DP_I32 && out->strides[0] == 1 && count == CPU_CHUNK &&
        count_narrowly((int32_t *)out->data + first, first, start, step))
        return;
    const bool real = dp_dtype_is_float(out->dtype);
    const dp_dtype wide = real ? DP_F64 : DP_I64;
    cpu_chunk spare;
    const bool direct = out->dtype == wide && out->strides[0] == 1 && count == CPU_CHUNK;
    int64_t *values = direct ? (int64_t *)out->data + first : (int64_t *)spare.bytes;
    wide_reals index = (wide_reals)vload(numbers);
    if (real) {
        index += (double)first;
        for (int64_t i = 0; i < count; i += WIDE_LANES, index += WIDE_LANES)
            vstore(values + i, (vfloat)(start + index * step));
    } else {
        wide_integers value =
            (__builtin_convertvector(index, wide_integers) + first) * (int64_t)step +
            (int64_t)start;
        for (int64_t i = 0; i < count; i += WIDE_LANES, value += WIDE_LANES * (int64_t)step)
            vstore(values + i, (vfloat)value);
    }
    if (!direct)
        write_chunk(out, first, count, values, wide);
}

static dp_status run_arange(const dp_call *call)
{
    cpu_walk_chunks(arange_chunk, call, dp_call_tensor(call, DP_ARANGE_OUT)->shape[0],
                    ARANGE_GRAIN);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_random_kernels)[] = {
    DP_KERNEL(ARANGE, .dtypes = cpu_all_dtypes, .run = run_arange),
    DP_KERNEL(UNIFORM, .dtypes = cpu_all_dtypes, .run = run_uniform),
    DP_KERNEL(NORMAL, .dtypes = cpu_all_dtypes, .run = run_normal),
    DP_KERNEL(DROPOUT, .dtypes = cpu_all_dtypes, .run = run_dropout),
    {0},
};
