/* `devctl test`: chooses the cases and has a worker run them. No plugin is loaded here. */
#include "command.h"
#include "output.h"
#include "reproduce.h"
#include "text.h"
#include "worker.h"

#include <fnmatch.h>
#include <runtime.h>
#include <time.h>

enum {
    OPTION_OP,
    OPTION_SEED,
    OPTION_JUNIT,
    OPTION_LARGE,
    OPTION_QUICK,
    OPTION_NATIVE,
    OPTION_TIMEOUT
};

enum { DEFAULT_SECONDS = 30, LARGE_FACTOR = 20 };

/* These bound the time that a plugin can waste by failing in every case. */
enum { HANGS_OF_GROUP = 3, HANGS_OF_RUN = 10, RESTARTS_OF_GROUP = 50 };

typedef struct session {
    const char *glob; /* NULL for everything */
    double seconds;
    bool native;
    worker_request request;
    worker worker;
    results results;
    int hangs;
    int group_hangs;
    int group_restarts;
} session;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ask(session *self, worker_task task, const char *name)
{
    self->request.task = task;
    self->request.device = self->results.device;
    dp_report_set(&self->request.name, "%s", name);
    return worker_send(&self->worker, &self->request);
}

/* A step around the cases becomes a case itself only by failing. */
static void record_step(session *self, const char *name, const dp_report *reason)
{
    const dp_outcome outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN, .report = *reason};
    results_record(&self->results, results_add(&self->results, PART_RUNTIME, name), &outcome);
}

static int list_cases(session *self)
{
    worker_reply reply;
    const char *name;
    for (size_t index = 0; (name = dp_runtime_case_name(index)); index++)
        if (!self->glob || (strncmp(self->glob, "runtime", strlen("runtime")) == 0 &&
                            fnmatch(self->glob, name, FNM_LEADING_DIR) == 0))
            results_add(&self->results, PART_RUNTIME, name);
    if (ask(self, TASK_LIST, self->glob ? self->glob : "*") != EXIT_DONE)
        return EXIT_FAILED;
    while (worker_receive(&self->worker, self->seconds + DEFAULT_SECONDS, &reply) == WORKER_WELL &&
           reply.name.text[0])
        results_add(&self->results, PART_OPERATORS, reply.name.text)->large = reply.large;
    if (reply.outcome.verdict != DP_PASSED)
        return report("cannot list the operators' cases: %s", reply.outcome.report.text);
    if (self->results.count == 0)
        return report("no case matches '%s'; try an operator from 'devctl ops', or 'runtime/*'",
                      self->request.name.text);
    return EXIT_DONE;
}

static bool gives_up(const session *self, dp_report *out_reason)
{
    if (self->hangs >= HANGS_OF_RUN)
        dp_report_set(out_reason, "not run, after %d cases hung", HANGS_OF_RUN);
    else if (self->group_hangs >= HANGS_OF_GROUP)
        dp_report_set(out_reason, "not run, after %d cases of its group hung", HANGS_OF_GROUP);
    else if (self->group_restarts >= RESTARTS_OF_GROUP)
        dp_report_set(out_reason, "not run, after %d cases of its group crashed or lost the device",
                      RESTARTS_OF_GROUP);
    else
        return false;
    return true;
}

static int run_case(session *self, result *entry)
{
    worker_reply reply = {.outcome = {.verdict = DP_SKIPPED, .route = DP_ROUTE_UNKNOWN}};
    if (!gives_up(self, &reply.outcome.report)) {
        const double start = now();
        if (ask(self, TASK_RUN, entry->name) != EXIT_DONE)
            return EXIT_FAILED;
        const double limit = self->seconds * (entry->large ? LARGE_FACTOR : 1);
        const bool hung = worker_receive(&self->worker, limit, &reply) == WORKER_HUNG;
        entry->seconds = now() - start;
        if (reply.spoiled)
            worker_kill(&self->worker);
        self->hangs += hung;
        self->group_hangs += hung;
        self->group_restarts += !self->worker.process;
    }
    if (self->native)
        dp_outcome_demand_native(&reply.outcome);
    results_record(&self->results, entry, &reply.outcome);
    if (entry->verdict == DP_FAILED)
        entry->reproduce = reproduce_command(&self->results, entry, self->native);
    return EXIT_DONE;
}

static int run_cases(session *self)
{
    results *all = &self->results;
    for (size_t index = 0, group_end = 0; index < all->count; index++) {
        if (index == group_end) {
            group_end = results_group_end(all, index);
            self->group_hangs = self->group_restarts = 0;
        }
        progress("%zu of %zu, %zu failed: %s", index + 1, all->count, results_total(all, DP_FAILED),
                 all->cases[index].name);
        if (run_case(self, &all->cases[index]) != EXIT_DONE)
            return EXIT_FAILED;
    }
    return EXIT_DONE;
}

