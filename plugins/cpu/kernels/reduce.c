/* sum, mean, prod, logsumexp, max, min, argmax, argmin, any and all. */
#include "kernels/kernels.h"
#include "reduce/fold.h"
#include "vector/access.h"
#include "views.h"

#include <devplug/numeric.h>

/* All have their arguments in these places, with `axis` for `axes` in argmax and argmin. */
enum { X = DP_SUM_X, AXES = DP_SUM_AXES, KEEPDIMS = DP_SUM_KEEPDIMS, OUT = DP_SUM_OUT };

/* Up to FEW_LINES that fill their memory are taken as about so many of f32, or WIDE_STRIP of words,
 * if each then has WIDE_DEPTH terms. */
enum { FEW_LINES = 128, WIDE_STRIP = 512, WIDE_DEPTH = 16 };

static void write_extreme(const cpu_reducer *job, cpu_row out, int64_t key)
{
    const bool is_wide = cpu_is_wide(out.dtype);
    if (job->kind.flips && (!job->is_real || key != (is_wide ? INT64_MAX : INT32_MAX)))
        key = is_wide ? ~key : -key;
    const uint64_t bits = cpu_bits_of_key(job->is_real, is_wide ? INT64_MAX : INT32_MAX, key);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (is_wide)
        cpu_put_bits(out.data, dp_dtype_bytes(out.dtype), bits);
    else
        store_scalar(out, value);
}

void PER_ISA(cpu_write_reduced)(const cpu_reducer *job, cpu_row out, cpu_partial all)
{
    const fold how = job->kind.how;
    if (how == FOLD_LOGSUMEXP)
        all.value.real += log(all.extra.real);
    else if (job->kind.is_mean)
        all.value.real /= (double)job->lines.length;
    if (how == FOLD_EXTREME)
        write_extreme(job, out, all.value.integer);
    else if (how == FOLD_TRUTH)
        *out.data = (char)((all.value.integer > 0) != job->kind.flips);
    else if (cpu_is_wide(out.dtype))
        memcpy(out.data, how == FOLD_PLACE ? &all.extra : &all.value, sizeof all.value);
    else if (out.dtype == DP_F32)
        *(float *)out.data = (float)all.value.real;
    else
        store_scalar(out, (float)all.value.real);
}

static void hand_in(const cpu_reducer *job, const cpu_strip *strip, int64_t line, cpu_partial all)
{
    if (job->partials)
        job->partials[(strip->first + line) * job->lines.parts + strip->part] = all;
    else
        PER_ISA(cpu_write_reduced)(job, cpu_row_from(strip->out, line), all);
}

static void reduce_line(const cpu_reducer *job, const cpu_strip *strip, int64_t line)
{
    const dp_tensor *terms = &job->lines.terms;
    const int64_t run = terms->shape[terms->rank - 1];
    cpu_partial all = job->start;
    for (int64_t place = strip->begin, end; place < strip->end; place = end) {
        cpu_row row = cpu_strip_terms(&job->lines, cpu_row_from(strip->x, line), place);
        row.stride = terms->strides[terms->rank - 1];
        end = terms->rank > 1 ? cpu_min(strip->end, (place / run + 1) * run) : strip->end;
        if (cpu_is_wide(row.dtype))
            PER_ISA(cpu_fold_words)(job, row, end - place, place, &all);
        else
            PER_ISA(cpu_fold_floats)(job, row, end - place, place, &all);
    }
    hand_in(job, strip, line, all);
}

static bool reduce_directly(const cpu_reducer *job, const cpu_strip *strip)
{
    return cpu_is_wide(strip->x.dtype) ? PER_ISA(cpu_reduce_word_strip)(job, strip)
                                       : PER_ISA(cpu_reduce_float_strip)(job, strip);
}

static void reduce_along(const void *data, const cpu_strip *strip)
{
    const cpu_reducer *job = data;
    if (job->lines.is_short && reduce_directly(job, strip))
        return;
    for (int64_t line = 0; line < strip->count; line++)
        reduce_line(job, strip, line);
}

