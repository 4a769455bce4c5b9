#include "callbacks.h"

#include <signal.h>
#include <stdlib.h>

#include "stream.h"

typedef struct task {
    struct task *next;
    void (*function)(void *);
    void *user;
    gpu_mark *reached; /* signalled by the stream */
    gpu_mark *resume;  /* signalled by the thread */
} task;

struct xpu_callbacks {
    gpu_device *device;
    pthread_t thread;
    _Atomic ze_result_t failure; /* the thread's latest, until it is collected */
    pthread_mutex_t lock;        /* guards all below */
    pthread_cond_t changed;
    task *first, *last;
    bool closing;
};

static void free_task(gpu_device *device, task *self)
{
    gpu_mark_drop(device, self->reached);
    gpu_mark_drop(device, self->resume);
    free(self);
}

/* NULL once the stream is closing. */
static task *next_task(xpu_callbacks *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->first && !self->closing)
        pthread_cond_wait(&self->changed, &self->lock);
    task *taken = self->first;
    if (taken)
        self->first = taken->next;
    pthread_mutex_unlock(&self->lock);
    return taken;
}

/* Until it is signalled the stream stands still, so one failure is not the end. */
static ze_result_t resume(const gpu_mark *mark)
{
    const ze_result_t result = ze.zeEventHostSignal(xpu_mark_handle(mark));
    if (result != ZE_RESULT_SUCCESS)
        xpu_warn(ze.zeEventHostSignal(xpu_mark_handle(mark)), "ending a callback");
    return result;
}

/* After a failed wait the function is left out, as on other GPUs. */
static void *serve(void *callbacks)
{
    xpu_callbacks *self = callbacks;
    for (task *taken; (taken = next_task(self));) {
        const ze_result_t result =
            ze.zeEventHostSynchronize(xpu_mark_handle(taken->reached), UINT64_MAX);
        if (result == ZE_RESULT_SUCCESS)
            taken->function(taken->user);
        else
            self->failure = result;
        xpu_warn(resume(taken->resume), "ending a callback");
        free_task(self->device, taken);
    }
    return NULL;
}

/* The host program's signals are not for this thread. */
static dp_status start(xpu_stream *stream)
{
    xpu_callbacks *self = malloc(sizeof *self);
    if (!self)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for callbacks");
    *self = (xpu_callbacks){.device = &stream->device->gpu,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&self->thread, NULL, serve, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        free(self);
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no thread for callbacks: %s", strerror(error));
    }
    stream->callbacks = self;
    return DP_OK;
}

dp_status xpu_callbacks_collect(xpu_callbacks *callbacks)
{
    return callbacks ? xpu_check(atomic_exchange(&callbacks->failure, ZE_RESULT_SUCCESS),
                                 "waiting to run a callback")
                     : DP_OK;
}

void xpu_callbacks_destroy(xpu_callbacks *callbacks)
{
    if (!callbacks)
        return;
    pthread_mutex_lock(&callbacks->lock);
    callbacks->closing = true;
    pthread_cond_signal(&callbacks->changed);
    pthread_mutex_unlock(&callbacks->lock);
    pthread_join(callbacks->thread, NULL);
    pthread_cond_destroy(&callbacks->changed);
    pthread_mutex_destroy(&callbacks->lock);
    free(callbacks);
}

static dp_status queue_start(xpu_stream *stream, task *self)
{
    gpu_device *device = &stream->device->gpu;
    dp_status status = gpu_mark_create(device, false, &self->reached);
    if (status == DP_OK)
        status = gpu_mark_create(device, false, &self->resume);
    if (status == DP_OK)
        status = xpu_check(xpu_signal_clear(self->resume->native), "queueing a callback");
    return status == DP_OK ? xpu_stream_signal(stream, self->reached, NULL) : status;
}

static void hand_over(xpu_callbacks *self, task *added)
{
    pthread_mutex_lock(&self->lock);
    *(self->first ? &self->last->next : &self->first) = added;
    self->last = added;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* The function will run now, so this call cannot fail. If the stream cannot wait, the host does. */
static void queue_end(xpu_stream *stream, gpu_mark *end)
{
    const dp_status status = xpu_stream_await(stream, end);
    if (status == DP_OK)
        return;
    if (status != DP_ERROR_DEVICE_LOST)
        dp_log(DP_LOG_WARN, "xpu: the stream cannot wait for a callback, so the host does");
    xpu_warn(ze.zeEventHostSynchronize(xpu_mark_handle(end), UINT64_MAX), "waiting for a callback");
}

dp_status xpu_stream_callback(void *context, void *stream, void (*function)(void *), void *user)
{
    xpu_stream *owner = stream;
    dp_status status = owner->callbacks ? DP_OK : start(owner);
    if (status != DP_OK || !owner->callbacks)
        return status;
    task *added = malloc(sizeof *added);
    if (!added)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a callback");
    *added = (task){.function = function, .user = user};
    status = queue_start(owner, added);
    if (status != DP_OK) {
        free_task(context, added);
        return status;
    }
    /* The thread gets the task first, since some drivers finish a command before they return. */
    gpu_mark *end = gpu_mark_hold(added->resume);
    hand_over(owner->callbacks, added);
    queue_end(owner, end);
    gpu_mark_drop(context, end);
    return DP_OK;
}
