/* A staged call of n rounds is queued as
 *
 *     for r in 0 .. n-1:  copy round r out;  callback;  copy round r-1 back in
 *     callback;  copy round n-1 back in
 *
 * Each callback waits for the round before and hands the next to a thread, so MPI moves one round
 * while the device copies its two neighbours. A call of one round needs one callback and no thread.
 * Neither the callbacks nor the thread call the driver. */
#include "pipeline.h"

#include "core/thread.h"

#include <errno.h>
#include <stdlib.h>

typedef struct task {
    struct task *next;
    pipeline *owner;
    dp_collective call;
    dpi_promise promise;
    uint64_t rounds;
    uint64_t callbacks_run;
    bool failed;
    uint64_t counts[]; /* all_to_all's */
} task;

struct pipeline {
    const dpi_mpi_setup *setup;
    group *group;
    cut queued;  /* for the thread that queues */
    cut running; /* for the one that runs a round */
    char *stage; /* pinned: the sources and the targets of even rounds, then those of odd ones */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    task *first, *last; /* callbacks come in this order */
    task *handed;       /* the thread is to run its round `handed_round` */
    uint64_t handed_round;
    bool calling; /* a callback is under way */
    bool closing; /* pipeline_destroy waits for that */
    bool has_thread, stopping;
    pthread_t thread;
};

static char *stage_of(const pipeline *self, uint64_t round, bool of_targets)
{
    return self->stage +
           (round % 2 * 2 + of_targets) * self->group->window * (uint64_t)self->group->ranks;
}

/* In the stage, pieces lie end to end. */
static void move_to_stage(piece *pieces, int32_t count, char *stage)
{
    for (piece *item = pieces; item < pieces + count; item++) {
        item->at = stage;
        stage += item->present ? item->bytes : 0;
    }
}

static void run_staged(pipeline *self, task *work, uint64_t round)
{
    round_cut(self->group, &work->call, round, &self->running);
    move_to_stage(self->running.sources, self->group->ranks, stage_of(self, round, false));
    move_to_stage(self->running.targets, self->group->ranks, stage_of(self, round, true));
    work->failed |= round_run(self->group, &work->call, &self->running) != DP_OK;
}

dp_status pipeline_run_now(pipeline *self, const dp_collective *call)
{
    dp_status status = DP_OK;
    const uint64_t rounds = round_count(self->group, call);
    for (uint64_t round = 0; status == DP_OK && round < rounds; round++) {
        round_cut(self->group, call, round, &self->running);
        status = round_run(self->group, call, &self->running);
    }
    return status;
}

