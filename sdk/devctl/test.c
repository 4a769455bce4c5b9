/* `devctl test`: chooses the cases and has workers run them, so that no plugin is loaded in this
 * process. The collectives are the exception. */
#include "command.h"
#include "job.h"
#include "output.h"
#include "test_collectives.h"
#include "worker_team.h"

#include <fnmatch.h>
#include <runtime.h>

enum {
    OPTION_OP,
    OPTION_SEED,
    OPTION_JUNIT,
    OPTION_LARGE,
    OPTION_QUICK,
    OPTION_NATIVE,
    OPTION_TIMEOUT,
    OPTION_JOBS,
    OPTION_COLLECTIVES
};

enum { DEFAULT_SECONDS = 30 };

static int list_cases(team *self, const char *glob)
{
    worker_reply reply;
    const char *name;
    for (size_t index = 0; (name = dp_runtime_case_name(index)); index++)
        if (!glob || (strncmp(glob, "runtime", strlen("runtime")) == 0 &&
                      fnmatch(glob, name, FNM_LEADING_DIR) == 0))
            results_add(&self->results, PART_RUNTIME, name);
    if (team_ask(self, 0, TASK_LIST, glob ? glob : "*") != EXIT_DONE)
        return EXIT_FAILED;
    while (worker_receive(self->workers, self->seconds + DEFAULT_SECONDS, &reply) == WORKER_WELL &&
           reply.name.text[0])
        results_add(&self->results, PART_OPERATORS, reply.name.text)->large = reply.large;
    if (reply.outcome.verdict != DP_PASSED)
        return report("cannot list the operators' cases: %s", reply.outcome.report.text);
    if (self->results.count == 0)
        return report("no case matches '%s'; try an operator from 'devctl ops', or 'runtime/*'",
                      self->request.name.text);
    return EXIT_DONE;
}

static int run_suite(team *self, const char *glob)
{
    worker_reply reply;
    progress("opening %s", self->results.device.text);
    if (team_ask(self, 0, TASK_OPEN, "") != EXIT_DONE)
        return EXIT_FAILED;
    if (worker_receive(self->workers, self->seconds, &reply) != WORKER_WELL) {
        dp_report_set(&reply.outcome.report, "while opening %s: %s", self->results.device.text,
                      reply.outcome.report.text);
        team_fail_step(self, "runtime/open", &reply.outcome.report);
        return EXIT_DONE;
    }
    if (reply.outcome.verdict != DP_PASSED)
        return report("%s", reply.outcome.report.text);
    /* From here on "auto" cannot come to mean another device. */
    self->results.device = reply.name;
    return list_cases(self, glob) || team_run(self) ? EXIT_FAILED : EXIT_DONE;
}

static int read_options(team *self, const invocation *call)
{
    const char *glob = option_value(call, OPTION_OP);
    uint64_t jobs = 1;
    self->seconds = DEFAULT_SECONDS;
    self->native = option_value(call, OPTION_NATIVE);
    self->request.large = option_value(call, OPTION_LARGE);
    self->request.quick = option_value(call, OPTION_QUICK);
    dp_report_set(&self->results.device, "%s", call->operand);
    if (glob && strlen(glob) >= sizeof self->request.name.text)
        return usage_error(call->command, "--op takes at most %zu bytes",
                           sizeof self->request.name.text - 1);
    if (option_whole_number(call, OPTION_SEED, &self->results.seed) ||
        option_seconds(call, OPTION_TIMEOUT, &self->seconds) ||
        option_whole_number(call, OPTION_JOBS, &jobs))
        return EXIT_USAGE;
    if (jobs < 1 || jobs > WORKER_MOST)
        return usage_error(call->command, "--jobs takes a number from 1 to %d", WORKER_MOST);
    self->size = jobs;
    self->request.seed = self->results.seed;
    return EXIT_DONE;
}

static int test_as_rank(const team *self, const invocation *call)
{
    static const int refused[] = {OPTION_LARGE, OPTION_JOBS};
    for (size_t index = 0; index < DP_COUNT_OF(refused); index++)
        if (option_value(call, refused[index]))
            return usage_error(call->command, "--%s is for operators, not for --collectives",
                               call->command->options[refused[index]].name);
    return test_collectives(&(collective_test_options){.device = call->operand,
                                                       .glob = option_value(call, OPTION_OP),
                                                       .junit = option_value(call, OPTION_JUNIT),
                                                       .seed = self->results.seed,
                                                       .seconds = self->seconds,
                                                       .quick = self->request.quick,
                                                       .native = self->native,
                                                       .json = call->json});
}

static int test_device(const invocation *call)
{
    team self = {0};
    output_file *junit = NULL;
    const char *path = option_value(call, OPTION_JUNIT);
    if (read_options(&self, call) != EXIT_DONE)
        return EXIT_USAGE;
    if (option_value(call, OPTION_COLLECTIVES))
        return test_as_rank(&self, call);
    if (job_refuse_ranks(call) != EXIT_DONE)
        return EXIT_USAGE;
    if (path && !(junit = output_file_create(path)))
        return report("%s", failure_message());
    int status = run_suite(&self, option_value(call, OPTION_OP));
    if (status == EXIT_DONE)
        status = results_conclude(&self.results, call->json, junit);
    output_file_destroy(junit);
    team_free(&self);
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
        "With --collectives it tests those instead, among the ranks that mpirun started. They may\n"
        "name different devices. GLOB then matches calls, such as all_reduce.\n\n"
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
            [OPTION_NATIVE] = {.name = "native",
                               .help =
                                   "fail any route other than native, unless meant to be composed"},
            [OPTION_TIMEOUT] = {.name = "timeout",
                                .value = "SECONDS",
                                .help = "for each case, times 20 for a large one (default: 30)"},
            [OPTION_JOBS] = {"jobs", "N", .letter = 'j',
                             .help = "workers side by side (default: 1)"},
            [OPTION_COLLECTIVES] = {.name = "collectives",
                                    .help = "test the collectives, as one rank of a job"},
        },
    .run = test_device,
};
