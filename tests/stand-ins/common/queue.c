#include "queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "rules.h"

static const double DELAY_SECONDS = 0.002;

struct stand_in_queue {
    stand_in_queue *next;
    stand_in_command *first, *last;
    pthread_t thread;
    bool closing;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all queues */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static stand_in_queue *queues;
static int waiters;

void *stand_in_command_create(size_t bytes, stand_in_order order,
                              void (*run)(stand_in_command *self))
{
    stand_in_command *command = stand_in_allocate(bytes);
    *command = (stand_in_command){.bytes = bytes, .order = order, .run = run};
    return command;
}

typedef struct copy {
    stand_in_command command;
    void *target;
    const void *source;
    size_t bytes;
} copy;

static void run_copy(stand_in_command *command)
{
    const copy *self = (copy *)command;
    memcpy(self->target, self->source, self->bytes);
}

stand_in_command *stand_in_copy_create(stand_in_order order, void *target, const void *source,
                                       size_t bytes)
{
    copy *self = stand_in_command_create(sizeof *self, order, run_copy);
    *self = (copy){self->command, target, source, bytes};
    return &self->command;
}

/* The latest that may run now, or NULL. */
static stand_in_command *choose(const stand_in_queue *queue)
{
    stand_in_command *chosen = NULL;
    for (stand_in_command *command = queue->first; command; command = command->next) {
        const bool ready = !command->awaited || *command->awaited || stand_in_is_lost();
        if (ready && (command->order != STAND_IN_BARRIER || command == queue->first))
            chosen = command;
        if (command->order != STAND_IN_FREE)
            break;
    }
    return chosen;
}

static void finish(stand_in_queue *queue, stand_in_command *command)
{
    stand_in_command *before = NULL;
    stand_in_command **link = &queue->first;
    for (; *link != command; link = &before->next)
        before = *link;
    *link = command->next;
    if (queue->last == command)
        queue->last = before;
    if (command->signalled && !stand_in_is_lost())
        *command->signalled = true;
    if (command->finish)
        command->finish(command);
    free(command);
    pthread_cond_broadcast(&changed);
}

static void wait_until(double seconds)
{
    const struct timespec end = {(time_t)seconds,
                                 (long)((seconds - (double)(time_t)seconds) * 1e9)};
    pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &end);
}

static void *serve(void *user)
{
    stand_in_queue *queue = user;
    pthread_mutex_lock(&lock);
    while (queue->first || !queue->closing) {
        stand_in_command *command = choose(queue);
        if (!command) {
            pthread_cond_wait(&changed, &lock);
        } else if (waiters == 0 && stand_in_seconds() < command->queued_at + DELAY_SECONDS) {
            wait_until(command->queued_at + DELAY_SECONDS);
        } else {
            pthread_mutex_unlock(&lock);
            if (command->run && !stand_in_is_lost())
                command->run(command);
            pthread_mutex_lock(&lock);
            finish(queue, command);
        }
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

stand_in_queue *stand_in_queue_create(void)
{
    stand_in_queue *queue = stand_in_allocate(sizeof *queue);
    pthread_mutex_lock(&lock);
    queue->next = queues;
    queues = queue;
    pthread_mutex_unlock(&lock);
    if (pthread_create(&queue->thread, NULL, serve, queue) != 0)
        stand_in_forbid("the host has no thread for the stand-in");
    return queue;
}

void stand_in_queue_destroy(stand_in_queue *queue)
{
    pthread_mutex_lock(&lock);
    queue->closing = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(queue->thread, NULL);
    pthread_mutex_lock(&lock);
    stand_in_queue **link = &queues;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    pthread_mutex_unlock(&lock);
    free(queue);
}

void stand_in_queue_add(stand_in_queue *queue, stand_in_command *command)
{
    pthread_mutex_lock(&lock);
    command->queued_at = stand_in_seconds();
    *(queue->last ? &queue->last->next : &queue->first) = command;
    queue->last = command;
    if (queue->first == command)
        pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

bool stand_in_queue_is_idle(const stand_in_queue *queue)
{
    pthread_mutex_lock(&lock);
    const bool idle = !queue->first;
    pthread_mutex_unlock(&lock);
    return idle;
}

static bool has_work_before(const stand_in_queue *chosen, double seconds)
{
    for (const stand_in_queue *queue = queues; queue; queue = queue->next)
        if ((!chosen || queue == chosen) && queue->first && queue->first->queued_at <= seconds)
            return true;
    return false;
}

static void wait_for_change(void)
{
    if (waiters++ == 0)
        pthread_cond_broadcast(&changed);
    pthread_cond_wait(&changed, &lock);
    waiters--;
}

void stand_in_queue_drain(const stand_in_queue *queue)
{
    pthread_mutex_lock(&lock);
    const double now = stand_in_seconds();
    while (has_work_before(queue, now))
        wait_for_change();
    pthread_mutex_unlock(&lock);
}

void stand_in_signal(atomic_bool *flag)
{
    pthread_mutex_lock(&lock);
    *flag = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void stand_in_await(const atomic_bool *flag)
{
    pthread_mutex_lock(&lock);
    while (!*flag && !stand_in_is_lost())
        wait_for_change();
    pthread_mutex_unlock(&lock);
}

static bool holds(const stand_in_command *command, uintptr_t start, size_t bytes)
{
    for (size_t at = 0; at + sizeof start <= command->bytes; at += sizeof start) {
        uintptr_t word = 0;
        memcpy(&word, (const char *)command + at, sizeof word);
        if (word - start < bytes)
            return true;
    }
    return false;
}

bool stand_in_is_queued(const void *start, size_t bytes)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const stand_in_queue *queue = queues; queue && !stand_in_is_lost(); queue = queue->next)
        for (const stand_in_command *command = queue->first; command; command = command->next)
            found = found || holds(command, (uintptr_t)start, bytes);
    pthread_mutex_unlock(&lock);
    return found;
}
