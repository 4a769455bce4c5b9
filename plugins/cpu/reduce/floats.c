/* Reductions of f32, f16 and bf16. A block of terms is reduced in f32 and then joined in double, so
 * that the error does not grow with the length. An extreme's integer is the key of an f32. */
#include "reduce/fold.h"
#include "vector/access.h"
#include "vector/functions.h"

#include <float.h>

enum { WAYS = 4, ROW_BLOCK = 128 * LANES, STRIP_BLOCK = 1024, DEPTH = 8 };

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

/* The weights of a row's terms from `i` on, given their extreme; or for a place, minus the distance
 * at which each lane first has that extreme. */
INLINE vfloat revisit(fold how, dp_dtype dense, cpu_row row, int64_t i, int64_t end, int32_t flip,
                      float extreme)
{
    vfloat found = vsplat(how == FOLD_PLACE ? -ROW_BLOCK : 0);
    vfloat places = -__builtin_convertvector(vlanes(), vfloat);
    for (; i < end; i += LANES) {
        const vfloat terms = load_terms(how, dense, row, i, end, flip);
        if (how == FOLD_PLACE)
            found = vmax(
                found,
                vunless_nan(terms, vselect(terms == extreme, places, vsplat(-ROW_BLOCK)), places));
        else
            found += vexp(terms - extreme);
        places -= (float)LANES;
    }
    return found;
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
            weights = revisit(how, dense, row, begin, end, flip, value);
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
    const int64_t end = cpu_min(best_block + ROW_BLOCK, length);
    const vfloat found = revisit(how, dense, row, best_block, end, flip, best);
    place += best_block - (int64_t)combine_lanes(FOLD_LOGSUMEXP, found);
    cpu_join(how, true, all, partial_of(how, best, 0, place));
}

/* A block of a strip. `extras` are logsumexp's weights, or places within the block. */
typedef struct {
    vfloat values[CPU_STRIP / LANES], extras[CPU_STRIP / LANES];
} strip_block;

/* Some work for a function of one kind and dtype. With a block, it takes `count` lines; there,
 * `bytes` is the distance from term to term if they lie across, and else from line to line. */
typedef struct {
    cpu_row row;
    int64_t length, place, count, bytes;
    int32_t flip;
    bool across;
    cpu_partial *all;
    strip_block *block;
} step;

/* A vector of results stays in registers for DEPTH terms. */
INLINE void fold_across(fold how, dp_dtype dense, step next)
{
    /* Terms that follow each other without gaps are asked for in the order of memory. */
    const int64_t bytes = dp_dtype_bytes(next.row.dtype);
    const bool packed = next.bytes == next.count * bytes;
    const int64_t along = packed ? DEPTH * bytes : next.row.stride * bytes,
                  down = packed ? LANES * bytes : next.bytes;
    for (int64_t first = 0; first < next.length; first += DEPTH) {
        const int64_t end = cpu_min(first + DEPTH, next.length);
        for (int64_t i = 0; i < next.count; i += LANES) {
            vfloat value = next.block->values[i / LANES], *extra = &next.block->extras[i / LANES];
            const char *ahead =
                next.row.data + (first + 2 * (int64_t)DEPTH) * next.bytes + i * along;
            cpu_row row = next.row;
            for (int64_t term = first; term < end; term++) {
                row.data = next.row.data + term * next.bytes;
                __builtin_prefetch(ahead + (term - first) * down);
                const vfloat terms = load_terms(how, dense, row, i, next.count, next.flip);
                const vfloat earlier = value, place = vsplat((float)(next.place + term));
                value = combine(how, earlier, terms);
                if (how == FOLD_LOGSUMEXP) {
                    value = make_finite(value);
                    *extra = *extra * vexp(earlier - value) + vexp(terms - value);
                } else if (how == FOLD_PLACE) {
                    *extra = vunless_nan(earlier, vselect(terms <= earlier, *extra, place), *extra);
                }
            }
            next.block->values[i / LANES] = value;
        }
    }
}

/* Lane i of the result combines the lanes of rows[i]. */
INLINE vfloat combine_rows(fold how, vfloat rows[LANES])
{
    UNROLLED
    for (int round = 1; round <= __builtin_ctz(LANES); round++) {
        const int count = LANES >> round;
        UNROLLED
        for (int i = 0; i < count; i++) {
            vfloat halves[2];
            vinterleave(rows[i], rows[i + count], halves);
            rows[i] = combine(how, halves[0], halves[1]);
        }
    }
    return rows[0];
}

