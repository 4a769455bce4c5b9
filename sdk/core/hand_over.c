/* Orders the uses of something that moves from stream to stream, such as a graph's memory. */
#include "stream.h"

/* Marks what `leader` has queued. *out_marked stays false if that is done for good. */
static dp_status mark(dp_stream *leader, dp_stream *follower, const char *what, dpi_marker *marker,
                      bool *out_marked)
{
    uint64_t hosts = 0;
    dpi_stream_lock(leader);
    *out_marked = !leader->destroyed;
    dp_status status = *out_marked ? dpi_stream_capture(leader, &hosts) : DP_OK;
    if (status == DP_OK && hosts)
        status = dpi_error(DP_ERROR_UNSUPPORTED,
                           "%s: %s cannot move from a stream while the host program captures "
                           "that one",
                           leader->device->id, what);
    if (status == DP_OK && *out_marked)
        status = dpi_marker_record(leader, marker);
    if (status == DP_OK && *out_marked)
        status = DPI_TELL(follower->layers, DPI_STREAM_FOLLOWS, follower->device, follower,
                          .leader = leader);
    dpi_stream_unlock(leader);
    return status;
}

static dp_status wait_for(dp_stream *stream, const dpi_marker *marker)
{
    uint64_t hosts = 0;
    dpi_stream_lock(stream);
    dp_status status = dpi_stream_capture(stream, &hosts);
    if (status == DP_OK)
        status =
            hosts ? dpi_marker_wait(stream->device, marker) : dpi_marker_queue_wait(stream, marker);
    dpi_stream_unlock(stream);
    return status;
}

static dp_status follow(dp_stream *follower, dp_stream *leader, const char *what)
{
    dpi_marker marker;
    bool marked = false;
    dp_status status = dpi_marker_create(follower->device, false, &marker);
    if (status != DP_OK)
        return status;
    status = mark(leader, follower, what, &marker, &marked);
    if (status == DP_OK && marked)
        status = wait_for(follower, &marker);
    dpi_marker_destroy(follower->device, &marker);
    return status;
}

dp_status dpi_stream_hand_over(dp_stream **latest, dp_stream *next, const char *what)
{
    if (*latest == next)
        return DP_OK;
    const dp_status status = *latest ? follow(next, *latest, what) : DP_OK;
    if (status != DP_OK)
        return status;
    if (*latest)
        dpi_stream_drop(*latest);
    *latest = next;
    next->references++;
    return DP_OK;
}
