/* The inner loops of reductions, for f32, f16 and bf16 (floats.c) and for the rest (words.c). */
#ifndef CPU_REDUCE_FOLD_H
#define CPU_REDUCE_FOLD_H

#include "reduce/lines.h"

#include <float.h>
#include <math.h>

/* Terms of an f64 sum are added in runs of so many, since the errors of one long chain pile up. */
enum { CPU_RUN = 128 };

typedef enum { FOLD_ADD, FOLD_MULTIPLY, FOLD_LOGSUMEXP, FOLD_EXTREME, FOLD_PLACE, FOLD_TRUTH } fold;

typedef struct {
    fold how;
    bool flips; /* it is min, argmin or all */
    bool is_mean;
} cpu_reduction;

typedef union {
    double real;
    int64_t integer;
} cpu_word;

/* What some terms come to.
 *   a sum or a product   `value`, real if the dtype is
 *   logsumexp            `value` + log(`extra`), both real, the first finite
 *   an extreme, a place  an integer that orders the terms, and the first place that has it
 *   a truth              the integer `value` is 1 if some term decides it, else 0 */
typedef struct {
    cpu_word value, extra;
} cpu_partial;

/* Combines `count` elements without gaps into as many of the same dtype. */
typedef void cpu_merger(void *restrict all, const void *restrict terms, int64_t count);

/* Brings elements without gaps, of CPU_CONDENSED bytes or more, down to one. */
enum { CPU_CONDENSED = 4 * LANES };
typedef void cpu_condenser(void *restrict all, const void *restrict terms, int64_t count);

/* NULL unless the reduction has one for the dtype. */
cpu_condenser *PER_ISA(cpu_condenser_of)(cpu_reduction kind, dp_dtype dtype);
cpu_merger *PER_ISA(cpu_merger_of)(cpu_reduction kind, dp_dtype dtype);

typedef struct {
    cpu_reduction kind;
    cpu_merger *merge;
    cpu_condenser *condense;
    cpu_lines lines;
    bool is_real;
    cpu_partial start;     /* of no terms */
    cpu_partial *partials; /* [lines, parts], if there are several parts */
} cpu_reducer;

INLINE void cpu_join(fold how, bool is_real, cpu_partial *all, cpu_partial more)
{
    cpu_word *value = &all->value;
    if (how == FOLD_ADD && is_real) {
        value->real += more.value.real;
    } else if (how == FOLD_MULTIPLY && is_real) {
        value->real *= more.value.real;
    } else if (how <= FOLD_MULTIPLY) {
        const uint64_t a = (uint64_t)value->integer, b = (uint64_t)more.value.integer;
        value->integer = (int64_t)(how == FOLD_ADD ? a + b : a * b);
    } else if (how == FOLD_LOGSUMEXP) {
        const cpu_partial low = more.value.real > value->real ? *all : more;
        *all = more.value.real > value->real ? more : *all;
        all->extra.real += low.extra.real ? low.extra.real * exp(low.value.real - value->real) : 0;
    } else if (more.value.integer > value->integer ||
               (more.value.integer == value->integer && more.extra.integer < all->extra.integer)) {
        *all = more;
    }
}

/* What no terms come to. */
static inline cpu_partial cpu_fold_start(fold how, bool is_real)
{
    if (how >= FOLD_EXTREME)
        return (cpu_partial){{.integer = INT64_MIN}, {.integer = INT64_MAX}};
    if (how == FOLD_LOGSUMEXP)
        return (cpu_partial){.value.real = -DBL_MAX};
    return is_real ? (cpu_partial){.value.real = how == FOLD_MULTIPLY}
                   : (cpu_partial){.value.integer = how == FOLD_MULTIPLY};
}

/* Writes the result of a line whose terms are all joined. */
void PER_ISA(cpu_write_reduced)(const cpu_reducer *job, cpu_row out, cpu_partial all);

/* Joins `length` elements of a row, the first of which is term `place`, to `all`. */
void PER_ISA(cpu_fold_floats)(const cpu_reducer *job, cpu_row row, int64_t length, int64_t place,
                              cpu_partial *all);
void PER_ISA(cpu_fold_words)(const cpu_reducer *job, cpu_row row, int64_t length, int64_t place,
                             cpu_partial *all);

/* Joins a part of each line of a strip to its element of `all`. */
void PER_ISA(cpu_fold_float_strip)(const cpu_reducer *job, const cpu_strip *strip,
                                   cpu_partial *all);
void PER_ISA(cpu_fold_word_strip)(const cpu_reducer *job, const cpu_strip *strip, cpu_partial *all);

/* Writes a strip's results without partials, and is true, if its lines' length allows. */
bool PER_ISA(cpu_reduce_float_strip)(const cpu_reducer *job, const cpu_strip *strip);
bool PER_ISA(cpu_reduce_word_strip)(const cpu_reducer *job, const cpu_strip *strip);

/* Term `index` of each line of a strip. */
static inline cpu_row cpu_strip_terms(const cpu_lines *lines, cpu_row first, int64_t index)
{
    first.data += dp_tensor_offset(&lines->terms, index) * dp_dtype_bytes(first.dtype);
    return first;
}

#endif
