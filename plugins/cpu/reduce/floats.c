/* Reductions of f32, f16 and bf16. A block of terms is reduced in f32 and then joined in double, so
 * that the error does not grow with the length. An extreme's integer is the key of an f32. */
#include "reduce/fold.h"
#include "vector/access.h"
#include "vector/functions.h"

#include <float.h>

enum { WAYS = 4, ROW_BLOCK = 128 * LANES, STRIP_BLOCK = 1024 };

INLINE float neutral(fold how)
{
    return how == FOLD_MULTIPLY ? 1 : how == FOLD_ADD || how == FOLD_TRUTH ? 0 : -INFINITY;
}

/* `flip` is the sign bit or 0. Lanes beyond the row are neutral. */
INLINE vfloat load_terms(fold how, dp_dtype dense, cpu_row row, int64_t index, int64_t length,
                         int32_t flip)
{
    vfloat terms = load(dense, row, index, length);
    if (how == FOLD_TRUTH)
        terms = vselect((terms != 0.0F) ^ flip >> 31, vsplat(1), vsplat(0));
    else if (how >= FOLD_EXTREME)
        terms = (vfloat)((vint)terms ^ flip);
    return vfirst(terms, length - index, neutral(how));
}

/* An extreme keeps NaN. Logsumexp finds its largest term here, and passes over NaN. */
INLINE vfloat combine(fold how, vfloat all, vfloat terms)
{
    if (how == FOLD_ADD || how == FOLD_TRUTH)
        return all + terms;
    if (how == FOLD_MULTIPLY)
        return all * terms;
    return how == FOLD_LOGSUMEXP ? vmax(terms, all) : vunless_nan(terms, vmax(terms, all), terms);
}

INLINE float combine_lanes(fold how, vfloat all)
{
    if (how == FOLD_ADD || how == FOLD_TRUTH)
        return vsum(all);
    UNROLLED
    for (int width = LANES; width > 1; width /= 2) {
        vfloat halves[2];
        vinterleave(all, all, halves);
        all = combine(how, halves[0], halves[1]);
    }
    return all[0];
}

INLINE vfloat make_finite(vfloat x)
{
    return vmin(vsplat(FLT_MAX), vmax(vsplat(-FLT_MAX), x));
}

INLINE cpu_partial partial_of(fold how, float value, float weight, int64_t place)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (how <= FOLD_LOGSUMEXP)
        return (cpu_partial){{.real = value}, {.real = weight}};
    const int64_t key = isnan(value) ? INT32_MAX : bits < 0 ? -(bits & INT32_MAX) : bits;
    return (cpu_partial){{.integer = how == FOLD_TRUTH ? key != 0 : key}, {.integer = place}};
}

INLINE float fold_block(fold how, dp_dtype dense, cpu_row row, int64_t i, int64_t end, int32_t flip)
{
    vfloat ways[WAYS];
    UNROLLED
    for (int way = 0; way < WAYS; way++)
        ways[way] = vsplat(neutral(how));
    for (; dense && end - i >= (int64_t)WAYS * LANES; i += (int64_t)WAYS * LANES) {
        UNROLLED
        for (int64_t way = 0; way < WAYS; way++) {
            const int64_t at = i + way * LANES;
            prefetch(dense, row, at + ROW_BLOCK);
            ways[way] = combine(how, ways[way], load_terms(how, dense, row, at, at + LANES, flip));
        }
    }
    for (; i < end; i += LANES)
        ways[0] = combine(how, ways[0], load_terms(how, dense, row, i, end, flip));
    return combine_lanes(
        how, combine(how, combine(how, ways[0], ways[1]), combine(how, ways[2], ways[3])));
}

/* Where from `i` on a row first has the extreme, which it must have within a block. */
INLINE int64_t find_place(dp_dtype dense, cpu_row row, int64_t i, int64_t end, int32_t flip,
                          float extreme)
{
    vfloat first = vsplat(-ROW_BLOCK), places = -__builtin_convertvector(vlanes(), vfloat);
    for (int64_t at = i; at < end; at += LANES) {
        const vfloat terms = load_terms(FOLD_PLACE, dense, row, at, end, flip);
        first = vmax(first, vunless_nan(terms, vselect(terms == extreme, places, first), places));
        places -= (float)LANES;
    }
    return i - (int64_t)combine_lanes(FOLD_LOGSUMEXP, first);
}

INLINE void fold_row(fold how, dp_dtype dense, int32_t flip, cpu_row row, int64_t length,
                     int64_t place, cpu_partial *all)
{
    float best = -INFINITY;
    int64_t best_block = 0;
    for (int64_t begin = 0; begin < length && !isnan(best); begin += ROW_BLOCK) {
        const int64_t end = cpu_min(begin + ROW_BLOCK, length);
        float value = fold_block(how, dense, row, begin, end, flip);
        vfloat weights = vsplat(0);
        if (how == FOLD_LOGSUMEXP) {
            value = make_finite(vsplat(value))[0];
            for (int64_t i = begin; i < end; i += LANES)
                weights += vexp(load_terms(how, dense, row, i, end, flip) - value);
        }
        if (how != FOLD_PLACE) {
            cpu_join(how, true, all, partial_of(how, value, vsum(weights), 0));
        } else if (!(value <= best)) {
            best = value;
            best_block = begin;
        }
    }
    if (how != FOLD_PLACE)
        return;
    place +=
        find_place(dense, row, best_block, cpu_min(best_block + ROW_BLOCK, length), flip, best);
    cpu_join(how, true, all, partial_of(how, best, 0, place));
}

