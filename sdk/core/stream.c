#include "stream.h"

#include <stdlib.h>

static dp_stream *allocate_stream(dp_device *device)
{
    dp_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return NULL;
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&stream->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    pthread_mutex_init(&stream->sync_lock, NULL);
    stream->device = device;
    stream->references = 1;
    return stream;
}

void dpi_stream_drop(dp_stream *stream)
{
    if (--stream->references > 0)
        return;
    pthread_mutex_destroy(&stream->lock);
    pthread_mutex_destroy(&stream->sync_lock);
    free(stream);
}

/* `native` points at the handle to wrap, or is NULL for a new stream. */
static dp_status create_stream(dp_device *device, int32_t priority, void *const *native,
                               uint32_t layers, dp_stream **out_stream)
{
    *out_stream = NULL;
    dp_status status = dpi_device_check(device);
    if (status != DP_OK)
        return status;
    dp_stream *stream = allocate_stream(device);
    if (!stream)
        return dpi_no_host_memory();
    stream->shared_with_host = native != NULL;
    stream->layers = layers;
    status = dpi_faults_init(&stream->faults, device);
    if (status == DP_OK)
        status = dpi_marker_create(device, false, &stream->sync_marker);
    if (status != DP_OK)
        goto release_faults;
    status = native ? device->calls.stream_wrap(device->context, *native, &stream->handle)
                    : device->calls.stream_create(device->context, priority, &stream->handle);
    if (dpi_plugin_result(device, status, native ? "wrapping a stream" : "creating a stream"))
        goto destroy_marker;
    status = dpi_allocator_attach(stream);
    if (status == DP_OK)
        status = DPI_TELL(layers, DPI_STREAM_OPENED, device, .stream = stream);
    if (status != DP_OK)
        goto destroy_handle;
    dpi_device_retain(device);
    *out_stream = stream;
    return DP_OK;

destroy_handle:
    dpi_allocator_detach(stream);
    device->calls.stream_destroy(device->context, stream->handle);
destroy_marker:
    dpi_marker_destroy(device, &stream->sync_marker);
release_faults:
    dpi_faults_release(&stream->faults, device);
    dpi_stream_drop(stream);
    return status;
}

dp_status dp_stream_create(dp_device *device, dp_stream **out_stream)
{
    return device && out_stream ? create_stream(device, 0, NULL, device->layers, out_stream)
                                : dpi_null_argument();
}

dp_status dpi_stream_create_private(dp_device *device, dp_stream **out_stream)
{
    return create_stream(device, 0, NULL, 0, out_stream);
}

dp_status dp_stream_create_with_priority(dp_device *device, int32_t priority,
                                         dp_stream **out_stream)
{
    if (!device || !out_stream)
        return dpi_null_argument();
    return create_stream(device, priority, NULL, device->layers, out_stream);
}

dp_status dp_stream_wrap(dp_device *device, void *native, dp_stream **out_stream)
{
    if (!device || !out_stream)
        return dpi_null_argument();
    return create_stream(device, 0, &native, device->layers, out_stream);
}

dp_status dp_stream_native(dp_stream *stream, void **out_native)
{
    if (!stream || !out_native)
        return dpi_null_argument();
    dp_device *device = stream->device;
    dp_status status = dpi_device_check(device);
    if (status == DP_OK)
        status = dpi_stream_check_plain(stream, "give out its native handle");
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    status = device->calls.stream_native(device->context, stream->handle, out_native);
    if (status == DP_OK) {
        stream->shared_with_host = true;
        DPI_TELL(stream->layers, DPI_STREAM_EXPOSED, device, .stream = stream);
    }
    dpi_stream_unlock(stream);
    return dpi_plugin_result(device, status, "giving out a stream");
}

dp_device *dp_stream_device(const dp_stream *stream)
{
    return stream ? stream->device : NULL;
}

