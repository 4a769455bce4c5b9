/* Streams and events. */
#include <pthread.h>
#include <stdlib.h>

#include "front.h"

enum { LEAST_PRIORITY = 1, GREATEST_PRIORITY = -1 };

struct ihipStream_t {
    int device;
    void *backend;
    hipGraph_t capture;
};

struct ihipEvent_t {
    int device;
    bool timed;
    bool recorded;
    void *backend;
};

static void *null_stream(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *streams[MOST_DEVICES];
    void **stream = &streams[front_device()];
    pthread_mutex_lock(&lock);
    if (!*stream && backend_stream_create(0, stream) != hipSuccess)
        stand_in_forbid("the null stream cannot be made");
    pthread_mutex_unlock(&lock);
    return *stream;
}

hipGraph_t *front_capture(hipStream_t stream)
{
    stand_in_check("stream", stream);
    if (stream->device != front_device())
        stand_in_forbid("a stream of device %d is used while %d is current", stream->device,
                        front_device());
    return &stream->capture;
}

void *front_stream(hipStream_t stream)
{
    if (!stream)
        return null_stream();
    if (*front_capture(stream))
        stand_in_forbid("a stream that is being captured is used in a way that no graph holds");
    return stream->backend;
}

hipError_t hipDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    FRONT_CALL(
        (*leastPriority = LEAST_PRIORITY, *greatestPriority = GREATEST_PRIORITY, hipSuccess));
}

static hipError_t create_stream(hipStream_t *out_stream, int priority)
{
    void *backend = NULL;
    const hipError_t error = backend_stream_create(priority, &backend);
    if (error == hipSuccess) {
        *out_stream = stand_in_create("stream", sizeof **out_stream);
        **out_stream = (struct ihipStream_t){front_device(), backend, NULL};
    }
    return error;
}

hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned int flags, int priority)
{
    FRONT_CALL(flags > hipStreamNonBlocking ? hipErrorInvalidValue
                                            : create_stream(stream, priority));
}

static hipError_t destroy_stream(hipStream_t stream)
{
    void *backend = front_stream(stream);
    stand_in_destroy("stream", stream);
    return backend_stream_destroy(backend);
}

hipError_t hipStreamDestroy(hipStream_t stream)
{
    FRONT_RELEASE(stream ? destroy_stream(stream) : hipErrorInvalidHandle);
}

hipError_t hipStreamSynchronize(hipStream_t stream)
{
    FRONT_CALL(backend_stream_synchronize(front_stream(stream)));
}

int hipGetStreamDeviceId(hipStream_t stream)
{
    return !stream ? front_device() : stand_in_is("stream", stream) ? stream->device : -1;
}

hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus *pCaptureStatus,
                                   unsigned long long *pId)
{
    FRONT_CALL((*pId = stream ? (uintptr_t)*front_capture(stream) : 0,
                *pCaptureStatus = *pId ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone,
                hipSuccess));
}

static hipError_t run_callback(const front_step *step, hipStream_t stream)
{
    return backend_callback(front_stream(stream), step->function, step->target);
}

hipError_t front_callback(hipStream_t stream, void (*function)(void *), void *user)
{
    return front_queue(stream, (front_step){run_callback, .function = function, .target = user});
}

typedef struct old_callback {
    hipStream_t stream;
    hipStreamCallback_t function;
    void *user;
} old_callback;

static void call_back(void *user)
{
    const old_callback *self = user;
    self->function(self->stream, hipSuccess, self->user);
    free(user);
}

static hipError_t add_callback(old_callback task)
{
    old_callback *copy = stand_in_allocate(sizeof *copy);
    *copy = task;
    return front_callback(task.stream, call_back, copy);
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void *userData,
                                unsigned int flags)
{
    FRONT_CALL(flags || !callback ? hipErrorInvalidValue
                                  : add_callback((old_callback){stream, callback, userData}));
}

static hipError_t create_event(hipEvent_t *out_event, bool timed)
{
    void *backend = NULL;
    const hipError_t error = backend_event_create(timed, &backend);
    if (error == hipSuccess) {
        *out_event = stand_in_create("event", sizeof **out_event);
        **out_event = (struct ihipEvent_t){front_device(), timed, false, backend};
    }
    return error;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags)
{
    FRONT_CALL(create_event(event, !(flags & hipEventDisableTiming)));
}

static void *backend_of(hipEvent_t event)
{
    return ((hipEvent_t)stand_in_check("event", event))->backend;
}

static hipError_t destroy_event(hipEvent_t event)
{
    void *backend = backend_of(event);
    stand_in_destroy("event", event);
    return backend_event_destroy(backend);
}

hipError_t hipEventDestroy(hipEvent_t event)
{
    FRONT_RELEASE(destroy_event(event));
}

static hipError_t record(hipEvent_t event, hipStream_t stream)
{
    void *backend = backend_of(event);
    if (event->device != front_device())
        return hipErrorInvalidHandle;
    if (event->recorded && backend_event_query(backend) == hipErrorNotReady)
        stand_in_forbid("an event is recorded again while it is pending");
    event->recorded = true;
    return backend_event_record(backend, front_stream(stream));
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream)
{
    FRONT_CALL(record(event, stream));
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned int flags)
{
    FRONT_CALL(flags ? hipErrorInvalidValue
                     : backend_event_wait(backend_of(event), front_stream(stream)));
}

hipError_t hipEventQuery(hipEvent_t event)
{
    FRONT_CALL(backend_event_query(backend_of(event)));
}

hipError_t hipEventSynchronize(hipEvent_t event)
{
    FRONT_CALL(backend_event_synchronize(backend_of(event)));
}

static bool can_time(hipEvent_t event)
{
    return backend_of(event) && event->timed && event->recorded;
}

hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t stop)
{
    FRONT_CALL(can_time(start) && can_time(stop)
                   ? backend_event_elapsed(start->backend, stop->backend, ms)
                   : hipErrorInvalidHandle);
}
