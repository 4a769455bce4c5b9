#include "event.h"

#include <host/stream.h>

#include "device.h"

static dp_status create(gpu_device *device, bool timed, void **out_native)
{
    const unsigned flags = timed ? hipEventDefault : hipEventDisableTiming;
    hip_scope scope;
    hipEvent_t event = NULL;
    const hipError_t error = HIP_WITHIN(device, scope, hip.hipEventCreateWithFlags(&event, flags));
    *out_native = event;
    return hip_check(error, "creating an event");
}

/* The runtime keeps what queued work needs of it. */
static void destroy(gpu_device *device, void *native)
{
    hip_scope scope;
    hip_warn(HIP_WITHIN(device, scope, hip.hipEventDestroy(native)), "destroying an event");
}

static dp_status record(gpu_device *device, void *stream, gpu_mark *mark)
{
    hip_scope scope;
    return hip_check(
        HIP_WITHIN(device, scope, hip.hipEventRecord(mark->native, gpu_stream_handle(stream))),
        "recording an event");
}

static dp_status queue_wait(gpu_device *device, void *stream, gpu_mark *mark)
{
    hip_scope scope;
    const hipError_t error = HIP_WITHIN(
        device, scope, hip.hipStreamWaitEvent(gpu_stream_handle(stream), mark->native, 0));
    return hip_check(error, "queueing a wait for an event");
}

static dp_status query(gpu_device *device, void *native, int32_t *out_done)
{
    hip_scope scope;
    const hipError_t error = HIP_WITHIN(device, scope, hip.hipEventQuery(native));
    *out_done = error == hipSuccess;
    return error == hipErrorNotReady ? DP_OK : hip_check(error, "querying an event");
}

static dp_status synchronize(gpu_device *device, void *native)
{
    hip_scope scope;
    return hip_check(HIP_WITHIN(device, scope, hip.hipEventSynchronize(native)),
                     "waiting for an event");
}

static dp_status elapsed(gpu_device *device, void *start, void *end, double *out_seconds)
{
    hip_scope scope;
    float milliseconds = 0;
    const hipError_t error =
        HIP_WITHIN(device, scope, hip.hipEventElapsedTime(&milliseconds, start, end));
    *out_seconds = milliseconds * 1e-3;
    return hip_check(error, "timing two events");
}

const gpu_event_calls hip_event_calls = {
    .create = create,
    .destroy = destroy,
    .record = record,
    .wait = queue_wait,
    .query = query,
    .synchronize = synchronize,
    .elapsed = elapsed,
};