dp_status dpi_stream_capture(dp_stream *stream, uint64_t *out_capture)
{
    dp_device *device = stream->device;
    *out_capture = stream->taped;
    if (!stream->shared_with_host)
        return DP_OK;
    return dpi_plugin_result(
        device, device->calls.stream_capture(device->context, stream->handle, out_capture),
        "asking for a stream's capture");
}

dp_status dpi_stream_check_plain(const dp_stream *stream, const char *deed)
{
    if (!stream->recorder)
        return DP_OK;
    return dpi_error(DP_ERROR_UNSUPPORTED,
                     "%s: a stream that is being captured cannot %s; do that before "
                     "dp_graph_begin or after dp_graph_end",
                     stream->device->id, deed);
}

dp_status dpi_stream_drain(dp_stream *stream)
{
    dp_device *device = stream->device;
    const dp_status status = dpi_plugin_result(
        device, device->calls.stream_synchronize(device->context, stream->handle), "synchronising");
    if (status == DP_ERROR_DEVICE_LOST)
        return status;
    if (status != DP_OK)
        dpi_faults_post(&stream->faults, status);
    stream->faults.last_finished = stream->faults.last_call;
    return DP_OK;
}

dp_status dpi_stream_outlast(dp_stream *stream, const char *what)
{
    uint64_t capture = 0;
    dpi_stream_lock(stream);
    dp_status status = stream->destroyed ? DP_OK : dpi_stream_capture(stream, &capture);
    if (status != DP_OK && status != DP_ERROR_DEVICE_LOST) {
        dpi_faults_post(&stream->faults, status);
        status = DP_OK;
    }
    if (status == DP_OK && capture)
        status = dpi_error(DP_ERROR_UNSUPPORTED,
                           "%s: %s cannot be destroyed while a graph is captured on a stream that "
                           "it ran on",
                           stream->device->id, what);
    else if (status == DP_OK && !stream->destroyed)
        status = dpi_stream_drain(stream);
    if (status == DP_OK && !stream->destroyed)
        DPI_TELL(stream->layers, DPI_STREAM_FINISHED, stream->device, .stream = stream);
    dpi_stream_unlock(stream);
    return status == DP_ERROR_DEVICE_LOST ? DP_OK : status;
}

/* Does the long part of a synchronisation with the stream unlocked, so that other threads can queue
 * meanwhile. If they keep doing so, the rest is waited for under the lock. */
static void wait_unlocked(dp_stream *stream)
{
    enum { ATTEMPTS = 4 };
    dp_status status = DP_OK;
    bool idle = !stream->device->plugin->has_events;
    for (int attempt = 0; attempt < ATTEMPTS && status == DP_OK && !idle; attempt++) {
        status = dpi_marker_record(stream, &stream->sync_marker);
        const uint64_t visits = stream->visits;
        dpi_stream_unlock(stream);
        if (status == DP_OK)
            status = dpi_marker_wait(stream->device, &stream->sync_marker);
        dpi_stream_lock(stream);
        idle = stream->visits == visits + 1;
    }
    if (status != DP_OK)
        dpi_faults_post(&stream->faults, status);
}

/* *out_captured tells a refusal, after which the stream may be busy, from an error of its work. */
static dp_status synchronize(dp_stream *stream, bool *out_captured)
{
    uint64_t capture = 0;
    pthread_mutex_lock(&stream->sync_lock);
    dpi_stream_lock(stream);
    dp_status status = dpi_device_check(stream->device);
    if (status == DP_OK)
        status = dpi_stream_capture(stream, &capture);
    *out_captured = status == DP_OK && capture;
    if (*out_captured)
        status = dpi_error(DP_ERROR_UNSUPPORTED,
                           "%s: a stream cannot be synchronised or destroyed while a graph is "
                           "captured on it",
                           stream->device->id);
    if (status == DP_OK) {
        wait_unlocked(stream);
        status = dpi_stream_drain(stream);
    }
    if (status == DP_OK) {
        DPI_TELL(stream->layers, DPI_STREAM_FINISHED, stream->device, .stream = stream);
        status = dpi_faults_collect(&stream->faults);
    }
    stream->settled = stream->visits;
    dpi_stream_unlock(stream);
    pthread_mutex_unlock(&stream->sync_lock);
    return status;
}

