/* Runtime cases: graphs, which the driver replays if the plugin has that extension. */
#include "runtime_session.h"

#include <devplug/graph.h>

#include <stdatomic.h>

static void count_call(void *counter)
{
    ++*(_Atomic int *)counter;
}

/* The way of `sent` to `received`, through a temporary. With `calls`, a callback follows. */
static bool capture_relay(dp_session *session, _Atomic int *calls, dp_graph **out_graph)
{
    dp_stream *stream = session->first;
    void *between = NULL;
    if (!dp_session_ok(session, dp_graph_begin(stream)))
        return false;
    bool good =
        dp_session_ok(session, dp_memory_alloc(stream, DP_SESSION_BYTES, &between)) &&
        dp_session_ok(session,
                      dp_copy_to_device(stream, between, session->sent, DP_SESSION_BYTES)) &&
        dp_session_ok(session, dp_copy_on_device(stream, session->near, between, DP_SESSION_BYTES));
    good = dp_session_also(session, good, dp_memory_free(stream, between)) &&
           dp_session_receive(session, stream) &&
           (!calls || dp_session_ok(session, dp_stream_callback(stream, count_call, calls)));
    return dp_session_also(session, good, dp_graph_end(stream, 0, good ? out_graph : NULL));
}

static bool replay_held(dp_session *session, dp_stream *stream, dp_graph *graph)
{
    dp_session_randomise(session, session->sent, DP_SESSION_BYTES);
    return dp_session_hold(session, stream) &&
           dp_session_ok(session, dp_graph_replay(stream, graph)) && dp_session_release(session) &&
           dp_session_ok(session, dp_stream_synchronize(stream)) &&
           dp_session_arrived(session,
                              "a replay ran out of order, or copied what was there before");
}

static bool replays(dp_session *session)
{
    dp_graph *graph = NULL;
    const bool good = capture_relay(session, NULL, &graph) &&
                      dp_session_ok(session, dp_stream_synchronize(session->first)) &&
                      (memcmp(session->sent, session->received, DP_SESSION_BYTES) != 0 ||
                       dp_session_fail(session, "work ran while it was recorded")) &&
                      replay_held(session, session->first, graph) &&
                      replay_held(session, session->first, graph) &&
                      replay_held(session, session->second, graph);
    dp_session_release(session);
    return dp_session_also(session, good, dp_graph_destroy(graph));
}

static bool callbacks(dp_session *session)
{
    enum { REPLAYS = 3 };
    _Atomic int calls = 0;
    dp_graph *graph = NULL;
    bool good = capture_relay(session, &calls, &graph);
    for (int i = 0; good && i < REPLAYS; i++)
        good = dp_session_ok(session, dp_graph_replay(session->first, graph));
    return dp_session_also(session, good, dp_graph_destroy(graph)) &&
           (calls == REPLAYS ||
            dp_session_fail(session, "a callback ran %d times in %d replays", calls, REPLAYS));
}

const dp_runtime_case dp_graph_cases[] = {
    {"runtime/graphs/replays", replays},
    {"runtime/graphs/callbacks", callbacks},
    {0},
};
