/* cumsum. Where lines are too few for the threads, a first pass finds the totals of their parts. */
#include "kernels/kernels.h"
#include "reduce/fold.h"
#include "vector/access.h"
#include "views.h"

#include <devplug/numeric.h>

typedef struct {
    cpu_lines lines;
    int64_t x_step, out_step; /* along a line */
    bool is_real, writes;
    cpu_word *totals; /* [lines, parts], if there are several parts */
} scanner;

INLINE cpu_word plus(bool is_real, cpu_word a, cpu_word b)
{
    return is_real ? (cpu_word){.real = a.real + b.real}
                   : (cpu_word){.integer = (int64_t)((uint64_t)a.integer + (uint64_t)b.integer)};
}

INLINE vfloat scan_lanes(vfloat sums)
{
    UNROLLED
    for (int step = 1; step < LANES; step *= 2) {
        vfloat moved = {0};
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            moved[lane] = sums[(lane - step) & (LANES - 1)];
        sums += (vfloat)((vint)moved & (vlanes() >= step));
    }
    return sums;
}

/* The carry is a double, so that the error does not grow with the length. */
INLINE void scan_floats(dp_dtype dense, const cpu_strip *strip, cpu_row x, cpu_row out,
                        cpu_word *carries)
{
    const int64_t length = strip->end - strip->begin, bytes = dp_dtype_bytes(x.dtype);
    for (int64_t line = 0; line < strip->count; line++) {
        double carry = carries[line].real;
        for (int64_t i = 0; i < length; i += LANES) {
            const vfloat sums = scan_lanes(load(dense, x, i, length));
            if (out.data)
                store(dense, out, i, length, sums + (float)carry);
            carry += sums[LANES - 1];
        }
        carries[line].real = carry;
        x.data += strip->x.stride * bytes;
        out.data = out.data ? out.data + strip->out.stride * bytes : NULL;
    }
}

/* With `spacing` 0, all elements go to one sum, and with 1 each to its own. */
INLINE void add_words(bool is_real, int64_t spacing, cpu_row x, cpu_row out, int64_t length,
                      cpu_word *sums)
{
    int64_t widened[CPU_CHUNK];
    cpu_word sum = sums[0], unused;
    cpu_word *target = out.data ? (cpu_word *)out.data : &unused;
    const int64_t step = out.data ? out.stride : 0;
    for (int64_t first = 0; first < length; first += CPU_CHUNK) {
        const int64_t count = cpu_min(CPU_CHUNK, length - first);
        const char *terms = cpu_row_from(x, first).data;
        if (x.stride != 1 || dp_dtype_bytes(x.dtype) != 8) {
            PER_ISA(cpu_widen)(cpu_row_from(x, first), count, false, widened);
            terms = (const char *)widened;
        }
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++, target += step) {
            cpu_word term;
            memcpy(&term, terms + i * (int64_t)sizeof term, sizeof term);
            *target = sum = plus(is_real, spacing ? sums[first + i] : sum, term);
            if (spacing)
                sums[first + i] = sum;
        }
    }
    if (!spacing)
        sums[0] = sum;
}

INLINE void add_floats(dp_dtype dense, cpu_row x, cpu_row out, int64_t count, float *sums)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vfloat sum = vload(sums + i) + load(dense, x, i, count);
        vstore(sums + i, sum);
        if (out.data)
            store(dense, out, i, count, sum);
    }
}

/* Element `place` of each line; `out` has no data in the first pass. */
static void find_rows(const scanner *job, const cpu_strip *strip, int64_t place, cpu_row *x,
                      cpu_row *out)
{
    *x = strip->x;
    *out = strip->out;
    x->data += place * job->x_step * dp_dtype_bytes(x->dtype);
    out->data = job->writes ? out->data + place * job->out_step * dp_dtype_bytes(out->dtype) : NULL;
}

static void scan_words(const scanner *job, const cpu_strip *strip, cpu_row x, cpu_row out,
                       cpu_word *sums)
{
    for (int64_t line = 0; line < strip->count; line++) {
        if (job->is_real)
            add_words(true, 0, x, out, strip->end - strip->begin, sums + line);
        else
            add_words(false, 0, x, out, strip->end - strip->begin, sums + line);
        x.data += strip->x.stride * dp_dtype_bytes(x.dtype);
        out.data = out.data ? out.data + strip->out.stride * dp_dtype_bytes(out.dtype) : NULL;
    }
}

