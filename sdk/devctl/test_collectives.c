#include "test_collectives.h"

#include "job.h"
#include "output.h"
#include "reproduce.h"
#include "text.h"
#include "watch.h"

#include <collective_runner.h>
#include <inttypes.h>
#include <stdlib.h>

/* A rank may wait once on the device and twice as long for the others. After that it has hung. */
enum { WAITS = 3, SPARE_SECONDS = 2, START_SECONDS = 120 };

/* Every rank keeps the same results, and so comes to the same decisions and exit status. */
typedef struct suite {
    const collective_test_options *options;
    job job;
    dp_collective_runner runner;
    results results;
    output_file *junit;
    bool broken;
} suite;

static void watch_over(const suite *self, double seconds, const char *work, const char *reproduce)
{
    char *place = text_format("rank %d: %s", self->job.peers.rank, work);
    watch(seconds, place, reproduce);
    free(place);
}

/* The cause may be on any rank, and the others then only say that they waited for it. */
static void add_reason(dp_report *reasons, int32_t rank, const char *reason)
{
    dp_report_set(reasons, "%s%srank %d: %s", reasons->text, *reasons->text ? "; " : "", rank,
                  reason);
}

static void merge_failures(suite *self, const dp_rank_outcome *all, dp_report *reasons)
{
    int32_t others = 0;
    for (int32_t rank = 0; rank < self->job.peers.ranks; rank++) {
        self->broken |= all[rank].broken;
        if (all[rank].verdict == DP_FAILED && (all[rank].broken || !*reasons->text))
            add_reason(reasons, rank, all[rank].report.text);
        else
            others += all[rank].verdict == DP_FAILED;
    }
    if (others > 0)
        dp_report_set(reasons, "%s; %d more of the ranks failed", reasons->text, others);
}

static void compare_digests(const suite *self, const dp_rank_outcome *all, dp_report *reasons)
{
    int32_t first = 0;
    for (int32_t rank = 1; !*reasons->text && rank < self->job.peers.ranks; rank++)
        if (!all[first].digest)
            first = rank;
        else if (all[rank].digest && all[rank].digest != all[first].digest)
            dp_report_set(reasons, "rank %d: the result has other bits than on rank %d", rank,
                          first);
}

static void merge(suite *self, const dp_rank_outcome *all, dp_outcome *outcome)
{
    merge_failures(self, all, &outcome->report);
    compare_digests(self, all, &outcome->report);
    outcome->verdict = *outcome->report.text ? DP_FAILED : DP_PASSED;
    for (int32_t rank = 0; outcome->verdict == DP_PASSED && rank < self->job.peers.ranks; rank++) {
        if (all[rank].verdict == DP_SKIPPED) {
            outcome->verdict = self->options->native ? DP_FAILED : DP_SKIPPED;
            outcome->route = DP_ROUTE_HOST;
            outcome->report = all[rank].report;
        }
    }
}

static dp_outcome gather(suite *self, const char *name, const dp_rank_outcome *own)
{
    const bool native = self->job.info.transport == DP_TRANSPORT_NATIVE;
    dp_outcome outcome = {.verdict = DP_FAILED, .route = native ? DP_ROUTE_NATIVE : DP_ROUTE_HOST};
    dp_peers *peers = &self->job.peers;
    dp_report reason;
    if (own->broken) {
        dp_report_set(&reason, "%s: %s", name, own->report.text);
        job_report(&self->job, reason.text);
    }
    dp_rank_outcome *all = checked(calloc((size_t)peers->ranks, sizeof *all));
    if (dp_peers_share(peers, own, sizeof *own, all, &reason)) {
        merge(self, all, &outcome);
    } else {
        self->broken = true;
        add_reason(&outcome.report, peers->rank, own->broken ? own->report.text : reason.text);
        if (!own->broken)
            job_report(&self->job, reason.text);
    }
    free(all);
    return outcome;
}

static const char *reason_to_skip(const suite *self, const dp_collective_case *test)
{
    if (self->broken)
        return "not run, since a call failed in an earlier case";
    if (test->form->traffic == DP_TRAFFIC_PAIRS && self->job.peers.ranks == 1)
        return "needs two ranks; start them with mpirun -n 2";
    return NULL;
}

