#include "stream.h"

#include "device.h"

static CUresult create_handle(int32_t priority, CUstream *out_handle)
{
    int least = 0;
    int greatest = 0;
    const CUresult result = cuda.cuCtxGetStreamPriorityRange(&least, &greatest);
    if (result != CUDA_SUCCESS)
        return result;
    return cuda.cuStreamCreateWithPriority(out_handle, CU_STREAM_NON_BLOCKING,
                                           gpu_stream_level(priority, least, greatest));
}

static void destroy_handle(void *context, void *handle)
{
    cuda_scope scope;
    cuda_warn(CUDA_WITHIN(context, scope, cuda.cuStreamDestroy(handle)), "destroying a stream");
}

dp_status cuda_stream_create(void *context, int32_t priority, void **out_stream)
{
    cuda_scope scope;
    CUstream handle = NULL;
    const CUresult result = CUDA_WITHIN(context, scope, create_handle(priority, &handle));
    if (result != CUDA_SUCCESS)
        return cuda_check(result, "creating a stream");
    return gpu_stream_adopt(context, (gpu_stream){handle, destroy_handle}, out_stream);
}

dp_status cuda_stream_synchronize(void *context, void *stream)
{
    cuda_scope scope;
    const CUresult result =
        CUDA_WITHIN(context, scope, cuda.cuStreamSynchronize(gpu_stream_handle(stream)));
    return cuda_check(result, "waiting for the stream");
}

dp_status cuda_stream_callback(void *context, void *stream, void (*function)(void *), void *user)
{
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(
        context, scope, cuda.cuLaunchHostFunc(gpu_stream_handle(stream), function, user));
    return cuda_check(result, "queueing a callback");
}

dp_status cuda_stream_wrap(void *context, void *native, void **out_stream)
{
    const cuda_device *device = context;
    cuda_scope scope;
    CUcontext owner = NULL;
    const CUresult result = CUDA_WITHIN(device, scope, cuda.cuStreamGetCtx(native, &owner));
    if (result != CUDA_SUCCESS)
        return cuda_check(result, "wrapping a stream");
    if (owner != device->context)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "the stream does not belong to this GPU's primary context");
    return gpu_stream_adopt(context, (gpu_stream){native, NULL}, out_stream);
}

static CUresult capture_info(CUstream stream, CUstreamCaptureStatus *out_state, cuuint64_t *out_id)
{
#if CUDA_VERSION >= 13000
    return cuda.cuStreamGetCaptureInfo(stream, out_state, out_id, NULL, NULL, NULL, NULL);
#else
    return cuda.cuStreamGetCaptureInfo(stream, out_state, out_id, NULL, NULL, NULL);
#endif
}

dp_status cuda_stream_capture(void *context, void *stream, uint64_t *out_capture)
{
    cuda_scope scope;
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    const CUresult result =
        CUDA_WITHIN(context, scope, capture_info(gpu_stream_handle(stream), &state, &id));
    /* The driver does not promise that no capture has the id 0. */
    *out_capture = state == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : id + 1;
    return cuda_check(result, "asking whether the stream is being captured");
}

dp_status cuda_stream_wait(void *context, void *stream, void *event)
{
    cuda_scope scope;
    const CUresult result =
        CUDA_WITHIN(context, scope, cuda.cuStreamWaitEvent(gpu_stream_handle(stream), event, 0));
    return cuda_check(result, "queueing a wait for an event");
}

dp_status cuda_event_create(void *context, int32_t timed, void **out_event)
{
    const unsigned flags = timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
    cuda_scope scope;
    CUevent event = NULL;
    const CUresult result = CUDA_WITHIN(context, scope, cuda.cuEventCreate(&event, flags));
    *out_event = event;
    return cuda_check(result, "creating an event");
}

void cuda_event_destroy(void *context, void *event)
{
    cuda_scope scope;
    cuda_warn(CUDA_WITHIN(context, scope, cuda.cuEventDestroy(event)), "destroying an event");
}

dp_status cuda_event_record(void *context, void *event, void *stream)
{
    cuda_scope scope;
    const CUresult result =
        CUDA_WITHIN(context, scope, cuda.cuEventRecord(event, gpu_stream_handle(stream)));
    return cuda_check(result, "recording an event");
}

dp_status cuda_event_query(void *context, void *event, int32_t *out_done)
{
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(context, scope, cuda.cuEventQuery(event));
    *out_done = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? DP_OK : cuda_check(result, "querying an event");
}

dp_status cuda_event_synchronize(void *context, void *event)
{
    cuda_scope scope;
    return cuda_check(CUDA_WITHIN(context, scope, cuda.cuEventSynchronize(event)),
                      "waiting for an event");
}

dp_status cuda_event_elapsed(void *context, void *start, void *end, double *out_seconds)
{
    cuda_scope scope;
    float milliseconds = 0;
    const CUresult result =
        CUDA_WITHIN(context, scope, cuda.cuEventElapsedTime(&milliseconds, start, end));
    *out_seconds = milliseconds * 1e-3;
    return cuda_check(result, "timing two events");
}
