#include "bench_collectives.h"

#include "bench_report.h"
#include "job.h"
#include "output.h"
#include "text.h"

#include <devplug/numeric.h>
#include <exchange.h>
#include <fnmatch.h>
#include <math.h>
#include <runtime_session.h>
#include <stdlib.h>

enum { FEWEST_SAMPLES = 3, MOST_SAMPLES = 15, MOST_CALLS = 4096, LARGEST_BYTES = 16 << 20 };

static const uint64_t sizes[] = {256, 4 << 10, 64 << 10, 1 << 20, LARGEST_BYTES};
static const uint32_t kinds[] = {DP_COLLECTIVE_ALL_REDUCE, DP_COLLECTIVE_REDUCE_SCATTER,
                                 DP_COLLECTIVE_ALL_GATHER, DP_COLLECTIVE_BROADCAST,
                                 DP_COLLECTIVE_ALL_TO_ALL, DP_COLLECTIVE_SEND_RECEIVE,
                                 DP_KIND_BARRIER};

typedef struct benchmark {
    const collective_bench_options *options;
    job job;
    dp_stream *stream;
    void *source, *target;
    uint64_t *counts; /* all_to_all's */
    bench_report results;
} benchmark;

static const char *name_of(uint32_t kind)
{
    return kind == DP_KIND_BARRIER ? "barrier" : dp_collective_name(kind);
}

static bool is_chosen(const benchmark *self, uint32_t kind)
{
    return fnmatch(self->options->glob, name_of(kind), 0) == 0 &&
           (!dp_kind_reduces(kind) || dp_reduction_takes(DP_REDUCE_SUM, self->options->dtype));
}

static bool check_choice(const benchmark *self, dp_report *reason)
{
    for (size_t index = 0; index < DP_COUNT_OF(kinds); index++)
        if (is_chosen(self, kinds[index]))
            return true;
    return dp_report_fail(reason, "no collective that takes %s matches '%s'",
                          dp_dtype_name(self->options->dtype), self->options->glob);
}

static bool allocate(benchmark *self, dp_report *reason)
{
    const dp_dtype dtype = self->options->dtype;
    void *ones = checked(malloc(LARGEST_BYTES));
    dp_store(dtype, ones, 0, 1);
    for (size_t done = (size_t)dp_dtype_bytes(dtype); done < LARGEST_BYTES; done *= 2)
        memcpy((char *)ones + done, ones, done);
    self->counts = checked(calloc((size_t)self->job.peers.ranks, sizeof *self->counts));
    bool good = dp_report_status(reason, dp_stream_create(self->job.device, &self->stream));
    void **const buffers[] = {&self->source, &self->target};
    for (size_t index = 0; good && index < DP_COUNT_OF(buffers); index++)
        good = dp_report_status(reason,
                                dp_memory_alloc(self->stream, LARGEST_BYTES, buffers[index])) &&
               dp_report_status(
                   reason, dp_copy_to_device(self->stream, *buffers[index], ones, LARGEST_BYTES)) &&
               dp_report_status(reason, dp_stream_synchronize(self->stream));
    free(ones);
    return good;
}

/* `bytes` is the size of the larger buffer, which is cut to whole blocks. */
static dp_collective describe(const benchmark *self, uint32_t kind, uint64_t bytes)
{
    const dp_peers *peers = &self->job.peers;
    const uint64_t blocks = dp_kind_has_blocks(kind) ? (uint64_t)peers->ranks : 1;
    const uint64_t count = bytes / (uint64_t)dp_dtype_bytes(self->options->dtype) / blocks;
    for (int32_t rank = 0; rank < peers->ranks; rank++)
        self->counts[rank] = count;
    return (dp_collective){
        .kind = kind,
        .dtype = self->options->dtype,
        .reduction = DP_REDUCE_SUM,
        .target = self->target,
        .source = self->source,
        .target_count = kind == DP_COLLECTIVE_REDUCE_SCATTER ? count : count * blocks,
        .source_count = kind == DP_COLLECTIVE_ALL_GATHER ? count : count * blocks,
        .target_counts = self->counts,
        .source_counts = self->counts,
        .from =
            kind == DP_COLLECTIVE_BROADCAST ? 0 : (peers->rank + peers->ranks - 1) % peers->ranks,
        .to = (peers->rank + 1) % peers->ranks};
}

/* The slowest rank's time for `calls` in a row. All ranks get that one number, and so decide alike
 * how to go on. Sharing it also starts them together on the next sample. */