static void merge_run(const cpu_reducer *job, const cpu_strip *strip, int64_t begin, void *target)
{
    memcpy(target, cpu_strip_terms(&job->lines, strip->x, begin).data,
           (size_t)(strip->count * dp_dtype_bytes(strip->x.dtype)));
    for (int64_t place = begin + 1; place < cpu_min(begin + CPU_RUN, strip->end); place++)
        job->merge(target, cpu_strip_terms(&job->lines, strip->x, place).data, strip->count);
}

/* The strip, or if a merger can bring it down to one term for each line, that in `room`. */
static cpu_strip merge_across(const cpu_reducer *job, const cpu_strip *strip, void *room)
{
    cpu_strip merged = *strip;
    if (!job->merge || strip->x.stride != 1 || strip->begin == strip->end)
        return merged;
    int64_t run[CPU_STRIP];
    merge_run(job, strip, strip->begin, room);
    for (int64_t begin = strip->begin + CPU_RUN; begin < strip->end; begin += CPU_RUN) {
        merge_run(job, strip, begin, run);
        job->merge(room, run, strip->count);
    }
    merged.x.data = room;
    merged.begin = 0;
    merged.end = 1;
    return merged;
}

static void fold_strip(const cpu_reducer *job, const cpu_strip *strip, cpu_partial *all)
{
    for (int64_t line = 0; line < strip->count; line++)
        all[line] = job->start;
    if (cpu_is_wide(strip->x.dtype))
        PER_ISA(cpu_fold_word_strip)(job, strip, all);
    else
        PER_ISA(cpu_fold_float_strip)(job, strip, all);
}

/* Takes `ways` terms of each line side by side, to fill the vectors. False if that does not pay. */
static bool reduce_few(const cpu_reducer *job, const cpu_strip *strip, cpu_partial *all, void *room)
{
    const int64_t count = strip->count;
    if (count > FEW_LINES || strip->x.stride != 1 || job->lines.terms.rank > 1 ||
        job->lines.terms.strides[0] != count)
        return false;
    const int64_t ways =
        cpu_round_up((cpu_is_wide(strip->x.dtype) ? WIDE_STRIP : FEW_LINES) / count, 4);
    const int64_t depth = (strip->end - strip->begin) / ways;
    if (depth < WIDE_DEPTH)
        return false;
    cpu_strip rest = *strip;
    rest.begin += depth * ways;
    fold_strip(job, &rest, all);

    cpu_reducer wide = *job;
    wide.lines.terms.shape[0] = depth;
    wide.lines.terms.strides[0] = ways * count;
    const cpu_strip whole = {.x = cpu_strip_terms(&job->lines, strip->x, strip->begin),
                             .count = ways * count,
                             .end = depth};
    const cpu_strip merged = merge_across(&wide, &whole, room);
    cpu_partial *own = all + count;
    fold_strip(&wide, &merged, own);
    for (int64_t way = 0; way < ways; way++) {
        for (int64_t line = 0; line < count; line++, own++) {
            if (job->kind.how == FOLD_PLACE)
                own->extra.integer = strip->begin + own->extra.integer * ways + way;
            cpu_join(job->kind.how, job->is_real, &all[line], *own);
        }
    }
    return true;
}

static void reduce_across(const void *data, const cpu_strip *strip)
{
    const cpu_reducer *job = data;
    cpu_partial all[CPU_STRIP];
    int64_t room[CPU_STRIP];
    if (!reduce_few(job, strip, all, room)) {
        const cpu_strip merged = merge_across(job, strip, room);
        if (!job->partials && reduce_directly(job, &merged))
            return;
        fold_strip(job, &merged, all);
    }
    for (int64_t line = 0; line < strip->count; line++)
        hand_in(job, strip, line, all[line]);
}

static void join_parts(const void *data, const cpu_strip *strip)
{
    const cpu_reducer *job = data;
    for (int64_t line = 0; line < strip->count; line++) {
        const cpu_partial *parts = job->partials + (strip->first + line) * job->lines.parts;
        cpu_partial all = parts[0];
        for (int64_t part = 1; part < job->lines.parts; part++)
            cpu_join(job->kind.how, job->is_real, &all, parts[part]);
        PER_ISA(cpu_write_reduced)(job, cpu_row_from(strip->out, line), all);
    }
}

