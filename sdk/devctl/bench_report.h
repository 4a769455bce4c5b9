/* The benchmark's results: rows that appear as they are measured, or one JSON document. */
#ifndef DEVCTL_BENCH_REPORT_H
#define DEVCTL_BENCH_REPORT_H

#include "bench_ceilings.h"

#include <jansson.h>

typedef struct bench_report {
    json_t *document; /* NULL for the table */
    int name_width;
} bench_report;

bench_report bench_report_begin(const dp_device *device, bool json);
void bench_report_ceiling(bench_report *self, const ceiling *measured);

/* Between the ceilings and the cases, which it needs for the width of a column. */
void bench_report_headings(bench_report *self, const bench_subject *subjects, size_t count);

/* `bound` is NULL if the result has no share. */
void bench_report_result(bench_report *self, const bench_subject *subject,
                         const bench_result *result, const ceiling *bound);
void bench_report_failure(bench_report *self, const bench_subject *subject, const char *reason);
void bench_report_end(bench_report *self);

typedef struct collective_row {
    const char *name;
    dp_dtype dtype;
    uint64_t bytes;
    int calls;      /* how many were timed */
    double seconds; /* of one */
    double bus_factor;
} collective_row;

/* A report of collectives, which bench_report_end ends too. `job` describes the ranks. */
bench_report bench_report_begin_collectives(const dp_device *device, json_t *job, bool json);
void bench_report_collective(bench_report *self, const collective_row *row);

#endif
