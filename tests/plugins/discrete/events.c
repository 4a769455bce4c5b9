/* The card's events. Each record makes a fence of its own, which queued work keeps alive. */
#include "discrete.h"

#include <limits.h>
#include <stdlib.h>
#include <time.h>

typedef struct fence {
    int holders;
    _Atomic bool done;
    void *lazy_stream;
    double seconds;
} fence;

typedef struct event {
    fence *latest;
    bool timed;
} event;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t signalled = PTHREAD_COND_INITIALIZER;

/* A forked child lacks the threads that held the lock or waited, and never sees their fences. */
static void renew_lock(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    signalled = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

static void drop(fence *held)
{
    pthread_mutex_lock(&lock);
    if (held && --held->holders == 0)
        free(held);
    pthread_mutex_unlock(&lock);
}

static fence *hold_latest(void *handle)
{
    pthread_mutex_lock(&lock);
    fence *latest = ((event *)handle)->latest;
    latest->holders++;
    pthread_mutex_unlock(&lock);
    return latest;
}

static void signal_and_drop(void *payload)
{
    fence *held = *(fence **)payload;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    pthread_mutex_lock(&lock);
    held->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    held->done = true;
    pthread_cond_broadcast(&signalled);
    pthread_mutex_unlock(&lock);
    drop(held);
}

static void await_and_drop(void *payload)
{
    fence *held = *(fence **)payload;
    if (held->lazy_stream)
        queue_advance(held->lazy_stream, &held->done, INT_MAX);
    pthread_mutex_lock(&lock);
    while (!held->done)
        pthread_cond_wait(&signalled, &lock);
    pthread_mutex_unlock(&lock);
    drop(held);
}

static dp_status create(void *context, int32_t timed, void **out_event)
{
    (void)context;
    event *made = calloc(1, sizeof *made);
    if (!made)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for an event");
    made->timed = timed;
    *out_event = made;
    discrete_control.live_events++;
    return DP_OK;
}

static void destroy(void *context, void *handle)
{
    (void)context;
    drop(((event *)handle)->latest);
    free(handle);
    discrete_control.live_events--;
}

static dp_status record(void *context, void *handle, void *stream)
{
    fence *made = calloc(1, sizeof *made);
    if (!made)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a fence");
    made->holders = 2;
    made->lazy_stream = ((const card *)context)->lazy ? stream : NULL;
    if (((event *)handle)->timed)
        journal("(time)");
    pthread_mutex_lock(&lock);
    fence *replaced = ((event *)handle)->latest;
    ((event *)handle)->latest = made;
    pthread_mutex_unlock(&lock);
    drop(replaced);
    return queue_push(stream, signal_and_drop, &made, sizeof made);
}

static dp_status query(void *context, void *handle, int32_t *out_done)
{
    (void)context;
    journal("(poll)");
    fence *held = hold_latest(handle);
    if (held->lazy_stream)
        queue_advance(held->lazy_stream, &held->done, 1);
    *out_done = held->done;
    drop(held);
    return DP_OK;
}

static dp_status synchronize(void *context, void *handle)
{
    (void)context;
    journal("(wait)");
    fence *held = hold_latest(handle);
    await_and_drop(&held);
    return DP_OK;
}

static dp_status elapsed(void *context, void *start, void *end, double *out_seconds)
{
    (void)context;
    pthread_mutex_lock(&lock);
    *out_seconds = ((event *)end)->latest->seconds - ((event *)start)->latest->seconds;
    pthread_mutex_unlock(&lock);
    return DP_OK;
}

static dp_status queue_wait(void *context, void *stream, void *handle)
{
    (void)context;
    fence *held = hold_latest(handle);
    return queue_push(stream, await_and_drop, &held, sizeof held);
}

void add_events(dp_plugin *plugin)
{
    plugin->event_create = create;
    plugin->event_destroy = destroy;
    plugin->event_record = record;
    plugin->event_query = query;
    plugin->event_synchronize = synchronize;
    plugin->event_elapsed = elapsed;
    plugin->stream_wait = queue_wait;
}
