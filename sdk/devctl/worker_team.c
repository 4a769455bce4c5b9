#include "worker_team.h"

#include "command.h"
#include "output.h"
#include "reproduce.h"
#include "text.h"

#include <stdlib.h>

/* These bound the time that a plugin can waste by failing in every case. */
enum { HANGS_OF_GROUP = 3, HANGS_OF_RUN = 10, RESTARTS_OF_GROUP = 50 };

/* Only ordinary cases are shared out. The runtime's watch the device's free memory, and a large
 * one may need most of it. */
typedef enum phase { PHASE_RUNTIME, PHASE_ORDINARY, PHASE_LARGE } phase;

typedef struct troubles {
    int hangs;
    int restarts;
} troubles;

/* Neighbouring cases that go to one worker, because they share the reference's result. */
typedef struct batch {
    size_t next;
    size_t end;
    size_t group; /* the index of its first case */
} batch;

typedef struct schedule {
    team *team;
    phase phase;
    size_t cursor; /* the first case that this phase has not looked at */
    size_t group;  /* the first case of the group at the cursor */
    size_t done;
    int hangs;
    troubles *groups; /* by the index of a group's first case */
    batch batches[WORKER_MOST];
} schedule;

int team_ask(team *self, size_t member, worker_task task, const char *name)
{
    self->request.task = task;
    self->request.device = self->results.device;
    dp_report_set(&self->request.name, "%s", name);
    return worker_send(&self->workers[member], &self->request);
}

void team_fail_step(team *self, const char *name, const dp_report *reason)
{
    const dp_outcome outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN, .report = *reason};
    results_record(&self->results, results_add(&self->results, PART_RUNTIME, name), &outcome);
}

static phase phase_of(const result *entry)
{
    if (entry->part == PART_RUNTIME)
        return PHASE_RUNTIME;
    return entry->large ? PHASE_LARGE : PHASE_ORDINARY;
}

static bool differ_by_variant(const char *name, const char *other)
{
    const char *slash = strrchr(name, '/');
    return slash && strncmp(name, other, (size_t)(slash - name) + 1) == 0;
}

static bool take_batch(schedule *self, batch *out_batch)
{
    const results *all = &self->team->results;
    while (self->cursor < all->count) {
        const size_t first = self->cursor++;
        const result *entry = &all->cases[first];
        if (strcmp(entry->group, all->cases[self->group].group) != 0)
            self->group = first;
        if (phase_of(entry) != self->phase)
            continue;
        while (self->cursor < all->count && phase_of(&all->cases[self->cursor]) == self->phase &&
               differ_by_variant(entry->name, all->cases[self->cursor].name))
            self->cursor++;
        *out_batch = (batch){first, self->cursor, self->group};
        return true;
    }
    return false;
}

static bool gives_up(const schedule *self, const troubles *of_group, dp_report *out_reason)
{
    if (self->hangs >= HANGS_OF_RUN)
        dp_report_set(out_reason, "not run, after %d cases hung", HANGS_OF_RUN);
    else if (of_group->hangs >= HANGS_OF_GROUP)
        dp_report_set(out_reason, "not run, after %d cases of its group hung", HANGS_OF_GROUP);
    else if (of_group->restarts >= RESTARTS_OF_GROUP)
        dp_report_set(out_reason, "not run, after %d cases of its group crashed or lost the device",
                      RESTARTS_OF_GROUP);
    else
        return false;
    return true;
}

static void record(schedule *self, batch *work, dp_outcome *outcome)
{
    results *all = &self->team->results;
    result *entry = &all->cases[work->next++];
    if (self->team->native)
        dp_outcome_demand_native(outcome);
    results_record(all, entry, outcome);
    if (entry->verdict == DP_FAILED)
        entry->reproduce = reproduce_command(all, entry, self->team->native);
    self->done++;
}

/* Leaves the worker idle if the phase has no case left for it. */
static int start_case(schedule *self, size_t member)
{
    const results *all = &self->team->results;
    batch *work = &self->batches[member];
    while (work->next < work->end || take_batch(self, work)) {
        dp_outcome skip = {.verdict = DP_SKIPPED, .route = DP_ROUTE_UNKNOWN};
        if (!gives_up(self, &self->groups[work->group], &skip.report)) {
            progress("%zu of %zu, %zu failed: %s", self->done + 1, all->count,
                     results_total(all, DP_FAILED), all->cases[work->next].name);
            return team_ask(self->team, member, TASK_RUN, all->cases[work->next].name);
        }
        record(self, work, &skip);
    }
    return EXIT_DONE;
}

static void finish_case(schedule *self, size_t member)
{
    worker *runner = &self->team->workers[member];
    batch *work = &self->batches[member];
    result *entry = &self->team->results.cases[work->next];
    const double limit = self->team->seconds * (entry->large ? TEAM_LARGE_FACTOR : 1);
    worker_reply reply;
    entry->seconds = runner->waited;
    const worker_fate fate = worker_check(runner, limit, &reply);
    if (fate == WORKER_BUSY)
        return;
    if (reply.spoiled)
        worker_kill(runner);
    self->hangs += fate == WORKER_HUNG;
    self->groups[work->group].hangs += fate == WORKER_HUNG;
    self->groups[work->group].restarts += !runner->process;
    record(self, work, &reply.outcome);
}

static int run_phase(schedule *self, phase which, size_t members)
{
    worker *workers = self->team->workers;
    self->phase = which;
    self->cursor = self->group = 0;
    do {
        for (size_t member = 0; member < members; member++) {
            if (workers[member].busy)
                finish_case(self, member);
            if (!workers[member].busy && start_case(self, member) != EXIT_DONE)
                return EXIT_FAILED;
        }
    } while (workers_wait(workers, members));
    return EXIT_DONE;
}

/* Keeps the first failure in `failure`, which is empty until then. */
static int dismiss(team *self, size_t first, dp_report *failure)
{
    for (size_t member = first; member < self->size; member++) {
        worker *leaver = &self->workers[member];
        worker_reply reply;
        if (!leaver->process)
            continue;
        if (team_ask(self, member, TASK_CLOSE, "") != EXIT_DONE)
            return EXIT_FAILED;
        worker_receive(leaver, self->seconds, &reply);
        const bool closed = reply.outcome.verdict == DP_PASSED &&
                            worker_finish(leaver, self->seconds, &reply.outcome.report);
        if (!closed && !failure->text[0])
            dp_report_set(failure, "while closing %s: %s", self->results.device.text,
                          reply.outcome.report.text);
        worker_kill(leaver);
    }
    return EXIT_DONE;
}

int team_run(team *self)
{
    schedule plan = {.team = self,
                     .groups = checked(calloc(self->results.count + 1, sizeof *plan.groups))};
    dp_report failure = {0};
    const bool broken = run_phase(&plan, PHASE_RUNTIME, 1) ||
                        run_phase(&plan, PHASE_ORDINARY, self->size) ||
                        dismiss(self, 1, &failure) || run_phase(&plan, PHASE_LARGE, 1) ||
                        dismiss(self, 0, &failure);
    free(plan.groups);
    if (failure.text[0])
        team_fail_step(self, "runtime/close", &failure);
    return broken ? EXIT_FAILED : EXIT_DONE;
}

void team_free(team *self)
{
    for (size_t member = 0; member < self->size; member++)
        worker_kill(&self->workers[member]);
    results_free(&self->results);
}
