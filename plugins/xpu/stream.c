#include "stream.h"

#include <stdlib.h>

#include "callbacks.h"

/* A queued barrier. Once `mark` is signalled, the GPU has finished with both events. */
typedef struct milestone {
    struct milestone *next;
    gpu_mark *mark;
    gpu_mark *awaited;
} milestone;

dp_status xpu_stream_create(void *context, int32_t priority, void **out_stream)
{
    xpu_device *device = context;
    xpu_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a stream");
    /* Lists on one hardware queue wait for each other. */
    const uint32_t index = device->streams_made++ % device->facts.queue_count;
    const ze_command_queue_desc_t wish = {
        .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
        .ordinal = device->facts.queue_group,
        .index = index,
        .flags = index ? ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY : 0,
        .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
        .priority = priority > 0   ? ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH
                    : priority < 0 ? ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_LOW
                                   : ZE_COMMAND_QUEUE_PRIORITY_NORMAL};
    stream->device = device;
    const ze_result_t result =
        ze.zeCommandListCreateImmediate(device->context, device->handle, &wish, &stream->list);
    if (result == ZE_RESULT_SUCCESS)
        *out_stream = stream;
    else
        free(stream);
    return xpu_check(result, "creating a stream");
}

static void pass_oldest(xpu_stream *stream)
{
    milestone *passed = stream->oldest;
    stream->oldest = passed->next;
    if (!stream->oldest)
        stream->newest = NULL;
    gpu_mark_drop(&stream->device->gpu, passed->mark);
    gpu_mark_drop(&stream->device->gpu, passed->awaited);
    free(passed);
}

static void pass_all(xpu_stream *stream)
{
    while (stream->oldest)
        pass_oldest(stream);
}

/* After a failure the events are merely held for longer. */
static void pass_finished(xpu_stream *stream)
{
    while (stream->oldest) {
        const ze_result_t result = ze.zeEventQueryStatus(xpu_mark_handle(stream->oldest->mark));
        if (result != ZE_RESULT_SUCCESS && result != ZE_RESULT_NOT_READY)
            xpu_warn(result, "querying an event");
        if (result != ZE_RESULT_SUCCESS)
            return;
        pass_oldest(stream);
    }
}

void xpu_stream_destroy(void *context, void *stream)
{
    (void)context;
    xpu_stream *self = stream;
    xpu_callbacks_destroy(self->callbacks);
    xpu_warn(ze.zeCommandListDestroy(self->list), "destroying a stream");
    pass_all(self);
    free(self);
}

dp_status xpu_stream_order(xpu_stream *stream, ze_result_t appended, const char *action)
{
    if (appended != ZE_RESULT_SUCCESS)
        return xpu_check(appended, action);
    const ze_result_t result = ze.zeCommandListAppendBarrier(stream->list, NULL, 0, NULL);
    stream->has_work = true;
    stream->lacks_barrier = result != ZE_RESULT_SUCCESS;
    return xpu_check(result, action);
}

dp_status xpu_stream_ready(xpu_stream *stream)
{
    return stream->lacks_barrier ? xpu_stream_order(stream, ZE_RESULT_SUCCESS, "ordering a stream")
                                 : DP_OK;
}

static dp_status append_barrier(xpu_stream *stream, gpu_mark *mark, gpu_mark *awaited)
{
    const char *action = awaited ? "queueing a wait for an event" : "recording an event";
    xpu_signal *signal = mark->native;
    ze_event_handle_t other = awaited ? xpu_mark_handle(awaited) : NULL;
    dp_status status = xpu_stream_ready(stream);
    if (status == DP_OK)
        status = xpu_check(xpu_signal_clear(signal), action);
    if (status == DP_OK && mark->timed)
        status = xpu_stream_order(
            stream,
            ze.zeCommandListAppendWriteGlobalTimestamp(stream->list, signal->ticks, NULL, 0, NULL),
            action);
    if (status != DP_OK)
        return status;
    return xpu_check(ze.zeCommandListAppendBarrier(stream->list, signal->handle, other ? 1 : 0,
                                                   other ? &other : NULL),
                     action);
}

dp_status xpu_stream_signal(xpu_stream *stream, gpu_mark *mark, gpu_mark *awaited)
{
    pass_finished(stream);
    milestone *added = malloc(sizeof *added);
    if (!added)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for an event");
    const dp_status status = append_barrier(stream, mark, awaited);
    if (status != DP_OK) {
        free(added);
        return status;
    }
    *added = (milestone){NULL, gpu_mark_hold(mark), gpu_mark_hold(awaited)};
    *(stream->newest ? &stream->newest->next : &stream->oldest) = added;
    stream->newest = added;
    stream->has_work = false;
    return DP_OK;
}

dp_status xpu_stream_await(xpu_stream *stream, gpu_mark *awaited)
{
    gpu_device *device = &stream->device->gpu;
    gpu_mark *mark = NULL;
    dp_status status = gpu_mark_create(device, false, &mark);
    if (status == DP_OK)
        status = xpu_stream_signal(stream, mark, awaited);
    gpu_mark_drop(device, mark);
    return status;
}

/* Version 1.2 has no call that waits for an immediate list. */
dp_status xpu_stream_synchronize(void *context, void *stream)
{
    (void)context;
    xpu_stream *self = stream;
    dp_status status = self->has_work ? xpu_stream_await(self, NULL) : DP_OK;
    if (status == DP_OK && self->newest)
        status =
            xpu_check(ze.zeEventHostSynchronize(xpu_mark_handle(self->newest->mark), UINT64_MAX),
                      "waiting for the stream");
    if (status != DP_OK)
        return status;
    pass_all(self);
    return xpu_callbacks_collect(self->callbacks);
}
