/* Reductions of bools, integers and f64, as vectors of 64-bit words. Each term is made the `value`
 * of a partial as it is loaded. */
#include "move.h"
#include "reduce/fold.h"
#include "vector/wide.h"

#include <float.h>

enum { ROW_BLOCK = 2048, AHEAD = 4096 /* bytes */ };

typedef wide_integers words;

/* The partials of a strip. `extras` are logsumexp's weights, or places. */
typedef struct {
    words values[CPU_STRIP / WIDE_LANES], extras[CPU_STRIP / WIDE_LANES];
} strip_block;

/* Some work for a function of one kind and dtype. Along lines, it sets the partials of `count`
 * that have `length` terms and start `pitch` bytes apart. Across, it joins term `place` of `count`
 * lines to theirs, and `length` is 0. There is always room to read a whole vector. */
typedef struct {
    const char *data;
    int64_t count, length, pitch, place;
    int64_t flip; /* -1 or 0 */
    bool is_bool;
    words *values, *extras;
} step;

INLINE words splat(int64_t word)
{
    return word + (words){0};
}

INLINE words neutral(fold how, dp_dtype dtype)
{
    if (how == FOLD_LOGSUMEXP || (how == FOLD_MULTIPLY && dtype == DP_F64))
        return (words)((how == FOLD_MULTIPLY ? 1 : -INFINITY) - (wide_reals){0});
    return splat(how >= FOLD_EXTREME ? INT64_MIN : how == FOLD_MULTIPLY);
}

INLINE words load_terms(fold how, dp_dtype dtype, const step *next, const char *data, int64_t index)
{
    const char *source = data + index * dp_dtype_bytes(dtype);
    words terms = wide_load(dtype, source);
    __builtin_prefetch(source + AHEAD);
    if (how == FOLD_TRUTH)
        return (((dtype == DP_F64 ? terms & INT64_MAX : terms) != 0) ^ next->flip) & 1;
    if (dtype == DP_U8 && next->is_bool)
        terms = (terms + UINT8_MAX) >> 8;
    if (how < FOLD_EXTREME || dtype != DP_F64)
        return how < FOLD_EXTREME ? terms : terms ^ next->flip;
    const words magnitude = terms & INT64_MAX, sign = terms < 0;
    return wide_select(magnitude > INT64_C(0x7ff) << 52, splat(INT64_MAX),
                       ((magnitude ^ sign) - sign) ^ next->flip);
}

/* Logsumexp finds its largest term here, and passes over NaN. */
INLINE words combine(fold how, dp_dtype dtype, words a, words b)
{
    const wide_reals x = (wide_reals)a, y = (wide_reals)b;
    if (how == FOLD_ADD)
        return dtype == DP_F64 ? (words)(x + y) : (words)((wide_naturals)a + (wide_naturals)b);
    if (how == FOLD_MULTIPLY)
        return dtype == DP_F64 ? (words)(x * y) : (words)((wide_naturals)a * (wide_naturals)b);
    return how == FOLD_LOGSUMEXP ? wide_select(y > x, b, a) : wide_max(a, b);
}

INLINE words make_finite(words x)
{
    return (words)wide_clamp((wide_reals)x, -DBL_MAX, DBL_MAX);
}

INLINE wide_reals weight_of(words term, words largest)
{
    return wide_exp((wide_reals)term - (wide_reals)largest);
}

/* Lane i of the result combines the lanes of rows[i]. */
INLINE words combine_rows(fold how, dp_dtype dtype, words rows[WIDE_LANES])
{
    UNROLLED
    for (int64_t i = 0; i < WIDE_LANES - 1; i++) {
        words halves[2];
        wide_unzip(rows[2 * i % WIDE_LANES], rows[(2 * i + 1) % WIDE_LANES], halves);
        rows[i] = combine(how, dtype, halves[0], halves[1]);
    }
    return rows[WIDE_LANES - 2];
}

/* A line is whole vectors up to `end`, and the `kept` lanes of one more at `last`. */
typedef struct {
    int64_t end, last;
    words kept;
} line_shape;

