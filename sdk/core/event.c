/* Public events: a marker, and the errors of the work that it marks. */
#include "stream.h"

#include <stdlib.h>

struct dp_event {
    dp_device *device;
    bool timed;
    pthread_mutex_t lock; /* not held while waiting */
    bool recorded;
    dpi_marker marker;
    dpi_history history;
    void *layer_states[DPI_MAX_LAYERS];
};

/* `stream` may be NULL, or another device's. */
static dp_status tell(dp_event *event, dpi_happening what, dp_stream *stream)
{
    dp_device *device = stream ? stream->device : event->device;
    return DPI_TELL(device->layers, what, device, stream, .event_states = event->layer_states);
}

dp_status dp_event_create(dp_device *device, uint32_t flags, dp_event **out_event)
{
    if (!device || !out_event)
        return dpi_null_argument();
    *out_event = NULL;
    if (flags & ~(uint32_t)DP_EVENT_TIMED)
        return dpi_invalid("%s: unknown event flags 0x%x", device->id, flags);
    dp_status status = dpi_device_check(device);
    if (status != DP_OK)
        return status;
    dp_event *event = calloc(1, sizeof *event);
    if (!event)
        return dpi_no_host_memory();
    event->device = device;
    event->timed = flags & DP_EVENT_TIMED;
    status = dpi_marker_create(device, event->timed, &event->marker);
    if (status != DP_OK) {
        free(event);
        return status;
    }
    pthread_mutex_init(&event->lock, NULL);
    dpi_device_retain(device);
    status = tell(event, DPI_EVENT_OPENED, NULL);
    if (status == DP_OK)
        *out_event = event;
    else
        dp_event_destroy(event);
    return status;
}

void dp_event_destroy(dp_event *event)
{
    if (!event || dpi_device_is_inherited(event->device))
        return;
    tell(event, DPI_EVENT_CLOSING, NULL);
    dpi_marker_destroy(event->device, &event->marker);
    dpi_history_release(&event->history);
    pthread_mutex_destroy(&event->lock);
    dp_device_close(event->device);
    free(event);
}

dp_status dp_event_record(dp_event *event, dp_stream *stream)
{
    if (!event || !stream)
        return dpi_null_argument();
    if (event->device != stream->device)
        return dpi_invalid("an event of %s cannot be recorded on a stream of %s", event->device->id,
                           stream->device->id);
    dp_status status = dpi_device_check(event->device);
    if (status == DP_OK)
        status = dpi_stream_check_plain(stream, "record an event");
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    pthread_mutex_lock(&event->lock);
    status = dpi_marker_record(stream, &event->marker);
    if (status == DP_OK) {
        event->recorded = true;
        status = dpi_faults_snapshot(&stream->faults, &event->history);
    }
    if (status == DP_OK)
        status = tell(event, DPI_EVENT_RECORDED, stream);
    pthread_mutex_unlock(&event->lock);
    dpi_stream_unlock(stream);
    return status;
}

/* Whether the event was ever recorded, and if so its marker. */
static bool latest_record(dp_event *event, dpi_marker *out_marker)
{
    pthread_mutex_lock(&event->lock);
    const bool recorded = event->recorded;
    *out_marker = event->marker;
    pthread_mutex_unlock(&event->lock);
    return recorded;
}

static dp_status wait_on_host(dp_event *event)
{
    dpi_marker marker;
    const dp_status status = dpi_device_check(event->device);
    if (status != DP_OK || !latest_record(event, &marker))
        return status;
    return dpi_marker_wait(event->device, &marker);
}

dp_status dp_event_query(dp_event *event, int32_t *out_done)
{
    if (!event || !out_done)
        return dpi_null_argument();
    dpi_marker marker;
    bool done = true;
    dp_status status = dpi_device_check(event->device);
    if (status == DP_OK && latest_record(event, &marker))
        status = dpi_marker_query(event->device, &marker, &done);
    *out_done = status == DP_OK && done;
    if (*out_done)
        tell(event, DPI_EVENT_FINISHED, NULL);
    return status;
}

dp_status dp_event_synchronize(dp_event *event)
{
    if (!event)
        return dpi_null_argument();
    dp_status status = wait_on_host(event);
    if (status != DP_OK)
        return status;
    tell(event, DPI_EVENT_FINISHED, NULL);
    pthread_mutex_lock(&event->lock);
    status = dpi_history_check(&event->history);
    pthread_mutex_unlock(&event->lock);
    return status;
}

dp_status dp_event_elapsed(dp_event *start, dp_event *end, double *out_seconds)
{
    if (!start || !end || !out_seconds)
        return dpi_null_argument();
    dp_device *device = start->device;
    if (end->device != device)
        return dpi_invalid("cannot time from an event of %s to one of %s", device->id,
                           end->device->id);
    if (!start->timed || !end->timed)
        return dpi_invalid("%s: only events made with DP_EVENT_TIMED can be timed", device->id);
    dp_status status = wait_on_host(start);
    if (status == DP_OK)
        status = wait_on_host(end);
    if (status != DP_OK)
        return status;
    tell(start, DPI_EVENT_FINISHED, NULL);
    tell(end, DPI_EVENT_FINISHED, NULL);
    dpi_marker first;
    dpi_marker last;
    if (!latest_record(start, &first) || !latest_record(end, &last))
        return dpi_invalid("%s: an event that was never recorded cannot be timed", device->id);
    return dpi_marker_elapsed(device, &first, &last, out_seconds);
}

dp_status dp_stream_wait(dp_stream *stream, dp_event *event)
{
    if (!stream || !event)
        return dpi_null_argument();
    const bool foreign = event->device != stream->device;
    dp_status status = dpi_device_check(stream->device);
    if (status == DP_OK)
        status = dpi_stream_check_plain(stream, "wait for an event");
    if (status == DP_OK && foreign)
        status = wait_on_host(event);
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    pthread_mutex_lock(&event->lock);
    if (event->recorded && !foreign)
        status = dpi_marker_queue_wait(stream, &event->marker);
    if (status == DP_OK)
        status = dpi_faults_inherit(&stream->faults, &event->history);
    if (status == DP_OK)
        status = tell(event, DPI_EVENT_AWAITED, stream);
    pthread_mutex_unlock(&event->lock);
    dpi_stream_unlock(stream);
    return status;
}
