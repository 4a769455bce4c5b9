/* A vendor's communicator, and the thread that watches it. A kernel that waits for a dead rank
 * waits for ever, so the watcher aborts the communicator when a call has run for too long. */
#include "comm.h"

#include "core/thread.h"
#include "core/util.h"

#include <errno.h>
#include <stdlib.h>

static const double WATCH_SECONDS = 0.01;

/* A call on a stream. Its time starts when the stream reaches it. */
typedef struct pending {
    struct pending *next;
    dpi_marker start, end;
    double started; /* 0 until that is seen */
    uint32_t kind;
    dpi_promise promise;
} pending;

struct dpi_native {
    dp_comm *comm;
    pthread_t watcher;
    pthread_mutex_t lock; /* serialises the plugin's calls, and guards the rest */
    pthread_cond_t changed;
    void *handle;
    pending *first, *last;
    pending *spare;
    bool stopping;
    dp_status failure; /* once it is set, `handle` is gone */
    dpi_text message;
};

dp_status dpi_native_open(dp_device *device, const char **out_library, const char **out_hardware)
{
    *out_library = *out_hardware = NULL;
    if (!device->collectives.open)
        return dpi_error(DP_ERROR_UNSUPPORTED, "%s has no collectives of its own", device->id);
    const dp_status status = device->collectives.open(device->context, out_library, out_hardware);
    if (status == DP_OK && !*out_library)
        return dpi_error(DP_ERROR_PLUGIN, "%s does not name its collectives' library", device->id);
    return dpi_plugin_result(device, status, "opening its collectives");
}

static void retire_first(dpi_native *self)
{
    pending *call = self->first;
    call->promise.settle(&call->promise, self->failure, dp_collective_name(call->kind),
                         self->message.data);
    self->first = call->next;
    call->next = self->spare;
    self->spare = call;
}

/* Takes the thread's message. The streams learn of it before the abort lets them go on. */
static dp_status give_up(dpi_native *self, dp_status status)
{
    dp_device *device = self->comm->device;
    self->failure = status;
    dpi_text_clear(&self->message);
    dpi_text_add(&self->message, "%s", dpi_device_own_message(device));
    while (self->first)
        retire_first(self);
    device->collectives.destroy(device->context, self->handle, true);
    return dpi_error(status, "%s: %s", device->id, self->message.data);
}

static dp_status poll_library(dpi_native *self, const char *operation, int32_t *out_busy)
{
    dp_device *device = self->comm->device;
    return dpi_plugin_result(
        device, device->collectives.poll(device->context, self->handle, out_busy), operation);
}

static dp_status check_time(const dpi_native *self, const char *operation, double waited)
{
    const double timeout = self->comm->timeout;
    if (waited <= timeout)
        return DP_OK;
    return dpi_error(DP_ERROR_COMMUNICATION,
                     "%s: not every rank came to %s within %g s; " DPI_LATE_REMEDY,
                     self->comm->device->id, operation, timeout);
}

/* Waits until the library is done on the host. */
static dp_status await(dpi_native *self, const char *operation)
{
    const double since = dpi_seconds();
    for (;;) {
        const double waited = dpi_seconds() - since;
        int32_t busy = 0;
        dp_status status = poll_library(self, operation, &busy);
        if (status == DP_OK && !busy)
            return DP_OK;
        if (status == DP_OK)
            status = check_time(self, operation, waited);
        if (status != DP_OK)
            return give_up(self, status);
        dpi_bide(waited);
    }
}

static dp_status look(dpi_native *self)
{
    dp_device *device = self->comm->device;
    const double now = dpi_seconds();
    int32_t busy = 0;
    bool done = true;
    dp_status status = poll_library(self, "watching the communicator", &busy);
    while (status == DP_OK && done && self->first) {
        status = dpi_marker_query(device, &self->first->end, &done);
        if (done)
            retire_first(self);
    }
    pending *call = self->first;
    if (status != DP_OK || !call)
        return status;
    if (call->started > 0)
        return check_time(self, dp_collective_name(call->kind), now - call->started);
    status = dpi_marker_query(device, &call->start, &done);
    call->started = done ? now : 0;
    return status;
}

