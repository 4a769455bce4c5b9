/* Reductions of bools, integers and f64, a chunk of 64-bit words at a time. */
#include "reduce/fold.h"

#include <float.h>

enum { WORDS = LANES / 2 };

typedef int64_t vlong __attribute__((vector_size(8 * WORDS)));
typedef uint64_t vulong __attribute__((vector_size(8 * WORDS)));
typedef double vdouble __attribute__((vector_size(8 * WORDS)));

typedef union {
    vlong vectors[CPU_CHUNK / WORDS];
    int64_t words[CPU_CHUNK];
} chunk;

/* Makes each element the `value` of a partial. */
static void load_chunk(const cpu_reducer *job, cpu_row row, int64_t count, chunk *terms)
{
    const fold how = job->kind.how;
    const int64_t flip = -(int64_t)job->kind.flips;
    PER_ISA(cpu_widen)(row, count, how >= FOLD_EXTREME, terms->words);
    for (int64_t i = 0; (how == FOLD_TRUTH || flip) && i * WORDS < count; i++) {
        const vlong keys = terms->vectors[i];
        if (how == FOLD_TRUTH)
            terms->vectors[i] = ((keys != 0) ^ flip) & 1;
        else
            terms->vectors[i] = job->is_real ? keys ^ (keys != INT64_MAX) : ~keys;
    }
}

/* An infinity goes into the weight, so that no difference of two is ever taken. */
static cpu_partial partial_of(fold how, int64_t word, int64_t place)
{
    const cpu_word x = {.integer = word};
    if (how != FOLD_LOGSUMEXP)
        return (cpu_partial){x, {.integer = place}};
    if (isfinite(x.real))
        return (cpu_partial){x, {.real = 1}};
    return (cpu_partial){{.real = x.real < 0 ? -DBL_MAX : DBL_MAX}, {.real = exp(x.real)}};
}

/* For all but logsumexp; an extreme is only its key. */
INLINE vlong combine(fold how, bool is_real, vlong a, vlong b)
{
    if (how == FOLD_ADD)
        return is_real ? (vlong)((vdouble)a + (vdouble)b) : (vlong)((vulong)a + (vulong)b);
    if (how == FOLD_MULTIPLY)
        return is_real ? (vlong)((vdouble)a * (vdouble)b) : (vlong)((vulong)a * (vulong)b);
    const vlong wins = b > a;
    return (wins & b) | (~wins & a);
}

/* A place is sought only in a chunk that may hold it. */
INLINE void fold_chunk(fold how, bool is_real, const chunk *terms, int64_t count, int64_t place,
                       cpu_partial *all)
{
    int64_t vectors = how == FOLD_LOGSUMEXP ? 0 : count / WORDS;
    for (int64_t i = vectors * WORDS; i < count; i++)
        cpu_join(how, is_real, all, partial_of(how, terms->words[i], place + i));
    if (vectors == 0)
        return;
    vlong even = terms->vectors[0], odd = terms->vectors[vectors - 1];
    for (int64_t i = 1; i + 2 < vectors; i += 2) {
        even = combine(how, is_real, even, terms->vectors[i]);
        odd = combine(how, is_real, odd, terms->vectors[i + 1]);
    }
    if (vectors > 1 && vectors % 2)
        odd = combine(how, is_real, odd, terms->vectors[vectors - 2]);
    even = vectors > 1 ? combine(how, is_real, even, odd) : even;
    cpu_partial own = {{.integer = even[0]}, {.integer = place}};
    for (int lane = 1; lane < WORDS; lane++)
        cpu_join(how, is_real, &own, partial_of(how, even[lane], place));
    while (how == FOLD_PLACE && own.value.integer >= all->value.integer &&
           terms->words[own.extra.integer - place] != own.value.integer)
        own.extra.integer++;
    cpu_join(how, is_real, all, own);
}

INLINE void combine_chunk_as(fold how, bool is_real, vlong *all, const chunk *terms, int64_t count)
{
    for (int64_t i = 0; i * WORDS < count; i++)
        all[i] = combine(how, is_real, all[i], terms->vectors[i]);
}

