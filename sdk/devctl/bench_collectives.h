/* `devctl bench --collectives`, as one rank of a job. */
#ifndef DEVCTL_BENCH_COLLECTIVES_H
#define DEVCTL_BENCH_COLLECTIVES_H

#include <devplug/types.h>
#include <stdbool.h>

typedef struct collective_bench_options {
    const char *device;
    const char *glob;
    dp_dtype dtype;
    double row_seconds;
    bool json;
} collective_bench_options;

/* Returns an EXIT_* status, having reported any failure. */
int bench_collectives(const collective_bench_options *options);

#endif