static void *watch(void *argument)
{
    dpi_native *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (!self->first) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        const struct timespec deadline = dpi_deadline(WATCH_SECONDS);
        pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &deadline);
        const dp_status status = self->first ? look(self) : DP_OK;
        if (status != DP_OK)
            give_up(self, status);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void release(dpi_native *self)
{
    for (pending *call = self->spare, *next; call; call = next) {
        next = call->next;
        dpi_marker_destroy(self->comm->device, &call->start);
        dpi_marker_destroy(self->comm->device, &call->end);
        free(call);
    }
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

dp_status dpi_native_create(dp_comm *comm, const void *id)
{
    static const char operation[] = "the making of a communicator";
    dp_device *device = comm->device;
    dpi_native *self = calloc(1, sizeof *self);
    if (!self)
        return dpi_no_host_memory();
    self->comm = comm;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    dp_status status = dpi_plugin_result(
        device,
        device->collectives.create(device->context, id, comm->rank, comm->ranks, &self->handle),
        operation);
    if (status == DP_OK)
        status = await(self, operation);
    if (status == DP_OK) {
        errno = dpi_thread_start(&self->watcher, watch, self);
        if (errno != 0)
            status = give_up(self, dpi_error(DP_ERROR_SYSTEM, "cannot start a thread: %m"));
    }
    if (status == DP_OK)
        comm->native = self;
    else
        release(self);
    return status;
}

static dp_status end(dpi_native *self, bool orderly)
{
    static const char operation[] = "the end of a communicator";
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->watcher, NULL);
    while (self->first)
        retire_first(self);

    dp_device *device = self->comm->device;
    const dp_collective_calls *calls = &device->collectives;
    dp_status status = DP_OK;
    if (self->failure == DP_OK && orderly && calls->finish) {
        status = dpi_plugin_result(device, calls->finish(device->context, self->handle), operation);
        status = status == DP_OK ? await(self, operation) : give_up(self, status);
    }
    if (self->failure == DP_OK)
        calls->destroy(device->context, self->handle, !orderly);
    release(self);
    return status;
}

dp_status dpi_native_destroy(dpi_native *self)
{
    return self ? end(self, self->comm->device->health == DPI_DEVICE_WORKING) : DP_OK;
}

void dpi_native_abandon(dpi_native *self)
{
    if (self)
        end(self, false);
}

static dp_status take_spare(dpi_native *self, pending **out_call)
{
    dp_device *device = self->comm->device;
    pthread_mutex_lock(&self->lock);
    pending *call = self->spare;
    if (call)
        self->spare = call->next;
    pthread_mutex_unlock(&self->lock);
    *out_call = call;
    if (call)
        return DP_OK;
    call = calloc(1, sizeof *call);
    dp_status status = call ? dpi_marker_create(device, false, &call->start) : dpi_no_host_memory();
    if (status == DP_OK) {
        status = dpi_marker_create(device, false, &call->end);
        if (status != DP_OK)
            dpi_marker_destroy(device, &call->start);
    }
    if (status == DP_OK)
        *out_call = call;
    else
        free(call);
    return status;
}

static dp_status check_health(const dpi_native *self)
{
    if (self->failure == DP_OK)
        return DP_OK;
    return dpi_error(self->failure, "%s: after an earlier failure: %s", self->comm->device->id,
                     self->message.data);
}

static dp_status launch(dpi_native *self, dp_stream *stream, const dp_collective *call)
{
    dp_device *device = stream->device;
    const char *name = dp_collective_name(call->kind);
    pthread_mutex_lock(&self->lock);
    dp_status status = check_health(self);
    if (status == DP_OK) {
        status = dpi_plugin_result(
            device, device->collectives.run(device->context, self->handle, stream->handle, call),
            name);
        if (status == DP_OK)
            status = await(self, name);
        else if (status != DP_ERROR_UNSUPPORTED)
            give_up(self, status);
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

/* The markers are recorded outside the lock: a driver whose queue is full blocks there, until the
 * watcher aborts. */
static dp_status launch_watched(dpi_native *self, dp_stream *stream, const dp_collective *call,
                                pending *watched)
{
    dp_status status = dpi_marker_record(stream, &watched->start);
    if (status == DP_OK)
        status = launch(self, stream, call);
    const bool queued = status == DP_OK;
    if (queued)
        status = dpi_marker_record(stream, &watched->end);

    pthread_mutex_lock(&self->lock);
    if (queued && self->failure == DP_OK && status != DP_OK)
        give_up(self, status);
    else if (status == DP_OK)
        status = check_health(self);
    watched->next = status == DP_OK ? NULL : self->spare;
    if (status != DP_OK) {
        self->spare = watched;
    } else {
        watched->started = 0;
        watched->kind = call->kind;
        watched->promise = dpi_faults_promise(&stream->faults);
        if (!self->first)
            pthread_cond_signal(&self->changed);
        *(self->first ? &self->last->next : &self->first) = watched;
        self->last = watched;
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

dp_status dpi_native_run(dpi_native *self, dp_stream *stream, const dp_collective *call)
{
    uint64_t capture = 0;
    pending *watched = NULL;
    dp_status status = dpi_stream_capture(stream, &capture);
    if (status == DP_OK && capture)
        return launch(self, stream, call); /* the host program's replays cannot be seen */
    if (status == DP_OK)
        status = take_spare(self, &watched);
    return status == DP_OK ? launch_watched(self, stream, call, watched) : status;
}
