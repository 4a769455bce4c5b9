/* What the runtime cases share: an open device with a few handles, and a way to hold a stream back.
 *
 * No case depends on how fast anything is, or on work overlapping. Each checks an implication, such
 * as "if the event is done, the hold before it is over", which is as true of a device that runs its
 * work at once as of one whose calls block. */
#ifndef DP_CONFORMANCE_RUNTIME_SESSION_H
#define DP_CONFORMANCE_RUNTIME_SESSION_H

#include "report.h"

#include <pthread.h>

#define DP_MIB(count) ((uint64_t)(count) << 20)

enum { DP_SESSION_BYTES = 64 << 10, DP_SESSION_BUFFERS = 80 };

typedef enum dp_place { DP_PAGEABLE, DP_PINNED, DP_ON_DEVICE } dp_place;

typedef struct dp_session {
    const char *device_name;
    uint64_t random;
    dp_report report;
    bool skipped;

    /* A case that releases one of these itself sets it to NULL. */
    dp_device *device;
    dp_stream *first, *second;
    dp_event *event;

    /* DP_SESSION_BYTES each, and random at first. `sent` and `received` are pinned, because a
     * driver may block in a copy of pageable memory. */
    uint8_t *sent, *received, *near, *far;

    struct {
        uint8_t *memory;
        dp_place place;
    } buffers[DP_SESSION_BUFFERS];
    size_t buffer_count;

    pthread_t holder;
    _Atomic bool released;
    _Atomic bool holding; /* from dp_session_hold until the stream is about to go on */
} dp_session;

/* Returns false after a failure or a skip, which the session's report explains. */
typedef struct dp_runtime_case {
    const char *name;
    bool (*run)(dp_session *session);
} dp_runtime_case;

/* Each is ended by a case without a name. */
extern const dp_runtime_case dp_stream_cases[], dp_event_cases[], dp_copy_cases[],
    dp_memory_cases[], dp_leak_cases[], dp_lifetime_cases[], dp_graph_cases[];

/* Close the session even if opening fails. It may then be opened again. */
bool dp_session_open(dp_session *session);
/* Returns `good` unless releasing fails, and keeps the report of an earlier failure. */
bool dp_session_close(dp_session *session, bool good);

static inline bool dp_session_ok(dp_session *session, dp_status status)
{
    return dp_report_status(&session->report, status);
}

/* The same for a step that is taken even after a failure, whose report it keeps. */
static inline bool dp_session_also(dp_session *session, bool good, dp_status status)
{
    return good && dp_session_ok(session, status);
}

/* Both are false. */
#define dp_session_fail(session, ...) dp_report_fail(&(session)->report, __VA_ARGS__)
#define dp_session_skip(session, ...)                                                              \
    ((session)->skipped = true, dp_session_fail(session, __VA_ARGS__))

/* Memory that lasts until the session closes. On the device it is the first stream's. */
bool dp_session_buffer(dp_session *session, dp_place place, uint64_t bytes, uint8_t **out_memory);
/* Frees all such memory now, without waiting for work on the device. */
bool dp_session_free_buffers(dp_session *session, bool good);

void dp_session_randomise(dp_session *session, uint8_t *host, uint64_t bytes);

/* An int or bool DP_PROPERTY_*. */
uint64_t dp_session_property(const dp_session *session, const char *name);
/* `bytes`, or less on a device for which that is much. */
uint64_t dp_session_fit(const dp_session *session, uint64_t bytes);

/* Keeps later work on `stream` from starting until a little after dp_session_release. The hold also
 * ends by itself, so that a call which waits for the stream cannot deadlock. One at a time. */
bool dp_session_hold(dp_session *session, dp_stream *stream);
/* Always true, to stand in a chain of steps just before the one that must wait. */
bool dp_session_release(dp_session *session);

/* Queues the way of `sent` to `near`, and of `near` to `received`. */
bool dp_session_send(dp_session *session, dp_stream *stream);
bool dp_session_receive(dp_session *session, dp_stream *stream);
/* Fails with `complaint` unless the hold is over and `received` equals `sent`. */
bool dp_session_arrived(dp_session *session, const char *complaint);

double dp_session_seconds(void);
void dp_session_sleep(double seconds);

#endif
