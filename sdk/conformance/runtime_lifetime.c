/* Runtime cases: handles on several threads, and releasing them in any order. */
#include "runtime_session.h"

enum { THREADS = 4, ROUNDS = 24, SHARE_BYTES = DP_SESSION_BYTES / THREADS };

typedef struct worker {
    dp_device *device;
    dp_stream *stream; /* NULL: it makes its own */
    uint8_t *sent, *received;
    uint64_t block_bytes;
    dp_report report;
    bool good;
} worker;

static bool round_trip(worker *self, dp_stream *stream, int round)
{
    dp_report *report = &self->report;
    dp_event *event = NULL;
    void *block = NULL;
    for (size_t i = 0; i < SHARE_BYTES; i++)
        self->sent[i]++;
    bool good =
        dp_report_status(report, dp_event_create(self->device, 0, &event)) &&
        dp_report_status(report, dp_memory_alloc(stream, self->block_bytes, &block)) &&
        dp_report_status(report, dp_copy_to_device(stream, block, self->sent, SHARE_BYTES)) &&
        dp_report_status(report, dp_copy_to_host(stream, self->received, block, SHARE_BYTES)) &&
        dp_report_status(report, dp_event_record(event, stream)) &&
        dp_report_status(report,
                         round % 2 ? dp_event_synchronize(event) : dp_stream_synchronize(stream)) &&
        (memcmp(self->sent, self->received, SHARE_BYTES) == 0 ||
         dp_report_fail(report, "the data did not come back in round %d", round));
    dp_event_destroy(event);
    const dp_status freed = dp_memory_free(stream, block);
    good = good && dp_report_status(report, freed);
    /* Without it, the cache would keep the plugin's alloc and free out of the race. */
    return good && (round % 4 != 0 || dp_report_status(report, dp_memory_trim(self->device)));
}

static void *work(void *user)
{
    worker *self = user;
    dp_stream *own = NULL;
    bool good =
        self->stream || dp_report_status(&self->report, dp_stream_create(self->device, &own));
    for (int round = 0; good && round < ROUNDS; round++)
        good = round_trip(self, own ? own : self->stream, round);
    const dp_status destroyed = dp_stream_destroy(own);
    self->good = good && dp_report_status(&self->report, destroyed);
    return NULL;
}

static bool run_workers(dp_session *session, dp_stream *shared)
{
    worker workers[THREADS];
    pthread_t threads[THREADS];
    size_t started = 0;
    for (; started < THREADS; started++) {
        workers[started] = (worker){.device = session->device,
                                    .stream = shared,
                                    .sent = session->sent + started * SHARE_BYTES,
                                    .received = session->received + started * SHARE_BYTES,
                                    .block_bytes = dp_session_fit(session, DP_MIB(2))};
        if (pthread_create(&threads[started], NULL, work, &workers[started]) != 0)
            break;
    }
    bool good = started == THREADS || dp_session_fail(session, "cannot start a thread");
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
        good = good && (workers[i].good || dp_session_fail(session, "on one of %d threads: %s",
                                                           THREADS, workers[i].report.text));
    }
    return good;
}

static bool own_streams(dp_session *session)
{
    return run_workers(session, NULL);
}

static bool shared_stream(dp_session *session)
{
    return run_workers(session, session->first);
}

static void *close_session(void *session)
{
    return dp_session_close(session, true) ? session : NULL;
}

static bool queue_pending_work(dp_session *session)
{
    return dp_session_hold(session, session->second) && dp_session_send(session, session->second) &&
           dp_session_receive(session, session->second) &&
           dp_session_ok(session, dp_event_record(session->event, session->second)) &&
           dp_session_ok(session, dp_stream_wait(session->first, session->event));
}

static bool close_on_another_thread(dp_session *session)
{
    pthread_t thread;
    void *closed = NULL;
    if (!queue_pending_work(session))
        return false;
    if (pthread_create(&thread, NULL, close_session, session) != 0)
        return dp_session_fail(session, "cannot start a thread");
    pthread_join(thread, &closed);
    return closed != NULL;
}

static bool destroy_stream(dp_session *session, dp_stream **stream)
{
    const dp_status status = dp_stream_destroy(*stream);
    *stream = NULL;
    return dp_session_ok(session, status);
}

static bool with_work_pending(dp_session *session)
{
    return queue_pending_work(session) && dp_session_release(session) &&
           destroy_stream(session, &session->second) &&
           dp_session_arrived(session, "destroying a stream did not finish its work") &&
           dp_session_ok(session, dp_event_synchronize(session->event));
}

typedef enum handle { DEVICE, RECORDING_STREAM, WAITING_STREAM, EVENT, HANDLES } handle;

static bool release_handle(dp_session *session, handle which)
{
    switch (which) {
    case DEVICE:
        dp_device_close(session->device);
        session->device = NULL;
        return true;
    case RECORDING_STREAM:
        return destroy_stream(session, &session->second);
    case WAITING_STREAM:
        return destroy_stream(session, &session->first);
    default:
        dp_event_destroy(session->event);
        session->event = NULL;
        return true;
    }
}

/* Each handle is once the first to go, with work pending, and once the last. */
static bool any_order(dp_session *session)
{
    for (int start = 0; start < HANDLES; start++) {
        bool good = (start == 0 || dp_session_open(session)) &&
                    dp_session_free_buffers(session, true) &&
                    dp_session_hold(session, session->second) &&
                    dp_session_ok(session, dp_event_record(session->event, session->second)) &&
                    dp_session_ok(session, dp_stream_wait(session->first, session->event)) &&
                    dp_session_release(session);
        for (int step = 0; good && step < HANDLES; step++)
            good = release_handle(session, (handle)((start + step) % HANDLES));
        if (!good)
            return false;
        if (session->holding)
            return dp_session_fail(session, "a callback had not run when the device was closed");
    }
    return true;
}

const dp_runtime_case dp_lifetime_cases[] = {
    {"runtime/threads/own_streams", own_streams},
    {"runtime/threads/shared_stream", shared_stream},
    {"runtime/threads/close_on_another_thread", close_on_another_thread},
    {"runtime/teardown/with_work_pending", with_work_pending},
    {"runtime/teardown/any_order", any_order},
    {0},
};
