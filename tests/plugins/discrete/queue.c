/* The card's streams. */
#include "discrete.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The first job after a pause always waits, so that a caller who forgot to synchronise loses the
 * race. */
enum { LEAST_DELAY_MICROSECONDS = 100, DELAY_RANGE_MICROSECONDS = 400, DELAYED_ONE_IN = 16 };

typedef struct job {
    struct job *next;
    void (*function)(void *);
    size_t bytes;
    max_align_t payload[];
} job;

typedef struct queue {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    job *first, *last; /* `first` stays listed while it runs */
    job **recording;   /* where the next job of a graph goes */
    job *recorded;
    bool stopping, lazy;
    unsigned seed;
    _Atomic int holders;
} queue;

static void *serve(void *argument)
{
    queue *self = argument;
    bool paused = true;
    pthread_mutex_lock(&self->lock);
    while (self->first || !self->stopping) {
        job *current = self->first;
        if (!current) {
            paused = true;
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        if (paused || rand_r(&self->seed) % DELAYED_ONE_IN == 0)
            usleep(LEAST_DELAY_MICROSECONDS +
                   (unsigned)rand_r(&self->seed) % DELAY_RANGE_MICROSECONDS);
        paused = false;
        current->function(current->payload);
        pthread_mutex_lock(&self->lock);
        self->first = current->next;
        free(current);
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* A job that waits for another stream runs that one's jobs, so the lock is recursive. The stream
 * may be gone once *done. */
void queue_advance(void *stream, const _Atomic bool *done, int most)
{
    static pthread_mutex_t running = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    queue *self = stream;
    pthread_mutex_lock(&running);
    for (; most > 0 && !(done && *done); most--) {
        pthread_mutex_lock(&self->lock);
        job *current = self->first;
        self->first = current ? current->next : NULL;
        pthread_mutex_unlock(&self->lock);
        if (!current)
            break;
        current->function(current->payload);
        free(current);
    }
    pthread_mutex_unlock(&running);
}

dp_status queue_push(void *stream, void (*function)(void *), const void *payload, size_t bytes)
{
    queue *self = stream;
    job *made = calloc(1, sizeof *made + bytes);
    if (!made)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a job");
    made->function = function;
    made->bytes = bytes;
    memcpy(made->payload, payload, bytes);
    if (!self) {
        function(made->payload);
        free(made);
        return DP_OK;
    }
    if (self->recording) {
        *self->recording = made;
        self->recording = &made->next;
        return DP_OK;
    }
    pthread_mutex_lock(&self->lock);
    *(self->first ? &self->last->next : &self->first) = made;
    self->last = made;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return DP_OK;
}

dp_status queue_create(void *context, int32_t priority, void **out_stream)
{
    const card *owner = context;
    queue *made = calloc(1, sizeof *made);
    if (!made)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a stream");
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->changed, NULL);
    made->seed = owner->seed * 7919 + (unsigned)discrete_control.live_streams;
    made->holders = 1;
    made->lazy = owner->lazy;
    if (!made->lazy && pthread_create(&made->thread, NULL, serve, made) != 0) {
        free(made);
        return dp_fail(DP_ERROR_SYSTEM, "cannot start a stream's thread");
    }
    discrete_control.last_priority = priority;
    discrete_control.live_streams++;
    *out_stream = made;
    return DP_OK;
}

void queue_destroy(void *context, void *stream)
{
    (void)context;
    queue *self = stream;
    if (--self->holders > 0)
        return;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    if (!self->lazy)
        pthread_join(self->thread, NULL);
    free(self);
    discrete_control.live_streams--;
}

dp_status planted_failure(_Atomic dp_status *planted)
{
    const dp_status status = atomic_exchange(planted, DP_OK);
    if (status == DP_OK || discrete_control.fail_silently)
        return status;
    return dp_fail(status, "DISCRETE_ERROR_PLANTED");
}

dp_status queue_synchronize(void *context, void *stream)
{
    (void)context;
    queue *self = stream;
    journal("(wait)");
    if (self->lazy)
        queue_advance(self, NULL, INT_MAX);
    pthread_mutex_lock(&self->lock);
    while (self->first)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return planted_failure(&discrete_control.fail_next_sync);
}

void queue_flush(void *stream)
{
    pthread_cond_broadcast(&((queue *)stream)->changed);
}

typedef struct callback_job {
    void (*function)(void *);
    void *user;
} callback_job;

static void run_callback(void *payload)
{
    const callback_job *callback = payload;
    callback->function(callback->user);
}

dp_status queue_callback(void *context, void *stream, void (*function)(void *), void *user)
{
    static _Atomic int count;
    (void)context;
    if (count++ == 0 && setting_has("DISCRETE_TRAITS", "forgetful"))
        return DP_OK;
    return queue_push(stream, run_callback, &(callback_job){function, user}, sizeof(callback_job));
}

dp_status queue_wrap(void *context, void *native, void **out_stream)
{
    (void)context;
    if (!native)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the card has no default stream");
    ((queue *)native)->holders++;
    *out_stream = native;
    return DP_OK;
}

dp_status queue_native(void *context, void *stream, void **out_native)
{
    (void)context;
    *out_native = stream;
    return DP_OK;
}

/* A graph is a list of jobs. */
static dp_status begin_graph(void *context, void *stream)
{
    (void)context;
    queue *self = stream;
    self->recording = &self->recorded;
    return DP_OK;
}

static void destroy_graph(void *context, void *graph)
{
    (void)context;
    for (job *at = graph, *next; at; at = next) {
        next = at->next;
        free(at);
    }
    discrete_control.live_graphs--;
}

static dp_status end_graph(void *context, void *stream, void **out_graph)
{
    queue *self = stream;
    const dp_status status = planted_failure(&discrete_control.fail_next_graph);
    self->recording = NULL;
    discrete_control.live_graphs++;
    if (out_graph && status == DP_OK)
        *out_graph = self->recorded;
    else
        destroy_graph(context, self->recorded);
    return status;
}

static dp_status launch_graph(void *context, void *stream, void *graph)
{
    (void)context;
    dp_status status = DP_OK;
    for (const job *at = graph; at && status == DP_OK; at = at->next)
        status = queue_push(stream, at->function, at->payload, at->bytes);
    discrete_control.graph_launches++;
    return status;
}

dp_graph_calls graph_calls = {sizeof graph_calls, begin_graph, end_graph, launch_graph,
                              destroy_graph};
