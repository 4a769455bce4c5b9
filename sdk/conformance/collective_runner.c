#include "collective_runner.h"

#include "exchange.h"
#include "random.h"

#include <stdlib.h>

static const double LATE_SECONDS = 0.1;

/* Functions of an attempt return false once it cannot go on, with the session's report set. */
typedef struct attempt {
    dp_collective_runner *runner;
    dp_session *session;
    const dp_collective_case *test;
    dp_comm *comm;
    dp_comm_info info;
    dp_rank_outcome outcome;
} attempt;

/* An exchange with its memory. */
typedef struct flight {
    dp_exchange exchange;
    dp_stream *stream;
    void *block;
    uint8_t *before, *after;
} flight;

static bool prepare(attempt *self, int32_t step, dp_stream *stream, flight *out_flight)
{
    dp_session *session = self->session;
    dp_exchange *exchange = &out_flight->exchange;
    /* A driver may wait for the stream in a copy of pageable memory, which would end the hold. */
    const dp_place place = self->test->variant->held ? DP_PINNED : DP_PAGEABLE;
    uint8_t *counts;
    *out_flight = (flight){.exchange = {.test = self->test,
                                        .seed = dp_random_bits(&session->random),
                                        .rank = self->info.rank,
                                        .ranks = self->info.ranks,
                                        .step = step},
                           .stream = stream};
    if (!dp_session_buffer(session, DP_PAGEABLE, 2 * sizeof(uint64_t) * (size_t)exchange->ranks,
                           &counts))
        return false;
    dp_exchange_plan(exchange, (void *)counts);
    if (!dp_session_buffer(session, place, exchange->bytes, &out_flight->before) ||
        !dp_session_buffer(session, place, exchange->bytes, &out_flight->after) ||
        !dp_session_ok(session, dp_memory_alloc(stream, exchange->bytes, &out_flight->block)))
        return false;
    /* Each rank has guards of its own, so that sending too much shows. */
    const uint64_t common = session->random;
    session->random += (uint64_t)exchange->rank;
    dp_session_randomise(session, out_flight->before, exchange->bytes);
    session->random = common;
    dp_exchange_fill(exchange, out_flight->before);
    return true;
}

static bool queue_call(attempt *self, dp_stream *stream, const dp_collective *call)
{
    const dp_status status = dp_exchange_queue(stream, self->comm, call);
    self->session->skipped =
        status == DP_ERROR_UNSUPPORTED && self->info.transport == DP_TRANSPORT_NATIVE;
    return dp_session_ok(self->session, status);
}

/* Nothing waits in between. The last copy spoils the source for a call that is still reading it. */
static bool launch(attempt *self, const flight *work)
{
    dp_session *session = self->session;
    const dp_exchange *exchange = &work->exchange;
    char *block = work->block;
    dp_collective call = exchange->call;
    call.source = call.source_count ? block + exchange->source_at : NULL;
    call.target = call.target_count ? block + exchange->target_at : NULL;
    return dp_session_ok(session,
                         dp_copy_to_device(work->stream, block, work->before, exchange->bytes)) &&
           queue_call(self, work->stream, &call) &&
           dp_session_ok(session,
                         dp_copy_to_host(work->stream, work->after, block, exchange->bytes)) &&
           dp_session_ok(session,
                         dp_copy_to_device(work->stream, block + exchange->source_at, work->before,
                                           exchange->bytes - exchange->source_at));
}

static void add_to_digest(uint64_t *digest, const uint8_t *data, uint64_t bytes)
{
    for (uint64_t at = 0; at < bytes; at++)
        *digest = (*digest ^ data[at]) * UINT64_C(0x100000001b3) + 1;
}

static void judge(attempt *self, const flight *work)
{
    const dp_exchange *exchange = &work->exchange;
    dp_rank_outcome *outcome = &self->outcome;
    if (outcome->verdict == DP_PASSED &&
        !dp_exchange_check(exchange, work->before, work->after, &outcome->report))
        outcome->verdict = DP_FAILED;
    if (exchange->call.kind == DP_COLLECTIVE_ALL_REDUCE)
        add_to_digest(&outcome->digest, work->after + exchange->target_at,
                      exchange->call.target_count * (uint64_t)dp_dtype_bytes(self->test->dtype));
}

