/* Asynchronous errors: how a stream keeps its first one, and how waiting streams inherit it.
 *
 * An epoch is a stream's time until a synchronisation clears an error. Its calls are
 * numbered within it, and a kernel's report carries that number. An event remembers how far it has
 * seen into each epoch that it depends on, and a wait passes that on. So nothing is queued on the
 * device for the sake of errors, and an event recorded before a fault does not carry it. */
#ifndef DP_CORE_FAULTS_H
#define DP_CORE_FAULTS_H

#include "error.h"
#include "promise.h"

typedef struct dpi_epoch dpi_epoch;

/* The epochs that some work depends on. All zero bytes are an empty one. */
typedef struct dpi_history {
    struct dpi_sighting {
        dpi_epoch *epoch;
        uint32_t last_call; /* of that epoch */
        uint32_t since;     /* the holder's own latest call when it began to depend on it */
    } * items;
    uint32_t count;
    uint32_t capacity;
} dpi_history;

/* Guarded by its stream's lock. */
typedef struct dpi_faults {
    volatile uint64_t *word;
    dpi_epoch *epoch;
    uint32_t last_call;
    uint32_t last_finished; /* `last_call` when the stream was last idle */
    dpi_history inherited;
    /* For each other stream, the latest epoch whose error this one has returned. Streams that wait
     * for each other would otherwise hand one error round for ever. */
    struct dpi_epoch_name *reported;
    uint32_t reported_count;
} dpi_faults;

dp_status dpi_faults_init(dpi_faults *faults, dp_device *device);
void dpi_faults_release(dpi_faults *faults, dp_device *device);

/* Numbers a call. Bits 0 to 7 are left for the DP_FAULT_*. */
static inline uint64_t dpi_faults_ticket(dpi_faults *faults, dp_op op)
{
    faults->last_call += faults->last_call < UINT32_MAX;
    return (uint64_t)faults->last_call << 32 | (uint64_t)op << 8;
}

/* The number in the tickets of a driver's graph, which are made once for all its replays. Such a
 * report is laid to the first replay since the stream was last idle. */
#define DPI_REPLAYED_CALL UINT32_MAX
void dpi_faults_note_replay(dpi_faults *faults);

/* Keeps the thread's message as the stream's error, unless it has one. A driver does not say which
 * call failed, so it is laid to the first since the stream was last idle. */
void dpi_faults_post(dpi_faults *faults, dp_status status);

/* Numbers a call whose outcome another thread will know. */
dpi_promise dpi_faults_promise(dpi_faults *faults);

/* Returns and clears the first error. The stream is idle. */
dp_status dpi_faults_collect(dpi_faults *faults);

/* Replaces `history` with what the stream's work so far depends on. */
dp_status dpi_faults_snapshot(dpi_faults *faults, dpi_history *history);
dp_status dpi_faults_inherit(dpi_faults *faults, const dpi_history *history);

/* The first error in work that is complete. */
dp_status dpi_history_check(const dpi_history *history);
void dpi_history_release(dpi_history *history);

#endif
