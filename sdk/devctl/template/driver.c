/* The device's memory is the host's, and each queue is a thread that works through a list. */
#include "driver.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct driver_device {
    pthread_mutex_t lock; /* guards all of its queues, commands and events */
    pthread_cond_t changed;
    int64_t memory_bytes;
};

/* A step of a queue. It lives until the queue, its event and all who wait for it have let go. */
typedef struct command {
    struct command *next;
    struct command *awaited; /* a command of any queue that must be done first */
    void (*kernel)(const void *arguments);
    int holders;
    bool done;
    double seconds;
    max_align_t arguments[];
} command;

struct driver_queue {
    driver_device *device;
    pthread_t thread;
    command *first, *last;
    bool closing;
};

struct driver_event {
    driver_device *device;
    command *record;
};

int driver_device_count(void)
{
    return 1;
}

int driver_open(int index, driver_device **out_device)
{
    (void)index;
    driver_device *device = malloc(sizeof *device);
    if (!device)
        return ENOMEM;
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->changed, NULL);
    device->memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    *out_device = device;
    return 0;
}

void driver_close(driver_device *device)
{
    pthread_cond_destroy(&device->changed);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

int64_t driver_memory_bytes(const driver_device *device)
{
    return device->memory_bytes;
}

int driver_alloc(driver_device *device, uint64_t bytes, void **out_memory)
{
    if (bytes > (uint64_t)device->memory_bytes)
        return ENOMEM;
    return posix_memalign(out_memory, DRIVER_ALIGNMENT, bytes);
}

void driver_free(driver_device *device, void *memory)
{
    (void)device;
    free(memory);
}

/* These three are called with the device locked, and ignore NULL. */

static command *hold(command *step)
{
    if (step)
        step->holders++;
    return step;
}

static void let_go(command *step)
{
    if (step && --step->holders == 0)
        free(step);
}

static void await_and_let_go(driver_device *device, command *step)
{
    while (step && !step->done)
        pthread_cond_wait(&device->changed, &device->lock);
    let_go(step);
}

static void execute(command *step)
{
    if (step->kernel)
        step->kernel(step->arguments);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    step->seconds = (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *serve(void *argument)
{
    driver_queue *queue = argument;
    driver_device *device = queue->device;
    pthread_mutex_lock(&device->lock);
    while (queue->first || !queue->closing) {
        command *step = queue->first;
        if (!step) {
            pthread_cond_wait(&device->changed, &device->lock);
            continue;
        }
        await_and_let_go(device, step->awaited);
        pthread_mutex_unlock(&device->lock);
        execute(step);
        pthread_mutex_lock(&device->lock);
        step->done = true;
        queue->first = step->next;
        if (!queue->first)
            queue->last = NULL;
        let_go(step);
        pthread_cond_broadcast(&device->changed);
    }
    pthread_mutex_unlock(&device->lock);
    return NULL;
}

int driver_queue_create(driver_device *device, driver_queue **out_queue)
{
    driver_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return ENOMEM;
    queue->device = device;
    const int error = pthread_create(&queue->thread, NULL, serve, queue);
    if (error)
        free(queue);
    else
        *out_queue = queue;
    return error;
}

void driver_queue_destroy(driver_queue *queue)
{
    pthread_mutex_lock(&queue->device->lock);
    queue->closing = true;
    pthread_cond_broadcast(&queue->device->changed);
    pthread_mutex_unlock(&queue->device->lock);
    pthread_join(queue->thread, NULL);
    free(queue);
}

void driver_queue_finish(driver_queue *queue)
{
    pthread_mutex_lock(&queue->device->lock);
    await_and_let_go(queue->device, hold(queue->last));
    pthread_mutex_unlock(&queue->device->lock);
}

/* Takes `step`, which is NULL if there was no memory for it. Both events are optional. */
static int submit(driver_queue *queue, command *step, driver_event *awaited, driver_event *recorded)
{
    if (!step)
        return ENOMEM;
    pthread_mutex_lock(&queue->device->lock);
    *(queue->last ? &queue->last->next : &queue->first) = hold(step);
    queue->last = step;
    if (awaited)
        step->awaited = hold(awaited->record);
    if (recorded) {
        let_go(recorded->record);
        recorded->record = hold(step);
    }
    pthread_cond_broadcast(&queue->device->changed);
    pthread_mutex_unlock(&queue->device->lock);
    return 0;
}

int driver_launch(driver_queue *queue, void (*kernel)(const void *arguments), const void *arguments,
                  size_t bytes)
{
    command *step = calloc(1, sizeof *step + bytes);
    if (step) {
        step->kernel = kernel;
        memcpy(step->arguments, arguments, bytes);
    }
    return submit(queue, step, NULL, NULL);
}

typedef struct copy_arguments {
    void *target;
    const void *source;
    uint64_t bytes;
} copy_arguments;

static void copy_kernel(const void *arguments)
{
    const copy_arguments *copy = arguments;
    memcpy(copy->target, copy->source, copy->bytes);
}

int driver_copy(driver_queue *queue, void *target, const void *source, uint64_t bytes)
{
    const copy_arguments copy = {target, source, bytes};
    return driver_launch(queue, copy_kernel, &copy, sizeof copy);
}

typedef struct host_call {
    void (*function)(void *);
    void *user;
} host_call;

static void host_call_kernel(const void *arguments)
{
    const host_call *call = arguments;
    call->function(call->user);
}

int driver_call_host(driver_queue *queue, void (*function)(void *), void *user)
{
    const host_call call = {function, user};
    return driver_launch(queue, host_call_kernel, &call, sizeof call);
}

int driver_event_create(driver_device *device, driver_event **out_event)
{
    *out_event = malloc(sizeof **out_event);
    if (!*out_event)
        return ENOMEM;
    **out_event = (driver_event){.device = device};
    return 0;
}

void driver_event_destroy(driver_event *event)
{
    pthread_mutex_lock(&event->device->lock);
    let_go(event->record);
    pthread_mutex_unlock(&event->device->lock);
    free(event);
}

int driver_event_record(driver_event *event, driver_queue *queue)
{
    return submit(queue, calloc(1, sizeof(command)), NULL, event);
}

int driver_queue_wait(driver_queue *queue, driver_event *event)
{
    return submit(queue, calloc(1, sizeof(command)), event, NULL);
}

bool driver_event_done(driver_event *event)
{
    pthread_mutex_lock(&event->device->lock);
    const bool done = event->record->done;
    pthread_mutex_unlock(&event->device->lock);
    return done;
}

void driver_event_finish(driver_event *event)
{
    pthread_mutex_lock(&event->device->lock);
    await_and_let_go(event->device, hold(event->record));
    pthread_mutex_unlock(&event->device->lock);
}

double driver_event_seconds(driver_event *event)
{
    pthread_mutex_lock(&event->device->lock);
    const double seconds = event->record->seconds;
    pthread_mutex_unlock(&event->device->lock);
    return seconds;
}