/* Given a line's extreme: the weights of its terms, or minus the first places that have it. */
INLINE words revisit(fold how, dp_dtype dtype, const step *next, line_shape shape, int64_t line,
                     words extreme)
{
    words found = splat(how == FOLD_PLACE ? INT64_MIN : 0);
    for (int64_t i = 0; i <= shape.end; i += WIDE_LANES) {
        const int64_t at = cpu_min(i, shape.last);
        const words terms = load_terms(how, dtype, next, next->data + line * next->pitch, at);
        const words kept = i < shape.end ? splat(-1) : shape.kept;
        if (how == FOLD_PLACE)
            found =
                wide_max(found, wide_select((terms == extreme) & kept, -at - wide_lanes(), found));
        else
            found = combine(FOLD_ADD, dtype, found, (words)weight_of(terms, extreme) & kept);
    }
    return found;
}

INLINE words fold_line(fold how, dp_dtype dtype, const step *next, line_shape shape, int64_t line)
{
    const char *data = next->data + line * next->pitch;
    words own = neutral(how, dtype);
    for (int64_t i = 0; i < shape.end; i += WIDE_LANES)
        own = combine(how, dtype, own, load_terms(how, dtype, next, data, i));
    const words last = load_terms(how, dtype, next, data, shape.last);
    return wide_select(shape.kept, combine(how, dtype, own, last), own);
}

/* WIDE_LANES lines are reduced to a vector each, and those to one. */
INLINE void fold_along(fold how, dp_dtype dtype, step next)
{
    line_shape shape = {(next.length - 1) / WIDE_LANES * WIDE_LANES,
                        cpu_max(next.length - WIDE_LANES, 0), splat(0)};
    shape.kept =
        (wide_lanes() + shape.last >= shape.end) & (wide_lanes() + shape.last < next.length);
    words rows[WIDE_LANES] = {0};
    for (int64_t first = 0; first < next.count; first += WIDE_LANES) {
        const int64_t count = cpu_min(WIDE_LANES, next.count - first);
        words *value = next.values++;
        if (shape.end == 0 && count == WIDE_LANES) {
            words held[WIDE_LANES];
            UNROLLED
            for (int64_t line = 0; line < WIDE_LANES; line++)
                held[line] =
                    fold_line(how, dtype, &next, (line_shape){.kept = shape.kept}, first + line);
            *value = combine_rows(how, dtype, held);
        } else {
            for (int64_t line = 0; line < count; line++)
                rows[line] = fold_line(how, dtype, &next, shape, first + line);
            *value = combine_rows(how, dtype, rows);
        }
        if (how != FOLD_LOGSUMEXP && how != FOLD_PLACE)
            continue;
        *value = how == FOLD_PLACE ? *value : make_finite(*value);
        for (int64_t line = 0; line < count; line++)
            rows[line] = revisit(how, dtype, &next, shape, first + line, splat((*value)[line]));
        const words found = combine_rows(how == FOLD_PLACE ? how : FOLD_ADD, dtype, rows);
        *next.extras++ = how == FOLD_PLACE ? (words)(next.place - (wide_naturals)found) : found;
    }
}

INLINE void fold_across(fold how, dp_dtype dtype, step next)
{
    for (int64_t i = 0; i * WIDE_LANES < next.count; i++) {
        const words terms = load_terms(how, dtype, &next, next.data, i * WIDE_LANES);
        const words earlier = next.values[i];
        words value = combine(how, dtype, earlier, terms);
        if (how == FOLD_LOGSUMEXP) {
            value = make_finite(value);
            /* The greater of the two weighs 1, unless it is infinite. */
            const words rises = (wide_reals)terms > (wide_reals)earlier;
            const wide_reals sum = (wide_reals)next.extras[i];
            const wide_reals lesser = weight_of(wide_select(rises, earlier, terms), value);
            const wide_reals greater = (wide_reals)terms - (wide_reals)value + 1;
            next.extras[i] =
                wide_select(rises, (words)(sum * lesser + greater), (words)(sum + lesser));
        } else if (how == FOLD_PLACE) {
            next.extras[i] = wide_select(terms > earlier, splat(next.place), next.extras[i]);
        }
        next.values[i] = value;
    }
}

