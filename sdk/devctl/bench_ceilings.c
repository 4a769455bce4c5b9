#include "bench_ceilings.h"

#include "bench_data.h"
#include "text.h"

#include <devplug/op_ids.h>
#include <execute.h>
#include <stdlib.h>

enum {
    TINY_COPY = 4,
    FIRST_COPY = 1 << 16,
    COPY_GROWTH = 2,
    LARGEST_COPY = 1 << 29,
    LARGEST_HOST_COPY = 1 << 27,
    DENSE_OPERATIONS = 64 /* for each byte: a product with fewer waits for memory */
};

const char *ceiling_name(ceiling_kind kind)
{
    static const char *const names[] = {"memory", "to_device", "to_host", "call", "arithmetic"};
    return names[kind];
}

const char *ceiling_unit(ceiling_kind kind)
{
    if (kind == CEILING_ARITHMETIC)
        return "FLOP";
    return kind == CEILING_CALL ? "call" : "B";
}

typedef struct transfer {
    dp_stream *stream;
    ceiling_kind kind;
    void *blocks[2];
    void *pinned;
    uint64_t bytes;
} transfer;

static dp_status queue_transfer(void *user)
{
    const transfer *job = user;
    if (job->kind == CEILING_TO_DEVICE)
        return dp_copy_to_device(job->stream, job->blocks[0], job->pinned, job->bytes);
    if (job->kind == CEILING_TO_HOST)
        return dp_copy_to_host(job->stream, job->pinned, job->blocks[0], job->bytes);
    return dp_copy_on_device(job->stream, job->blocks[1], job->blocks[0], job->bytes);
}

static bool prepare_transfer(bench_timer *timer, transfer *job)
{
    static const dp_recipe normal = {.fill = DP_FILL_NORMAL, .parameters = {2, {0, 1}}};
    if (!bench_check(timer, dp_memory_alloc(job->stream, job->bytes, &job->blocks[0])) ||
        !bench_fill(timer, job->blocks[0], job->bytes, DP_F32, &normal))
        return false;
    if (job->kind != CEILING_TO_DEVICE && job->kind != CEILING_TO_HOST)
        return bench_check(timer, dp_memory_alloc(job->stream, job->bytes, &job->blocks[1]));
    return bench_check(timer, dp_pinned_alloc(timer->device, job->bytes, &job->pinned)) &&
           bench_check(timer,
                       dp_copy_to_host(job->stream, job->pinned, job->blocks[0], job->bytes));
}

static bool time_transfer(bench_timer *timer, ceiling_kind kind, uint64_t bytes,
                          bench_timing *method, double *out_seconds)
{
    transfer job = {.stream = timer->stream, .kind = kind, .bytes = bytes};
    bool good = prepare_transfer(timer, &job) &&
                method(timer, (bench_work){queue_transfer, &job}, out_seconds);
    good =
        dp_execute_release(job.stream, job.blocks, DP_COUNT_OF(job.blocks), good, &timer->failure);
    const dp_status freed = dp_pinned_free(timer->device, job.pinned);
    return good && bench_check(timer, freed);
}

/* The largest copy that there is memory and time for. */
static bool size_transfer(bench_timer *timer, ceiling_kind kind, uint64_t *out_bytes)
{
    const uint64_t largest = kind == CEILING_MEMORY ? LARGEST_COPY : LARGEST_HOST_COPY;
    double seconds = 0;
    timer->out_of_memory = false;
    *out_bytes = FIRST_COPY;
    for (uint64_t bytes = FIRST_COPY * COPY_GROWTH;
         bytes <= largest && bytes <= timer->largest_block && 2 * bytes <= timer->memory_bytes &&
         seconds * COPY_GROWTH <= timer->call_seconds;
         bytes *= COPY_GROWTH) {
        if (!time_transfer(timer, kind, bytes, bench_estimate, &seconds))
            return timer->out_of_memory;
        *out_bytes = bytes;
    }
    return true;
}

static bool measure_transfer(bench_timer *timer, ceiling *self)
{
    const bool within = self->kind == CEILING_MEMORY;
    uint64_t bytes;
    double seconds = 0;
    if (!size_transfer(timer, self->kind, &bytes) ||
        !time_transfer(timer, self->kind, bytes, bench_median, &seconds))
        return false;
    if (within)
        timer->cold_bytes = bytes;
    self->rate = (double)bytes * (within ? 2 : 1) / seconds;
    char *size = text_size(bytes);
    dp_report_set(&self->note, "a copy of %s, %s", size,
                  within ? "counting reads and writes" : "with pinned memory");
    free(size);
    return true;
}

/* Asks without running: a `host` route is no measure of the device, and may be slow. */
static bool read_routed(bench_timer *timer, const bench_subject *subject, bench_result *out_result)
{
    const dp_operands *call = &out_result->sized.test.call;
    return bench_case_read(subject, 0, &out_result->sized, &timer->failure) &&
           bench_check(timer, dp_op_route(timer->device, subject->def->number, call->args,
                                          call->count, &out_result->route, NULL));
}