/* The results of LANES lines from `first` on, of which the last fills up the rest. */
INLINE vfloat fold_lines(fold how, dp_dtype dense, step next, int64_t first)
{
    const int64_t end = (next.length - 1) / LANES * LANES;
    vfloat held[LANES], rows[LANES];
    cpu_row row = next.row;
    if (end == 0 && first + LANES <= next.count) {
        row.data += first * next.bytes;
        UNROLLED
        for (int64_t line = 0; line < LANES; line++, row.data += next.bytes) {
            prefetch(dense, row, ROW_BLOCK);
            held[line] = load_terms(how, dense, row, 0, next.length, next.flip);
        }
        return combine_rows(how, held);
    }
    for (int64_t line = 0; line < LANES; line++) {
        row.data = next.row.data + cpu_min(first + line, next.count - 1) * next.bytes;
        vfloat own = vsplat(neutral(how));
        for (int64_t i = 0; i < end; i += LANES) {
            prefetch(dense, row, i + ROW_BLOCK);
            own = combine(how, own, load_terms(how, dense, row, i, i + LANES, next.flip));
        }
        prefetch(dense, row, end + ROW_BLOCK);
        rows[line] = combine(how, own, load_terms(how, dense, row, end, next.length, next.flip));
    }
    return combine_rows(how, rows);
}

INLINE void fold_short(fold how, dp_dtype dense, step next)
{
    for (int64_t first = 0; first < next.count; first += LANES) {
        vfloat rows[LANES], *value = &next.block->values[first / LANES];
        cpu_row row = next.row;
        *value = fold_lines(how, dense, next, first);
        if (how != FOLD_LOGSUMEXP && how != FOLD_PLACE)
            continue;
        *value = how == FOLD_PLACE ? *value : make_finite(*value);
        for (int64_t line = 0; line < LANES; line++) {
            row.data = next.row.data + cpu_min(first + line, next.count - 1) * next.bytes;
            rows[line] = revisit(how, dense, row, 0, next.length, next.flip, (*value)[line]);
        }
        next.block->extras[first / LANES] =
            how == FOLD_PLACE ? -combine_rows(FOLD_LOGSUMEXP, rows) : combine_rows(FOLD_ADD, rows);
    }
}

INLINE void take_step_as(fold how, dp_dtype dense, const step *next)
{
    if (!next->block)
        fold_row(how, dense, next->flip, next->row, next->length, next->place, next->all);
    else if (next->across)
        fold_across(how, dense, *next);
    else if (dense)
        fold_short(how, dense, *next);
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
    take_step(
        job->kind.how,
        &(step){.row = row, .length = length, .place = place, .flip = flip_of(job), .all = all});
}

static void fill_block(const cpu_reducer *job, const cpu_strip *strip, int64_t begin,
                       strip_block *block)
{
    for (int64_t i = 0; i * LANES < strip->count; i++) {
        block->values[i] = vsplat(neutral(job->kind.how));
        block->extras[i] = vsplat(0);
    }
    const dp_tensor *terms = &job->lines.terms;
    const int64_t end = cpu_min(begin + STRIP_BLOCK, strip->end), last = terms->rank - 1;
    step next = {
        .count = strip->count, .flip = flip_of(job), .across = job->lines.across, .block = block};
    next.bytes =
        (next.across ? terms->strides[last] : strip->x.stride) * dp_dtype_bytes(terms->dtype);
    for (int64_t place = begin; place < end; place += next.length) {
        next.row = cpu_strip_terms(&job->lines, strip->x, place);
        next.row.stride = next.across ? next.row.stride : 1;
        next.length = cpu_min(end - place, terms->shape[last] - place % terms->shape[last]);
        next.place = place - begin;
        take_step(job->kind.how, &next);
    }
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
    const cpu_row out = strip->out;
    strip_block block;
    if (job->lines.length > STRIP_BLOCK)
        return false;
    fill_block(job, strip, 0, &block);
    float *values = (float *)block.values;
    const float *extras = (const float *)block.extras;
    for (int64_t i = 0; how == FOLD_TRUTH && i < strip->count; i++)
        out.data[i * out.stride] = (char)((values[i] != 0) != job->kind.flips);
    for (int64_t i = 0; how == FOLD_PLACE && i < strip->count; i++)
        ((int64_t *)out.data)[i * out.stride] = (int64_t)extras[i];
    for (int64_t i = 0; how == FOLD_LOGSUMEXP && i < strip->count; i++)
        values[i] += logf(extras[i]);
    for (int64_t i = 0; how <= FOLD_EXTREME && i < strip->count; i += LANES) {
        const vfloat value = (vfloat)((vint)vload(values + i) ^ flip_of(job));
        store(0, out, i, strip->count,
              job->kind.is_mean ? value / (float)job->lines.length : value);
    }
    return true;
}
