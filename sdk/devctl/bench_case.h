/* A benchmark case at one of its sizes, and the work that its call needs. */
#ifndef DEVCTL_BENCH_CASE_H
#define DEVCTL_BENCH_CASE_H

#include <case.h>

/* What one row measures. */
typedef struct bench_subject {
    const dp_op_def *def;
    const dp_op_case *source;
    dp_dtype dtype;
} bench_subject;

/* It points into itself, so it stays where it was read. */
typedef struct bench_case {
    dp_case test;
    int halvings;
    dp_op_cost cost;
    uint64_t footprint;      /* the bytes of all its tensors */
    uint64_t largest_tensor; /* in bytes */
} bench_case;

/* Whether the operator takes the dtype and the case does not exclude it. A case that cannot be read
 * applies, so that it fails in a row of its own. */
bool bench_subject_applies(const bench_subject *subject);

/* How often the case can be halved. */
int bench_subject_halvings(const bench_subject *subject);

bool bench_case_read(const bench_subject *subject, int halvings, bench_case *out_case,
                     dp_report *report);

/* Whether argument `index` must have just the values of bench_case_values, as indices must. */
bool bench_case_is_literal(const bench_case *self, uint32_t index);

/* Fills a contiguous host tensor by the recipe of argument `index`, the same way each time. */
void bench_case_values(const bench_case *self, uint32_t index, const dp_tensor *tensor);

#endif