enum { CONDENSED_LINE = 8192 /* bytes */ };

static cpu_lines lines_of(const dp_call *call, const cpu_reducer *job)
{
    const dp_tensor *x = dp_call_tensor(call, X), *given = dp_call_tensor(call, OUT);
    const dp_value *axes = &call->args[AXES];
    uint32_t reduced = axes->kind == DP_VALUE_NONE ? UINT32_MAX : 0;
    if (axes->kind == DP_VALUE_INT)
        reduced = 1U << cpu_axis(call, AXES, x);
    for (uint32_t i = 0; axes->kind == DP_VALUE_INTS && i < axes->count; i++)
        reduced |= 1U << (axes->as.integers[i] + x->rank) % x->rank;
    dp_tensor out = *given;
    const int64_t *stride = given->strides;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        const bool is_kept = !(reduced >> axis & 1);
        out.strides[axis] = is_kept ? *stride : 0;
        stride += is_kept || call->args[KEEPDIMS].as.integer;
    }
    /* A condenser is so quick that longer lines count as short. */
    const int64_t short_length =
        job->condense ? CONDENSED_LINE / dp_dtype_bytes(x->dtype) : CPU_SHORT_LINE;
    return cpu_lines_of(x, &out, reduced, job->kind.how == FOLD_PLACE, short_length);
}

static dp_status run_reduction(const dp_call *call)
{
    cpu_reducer job = {.kind = *(const cpu_reduction *)call->kernel_data};
    job.condense = PER_ISA(cpu_condenser_of)(job.kind, dp_call_tensor(call, X)->dtype);
    job.lines = lines_of(call, &job);
    job.is_real = dp_dtype_is_float(job.lines.x.dtype);
    job.merge = PER_ISA(cpu_merger_of)(job.kind, job.lines.x.dtype);
    job.start = cpu_fold_start(job.kind.how, job.is_real);
    if (job.lines.parts > 1) {
        const int64_t count = dp_tensor_count(&job.lines.x) * job.lines.parts;
        void *memory;
        const dp_status status = dp_call_scratch(call, (uint64_t)count * sizeof job.start, &memory);
        if (status != DP_OK)
            return status;
        job.partials = memory;
    }
    cpu_walk_strips(&job.lines, job.lines.parts, job.lines.across ? reduce_across : reduce_along,
                    &job);
    if (job.partials)
        cpu_walk_strips(&job.lines, 1, join_parts, &job);
    return DP_OK;
}

#define REDUCTION(OP, list, ...)                                                                   \
    DP_KERNEL(OP, .dtypes = (list), .data = &(const cpu_reduction){__VA_ARGS__},                   \
              .run = run_reduction)

const dp_kernel PER_ISA(cpu_reduce_kernels)[] = {
    REDUCTION(SUM, cpu_ordered_dtypes, .how = FOLD_ADD),
    REDUCTION(MEAN, cpu_averaged_dtypes, .how = FOLD_ADD, .is_mean = true),
    REDUCTION(PROD, cpu_ordered_dtypes, .how = FOLD_MULTIPLY),
    REDUCTION(LOGSUMEXP, cpu_averaged_dtypes, .how = FOLD_LOGSUMEXP),
    REDUCTION(MAX, cpu_ordered_dtypes, .how = FOLD_EXTREME),
    REDUCTION(MIN, cpu_ordered_dtypes, .how = FOLD_EXTREME, .flips = true),
    REDUCTION(ARGMAX, cpu_ordered_dtypes, .how = FOLD_PLACE),
    REDUCTION(ARGMIN, cpu_ordered_dtypes, .how = FOLD_PLACE, .flips = true),
    REDUCTION(ANY, cpu_ordered_dtypes, .how = FOLD_TRUTH),
    REDUCTION(ALL, cpu_ordered_dtypes, .how = FOLD_TRUTH, .flips = true),
    {0},
};