/* With two streams the first is the late one, so the second call is ready before the first. */
static bool run_step(attempt *self, int32_t step, bool late)
{
    dp_session *session = self->session;
    const size_t count = self->test->variant->two_streams ? 2 : 1;
    flight flights[2] = {0};
    bool good = prepare(self, step, session->first, &flights[0]) &&
                (count == 1 || prepare(self, step, session->second, &flights[1])) &&
                (!late || dp_session_hold(session, session->first));
    for (size_t index = 0; good && index < count; index++)
        good = launch(self, &flights[index]);
    dp_session_release(session);
    for (const flight *work = flights; work < flights + count && work->stream; work++) {
        good = dp_session_also(session, good, dp_stream_synchronize(work->stream));
        good = dp_session_also(session, good, dp_memory_free(work->stream, work->block));
        if (good)
            judge(self, work);
    }
    return dp_session_free_buffers(session, good);
}

static bool run_steps(attempt *self)
{
    const dp_collective_variant *variant = self->test->variant;
    const int32_t last = dp_exchange_steps(self->test->form, self->info.ranks) - 1;
    /* The first rank is late and then the last, so that both a sender and a receiver are. */
    if (variant->held)
        return run_step(self, last, self->info.rank == 0) &&
               run_step(self, last, self->info.rank == self->info.ranks - 1);
    for (int32_t step = variant->breadth == DP_EVERY_TYPE ? 0 : last; step <= last; step++)
        if (!run_step(self, step, false))
            return false;
    return true;
}

static void be_late(void *unused)
{
    (void)unused;
    dp_session_sleep(LATE_SECONDS);
}

/* The late rank's delay starts after every rank has read its clock, so no common clock is needed,
 * and a slow machine cannot fail it. The tenth is for clocks that run at different rates. */
static bool run_barrier(attempt *self, int32_t late_rank)
{
    dp_session *session = self->session;
    const double start = dp_session_seconds();
    bool good = dp_peers_meet(self->runner->peers, &session->report) &&
                (self->info.rank != late_rank ||
                 dp_session_ok(session, dp_stream_callback(session->first, be_late, NULL))) &&
                queue_call(self, session->first, &(dp_collective){.kind = DP_KIND_BARRIER});
    good = dp_session_also(session, good, dp_stream_synchronize(session->first));
    if (good && dp_session_seconds() - start < 0.9 * LATE_SECONDS) {
        self->outcome.verdict = DP_FAILED;
        dp_report_set(&self->outcome.report, "the stream went on before that of rank %d had come",
                      late_rank);
    }
    return good;
}

/* The members are in reverse, and without rank 0 if that leaves two. */
static bool run_in_subgroup(attempt *self)
{
    dp_session *session = self->session;
    const int32_t ranks = self->info.ranks;
    const int32_t count = ranks > 2 ? ranks - 1 : ranks;
    const int32_t wanted_rank = ranks - 1 - self->info.rank;
    if (wanted_rank >= count)
        return true;
    int32_t *members = calloc((size_t)count, sizeof *members);
    if (!members)
        return dp_session_fail(session, "no memory for the list of members");
    for (int32_t rank = 0; rank < count; rank++)
        members[rank] = ranks - 1 - rank;
    const dp_comm_options options = {.size = sizeof options,
                                     .transport = self->info.transport,
                                     .timeout_seconds = self->info.timeout_seconds,
                                     .members = members,
                                     .member_count = (uint32_t)count};
    const dp_status status = dp_comm_create(session->device, &options, &self->comm);
    free(members);
    if (!dp_session_ok(session, status))
        return false;
    self->info.rank = wanted_rank;
    self->info.ranks = count;
    const bool good = run_steps(self);
    return dp_session_also(session, good, dp_comm_destroy(self->comm));
}

static bool run_case(attempt *self)
{
    if (!dp_session_ok(self->session, dp_comm_get_info(self->comm, &self->info)))
        return false;
    if (self->test->form->kind == DP_KIND_BARRIER)
        return run_barrier(self, 0) && run_barrier(self, self->info.ranks - 1);
    return self->test->variant->subgroup ? run_in_subgroup(self) : run_steps(self);
}

dp_rank_outcome dp_collective_run(dp_collective_runner *runner, const dp_collective_case *test)
{
    dp_session *session = &runner->session;
    attempt self = {.runner = runner,
                    .session = session,
                    .test = test,
                    .comm = runner->comm,
                    .info.size = sizeof self.info,
                    .outcome.verdict = DP_PASSED};
    session->random = dp_random_branch(runner->seed, dp_collective_case_name(test).text);
    session->skipped = false;
    if (!run_case(&self)) {
        self.outcome.verdict = session->skipped ? DP_SKIPPED : DP_FAILED;
        self.outcome.broken = !session->skipped;
        self.outcome.report = session->report;
    }
    return self.outcome;
}