static void scan_along(const scanner *job, const cpu_strip *strip, cpu_word *sums)
{
    cpu_row x, out;
    find_rows(job, strip, strip->begin, &x, &out);
    x.stride = job->x_step;
    out.stride = job->out_step;
    if (cpu_is_wide(x.dtype))
        scan_words(job, strip, x, out, sums);
    else if (x.stride != 1 || out.stride != 1)
        scan_floats(0, strip, x, out, sums);
    else if (x.dtype == DP_F32)
        scan_floats(DP_F32, strip, x, out, sums);
    else if (x.dtype == DP_F16)
        scan_floats(DP_F16, strip, x, out, sums);
    else
        scan_floats(DP_BF16, strip, x, out, sums);
}

static void scan_across(const scanner *job, const cpu_strip *strip, cpu_word *sums)
{
    const bool is_wide = cpu_is_wide(strip->x.dtype);
    float floats[CPU_STRIP];
    for (int64_t i = 0; !is_wide && i < cpu_round_up(strip->count, LANES); i++)
        floats[i] = i < strip->count ? (float)sums[i].real : 0;
    for (int64_t place = strip->begin; place < strip->end; place++) {
        cpu_row x, out;
        find_rows(job, strip, place, &x, &out);
        if (is_wide && job->is_real)
            add_words(true, 1, x, out, strip->count, sums);
        else if (is_wide)
            add_words(false, 1, x, out, strip->count, sums);
        else if (x.dtype == DP_F32 && x.stride == 1 && out.stride == 1)
            add_floats(DP_F32, x, out, strip->count, floats);
        else
            add_floats(0, x, out, strip->count, floats);
    }
    for (int64_t i = 0; !is_wide && !job->writes && i < strip->count; i++)
        sums[i].real = floats[i];
}

static void scan_strip(const void *data, const cpu_strip *strip)
{
    const scanner *job = data;
    const int64_t parts = job->lines.parts;
    cpu_word sums[CPU_STRIP];
    if (!job->writes && strip->part == parts - 1)
        return;
    sums[0].integer = 0;
    for (int64_t line = 0; line < strip->count; line++) {
        sums[line].integer = 0;
        for (int64_t part = 0; job->writes && part < strip->part; part++)
            sums[line] =
                plus(job->is_real, sums[line], job->totals[(strip->first + line) * parts + part]);
    }
    (job->lines.across ? scan_across : scan_along)(job, strip, sums);
    for (int64_t line = 0; !job->writes && line < strip->count; line++)
        job->totals[(strip->first + line) * parts + strip->part] = sums[line];
}

static dp_status run_cumsum(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_CUMSUM_X);
    const dp_tensor *out = dp_call_tensor(call, DP_CUMSUM_OUT);
    const int32_t axis = cpu_axis(call, DP_CUMSUM_AXIS, x);
    scanner job = {.lines = cpu_lines_of(x, out, 1U << axis, true, CPU_SHORT_LINE),
                   .x_step = x->strides[axis],
                   .out_step = out->strides[axis],
                   .is_real = dp_dtype_is_float(x->dtype)};
    if (job.lines.length == 0)
        return DP_OK;
    if (job.lines.parts > 1) {
        const int64_t count = dp_tensor_count(&job.lines.x) * job.lines.parts;
        void *memory;
        const dp_status status = dp_call_scratch(call, (uint64_t)count * sizeof(cpu_word), &memory);
        if (status != DP_OK)
            return status;
        job.totals = memory;
        cpu_walk_strips(&job.lines, job.lines.parts, scan_strip, &job);
    }
    job.writes = true;
    cpu_walk_strips(&job.lines, job.lines.parts, scan_strip, &job);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_cumsum_kernels)[] = {
    DP_KERNEL(CUMSUM, .dtypes = cpu_ordered_dtypes, .run = run_cumsum),
    {0},
};