static bool measure_call(bench_timer *timer, ceiling *self)
{
    static const dp_op_case tiny = {sizeof tiny, 0, "tiny", "x=[1] y=[1]"};
    const bench_subject subject = {dp_op_definition(DP_OP_ADD), &tiny, DP_F32};
    bench_result result;
    if (!read_routed(timer, &subject, &result))
        return false;
    const bool adds = result.route == DP_ROUTE_NATIVE;
    if (adds ? !bench_measure(timer, &subject, &result)
             : !time_transfer(timer, CEILING_CALL, TINY_COPY, bench_median, &result.seconds))
        return false;
    self->rate = 1 / result.seconds;
    dp_report_set(&self->note, "%.3g us for %s of one element", result.seconds * 1e6,
                  adds ? "an add" : "a copy");
    return true;
}

/* Whether the call measures the device, and what the ceiling is about. */
static bool can_raise(const ceiling *self, const bench_result *result)
{
    const dp_op_cost *cost = &result->sized.cost;
    return result->route != DP_ROUTE_HOST &&
           (self->kind == CEILING_MEMORY || cost->operations >= DENSE_OPERATIONS * cost->bytes);
}

static bool raise_by_case(bench_timer *timer, const bench_subject *subject, ceiling *self)
{
    bench_result result;
    if (!read_routed(timer, subject, &result))
        return false;
    if (!can_raise(self, &result))
        return true;
    if (!bench_measure(timer, subject, &result))
        return false;
    const double rate = ceiling_rate_of(self->kind, &result);
    if (result.route != DP_ROUTE_HOST && rate > self->rate) {
        char *shapes = bench_result_shapes(&result);
        self->rate = rate;
        dp_report_set(&self->note, "the operator %s on %s", subject->def->name, shapes);
        free(shapes);
    }
    return true;
}

/* Raises the ceiling to the best of an operator's benchmark cases. */
static bool raise_by_operator(bench_timer *timer, dp_op op, dp_dtype dtype, ceiling *self)
{
    const dp_op_def *def = dp_op_definition(op);
    for (uint32_t index = 0; index < def->case_count; index++) {
        const bench_subject subject = {def, dp_def_case(def, index), dtype};
        if (subject.source->flags & DP_CASE_BENCHMARK && bench_subject_applies(&subject) &&
            !raise_by_case(timer, &subject, self))
            return false;
    }
    return true;
}

static bool measure(bench_timer *timer, ceiling *self)
{
    switch (self->kind) {
    case CEILING_MEMORY: /* a kernel may be faster than the driver's copy engine */
        return measure_transfer(timer, self) && raise_by_operator(timer, DP_OP_COPY, DP_F32, self);
    case CEILING_CALL:
        return measure_call(timer, self);
    case CEILING_ARITHMETIC:
        dp_report_set(&self->note, "a large matmul does not stay on the device");
        return raise_by_operator(timer, DP_OP_MATMUL, self->dtype, self);
    default:
        return measure_transfer(timer, self);
    }
}

void ceiling_measure(bench_timer *timer, ceiling *self)
{
    self->failed = !bench_trim(timer, measure(timer, self));
    if (self->failed) {
        self->rate = 0;
        self->note = timer->failure;
    }
}

double ceiling_rate_of(ceiling_kind kind, const bench_result *result)
{
    const dp_op_cost *cost = &result->sized.cost;
    if (kind == CEILING_CALL)
        return 1 / result->seconds;
    return (double)(kind == CEILING_ARITHMETIC ? cost->operations : cost->bytes) / result->seconds;
}

static const ceiling *find_arithmetic(const ceilings *self, dp_dtype dtype)
{
    for (size_t index = CEILING_ARITHMETIC; index < self->count; index++)
        if (self->at[index].dtype == dtype)
            return &self->at[index];
    return NULL;
}

const ceiling *ceilings_bound(const ceilings *self, const bench_result *result)
{
    const ceiling *candidates[] = {&self->at[CEILING_MEMORY], &self->at[CEILING_CALL],
                                   find_arithmetic(self, result->sized.test.dtype)};
    const size_t count = DP_COUNT_OF(candidates) - (result->sized.cost.operations == 0);
    const ceiling *bound = NULL;
    double largest_share = 0;
    for (size_t index = 0; index < count && result->route != DP_ROUTE_HOST; index++) {
        const ceiling *candidate = candidates[index];
        if (!candidate || candidate->rate == 0)
            return NULL;
        const double share = ceiling_rate_of(candidate->kind, result) / candidate->rate;
        if (share > largest_share) {
            largest_share = share;
            bound = candidate;
        }
    }
    return bound;
}
