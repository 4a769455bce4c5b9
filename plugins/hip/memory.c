#include "memory.h"

#include <host/stream.h>

#include "device.h"

dp_status hip_alloc(void *context, uint64_t bytes, void **out_memory)
{
    hip_scope scope;
    return hip_check(HIP_WITHIN(context, scope, hip.hipMalloc(out_memory, bytes)),
                     "allocating device memory");
}

/* At exit the runtime may have gone first, and the memory with it. */
static dp_status check_freed(hipError_t error, const char *action)
{
    return error == hipErrorDeinitialized ? DP_OK : hip_check(error, action);
}

dp_status hip_free(void *context, void *memory)
{
    hip_scope scope;
    return check_freed(HIP_WITHIN(context, scope, hip.hipFree(memory)), "freeing device memory");
}

dp_status hip_memory_available(void *context, uint64_t *out_bytes)
{
    hip_scope scope;
    size_t available = 0;
    size_t total = 0;
    const hipError_t error = HIP_WITHIN(context, scope, hip.hipMemGetInfo(&available, &total));
    *out_bytes = available;
    return hip_check(error, "asking for free memory");
}

/* Coherent whatever HIP_HOST_COHERENT says, since kernels write the streams' status words. */
dp_status hip_pinned_alloc(void *context, uint64_t bytes, void **out_memory)
{
    const unsigned flags = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
    hip_scope scope;
    return hip_check(HIP_WITHIN(context, scope, hip.hipHostMalloc(out_memory, bytes, flags)),
                     "allocating pinned memory");
}

dp_status hip_pinned_free(void *context, void *memory)
{
    hip_scope scope;
    return check_freed(HIP_WITHIN(context, scope, hip.hipHostFree(memory)),
                       "freeing pinned memory");
}

dp_status hip_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                   uint32_t direction)
{
    const hipMemcpyKind kind = direction == DP_COPY_TO_DEVICE ? hipMemcpyHostToDevice
                               : direction == DP_COPY_TO_HOST ? hipMemcpyDeviceToHost
                                                              : hipMemcpyDeviceToDevice;
    hip_scope scope;
    const hipError_t error = HIP_WITHIN(
        context, scope, hip.hipMemcpyAsync(target, source, bytes, kind, gpu_stream_handle(stream)));
    return hip_check(error, "copying");
}

dp_status hip_peer_copy(void *context, void *stream, void *target, void *source_context,
                        const void *source, uint64_t bytes)
{
    const hip_device *device = context;
    const hip_device *peer = source_context;
    hip_scope scope;
    const hipError_t error =
        HIP_WITHIN(device, scope,
                   hip.hipMemcpyPeerAsync(target, device->index, source, peer->index, bytes,
                                          gpu_stream_handle(stream)));
    return hip_check(error, "copying between GPUs");
}
