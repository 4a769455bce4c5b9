/* The backend's memory, streams and events on the CPU. */
#include <stdlib.h>

#include "backend.h"
#include "common/blocks.h"
#include "common/queue.h"
#include "common/rules.h"

/* One record of an event. Queued work keeps it. */
typedef struct record {
    atomic_bool done;
    atomic_int holders;
    double seconds;
} record;

typedef struct event {
    record *latest;
} event;

typedef struct marker {
    stand_in_command command;
    record *held;
} marker;

typedef struct callback {
    stand_in_command command;
    void (*function)(void *);
    void *user;
} callback;

static hipError_t outcome(void)
{
    return stand_in_is_lost() ? hipErrorIllegalAddress : hipSuccess;
}

hipError_t backend_start(backend_chip *out_chip)
{
    *out_chip = (backend_chip){.count = (int)stand_in_number("DEVICES", 2),
                               .lanes = (int)stand_in_number("LANES", 64),
                               .compute_units = 4,
                               .memory_bytes = stand_in_capacity(),
                               .name = "stand-in on the CPU"};
    if (out_chip->lanes != 32 && out_chip->lanes != 64)
        stand_in_forbid("STAND_IN_LANES must be 32 or 64");
    return hipSuccess;
}

hipError_t backend_enter(void)
{
    return hipSuccess;
}

hipError_t backend_alloc(size_t bytes, bool pinned, void **out_memory)
{
    (void)pinned;
    *out_memory = stand_in_map(bytes);
    return *out_memory ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t backend_free(void *memory, size_t bytes, bool pinned)
{
    (void)pinned;
    stand_in_queue_drain(NULL);
    stand_in_unmap(memory, bytes);
    return hipSuccess;
}

hipError_t backend_available(size_t *out_bytes)
{
    *out_bytes = stand_in_available();
    return hipSuccess;
}

hipError_t backend_copy(void *stream, void *target, const void *source, size_t bytes)
{
    stand_in_queue_add(stream, stand_in_copy_create(STAND_IN_BARRIER, target, source, bytes));
    return hipSuccess;
}

hipError_t backend_stream_create(int priority, void **out_stream)
{
    (void)priority;
    *out_stream = stand_in_queue_create();
    return hipSuccess;
}

hipError_t backend_stream_destroy(void *stream)
{
    stand_in_queue_destroy(stream);
    return hipSuccess;
}

hipError_t backend_stream_synchronize(void *stream)
{
    stand_in_queue_drain(stream);
    return outcome();
}

static void call_back(stand_in_command *command)
{
    const callback *self = (callback *)command;
    self->function(self->user);
}

hipError_t backend_callback(void *stream, void (*function)(void *), void *user)
{
    callback *self = stand_in_command_create(sizeof *self, STAND_IN_BARRIER, call_back);
    self->function = function;
    self->user = user;
    stand_in_queue_add(stream, &self->command);
    return hipSuccess;
}

static record *create_record(bool done)
{
    record *made = stand_in_allocate(sizeof *made);
    *made = (record){.done = done, .holders = 1};
    return made;
}

static void drop(record *held)
{
    if (--held->holders == 0)
        free(held);
}

hipError_t backend_event_create(bool timed, void **out_event)
{
    (void)timed;
    event *made = stand_in_allocate(sizeof *made);
    made->latest = create_record(true);
    *out_event = made;
    return hipSuccess;
}

hipError_t backend_event_destroy(void *handle)
{
    drop(((event *)handle)->latest);
    free(handle);
    return hipSuccess;
}

static void note_time(stand_in_command *command)
{
    ((marker *)command)->held->seconds = stand_in_seconds();
}

static void finish_marker(stand_in_command *command)
{
    drop(((marker *)command)->held);
}

static void add_marker(void *stream, record *held, bool signals)
{
    marker *self =
        stand_in_command_create(sizeof *self, STAND_IN_BARRIER, signals ? note_time : NULL);
    held->holders++;
    self->held = held;
    self->command.finish = finish_marker;
    *(signals ? &self->command.signalled : &self->command.awaited) = &held->done;
    stand_in_queue_add(stream, &self->command);
}

hipError_t backend_event_record(void *handle, void *stream)
{
    event *self = handle;
    drop(self->latest);
    self->latest = create_record(false);
    add_marker(stream, self->latest, true);
    return hipSuccess;
}

hipError_t backend_event_wait(void *handle, void *stream)
{
    add_marker(stream, ((event *)handle)->latest, false);
    return hipSuccess;
}

hipError_t backend_event_query(void *handle)
{
    return ((event *)handle)->latest->done ? hipSuccess : hipErrorNotReady;
}

hipError_t backend_event_synchronize(void *handle)
{
    stand_in_await(&((event *)handle)->latest->done);
    return outcome();
}

hipError_t backend_event_elapsed(void *start, void *end, float *out_milliseconds)
{
    const record *first = ((event *)start)->latest;
    const record *last = ((event *)end)->latest;
    if (!first->done || !last->done)
        return hipErrorNotReady;
    *out_milliseconds = (float)((last->seconds - first->seconds) * 1e3);
    return hipSuccess;
}
