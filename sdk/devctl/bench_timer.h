/* A stream to measure on, the limits that its device sets, and timing by the device's events.
 * Functions of the benchmark return false once they have written `failure`. */
#ifndef DEVCTL_BENCH_TIMER_H
#define DEVCTL_BENCH_TIMER_H

#include <report.h>

typedef struct bench_timer {
    dp_device *device;
    dp_stream *stream;
    dp_event *start;
    dp_event *end;
    double row_seconds;  /* for all the samples of one measurement */
    double call_seconds; /* the longest that a call is allowed to grow */
    uint64_t available_bytes;
    uint64_t memory_bytes;  /* the most that a measurement is allowed to grow to */
    uint64_t largest_block; /* of one allocation */
    uint64_t cold_bytes;    /* the traffic after which data count as having left the caches */
    dp_report failure;
    bool out_of_memory; /* why it failed; whoever tries again with less clears it */
} bench_timer;

/* Close it whether or not this succeeds. */
bool bench_timer_open(bench_timer *self, const char *device_name, double row_seconds);
dp_status bench_timer_close(bench_timer *self);

/* Sets the time of each later measurement. */
void bench_timer_allow(bench_timer *self, double row_seconds);

/* Whether a devplug call succeeded; if not, keeps its message. */
bool bench_check(bench_timer *self, dp_status status);

/* Gives cached memory back once there is more than `memory_bytes`; until then it spares the next
 * measurement the driver and its page faults. Returns `succeeded`, unless that was true and this
 * fails. */
bool bench_trim(bench_timer *self, bool succeeded);

/* `queue` queues one call on the timer's stream. */
typedef struct bench_work {
    dp_status (*queue)(void *user);
    void *user;
} bench_work;

/* One of the two below. */
typedef bool bench_timing(bench_timer *self, bench_work work, double *out_seconds);

/* Warms the work up and gives a rough time of one call. */
bool bench_estimate(bench_timer *self, bench_work work, double *out_seconds);

/* The median time of one call. */
bool bench_median(bench_timer *self, bench_work work, double *out_seconds);

/* Sorts the samples. */
double bench_median_of(double *samples, size_t count);

#endif
