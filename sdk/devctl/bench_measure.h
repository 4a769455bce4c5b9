/* Timing one case, at the largest of its sizes that the device's memory and speed allow. */
#ifndef DEVCTL_BENCH_MEASURE_H
#define DEVCTL_BENCH_MEASURE_H

#include "bench_case.h"
#include "bench_timer.h"

typedef struct bench_result {
    bench_case sized;
    dp_route route;
    double seconds; /* of one call */
} bench_result;

bool bench_measure(bench_timer *timer, const bench_subject *subject, bench_result *out_result);

/* "4096x4096, 14336x4096": the first two inputs. The caller frees it. */
char *bench_result_shapes(const bench_result *self);

#endif
