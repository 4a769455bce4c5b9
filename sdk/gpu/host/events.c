#include "events.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct gpu_event {
    pthread_mutex_t lock; /* not held while waiting */
    gpu_mark *latest;
    bool recorded;
} gpu_event;

static const gpu_event_calls *calls_of(const gpu_device *device)
{
    return device->driver->events;
}

dp_status gpu_mark_create(gpu_device *device, bool timed, gpu_mark **out_mark)
{
    gpu_mark *mark = malloc(sizeof *mark);
    if (!mark)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for an event");
    *mark = (gpu_mark){.timed = timed, .holders = 1};
    const dp_status status = calls_of(device)->create(device, timed, &mark->native);
    if (status == DP_OK)
        *out_mark = mark;
    else
        free(mark);
    return status;
}

gpu_mark *gpu_mark_hold(gpu_mark *mark)
{
    if (mark)
        mark->holders++;
    return mark;
}

void gpu_mark_drop(gpu_device *device, gpu_mark *mark)
{
    if (!mark || --mark->holders > 0)
        return;
    calls_of(device)->destroy(device, mark->native);
    free(mark);
}

dp_status gpu_event_create(void *context, int32_t timed, void **out_event)
{
    gpu_event *event = malloc(sizeof *event);
    if (!event)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for an event");
    *event = (gpu_event){.lock = PTHREAD_MUTEX_INITIALIZER};
    const dp_status status = gpu_mark_create(context, timed, &event->latest);
    if (status == DP_OK)
        *out_event = event;
    else
        free(event);
    return status;
}

void gpu_event_destroy(void *context, void *event)
{
    gpu_event *self = event;
    gpu_mark_drop(context, self->latest);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* The driver is not asked whether the old mark is done: in a graph capture that is an error. */
static dp_status record(gpu_device *device, gpu_event *event, void *stream)
{
    gpu_mark *old = event->latest;
    gpu_mark *mark = NULL;
    dp_status status = DP_OK;
    if (!event->recorded || (old->holders == 1 && old->done))
        mark = gpu_mark_hold(old);
    else
        status = gpu_mark_create(device, old->timed, &mark);
    if (mark)
        status = calls_of(device)->record(device, stream, mark);
    if (!mark || status != DP_OK) {
        gpu_mark_drop(device, mark);
        return status;
    }
    mark->done = false;
    event->latest = mark;
    event->recorded = true;
    gpu_mark_drop(device, old);
    return DP_OK;
}

dp_status gpu_event_record(void *context, void *event, void *stream)
{
    gpu_event *self = event;
    pthread_mutex_lock(&self->lock);
    const dp_status status = record(context, self, stream);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static gpu_mark *hold_latest(gpu_event *event)
{
    pthread_mutex_lock(&event->lock);
    gpu_mark *mark = gpu_mark_hold(event->latest);
    pthread_mutex_unlock(&event->lock);
    return mark;
}

dp_status gpu_event_query(void *context, void *event, int32_t *out_done)
{
    gpu_mark *mark = hold_latest(event);
    *out_done = mark->done;
    const dp_status status =
        *out_done ? DP_OK : calls_of(context)->query(context, mark->native, out_done);
    if (status == DP_OK && *out_done)
        mark->done = true;
    gpu_mark_drop(context, mark);
    return status;
}

dp_status gpu_event_synchronize(void *context, void *event)
{
    gpu_mark *mark = hold_latest(event);
    const dp_status status =
        mark->done ? DP_OK : calls_of(context)->synchronize(context, mark->native);
    if (status == DP_OK)
        mark->done = true;
    gpu_mark_drop(context, mark);
    return status;
}

dp_status gpu_event_elapsed(void *context, void *start, void *end, double *out_seconds)
{
    gpu_mark *first = hold_latest(start);
    gpu_mark *last = hold_latest(end);
    const dp_status status =
        calls_of(context)->elapsed(context, first->native, last->native, out_seconds);
    gpu_mark_drop(context, first);
    gpu_mark_drop(context, last);
    return status;
}

dp_status gpu_stream_wait(void *context, void *stream, void *event)
{
    gpu_mark *mark = hold_latest(event);
    const dp_status status = calls_of(context)->wait(context, stream, mark);
    gpu_mark_drop(context, mark);
    return status;
}