dp_status dp_stream_synchronize(dp_stream *stream)
{
    if (!stream)
        return dpi_null_argument();
    if (dpi_device_is_inherited(stream->device))
        return dpi_device_check(stream->device);
    bool captured = false;
    const dp_status status = dpi_stream_check_plain(stream, "be synchronised");
    return status == DP_OK ? synchronize(stream, &captured) : status;
}

/* Returns `status`, that of the last synchronisation, or else an error that came to light since. */
static dp_status close_stream(dp_stream *stream, dp_status status)
{
    dp_device *device = stream->device;
    dpi_text message;
    dpi_error_save(&message);
    for (size_t i = 0; i < DP_COUNT_OF(stream->host_streams); i++)
        if (dp_stream_destroy(stream->host_streams[i]) != DP_OK)
            dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    dpi_stream_lock(stream);
    /* The plugin is promised an idle stream, even if the synchronisation failed early. */
    if (dpi_stream_drain(stream) == DP_OK && status == DP_OK) {
        status = dpi_faults_collect(&stream->faults);
        dpi_error_save(&message);
    }
    DPI_TELL(stream->layers, DPI_STREAM_CLOSING, device, .stream = stream);
    dpi_plan_cache_release(device, &stream->plans);
    dpi_scratch_stack_release(&stream->scratch);
    dpi_allocator_detach(stream);
    dpi_marker_destroy(device, &stream->sync_marker);
    device->calls.stream_destroy(device->context, stream->handle);
    dpi_faults_release(&stream->faults, device);
    stream->destroyed = true;
    dpi_stream_unlock(stream);
    dpi_stream_drop(stream);
    dp_device_close(device);
    dpi_error_restore(&message);
    return status;
}

dp_status dp_stream_destroy(dp_stream *stream)
{
    if (!stream || dpi_device_is_inherited(stream->device))
        return DP_OK;
    dpi_stream_lock(stream);
    const bool untouched = stream->visits == stream->settled + 1;
    if (stream->recorder)
        stream->recorder->discard(stream->recorder);
    dpi_stream_unlock(stream);
    bool captured = false;
    dp_status status = synchronize(stream, &captured);
    if (!captured)
        status = close_stream(stream, status);
    /* Releases succeed on a lost device, unless that would pass off lost work as done. */
    return status == DP_ERROR_DEVICE_LOST && untouched ? DP_OK : status;
}

static dp_status queue_callback(dp_stream *stream, void (*function)(void *), void *user)
{
    dp_device *device = stream->device;
    if (device->calls.stream_callback)
        return dpi_plugin_result(
            device, device->calls.stream_callback(device->context, stream->handle, function, user),
            "queueing a callback");
    const dp_status status = dpi_stream_drain(stream);
    if (status == DP_OK)
        function(user);
    return status;
}

static dp_status queue_watched_callback(dp_stream *stream, void (*function)(void *), void *user)
{
    dp_status status = dpi_callback_watch(stream, &function, &user);
    if (status != DP_OK)
        return status;
    status = queue_callback(stream, function, user);
    if (status != DP_OK)
        dpi_callback_cancel(user);
    return status;
}

dp_status dp_stream_callback(dp_stream *stream, void (*function)(void *), void *user)
{
    if (!stream || !function)
        return dpi_null_argument();
    dp_status status = dpi_device_check(stream->device);
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    /* On the host's stream it may be captured, and then runs at every replay. */
    status = stream->recorder ? stream->recorder->callback(stream->recorder, function, user)
             : stream->layers && !stream->shared_with_host
                 ? queue_watched_callback(stream, function, user)
                 : queue_callback(stream, function, user);
    dpi_stream_unlock(stream);
    return status;
}