static void *serve(void *argument)
{
    pipeline *self = argument;
    pthread_mutex_lock(&self->lock);
    while (self->handed || !self->stopping) {
        task *work = self->handed;
        if (!work) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        run_staged(self, work, self->handed_round);
        pthread_mutex_lock(&self->lock);
        self->handed = NULL;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void settle(task *work, const char *failure)
{
    work->promise.settle(&work->promise, failure ? DP_ERROR_COMMUNICATION : DP_OK,
                         dp_collective_name(work->call.kind), failure);
    free(work);
    job_release();
}

static void finish(pipeline *self, task *work)
{
    if (!self->stage)
        work->failed = pipeline_run_now(self, &work->call) != DP_OK;
    else if (work->rounds == 1)
        run_staged(self, work, 0);
    settle(work, work->failed ? job_failure() : NULL);
}

/* A driver may leave out the callbacks of a stream that has failed. The other ranks must not take
 * a later call's messages for those of the call that was lost. */
static void drop_skipped(pipeline *self, const task *current)
{
    while (self->first != current) {
        task *skipped = self->first;
        self->first = skipped->next;
        job_fail("the device's stream did not run an earlier %s",
                 dp_collective_name(skipped->call.kind));
        settle(skipped, job_failure());
    }
}

static void call_back(void *argument)
{
    task *work = argument;
    pipeline *self = work->owner;
    pthread_mutex_lock(&self->lock);
    self->calling = true;
    while (self->handed)
        pthread_cond_wait(&self->changed, &self->lock);
    drop_skipped(self, work);
    if (self->stage && work->rounds > 1 && work->callbacks_run < work->rounds) {
        self->handed = work;
        self->handed_round = work->callbacks_run++;
    } else {
        self->first = work->next;
        pthread_mutex_unlock(&self->lock);
        finish(self, work);
        pthread_mutex_lock(&self->lock);
    }
    self->calling = false;
    if (self->handed || self->closing)
        pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static dp_status queue_callback(const pipeline *self, void *stream, task *work)
{
    const dp_plugin *device = self->setup->device;
    if (device->stream_callback)
        return device->stream_callback(self->setup->context, stream, call_back, work);
    const dp_status status = device->stream_synchronize(self->setup->context, stream);
    if (status == DP_OK)
        call_back(work);
    return status;
}

/* One copy for each run of pieces that are adjacent on the device too. */
static dp_status queue_copies(pipeline *self, void *stream, const dp_collective *call,
                              uint64_t round, bool of_targets)
{
    round_cut(self->group, call, round, &self->queued);
    const piece *item = of_targets ? self->queued.targets : self->queued.sources;
    const piece *const end = item + self->group->ranks;
    const dpi_mpi_setup *setup = self->setup;
    char *stage = stage_of(self, round, of_targets);
    dp_status status = DP_OK;
    while (status == DP_OK && item < end) {
        char *const start = item->at;
        uint64_t bytes = 0;
        do
            bytes += item->present ? item->bytes : 0;
        while (++item < end && bytes > 0 && (!item->present || item->at == start + bytes));
        if (bytes > 0)
            status = of_targets ? setup->device->copy(setup->context, stream, start, stage, bytes,
                                                      DP_COPY_TO_DEVICE)
                                : setup->device->copy(setup->context, stream, stage, start, bytes,
                                                      DP_COPY_TO_HOST);
        stage += bytes;
    }
    return status;
}

static dp_status queue_staged(pipeline *self, void *stream, const dp_collective *call, task *work)
{
    const uint64_t rounds = work->rounds; /* the last callback frees the task */
    dp_status status = DP_OK;
    for (uint64_t round = 0; status == DP_OK && round < rounds; round++) {
        status = queue_copies(self, stream, call, round, false);
        if (status == DP_OK)
            status = queue_callback(self, stream, work);
        if (status == DP_OK && round > 0)
            status = queue_copies(self, stream, call, round - 1, true);
    }
    if (status == DP_OK && rounds > 1)
        status = queue_callback(self, stream, work);
    return status == DP_OK ? queue_copies(self, stream, call, rounds - 1, true) : status;
}

static task *make_task(const pipeline *self, const dp_collective *call)
{
    const size_t counts = call->target_counts ? (size_t)self->group->ranks : 0;
    task *work = calloc(1, sizeof *work + 2 * counts * sizeof *work->counts);
    if (!work)
        return NULL;
    work->call = *call;
    work->rounds = round_count(self->group, call);
    if (counts) {
        const size_t bytes = counts * sizeof *work->counts;
        work->call.target_counts = memcpy(work->counts, call->target_counts, bytes);
        work->call.source_counts = memcpy(work->counts + counts, call->source_counts, bytes);
    }
    return work;
}

dp_status pipeline_queue(pipeline *self, void *stream, const dp_collective *call,
                         dpi_promise promise)
{
    task *work = make_task(self, call);
    if (!work) {
        promise.settle(&promise, DP_OK, NULL, NULL);
        job_release();
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "out of host memory");
    }
    work->owner = self;
    work->promise = promise;
    pthread_mutex_lock(&self->lock);
    *(self->first ? &self->last->next : &self->first) = work;
    self->last = work;
    pthread_mutex_unlock(&self->lock);
    return self->stage ? queue_staged(self, stream, call, work)
                       : queue_callback(self, stream, work);
}

static dp_status add_stage(pipeline *self)
{
    void *stage = NULL;
    const dp_status status = self->setup->device->pinned_alloc(
        self->setup->context, 4 * self->group->window * (uint64_t)self->group->ranks, &stage);
    if (status != DP_OK)
        return status;
    self->stage = stage;
    errno = dpi_thread_start(&self->thread, serve, self);
    self->has_thread = errno == 0;
    return self->has_thread ? DP_OK : dp_fail(DP_ERROR_SYSTEM, "cannot start a thread: %m");
}

dp_status pipeline_create(const dpi_mpi_setup *setup, group *members, pipeline **out_pipeline)
{
    pipeline *self = calloc(1, sizeof *self);
    if (!self)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "out of host memory");
    self->setup = setup;
    self->group = members;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    dp_status status = cut_init(&self->queued, members->ranks);
    if (status == DP_OK)
        status = cut_init(&self->running, members->ranks);
    if (status == DP_OK && !setup->host_addressable)
        status = add_stage(self);
    if (status == DP_OK)
        *out_pipeline = self;
    else
        pipeline_destroy(self);
    return status;
}

void pipeline_destroy(pipeline *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    while (self->calling)
        pthread_cond_wait(&self->changed, &self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    /* What is left met a failure of the device, which has been reported as that. */
    for (task *work = self->first, *next; work; work = next) {
        next = work->next;
        settle(work, NULL);
    }
    const dp_status unpinned =
        self->stage ? self->setup->device->pinned_free(self->setup->context, self->stage) : DP_OK;
    if (unpinned != DP_OK && unpinned != DP_ERROR_DEVICE_LOST)
        dp_log(DP_LOG_ERROR, "a communicator's pinned memory cannot be freed");
    free(self->queued.sources);
    free(self->running.sources);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