static void combine_chunk(const cpu_reducer *job, vlong *all, const chunk *terms, int64_t count)
{
    if (job->kind.how > FOLD_MULTIPLY)
        combine_chunk_as(FOLD_EXTREME, false, all, terms, count);
    else if (job->is_real)
        combine_chunk_as(job->kind.how, true, all, terms, count);
    else
        combine_chunk_as(job->kind.how, false, all, terms, count);
}

static bool goes_one_by_one(fold how)
{
    return how == FOLD_LOGSUMEXP || how == FOLD_PLACE;
}

static void fold_chunks(const cpu_reducer *job, cpu_row row, int64_t length, int64_t place,
                        cpu_partial *all)
{
    chunk terms, more;
    for (int64_t i = 0; i < length; i += CPU_CHUNK) {
        const int64_t count = cpu_min(CPU_CHUNK, length - i);
        load_chunk(job, cpu_row_from(row, i), count, &terms);
        for (; !goes_one_by_one(job->kind.how) && length - i >= 2 * (int64_t)CPU_CHUNK;
             i += CPU_CHUNK) {
            load_chunk(job, cpu_row_from(row, i + CPU_CHUNK), CPU_CHUNK, &more);
            combine_chunk(job, terms.vectors, &more, CPU_CHUNK);
        }
        if (job->kind.how == FOLD_ADD)
            fold_chunk(FOLD_ADD, job->is_real, &terms, count, place + i, all);
        else if (job->kind.how == FOLD_EXTREME || job->kind.how == FOLD_TRUTH)
            fold_chunk(FOLD_EXTREME, false, &terms, count, place + i, all);
        else
            fold_chunk(job->kind.how, job->is_real, &terms, count, place + i, all);
    }
}

/* A merger first brings a long row down to part of a chunk. */
void PER_ISA(cpu_fold_words)(const cpu_reducer *job, cpu_row row, int64_t length, int64_t place,
                             cpu_partial *all)
{
    const int64_t bytes = dp_dtype_bytes(row.dtype);
    chunk merged;
    if (job->merge && row.stride == 1 && length > CPU_CHUNK) {
        memcpy(&merged, row.data, (size_t)(CPU_CHUNK * bytes));
        for (int64_t i = CPU_CHUNK; i < length; i += CPU_CHUNK)
            job->merge(&merged, row.data + i * bytes, cpu_min(CPU_CHUNK, length - i));
        row.data = (char *)&merged;
        for (length = CPU_CHUNK; length > CPU_CHUNK / 4; length /= 2)
            job->merge(row.data, row.data + length / 2 * bytes, length / 2);
    }
    fold_chunks(job, row, length, place, all);
}

void PER_ISA(cpu_fold_word_strip)(const cpu_reducer *job, const cpu_strip *strip, cpu_partial *all)
{
    const fold how = job->kind.how;
    const bool one_by_one = goes_one_by_one(how);
    vlong values[CPU_STRIP / WORDS];
    chunk terms;
    for (int64_t i = 0; i * WORDS < strip->count; i++)
        values[i] = (vlong){0} + job->start.value.integer;
    for (int64_t place = strip->begin; place < strip->end; place++) {
        const cpu_row row = cpu_strip_terms(&job->lines, strip->x, place);
        for (int64_t first = 0; first < strip->count; first += CPU_CHUNK) {
            const int64_t count = cpu_min(CPU_CHUNK, strip->count - first);
            load_chunk(job, cpu_row_from(row, first), count, &terms);
            for (int64_t i = 0; one_by_one && i < count; i++)
                cpu_join(how, true, &all[first + i], partial_of(how, terms.words[i], place));
            if (!one_by_one)
                combine_chunk(job, values + first / WORDS, &terms, count);
        }
    }
    for (int64_t i = 0; !one_by_one && i < strip->count; i++)
        cpu_join(how, job->is_real, &all[i], partial_of(how, values[i / WORDS][i % WORDS], 0));
}
