#include "stream.h"

#include <stdlib.h>

#include "device.h"

static hipError_t create_handle(int32_t priority, hipStream_t *out_handle)
{
    int least = 0;
    int greatest = 0;
    const hipError_t error = hip.hipDeviceGetStreamPriorityRange(&least, &greatest);
    if (error != hipSuccess)
        return error;
    return hip.hipStreamCreateWithPriority(out_handle, hipStreamNonBlocking,
                                           gpu_stream_level(priority, least, greatest));
}

static void destroy_handle(void *context, void *handle)
{
    hip_scope scope;
    hip_warn(HIP_WITHIN(context, scope, hip.hipStreamDestroy(handle)), "destroying a stream");
}

dp_status hip_stream_create(void *context, int32_t priority, void **out_stream)
{
    hip_scope scope;
    hipStream_t handle = NULL;
    const hipError_t error = HIP_WITHIN(context, scope, create_handle(priority, &handle));
    if (error != hipSuccess)
        return hip_check(error, "creating a stream");
    return gpu_stream_adopt(context, (gpu_stream){handle, destroy_handle}, out_stream);
}

dp_status hip_stream_synchronize(void *context, void *stream)
{
    hip_scope scope;
    return hip_check(
        HIP_WITHIN(context, scope, hip.hipStreamSynchronize(gpu_stream_handle(stream))),
        "waiting for the stream");
}

typedef struct callback {
    void (*function)(void *);
    void *user;
} callback;

/* The next synchronisation reports the stream's error. */
static void call_back(hipStream_t stream, hipError_t error, void *pending)
{
    (void)stream;
    const callback task = *(callback *)pending;
    free(pending);
    if (error == hipSuccess)
        task.function(task.user);
}

static hipError_t queue_callback(hipStream_t stream, callback task)
{
    if (hip.hipLaunchHostFunc)
        return hip.hipLaunchHostFunc(stream, task.function, task.user);
    callback *pending = malloc(sizeof *pending);
    if (!pending)
        return hipErrorOutOfMemory;
    *pending = task;
    const hipError_t error = hip.hipStreamAddCallback(stream, call_back, pending, 0);
    if (error != hipSuccess)
        free(pending);
    return error;
}

dp_status hip_stream_callback(void *context, void *stream, void (*function)(void *), void *user)
{
    const callback task = {function, user};
    hip_scope scope;
    return hip_check(HIP_WITHIN(context, scope, queue_callback(gpu_stream_handle(stream), task)),
                     "queueing a callback");
}

/* The null stream is that of whichever device is current. */
dp_status hip_stream_wrap(void *context, void *native, void **out_stream)
{
    const hip_device *device = context;
    if (native && hip.hipGetStreamDeviceId(native) != device->index)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the stream does not belong to this GPU");
    return gpu_stream_adopt(context, (gpu_stream){native, NULL}, out_stream);
}

dp_status hip_stream_capture(void *context, void *stream, uint64_t *out_capture)
{
    hipStream_t handle = gpu_stream_handle(stream);
    hipStreamCaptureStatus state = hipStreamCaptureStatusNone;
    unsigned long long id = 0;
    hip_scope scope;
    /* The null stream cannot be captured, and asking about it may fail. */
    const hipError_t error =
        handle ? HIP_WITHIN(context, scope, hip.hipStreamGetCaptureInfo(handle, &state, &id))
               : hipSuccess;
    *out_capture = state == hipStreamCaptureStatusNone ? 0 : id + 1;
    return hip_check(error, "asking whether the stream is being captured");
}
