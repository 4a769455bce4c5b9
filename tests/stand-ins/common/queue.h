/* Queues that put work off as a GPU's do. Each has a thread, which starts a command only after a
 * delay or when the host waits, and runs them in the worst order that they allow. */
#ifndef STAND_IN_QUEUE_H
#define STAND_IN_QUEUE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum stand_in_order {
    STAND_IN_FREE,    /* may run before earlier ones, and after later ones */
    STAND_IN_GATE,    /* later ones wait for it */
    STAND_IN_BARRIER, /* it also waits for earlier ones */
} stand_in_order;

/* The start of a block from stand_in_allocate, which the queue frees. */
typedef struct stand_in_command {
    struct stand_in_command *next;
    double queued_at;
    size_t bytes; /* of the block */
    stand_in_order order;
    atomic_bool *awaited;   /* optional: it starts only once this is set */
    atomic_bool *signalled; /* optional: set as it leaves the queue */
    /* Optional, and left out on a lost device. */
    void (*run)(struct stand_in_command *self);
    /* Optional. Runs last, under the queues' lock. */
    void (*finish)(struct stand_in_command *self);
} stand_in_command;

typedef struct stand_in_queue stand_in_queue;

/* A cleared command of `bytes`. */
void *stand_in_command_create(size_t bytes, stand_in_order order,
                              void (*run)(stand_in_command *self));
stand_in_command *stand_in_copy_create(stand_in_order order, void *target, const void *source,
                                       size_t bytes);

stand_in_queue *stand_in_queue_create(void);
/* Waits for its work. */
void stand_in_queue_destroy(stand_in_queue *queue);
void stand_in_queue_add(stand_in_queue *queue, stand_in_command *command);
bool stand_in_queue_is_idle(const stand_in_queue *queue);
/* Waits for the work queued so far, on every queue for NULL. */
void stand_in_queue_drain(const stand_in_queue *queue);

void stand_in_signal(atomic_bool *flag);
/* Also returns when the device is lost. */
void stand_in_await(const atomic_bool *flag);

/* Whether an unfinished command holds an address within these bytes. */
bool stand_in_is_queued(const void *start, size_t bytes);

#endif
