/* A point in a stream's work: the plugin's event, or its emulation, which waits for the stream and
 * notes the time. Public events and the allocator are built on it. */
#ifndef DP_CORE_MARKER_H
#define DP_CORE_MARKER_H

#include "error.h"

typedef struct dpi_marker {
    void *handle;
    double seconds; /* when emulated */
} dpi_marker;

dp_status dpi_marker_create(dp_device *device, bool timed, dpi_marker *out_marker);
void dpi_marker_destroy(dp_device *device, dpi_marker *marker);

/* The caller of these two holds the stream's lock. */
dp_status dpi_marker_record(dp_stream *stream, dpi_marker *marker);
dp_status dpi_marker_queue_wait(dp_stream *stream, const dpi_marker *marker);

dp_status dpi_marker_query(dp_device *device, const dpi_marker *marker, bool *out_done);
dp_status dpi_marker_wait(dp_device *device, const dpi_marker *marker);
dp_status dpi_marker_elapsed(dp_device *device, const dpi_marker *start, const dpi_marker *end,
                             double *out_seconds);

#endif
