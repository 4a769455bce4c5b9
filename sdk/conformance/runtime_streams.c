/* Runtime cases: the order of a stream's work, callbacks, priorities and wrapped streams. */
#include "runtime_session.h"

#include <stdatomic.h>

enum { STEPS = 64, STEP_BYTES = DP_SESSION_BYTES / STEPS };

/* Every piece of `sent` passes through the same two places on the device. */
static bool queue_relay(dp_session *session, dp_stream *uploads, dp_stream *downloads)
{
    bool good = true;
    for (size_t at = 0; good && at < DP_SESSION_BYTES; at += STEP_BYTES)
        good = dp_session_ok(session, dp_copy_to_device(uploads, session->near, session->sent + at,
                                                        STEP_BYTES)) &&
               dp_session_ok(session,
                             dp_copy_on_device(uploads, session->far, session->near, STEP_BYTES)) &&
               dp_session_ok(session, dp_copy_to_host(downloads, session->received + at,
                                                      session->far, STEP_BYTES));
    return good;
}

static bool relay(dp_session *session, dp_stream *uploads, dp_stream *downloads,
                  const char *complaint)
{
    dp_session_randomise(session, session->sent, DP_SESSION_BYTES);
    return dp_session_hold(session, uploads) && queue_relay(session, uploads, downloads) &&
           dp_session_release(session) &&
           dp_session_ok(session, dp_stream_synchronize(downloads)) &&
           dp_session_arrived(session, complaint);
}

static bool in_order(dp_session *session)
{
    return relay(session, session->first, session->first, "a stream ran its work out of order");
}

/* dp_stream_synchronize also waits for an event, which would cover for the plugin's
 * stream_synchronize. Trimming relies on that function alone. */
static bool synchronize_waits(dp_session *session)
{
    void *block = NULL;
    const bool good = dp_session_ok(session, dp_memory_alloc(session->second, 1, &block)) &&
                      dp_session_ok(session, dp_memory_free(session->second, block)) &&
                      dp_session_hold(session, session->second) &&
                      dp_session_send(session, session->second) &&
                      dp_session_receive(session, session->second) && dp_session_release(session) &&
                      dp_session_ok(session, dp_memory_trim(session->device));
    return good && dp_session_arrived(session, "stream_synchronize returned early");
}

typedef struct visit {
    const uint8_t *sent, *received;
    _Atomic int *clock;
    _Atomic int calls, turn;
    _Atomic bool saw_earlier, saw_later;
} visit;

/* `received` has room for one more step after the last visit's. */
static void note_visit(void *user)
{
    visit *self = user;
    self->saw_earlier = memcmp(self->sent, self->received, STEP_BYTES) == 0;
    dp_session_sleep(0.0005);
    self->saw_later = memcmp(self->sent + STEP_BYTES, self->received + STEP_BYTES, STEP_BYTES) == 0;
    self->turn = atomic_fetch_add(self->clock, 1);
    self->calls++;
}

static bool judge_visit(dp_session *session, const visit *seen, int index)
{
    if (seen->calls != 1)
        return dp_session_fail(session, "callback %d had run %d times when its stream was idle",
                               index, seen->calls);
    if (seen->turn != index)
        return dp_session_fail(session, "callbacks ran out of order: number %d came in turn %d",
                               index, seen->turn);
    if (!seen->saw_earlier)
        return dp_session_fail(session, "callback %d did not see the copy queued before it", index);
    return !seen->saw_later ||
           dp_session_fail(session, "the copy queued after callback %d did not wait for it", index);
}

static bool callbacks(dp_session *session)
{
    enum { VISITS = 16 };
    dp_stream *stream = session->first;
    visit visits[VISITS] = {0};
    _Atomic int clock = 0;
    bool good = dp_session_hold(session, stream) && dp_session_send(session, stream);
    for (size_t i = 0; good && i < VISITS; i++) {
        const size_t at = i * STEP_BYTES;
        visits[i].sent = session->sent + at;
        visits[i].received = session->received + at;
        visits[i].clock = &clock;
        good = dp_session_ok(session, dp_copy_to_host(stream, session->received + at,
                                                      session->near + at, STEP_BYTES)) &&
               dp_session_ok(session, dp_stream_callback(stream, note_visit, &visits[i]));
    }
    dp_session_release(session);
    good = dp_session_also(session, good, dp_stream_synchronize(stream));
    for (int i = 0; good && i < VISITS; i++)
        good = judge_visit(session, &visits[i], i);
    return good;
}

/* A priority is only a wish, so all that can be asked is that each gives a working stream. */
static bool priorities(dp_session *session)
{
    static const int32_t levels[] = {INT32_MIN, -1, 1, 100, INT32_MAX};
    bool good = true;
    for (size_t i = 0; good && i < DP_COUNT_OF(levels); i++) {
        dp_stream *stream = NULL;
        good = dp_session_ok(session,
                             dp_stream_create_with_priority(session->device, levels[i], &stream)) &&
               relay(session, stream, stream, "the stream ran its work out of order");
        dp_session_release(session);
        good = dp_session_also(session, good, dp_stream_destroy(stream));
        if (!good)
            dp_report_set(&session->report, "with priority %d: %s", levels[i],
                          session->report.text);
    }
    return good;
}

static bool wrapped(dp_session *session)
{
    void *native = NULL;
    void *again = NULL;
    dp_stream *wrapper = NULL;
    dp_status status = dp_stream_native(session->first, &native);
    if (status == DP_OK)
        status = dp_stream_wrap(session->device, native, &wrapper);
    if (status == DP_ERROR_UNSUPPORTED)
        return dp_session_skip(session, "it needs the optional stream_native and stream_wrap: %s",
                               dp_last_error());
    bool good =
        dp_session_ok(session, status) &&
        dp_session_ok(session, dp_stream_native(wrapper, &again)) &&
        (again == native || dp_session_fail(session, "a wrapper has another native stream")) &&
        relay(session, session->first, wrapper, "a wrapper does not queue on its native stream");
    dp_session_release(session);
    good = dp_session_also(session, good, dp_stream_destroy(wrapper));
    return good && relay(session, session->first, session->first,
                         "destroying a wrapper broke its native stream");
}

const dp_runtime_case dp_stream_cases[] = {
    {"runtime/streams/in_order", in_order},
    {"runtime/streams/synchronize_waits", synchronize_waits},
    {"runtime/streams/callbacks", callbacks},
    {"runtime/streams/priorities", priorities},
    {"runtime/streams/wrapped", wrapped},
    {0},
};