static int close_device(session *self)
{
    worker_reply reply;
    if (!self->worker.process)
        return EXIT_DONE;
    if (ask(self, TASK_CLOSE, "") != EXIT_DONE)
        return EXIT_FAILED;
    worker_receive(&self->worker, self->seconds, &reply);
    if (reply.outcome.verdict != DP_PASSED ||
        !worker_finish(&self->worker, self->seconds, &reply.outcome.report))
        record_step(self, "runtime/close", &reply.outcome.report);
    return EXIT_DONE;
}

static int run_suite(session *self)
{
    worker_reply reply;
    progress("opening %s", self->results.device.text);
    if (ask(self, TASK_OPEN, "") != EXIT_DONE)
        return EXIT_FAILED;
    if (worker_receive(&self->worker, self->seconds, &reply) != WORKER_WELL) {
        dp_report_set(&reply.outcome.report, "while opening %s: %s", self->results.device.text,
                      reply.outcome.report.text);
        record_step(self, "runtime/open", &reply.outcome.report);
        return EXIT_DONE;
    }
    if (reply.outcome.verdict != DP_PASSED)
        return report("%s", reply.outcome.report.text);
    /* From here on "auto" cannot come to mean another device. */
    self->results.device = reply.name;
    return list_cases(self) || run_cases(self) || close_device(self) ? EXIT_FAILED : EXIT_DONE;
}

static int read_options(session *self, const invocation *call)
{
    self->glob = option_value(call, OPTION_OP);
    self->seconds = DEFAULT_SECONDS;
    self->native = option_value(call, OPTION_NATIVE);
    self->request.large = option_value(call, OPTION_LARGE);
    self->request.quick = option_value(call, OPTION_QUICK);
    dp_report_set(&self->results.device, "%s", call->operand);
    if (self->glob && strlen(self->glob) >= sizeof self->request.name.text)
        return usage_error(call->command, "--op takes at most %zu bytes",
                           sizeof self->request.name.text - 1);
    if (option_whole_number(call, OPTION_SEED, &self->results.seed) ||
        option_seconds(call, OPTION_TIMEOUT, &self->seconds))
        return EXIT_USAGE;
    self->request.seed = self->results.seed;
    return EXIT_DONE;
}

static int conclude(const results *all, bool json, output_file *junit)
{
    if (json)
        results_print_json(all);
    else
        results_print_summary(all);
    if (junit && results_write_junit(all, junit) != EXIT_DONE)
        return EXIT_FAILED;
    return results_total(all, DP_FAILED) > 0 ? EXIT_FAILED : EXIT_DONE;
}

static int test_device(const invocation *call)
{
    session self = {0};
    output_file *junit = NULL;
    const char *path = option_value(call, OPTION_JUNIT);
    if (read_options(&self, call) != EXIT_DONE)
        return EXIT_USAGE;
    if (path && !(junit = output_file_create(path)))
        return report("%s", failure_message());
    int status = run_suite(&self);
    worker_kill(&self.worker);
    if (status == EXIT_DONE)
        status = conclude(&self.results, call->json, junit);
    output_file_destroy(junit);
    results_free(&self.results);
    return status;
}

const command test_command = {
    .name = "test",
    .operand = "DEVICE",
    .summary = "the conformance suite",
    .description =
        "Tests a device's runtime, and compares every operator with its reference. A crash or a\n"
        "hang fails one case. A case that takes the host route is skipped. Each failure comes\n"
        "with a command that reproduces it. GLOB matches operators; with a slash it matches\n"
        "whole cases, such as 'matmul/*/bf16/*' or 'runtime/*'.\n\n"
        "example: devctl test cpu --op '*_norm' --junit report.xml",
    .options =
        {
            [OPTION_OP] = {.name = "op", .value = "GLOB", .help = "only these operators or cases"},
            [OPTION_SEED] = {.name = "seed",
                             .value = "N",
                             .help = "other random data (default: 0)"},
            [OPTION_JUNIT] = {.name = "junit", .value = "FILE", .help = "also write JUnit XML"},
            [OPTION_LARGE] = {.name = "large", .help = "add the cases beyond 2^31 elements"},
            [OPTION_QUICK] = {.name = "quick", .help = "a small part of every operator's cases"},
            [OPTION_NATIVE] = {.name = "native", .help = "fail any route other than native"},
            [OPTION_TIMEOUT] = {.name = "timeout",
                                .value = "SECONDS",
                                .help = "for each case, times 20 for a large one (default: 30)"},
        },
    .run = test_device,
};