/* A block of a strip. `extras` are logsumexp's weights, or places within the block. */
typedef struct {
    vfloat values[CPU_STRIP / LANES], extras[CPU_STRIP / LANES];
} strip_block;

INLINE void fold_across(fold how, dp_dtype dense, int32_t flip, cpu_row row, int64_t count,
                        int64_t place, strip_block *block)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vfloat terms = load_terms(how, dense, row, i, count, flip);
        const vfloat earlier = block->values[i / LANES];
        vfloat value = combine(how, earlier, terms), *extra = &block->extras[i / LANES];
        if (how == FOLD_LOGSUMEXP) {
            value = make_finite(value);
            *extra = *extra * vexp(earlier - value) + vexp(terms - value);
        } else if (how == FOLD_PLACE) {
            *extra = vunless_nan(earlier, vselect(terms <= earlier, *extra, vsplat((float)place)),
                                 *extra);
        }
        block->values[i / LANES] = value;
    }
}

/* One call of fold_row, or with a block, of fold_across. */
typedef struct {
    cpu_row row;
    int64_t length, place;
    int32_t flip;
    cpu_partial *all;
    strip_block *block;
} step;

INLINE void take_step_as(fold how, dp_dtype dense, const step *next)
{
    if (next->block)
        fold_across(how, dense, next->flip, next->row, next->length, next->place, next->block);
    else
        fold_row(how, dense, next->flip, next->row, next->length, next->place, next->all);
}

INLINE void take_step_of(fold how, const step *next)
{
    if (next->row.stride != 1)
        take_step_as(how, 0, next);
    else if (next->row.dtype == DP_F32)
        take_step_as(how, DP_F32, next);
    else if (next->row.dtype == DP_F16)
        take_step_as(how, DP_F16, next);
    else
        take_step_as(how, DP_BF16, next);
}

static void take_step(fold how, const step *next)
{
    if (how == FOLD_ADD)
        take_step_of(FOLD_ADD, next);
    else if (how == FOLD_MULTIPLY)
        take_step_of(FOLD_MULTIPLY, next);
    else if (how == FOLD_LOGSUMEXP)
        take_step_of(FOLD_LOGSUMEXP, next);
    else if (how == FOLD_EXTREME)
        take_step_of(FOLD_EXTREME, next);
    else if (how == FOLD_PLACE)
        take_step_of(FOLD_PLACE, next);
    else
        take_step_of(FOLD_TRUTH, next);
}

static int32_t flip_of(const cpu_reducer *job)
{
    return job->kind.flips ? INT32_MIN : 0;
}

void PER_ISA(cpu_fold_floats)(const cpu_reducer *job, cpu_row row, int64_t length, int64_t place,
                              cpu_partial *all)
{
    take_step(job->kind.how, &(step){row, length, place, flip_of(job), all, NULL});
}

static void fill_block(const cpu_reducer *job, const cpu_strip *strip, int64_t begin,
                       strip_block *block)
{
    for (int64_t i = 0; i * LANES < strip->count; i++) {
        block->values[i] = vsplat(neutral(job->kind.how));
        block->extras[i] = vsplat(0);
    }
    for (int64_t i = 0; i < cpu_min(STRIP_BLOCK, strip->end - begin); i++)
        take_step(job->kind.how, &(step){cpu_strip_terms(&job->lines, strip->x, begin + i),
                                         strip->count, i, flip_of(job), NULL, block});
}

void PER_ISA(cpu_fold_float_strip)(const cpu_reducer *job, const cpu_strip *strip, cpu_partial *all)
{
    const fold how = job->kind.how;
    strip_block block;
    for (int64_t begin = strip->begin; begin < strip->end; begin += STRIP_BLOCK) {
        fill_block(job, strip, begin, &block);
        for (int64_t i = 0; i < strip->count; i++) {
            const float value = block.values[i / LANES][i % LANES];
            const float extra = block.extras[i / LANES][i % LANES];
            const int64_t place = how == FOLD_PLACE ? begin + (int64_t)extra : 0;
            cpu_join(how, true, &all[i], partial_of(how, value, extra, place));
        }
    }
}

bool PER_ISA(cpu_reduce_float_strip)(const cpu_reducer *job, const cpu_strip *strip)
{
    const fold how = job->kind.how;
    strip_block block;
    if (job->lines.length > STRIP_BLOCK || how == FOLD_LOGSUMEXP || how > FOLD_EXTREME)
        return false;
    fill_block(job, strip, 0, &block);
    for (int64_t i = 0; i < strip->count; i += LANES) {
        const vfloat value = (vfloat)((vint)block.values[i / LANES] ^ flip_of(job));
        store(0, strip->out, i, strip->count,
              job->kind.is_mean ? value / (float)job->lines.length : value);
    }
    return true;
}