INLINE void take_step_as(fold how, dp_dtype dtype, const step *next)
{
    if (next->length > 0)
        fold_along(how, dtype, *next);
    else
        fold_across(how, dtype, *next);
}

INLINE void take_step_of(fold how, dp_dtype dtype, const step *next)
{
    if (dtype == DP_F64)
        take_step_as(how, DP_F64, next);
    else if (dtype == DP_I64)
        take_step_as(how, DP_I64, next);
    else if (dtype == DP_I32)
        take_step_as(how, DP_I32, next);
    else if (dtype == DP_I16)
        take_step_as(how, DP_I16, next);
    else if (dtype == DP_I8)
        take_step_as(how, DP_I8, next);
    else
        take_step_as(how, DP_U8, next);
}

static void take_step(const cpu_reducer *job, step *next)
{
    const fold how = job->kind.how;
    const dp_dtype dtype = job->lines.x.dtype;
    next->flip = -(int64_t)job->kind.flips;
    next->is_bool = dtype == DP_BOOL;
    if (how == FOLD_ADD)
        take_step_of(FOLD_ADD, dtype, next);
    else if (how == FOLD_MULTIPLY)
        take_step_of(FOLD_MULTIPLY, dtype, next);
    else if (how == FOLD_LOGSUMEXP)
        take_step_as(FOLD_LOGSUMEXP, DP_F64, next);
    else if (how == FOLD_EXTREME)
        take_step_of(FOLD_EXTREME, dtype, next);
    else if (how == FOLD_PLACE)
        take_step_of(FOLD_PLACE, dtype, next);
    else
        take_step_of(FOLD_TRUTH, dtype, next);
}

/* Copies elements to `room`, and zeros for a vector more. */
static const char *pack(cpu_row row, int64_t count, void *room)
{
    cpu_copy_row(&(cpu_row){room, 1, row.dtype, false}, &row, count);
    memset((char *)room + count * dp_dtype_bytes(row.dtype), 0, sizeof(words));
    return room;
}

void PER_ISA(cpu_fold_words)(const cpu_reducer *job, cpu_row row, int64_t length, int64_t place,
                             cpu_partial *all)
{
    const int64_t bytes = dp_dtype_bytes(row.dtype);
    int64_t room[ROW_BLOCK + WIDE_LANES], extreme;
    if (job->condense && row.stride == 1 && length * bytes > CPU_CONDENSED) {
        job->condense(&extreme, row.data, length);
        row.data = (char *)&extreme;
        length = 1;
    }
    for (int64_t i = 0; i < length; i += ROW_BLOCK) {
        const cpu_row rest = cpu_row_from(row, i);
        words value, extra = {0};
        step next = {rest.data,
                     1,
                     cpu_min(ROW_BLOCK, length - i),
                     .place = place + i,
                     .values = &value,
                     .extras = &extra};
        if (row.stride != 1 || next.length < WIDE_LANES)
            next.data = pack(rest, next.length, room);
        take_step(job, &next);
        cpu_join(job->kind.how, job->is_real, all,
                 (cpu_partial){{.integer = value[0]}, {.integer = extra[0]}});
    }
}

static void fill_run(const cpu_reducer *job, const cpu_strip *strip, strip_block *block)
{
    const int64_t whole = strip->x.stride == 1 ? strip->count / WIDE_LANES : 0;
    const int64_t rest = strip->count - whole * WIDE_LANES;
    int64_t room[CPU_STRIP + WIDE_LANES];
    for (int64_t i = 0; i * WIDE_LANES < strip->count; i++) {
        block->values[i] = splat(job->start.value.integer);
        block->extras[i] = splat(job->kind.how == FOLD_PLACE ? strip->begin : 0);
    }
    for (int64_t place = strip->begin; place < strip->end; place++) {
        const cpu_row row = cpu_strip_terms(&job->lines, strip->x, place);
        take_step(job, &(step){row.data, whole * WIDE_LANES, .place = place,
                               .values = block->values, .extras = block->extras});
        if (rest > 0)
            take_step(job, &(step){pack(cpu_row_from(row, whole * WIDE_LANES), rest, room), rest,
                                   .place = place, .values = block->values + whole,
                                   .extras = block->extras + whole});
    }
}

