/* Runtime cases: events, and the order that they give to two streams. */
#include "runtime_session.h"

static const double PATIENCE_SECONDS = 10;
static const double TIMED_SECONDS = 0.02;

static bool record(dp_session *session, dp_stream *stream)
{
    return dp_session_ok(session, dp_event_record(session->event, stream));
}

/* Records the event behind a hold, after which the data goes to the device and back. */
static bool record_round_trip(dp_session *session)
{
    return dp_session_hold(session, session->first) && dp_session_send(session, session->first) &&
           dp_session_receive(session, session->first) && record(session, session->first);
}

/* The second stream is to wait for an upload that the first holds back. */
static bool queue_wait(dp_session *session)
{
    return dp_session_hold(session, session->first) && dp_session_send(session, session->first) &&
           record(session, session->first) &&
           dp_session_ok(session, dp_stream_wait(session->second, session->event));
}

static bool wait_held(dp_session *session, const char *complaint)
{
    return dp_session_receive(session, session->second) && dp_session_release(session) &&
           dp_session_ok(session, dp_stream_synchronize(session->second)) &&
           dp_session_arrived(session, complaint);
}

static bool wait_orders_streams(dp_session *session)
{
    return queue_wait(session) && wait_held(session, "stream_wait did not wait for the event");
}

static bool synchronize_waits(dp_session *session)
{
    int32_t done = 0;
    return record_round_trip(session) && dp_session_release(session) &&
           dp_session_ok(session, dp_event_synchronize(session->event)) &&
           dp_session_arrived(session, "event_synchronize returned early") &&
           dp_session_ok(session, dp_event_query(session->event, &done)) &&
           (done || dp_session_fail(session, "event_query says pending after event_synchronize"));
}

static bool poll_until_done(dp_session *session, const char *complaint)
{
    const double deadline = dp_session_seconds() + PATIENCE_SECONDS;
    do {
        int32_t done = 0;
        if (!dp_session_ok(session, dp_event_query(session->event, &done)))
            return false;
        if (done)
            return dp_session_arrived(session, complaint);
        dp_session_release(session);
        dp_session_sleep(0.0002);
    } while (dp_session_seconds() < deadline);
    return dp_session_fail(session,
                           "event_query still says pending after %g seconds; queued work must "
                           "start without a synchronisation",
                           PATIENCE_SECONDS);
}

static bool query(dp_session *session)
{
    return record_round_trip(session) &&
           poll_until_done(session, "event_query said done too early");
}

static bool record_again(dp_session *session)
{
    return record(session, session->second) &&
           dp_session_ok(session, dp_event_synchronize(session->event)) &&
           record_round_trip(session) &&
           poll_until_done(session, "an event that was recorded again still counted as done");
}

static bool wait_keeps_its_record(dp_session *session)
{
    dp_stream *idle = NULL;
    const bool good = dp_session_ok(session, dp_stream_create(session->device, &idle)) &&
                      queue_wait(session) && record(session, idle) &&
                      wait_held(session, "a wait did not hold once its event was recorded again");
    return dp_session_also(session, good, dp_stream_destroy(idle));
}

static bool destroy_while_pending(dp_session *session)
{
    if (!queue_wait(session))
        return false;
    dp_event_destroy(session->event);
    session->event = NULL;
    /* A plugin that pools events now gives out the same one. */
    return dp_session_ok(session, dp_event_create(session->device, 0, &session->event)) &&
           wait_held(session, "a wait did not hold once its event was destroyed");
}

static bool wait_on_own_stream(dp_session *session)
{
    return record_round_trip(session) &&
           dp_session_ok(session, dp_stream_wait(session->first, session->event)) &&
           dp_session_release(session) &&
           dp_session_ok(session, dp_stream_synchronize(session->first)) &&
           dp_session_arrived(session, "waiting for its own event disturbed a stream");
}

static void pause_stream(void *user)
{
    (void)user;
    dp_session_sleep(TIMED_SECONDS);
}

/* The pause is a lower bound and the host's clock an upper one, however busy the machine is. The
 * factor allows for a coarse clock, and still finds a wrong unit. */
static bool time_pause(dp_session *session, dp_event *start, dp_event *end)
{
    const double factor = 4;
    const double began = dp_session_seconds();
    double seconds = 0;
    if (!dp_session_ok(session, dp_event_record(start, session->first)) ||
        !dp_session_ok(session, dp_event_synchronize(start)) ||
        !dp_session_ok(session, dp_stream_callback(session->first, pause_stream, NULL)) ||
        !dp_session_ok(session, dp_event_record(end, session->first)) ||
        !dp_session_ok(session, dp_event_elapsed(start, end, &seconds)))
        return false;
    const double most = dp_session_seconds() - began;
    return (seconds >= TIMED_SECONDS / factor && seconds <= most * factor) ||
           dp_session_fail(session,
                           "event_elapsed gave %g for work that took from %g to %g seconds; its "
                           "unit is seconds",
                           seconds, TIMED_SECONDS, most);
}

static bool timing(dp_session *session)
{
    dp_event *start = NULL;
    dp_event *end = NULL;
    const bool good =
        dp_session_ok(session, dp_event_create(session->device, DP_EVENT_TIMED, &start)) &&
        dp_session_ok(session, dp_event_create(session->device, DP_EVENT_TIMED, &end)) &&
        time_pause(session, start, end) && time_pause(session, end, start);
    dp_event_destroy(start);
    dp_event_destroy(end);
    return good;
}

const dp_runtime_case dp_event_cases[] = {
    {"runtime/events/wait_orders_streams", wait_orders_streams},
    {"runtime/events/synchronize_waits", synchronize_waits},
    {"runtime/events/query", query},
    {"runtime/events/record_again", record_again},
    {"runtime/events/wait_keeps_its_record", wait_keeps_its_record},
    {"runtime/events/destroy_while_pending", destroy_while_pending},
    {"runtime/events/wait_on_own_stream", wait_on_own_stream},
    {"runtime/events/timing", timing},
    {0},
};