static int sample(benchmark *self, const dp_collective *call, int calls, double *out_seconds)
{
    const double start = dp_session_seconds();
    dp_status status = DP_OK;
    for (int done = 0; status == DP_OK && done < calls; done++)
        status = dp_exchange_queue(self->stream, self->job.comm, call);
    if (status == DP_OK)
        status = dp_stream_synchronize(self->stream);
    const double own = status == DP_OK ? dp_session_seconds() - start : INFINITY;
    if (status != DP_OK)
        job_report(&self->job, dp_last_error());
    double *all = job_share(&self->job, &own, sizeof own);
    *out_seconds = all ? 0 : INFINITY;
    for (int32_t rank = 0; all && rank < self->job.peers.ranks; rank++)
        *out_seconds = fmax(*out_seconds, all[rank]);
    free(all);
    return isfinite(*out_seconds) ? EXIT_DONE : EXIT_FAILED;
}

/* Finds how many calls make a sample. The first may connect the ranks, so it does not count. */
static int count_calls(benchmark *self, const dp_collective *call, int *out_calls)
{
    const double enough = self->options->row_seconds / MOST_SAMPLES;
    double seconds;
    if (sample(self, call, 1, &seconds))
        return EXIT_FAILED;
    for (*out_calls = 1; *out_calls < MOST_CALLS; *out_calls *= 2) {
        if (sample(self, call, *out_calls, &seconds))
            return EXIT_FAILED;
        if (seconds >= enough)
            break;
    }
    return EXIT_DONE;
}

/* The share of the larger buffer that must cross each rank's link, whatever the algorithm. */
static double bus_factor(uint32_t kind, int32_t ranks)
{
    const double others = (ranks - 1.0) / ranks;
    if (kind == DP_COLLECTIVE_ALL_REDUCE)
        return 2 * others;
    return dp_kind_has_blocks(kind) ? others : ranks > 1;
}

static int measure(benchmark *self, uint32_t kind, uint64_t bytes)
{
    const dp_collective call = describe(self, kind, bytes);
    const uint64_t elements =
        call.source_count > call.target_count ? call.source_count : call.target_count;
    double samples[MOST_SAMPLES];
    double spent = 0;
    size_t count = 0;
    int calls;
    if (count_calls(self, &call, &calls))
        return EXIT_FAILED;
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && spent < self->options->row_seconds)) {
        if (sample(self, &call, calls, &samples[count]))
            return EXIT_FAILED;
        spent += samples[count++];
    }
    const collective_row row = {.name = name_of(kind),
                                .dtype = call.dtype,
                                .bytes = elements * (uint64_t)dp_dtype_bytes(call.dtype),
                                .calls = calls * (int)count,
                                .seconds = bench_median_of(samples, count) / calls,
                                .bus_factor = bus_factor(kind, self->job.peers.ranks)};
    if (self->job.peers.rank == 0)
        bench_report_collective(&self->results, &row);
    return EXIT_DONE;
}

static int measure_kind(benchmark *self, uint32_t kind)
{
    if (kind == DP_KIND_BARRIER)
        return measure(self, kind, 0);
    for (size_t index = 0; index < DP_COUNT_OF(sizes); index++)
        if (measure(self, kind, sizes[index]) != EXIT_DONE)
            return EXIT_FAILED;
    return EXIT_DONE;
}

static int measure_all(benchmark *self)
{
    const bool prints = self->job.peers.rank == 0;
    dp_report reason;
    const bool ready = (!prints || check_choice(self, &reason)) && allocate(self, &reason);
    if (job_agree(&self->job, ready, &reason) != EXIT_DONE)
        return EXIT_FAILED;
    if (prints && !self->options->json)
        job_print(&self->job);
    if (prints)
        self->results = bench_report_begin_collectives(self->job.device, self->job.description,
                                                       self->options->json);
    int status = EXIT_DONE;
    for (size_t index = 0; status == EXIT_DONE && index < DP_COUNT_OF(kinds); index++)
        if (is_chosen(self, kinds[index]))
            status = measure_kind(self, kinds[index]);
    bench_report_end(&self->results);
    return status;
}

static int release(benchmark *self)
{
    free(self->counts);
    if (!self->stream)
        return EXIT_DONE;
    const int source = check(dp_memory_free(self->stream, self->source));
    const int target = check(dp_memory_free(self->stream, self->target));
    return check(dp_stream_destroy(self->stream)) || source || target ? EXIT_FAILED : EXIT_DONE;
}

int bench_collectives(const collective_bench_options *options)
{
    benchmark self = {.options = options};
    char *plan = text_format("bench --dtype %s --time %g --op %s", dp_dtype_name(options->dtype),
                             options->row_seconds, options->glob);
    int status = job_start(&self.job, options->device, plan);
    free(plan);
    if (status == EXIT_DONE)
        status = measure_all(&self);
    const int released = release(&self);
    return job_finish(&self.job, status != EXIT_DONE ? status : released);
}
