#include "bench_timer.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_SAMPLES = 3,
    USUAL_SAMPLES = 6, /* of the longest call that is allowed */
    MOST_SAMPLES = 15,
    MOST_CALLS = 4096, /* between two events */
    ESTIMATES = 3
};

/* Long enough to hide the events, and the wait for the first call to reach an idle device. */
static const double SAMPLE_SECONDS = 2e-3;
static const double CLOCK_RESOLUTION = 1e-9;
static const uint64_t UNKNOWN_MEMORY_BYTES = UINT64_C(4) << 30;

bool bench_check(bench_timer *self, dp_status status)
{
    self->out_of_memory |= status == DP_ERROR_OUT_OF_MEMORY;
    return dp_report_status(&self->failure, status);
}

bool bench_trim(bench_timer *self, bool succeeded)
{
    dp_memory_stats stats = {.size = sizeof stats};
    dp_status status = dp_memory_get_stats(self->device, &stats);
    if (status == DP_OK && stats.held_bytes > self->memory_bytes)
        status = dp_memory_trim(self->device);
    return succeeded && bench_check(self, status);
}

/* A quarter, because routes need scratch memory and the device may have other users. */
static bool read_limits(bench_timer *self)
{
    dp_memory_stats stats = {.size = sizeof stats};
    dp_value total;
    dp_value largest;
    if (!bench_check(self, dp_memory_get_stats(self->device, &stats)) ||
        !bench_check(self, dp_device_property(self->device, DP_PROPERTY_MEMORY_BYTES, &total)) ||
        !bench_check(self, dp_device_property(self->device, DP_PROPERTY_MAX_ALLOCATION, &largest)))
        return false;
    uint64_t available = stats.available_bytes;
    if (available == UINT64_MAX)
        available = total.as.integer > 0 ? (uint64_t)total.as.integer : UNKNOWN_MEMORY_BYTES;
    self->available_bytes = available;
    self->memory_bytes = available / 4;
    self->largest_block = (uint64_t)largest.as.integer;
    return true;
}

void bench_timer_allow(bench_timer *self, double row_seconds)
{
    self->row_seconds = row_seconds;
    self->call_seconds = row_seconds / USUAL_SAMPLES;
}

bool bench_timer_open(bench_timer *self, const char *device_name, double row_seconds)
{
    *self = (bench_timer){0};
    bench_timer_allow(self, row_seconds);
    /* Each row names its route, so a warning would only repeat it. */
    return bench_check(self, dp_device_open(device_name, &self->device)) &&
           bench_check(self, dp_device_set_fallback(self->device, DP_FALLBACK_ALLOW)) &&
           bench_check(self, dp_stream_create(self->device, &self->stream)) &&
           bench_check(self, dp_event_create(self->device, DP_EVENT_TIMED, &self->start)) &&
           bench_check(self, dp_event_create(self->device, DP_EVENT_TIMED, &self->end)) &&
           read_limits(self);
}

dp_status bench_timer_close(bench_timer *self)
{
    dp_event_destroy(self->start);
    dp_event_destroy(self->end);
    dp_device_close(self->device);
    return dp_stream_destroy(self->stream);
}

/* The time of `calls` in a row. Synchronising is what reports a kernel's fault. */
static bool sample(bench_timer *self, bench_work work, int calls, double *out_seconds)
{
    dp_status status = dp_event_record(self->start, self->stream);
    for (int call = 0; status == DP_OK && call < calls; call++)
        status = work.queue(work.user);
    if (!bench_check(self, status) ||
        !bench_check(self, dp_event_record(self->end, self->stream)) ||
        !bench_check(self, dp_stream_synchronize(self->stream)) ||
        !bench_check(self, dp_event_elapsed(self->start, self->end, out_seconds)))
        return false;
    return (isfinite(*out_seconds) && *out_seconds >= 0) ||
           dp_report_fail(&self->failure, "the device's events are %g s apart", *out_seconds);
}

bool bench_estimate(bench_timer *self, bench_work work, double *out_seconds)
{
    /* The first call may plan, load or compile, so it alone never decides. */
    *out_seconds = INFINITY;
    for (int round = 0; round < ESTIMATES; round++) {
        double seconds;
        if (!sample(self, work, 1, &seconds))
            return false;
        *out_seconds = fmin(*out_seconds, fmax(seconds, CLOCK_RESOLUTION));
        if (round > 0 && *out_seconds > self->row_seconds)
            break;
    }
    return true;
}

/* Finds how many calls make a sample, which also warms the work up. */
static bool count_calls(bench_timer *self, bench_work work, int *out_calls)
{
    const double enough = fmin(SAMPLE_SECONDS, self->call_seconds);
    double seconds;
    if (!sample(self, work, 1, &seconds))
        return false;
    for (*out_calls = 1; *out_calls < MOST_CALLS; *out_calls *= 2) {
        if (!sample(self, work, *out_calls, &seconds))
            return false;
        if (seconds >= enough)
            break;
    }
    return true;
}

static int compare_seconds(const void *left, const void *right)
{
    const double first = *(const double *)left;
    const double second = *(const double *)right;
    return (first > second) - (first < second);
}

double bench_median_of(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_seconds);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

bool bench_median(bench_timer *self, bench_work work, double *out_seconds)
{
    double samples[MOST_SAMPLES];
    double spent = 0;
    size_t count = 0;
    int calls;
    if (!count_calls(self, work, &calls))
        return false;
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && spent < self->row_seconds)) {
        if (!sample(self, work, calls, &samples[count]))
            return false;
        spent += samples[count++];
    }
    *out_seconds = bench_median_of(samples, count) / calls;
    return *out_seconds > 0 ||
           dp_report_fail(&self->failure, "the device's events show no time for %d calls", calls);
}
