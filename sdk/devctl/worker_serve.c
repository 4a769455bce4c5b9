/* The worker's side: the only part of `devctl test` that loads a plugin. */
#include "worker.h"

#include "command.h"
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <runtime.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct server {
    worker_request request;
    dp_runner *runner; /* NULL while the device is closed */
    dp_report device_id;
} server;

static bool send_reply(const worker_reply *reply)
{
    /* What a plugin printed is not lost if the process is killed later. */
    fflush(stdout);
    return TEMP_FAILURE_RETRY(send(WORKER_DESCRIPTOR, reply, sizeof *reply, MSG_NOSIGNAL)) > 0;
}

static bool open_device(server *self, dp_report *reason)
{
    dp_device *device;
    if (self->runner)
        return true;
    if (!dp_report_status(reason, dp_device_open(self->request.device.text, &device)))
        return false;
    dp_report_set(&self->device_id, "%s", dp_device_id(device));
    const bool created = dp_runner_create(device, self->request.seed, &self->runner, reason);
    dp_device_close(device);
    return created;
}

static bool close_device(server *self, dp_report *reason)
{
    const dp_status status = dp_runner_destroy(self->runner);
    self->runner = NULL;
    return dp_report_status(reason, status);
}

static bool list_trials(const worker_request *request, dp_report *reason)
{
    const dp_selection selection = {request->name.text, request->large, request->quick};
    dp_suite suite;
    bool good = dp_suite_list(&selection, &suite, reason);
    for (size_t index = 0; good && index < suite.count; index++) {
        const dp_trial *trial = &suite.trials[index];
        const worker_reply reply = {.name = dp_trial_name(trial),
                                    .large = dp_def_case(trial->def, trial->case_index)->flags &
                                             DP_CASE_LARGE};
        good = send_reply(&reply) || dp_report_fail(reason, "%s", strerror(errno));
    }
    dp_suite_free(&suite);
    return good;
}

static void run_case(server *self, worker_reply *reply)
{
    const worker_request *request = &self->request;
    dp_outcome *outcome = &reply->outcome;
    dp_trial trial;
    for (size_t index = 0; dp_runtime_case_name(index); index++) {
        if (strcmp(dp_runtime_case_name(index), request->name.text) != 0)
            continue;
        if (close_device(self, &outcome->report))
            *outcome = dp_runtime_case_run(index, request->device.text, request->seed);
        reply->spoiled = outcome->verdict == DP_FAILED;
        return;
    }
    if (open_device(self, &outcome->report) &&
        dp_trial_find(request->name.text, &trial, &outcome->report))
        *outcome = dp_runner_run(self->runner, &trial);
    reply->spoiled =
        outcome->verdict == DP_FAILED && !(self->runner && dp_runner_is_usable(self->runner));
}

static worker_reply perform(server *self)
{
    worker_reply reply = {.outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN}};
    dp_report *reason = &reply.outcome.report;
    bool done = false;
    switch (self->request.task) {
    case TASK_OPEN:
        done = open_device(self, reason);
        reply.name = self->device_id;
        break;
    case TASK_LIST:
        done = list_trials(&self->request, reason);
        break;
    case TASK_RUN:
        run_case(self, &reply);
        break;
    case TASK_CLOSE:
        done = close_device(self, reason);
        break;
    }
    if (done)
        reply.outcome.verdict = DP_PASSED;
    return reply;
}

int worker_serve(void)
{
    server self = {0};
    if (fcntl(WORKER_DESCRIPTOR, F_SETFD, FD_CLOEXEC) != 0)
        return usage_error(NULL, WORKER_ARGUMENT " is for 'devctl test' to use");
    while (TEMP_FAILURE_RETRY(recv(WORKER_DESCRIPTOR, &self.request, sizeof self.request, 0)) ==
           sizeof self.request) {
        const worker_reply reply = perform(&self);
        if (!send_reply(&reply))
            break;
        if (self.request.task == TASK_CLOSE)
            return EXIT_DONE;
    }
    return report("the worker has lost its connection to 'devctl test'");
}
