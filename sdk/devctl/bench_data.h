/* Random operands on the device, in several sets that take turns so that no cache holds them. */
#ifndef DEVCTL_BENCH_DATA_H
#define DEVCTL_BENCH_DATA_H

#include "bench_case.h"
#include "bench_timer.h"

typedef struct bench_set {
    dp_operands call;
    void *blocks[DP_MAX_ARGS];
} bench_set;

typedef struct bench_data {
    bench_timer *timer;
    dp_op op;
    bench_set *sets;
    size_t count;
    size_t next;
} bench_data;

/* Repeats the random values of `recipe` over `bytes` of device memory. */
bool bench_fill(bench_timer *timer, void *memory, uint64_t bytes, dp_dtype dtype,
                const dp_recipe *recipe);

/* Makes `count` sets, with their constants packed. Release them whether or not this succeeds. */
bool bench_data_create(bench_timer *timer, const bench_case *source, size_t count,
                       bench_data *out_data);

/* Calls the operator on the next set. */
bench_work bench_data_work(bench_data *self);

/* Returns `succeeded`, unless that was true and this fails. */
bool bench_data_release(bench_data *self, bool succeeded);

#endif