static void fill_across(const cpu_reducer *job, const cpu_strip *strip, strip_block *block)
{
    cpu_strip run = *strip;
    if (job->kind.how == FOLD_ADD)
        run.end = cpu_min(run.begin + CPU_RUN, strip->end);
    fill_run(job, &run, block);
    while (run.end < strip->end) {
        strip_block more;
        run.begin = run.end;
        run.end = cpu_min(run.begin + CPU_RUN, strip->end);
        fill_run(job, &run, &more);
        for (int64_t i = 0; i * WIDE_LANES < strip->count; i++)
            block->values[i] = combine(FOLD_ADD, strip->x.dtype, block->values[i], more.values[i]);
    }
}

static void fill_along(const cpu_reducer *job, const cpu_strip *strip, strip_block *block)
{
    const int64_t length = job->lines.length, bytes = dp_dtype_bytes(strip->x.dtype);
    int64_t room[(CPU_SHORT_LINES + 1) * WIDE_LANES];
    step next = {strip->x.data,           strip->count,           length, strip->x.stride * bytes,
                 .values = block->values, .extras = block->extras};
    if (length < WIDE_LANES) {
        const int64_t together = strip->x.stride == length ? strip->count : 1;
        for (int64_t at = 0; at < together * length * bytes; at += sizeof(words))
            __builtin_prefetch(strip->x.data + at + 2 * (int64_t)AHEAD);
        for (int64_t line = 0; line < strip->count; line += together)
            pack((cpu_row){strip->x.data + line * next.pitch, 1, strip->x.dtype, false},
                 together * length, (char *)room + line * length * bytes);
        next.data = (const char *)room;
        next.pitch = length * bytes;
    } else if (job->condense && length * bytes >= CPU_CONDENSED) {
        for (int64_t line = 0; line < strip->count; line++)
            job->condense((char *)room + line * bytes, next.data + line * next.pitch, length);
        memset((char *)room + strip->count * bytes, 0, sizeof(words));
        next.data = (const char *)room;
        next.pitch = bytes;
        next.length = 1;
    }
    take_step(job, &next);
}

void PER_ISA(cpu_fold_word_strip)(const cpu_reducer *job, const cpu_strip *strip, cpu_partial *all)
{
    strip_block block;
    fill_across(job, strip, &block);
    for (int64_t i = 0; i < strip->count; i++)
        cpu_join(job->kind.how, job->is_real, &all[i],
                 (cpu_partial){{.integer = block.values[i / WIDE_LANES][i % WIDE_LANES]},
                               {.integer = block.extras[i / WIDE_LANES][i % WIDE_LANES]}});
}

/* The bits of results. */
static words finish(const cpu_reducer *job, words value, const words *extra)
{
    const fold how = job->kind.how;
    wide_reals real = (wide_reals)value;
    for (int lane = 0; how == FOLD_LOGSUMEXP && lane < WIDE_LANES; lane++)
        real[lane] += log(((wide_reals)*extra)[lane]);
    if (how < FOLD_EXTREME)
        return (words)(job->kind.is_mean ? real / (double)job->lines.length : real);
    if (how != FOLD_EXTREME)
        return how == FOLD_PLACE ? *extra : ((value > 0) & 1) ^ (int64_t)job->kind.flips;
    const words key = value ^ -(int64_t)job->kind.flips;
    if (!job->is_real)
        return key;
    return wide_select(value == INT64_MAX, value,
                       wide_select(key < 0, (words)(-(wide_naturals)key) | INT64_MIN, key));
}

bool PER_ISA(cpu_reduce_word_strip)(const cpu_reducer *job, const cpu_strip *strip)
{
    strip_block block;
    if (job->lines.length == 0)
        return false;
    (job->lines.across ? fill_across : fill_along)(job, strip, &block);
    for (int64_t i = 0; i * WIDE_LANES < strip->count; i++)
        block.values[i] = finish(job, block.values[i], &block.extras[i]);
    /* The low bytes of a word come first. */
    const cpu_row results = {(char *)block.values, 8 / dp_dtype_bytes(strip->out.dtype),
                             strip->out.dtype, false};
    cpu_copy_row(&strip->out, &results, strip->count);
    return true;
}
