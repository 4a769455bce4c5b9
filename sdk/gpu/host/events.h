/* dp_plugin's events, for a driver whose own may not be recorded again or destroyed while they are
 * in use. Each record is a mark with a native event of its own, which lives while anyone holds it.
 */
#ifndef GPU_EVENTS_H
#define GPU_EVENTS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "gpu.h"

typedef struct gpu_mark {
    void *native;
    bool timed;
    atomic_bool done; /* somebody has seen that it is */
    atomic_uint holders;
} gpu_mark;

/* What gpu_driver.events points at. */
typedef struct gpu_event_calls {
    dp_status (*create)(gpu_device *device, bool timed, void **out_native);
    void (*destroy)(gpu_device *device, void *native);
    /* The mark is new, or is done and held by nobody else. If the driver needs its events to
     * outlast the queued work that names them, these two hold the mark until then. */
    dp_status (*record)(gpu_device *device, void *stream, gpu_mark *mark);
    dp_status (*wait)(gpu_device *device, void *stream, gpu_mark *mark);
    dp_status (*query)(gpu_device *device, void *native, int32_t *out_done);
    dp_status (*synchronize)(gpu_device *device, void *native);
    dp_status (*elapsed)(gpu_device *device, void *start, void *end, double *out_seconds);
} gpu_event_calls;

/* The caller is the one holder. */
dp_status gpu_mark_create(gpu_device *device, bool timed, gpu_mark **out_mark);
/* Both ignore NULL. */
gpu_mark *gpu_mark_hold(gpu_mark *mark);
void gpu_mark_drop(gpu_device *device, gpu_mark *mark);

dp_status gpu_event_create(void *context, int32_t timed, void **out_event);
void gpu_event_destroy(void *context, void *event);
dp_status gpu_event_record(void *context, void *event, void *stream);
dp_status gpu_event_query(void *context, void *event, int32_t *out_done);
dp_status gpu_event_synchronize(void *context, void *event);
dp_status gpu_event_elapsed(void *context, void *start, void *end, double *out_seconds);
dp_status gpu_stream_wait(void *context, void *stream, void *event);

/* All seven, inside DP_PLUGIN. */
#define GPU_EVENTS                                                                                 \
    .event_create = gpu_event_create, .event_destroy = gpu_event_destroy,                          \
    .event_record = gpu_event_record, .event_query = gpu_event_query,                              \
    .event_synchronize = gpu_event_synchronize, .event_elapsed = gpu_event_elapsed,                \
    .stream_wait = gpu_stream_wait

#endif
