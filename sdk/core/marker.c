#include "marker.h"

#include "stream.h"
#include "util.h"

dp_status dpi_marker_create(dp_device *device, bool timed, dpi_marker *out_marker)
{
    *out_marker = (dpi_marker){0};
    if (!device->plugin->has_events)
        return DP_OK;
    return dpi_plugin_result(
        device, device->calls.event_create(device->context, timed, &out_marker->handle),
        "creating an event");
}

void dpi_marker_destroy(dp_device *device, dpi_marker *marker)
{
    if (device->plugin->has_events)
        device->calls.event_destroy(device->context, marker->handle);
}

dp_status dpi_marker_record(dp_stream *stream, dpi_marker *marker)
{
    dp_device *device = stream->device;
    if (device->plugin->has_events)
        return dpi_plugin_result(
            device, device->calls.event_record(device->context, marker->handle, stream->handle),
            "recording an event");
    const dp_status status = dpi_stream_drain(stream);
    marker->seconds = dpi_seconds();
    return status;
}

dp_status dpi_marker_queue_wait(dp_stream *stream, const dpi_marker *marker)
{
    dp_device *device = stream->device;
    if (!device->plugin->has_events)
        return DP_OK;
    return dpi_plugin_result(
        device, device->calls.stream_wait(device->context, stream->handle, marker->handle),
        "queueing a wait for an event");
}

dp_status dpi_marker_query(dp_device *device, const dpi_marker *marker, bool *out_done)
{
    int32_t done = 1;
    dp_status status = DP_OK;
    if (device->plugin->has_events)
        status = device->calls.event_query(device->context, marker->handle, &done);
    *out_done = status == DP_OK && done;
    return dpi_plugin_result(device, status, "polling an event");
}

dp_status dpi_marker_wait(dp_device *device, const dpi_marker *marker)
{
    if (!device->plugin->has_events)
        return DP_OK;
    return dpi_plugin_result(device,
                             device->calls.event_synchronize(device->context, marker->handle),
                             "waiting for an event");
}

dp_status dpi_marker_elapsed(dp_device *device, const dpi_marker *start, const dpi_marker *end,
                             double *out_seconds)
{
    *out_seconds = end->seconds - start->seconds;
    if (!device->plugin->has_events)
        return DP_OK;
    return dpi_plugin_result(
        device,
        device->calls.event_elapsed(device->context, start->handle, end->handle, out_seconds),
        "timing events");
}
