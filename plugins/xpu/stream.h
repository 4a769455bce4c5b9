/* Streams, as dp_plugin describes them. Each is an immediate command list. That only starts its
 * commands in order, so a barrier follows every one. */
#ifndef XPU_STREAM_H
#define XPU_STREAM_H

#include <host/events.h>

#include "device.h"

typedef struct xpu_stream {
    xpu_device *device;
    ze_command_list_handle_t list;
    struct milestone *oldest, *newest; /* the barriers whose events are still in use */
    bool has_work;                     /* after the newest of them */
    bool lacks_barrier;                /* the driver refused the last one */
    struct xpu_callbacks *callbacks;   /* NULL until the first is queued */
} xpu_stream;

dp_status xpu_stream_create(void *context, int32_t priority, void **out_stream);
void xpu_stream_destroy(void *context, void *stream);
dp_status xpu_stream_synchronize(void *context, void *stream);

/* Go before and after every command. `appended` is the outcome of appending it. */
dp_status xpu_stream_ready(xpu_stream *stream);
dp_status xpu_stream_order(xpu_stream *stream, ze_result_t appended, const char *action);

/* Queues the signalling of `mark`, once earlier work is done and `awaited`, if any, is signalled.
 * The stream holds both until then. */
dp_status xpu_stream_signal(xpu_stream *stream, gpu_mark *mark, gpu_mark *awaited);
/* The same with a mark of the stream's own. */
dp_status xpu_stream_await(xpu_stream *stream, gpu_mark *awaited);

static inline ze_event_handle_t xpu_mark_handle(const gpu_mark *mark)
{
    return ((const xpu_signal *)mark->native)->handle;
}

#endif