static void run_case(suite *self, const dp_collective_case *test)
{
    result *entry =
        results_add(&self->results, PART_COLLECTIVES, dp_collective_case_name(test).text);
    dp_outcome outcome = {.verdict = DP_SKIPPED, .route = DP_ROUTE_UNKNOWN};
    const char *excuse = reason_to_skip(self, test);
    if (excuse) {
        dp_report_set(&outcome.report, "%s", excuse);
        results_record(&self->results, entry, &outcome);
        return;
    }
    char *reproduce = reproduce_job_command(self->job.description, entry->name, self->options->seed,
                                            self->options->native);
    const double start = dp_session_seconds();
    if (self->job.peers.rank == 0)
        progress("%zu failed: %s", results_total(&self->results, DP_FAILED), entry->name);
    watch_over(self, WAITS * self->options->seconds + SPARE_SECONDS, entry->name, reproduce);
    const dp_rank_outcome own = dp_collective_run(&self->runner, test);
    outcome = gather(self, entry->name, &own);
    entry->seconds = dp_session_seconds() - start;
    results_record(&self->results, entry, &outcome);
    if (outcome.verdict == DP_FAILED)
        entry->reproduce = reproduce;
    else
        free(reproduce);
}

/* It is listed only if it fails, like the end of a worker. */
static void tear_down(suite *self)
{
    static const char name[] = "teardown/communicator";
    dp_session *session = &self->runner.session;
    watch_over(self, WAITS * self->options->seconds + SPARE_SECONDS, name, NULL);
    const bool good =
        dp_session_close(session, dp_session_ok(session, dp_comm_destroy(self->job.comm)));
    self->job.comm = NULL;
    const dp_rank_outcome own = {.verdict = good ? DP_PASSED : DP_FAILED,
                                 .report = session->report};
    const dp_outcome outcome = gather(self, name, &own);
    if (outcome.verdict == DP_FAILED)
        results_record(&self->results, results_add(&self->results, PART_COLLECTIVES, name),
                       &outcome);
}

/* Otherwise a call that the vendor's library declines would pass on MPI, unnoticed. */
static int insist_on_native(job *self)
{
    if (self->info.transport != DP_TRANSPORT_NATIVE || self->transport == DP_TRANSPORT_NATIVE)
        return EXIT_DONE;
    self->transport = DP_TRANSPORT_NATIVE;
    return job_connect(self);
}

static bool check_request(suite *self, dp_report *reason)
{
    const collective_test_options *options = self->options;
    dp_collective_case test;
    if (!dp_collective_case_next(options->glob, options->quick, &(size_t){0}, &test))
        return dp_report_fail(reason, "no case matches '%s'; try a call, such as all_reduce",
                              options->glob);
    if (options->junit && !(self->junit = output_file_create(options->junit)))
        return dp_report_fail(reason, "%s", failure_message());
    return true;
}

static int prepare(suite *self)
{
    const collective_test_options *options = self->options;
    dp_session *session = &self->runner.session;
    char *plan =
        text_format("test --seed %" PRIu64 " --timeout %g%s%s --op %s", options->seed,
                    options->seconds, options->quick ? " --quick" : "",
                    options->native ? " --native" : "", options->glob ? options->glob : "*");
    watch(WAITS * options->seconds + START_SECONDS, "starting the job", NULL);
    const int status = job_start(&self->job, options->device, plan);
    free(plan);
    if (status != EXIT_DONE)
        return status;
    if (insist_on_native(&self->job) != EXIT_DONE)
        return EXIT_FAILED;
    self->runner.peers = &self->job.peers;
    self->runner.comm = self->job.comm;
    self->runner.seed = self->results.seed = options->seed;
    self->results.job = self->job.description;
    session->device_name = dp_device_id(self->job.device);
    dp_report_set(&self->results.device, "%s", session->device_name);
    const bool ready = (self->job.peers.rank > 0 || check_request(self, &session->report)) &&
                       dp_session_open(session);
    return job_agree(&self->job, ready, &session->report);
}

static int run_suite(suite *self)
{
    const collective_test_options *options = self->options;
    const bool prints = self->job.peers.rank == 0;
    dp_collective_case test;
    if (prints && !options->json)
        job_print(&self->job);
    for (size_t cursor = 0; dp_collective_case_next(options->glob, options->quick, &cursor, &test);)
        run_case(self, &test);
    if (!self->broken)
        tear_down(self);
    watch_over(self, 0, "writing the results", NULL);
    if (prints)
        return results_conclude(&self->results, options->json, self->junit);
    return results_total(&self->results, DP_FAILED) > 0 ? EXIT_FAILED : EXIT_DONE;
}

int test_collectives(const collective_test_options *options)
{
    suite self = {.options = options,
                  .job = {.seconds = options->seconds,
                          .transport = options->native ? DP_TRANSPORT_NATIVE : DP_TRANSPORT_AUTO}};
    int status = prepare(&self);
    if (status == EXIT_DONE)
        status = run_suite(&self);
    output_flush();
    watch_over(&self, WAITS * options->seconds + START_SECONDS, "ending the job", NULL);
    if (!dp_session_close(&self.runner.session, true))
        status = job_report(&self.job, self.runner.session.report.text);
    output_file_destroy(self.junit);
    results_free(&self.results);
    return job_finish(&self.job, status);
}
