#include "memory.h"

#include "device.h"
#include "stream.h"

dp_status cuda_alloc(void *context, uint64_t bytes, void **out_memory)
{
    cuda_scope scope;
    CUdeviceptr address = 0;
    const CUresult result = CUDA_WITHIN(context, scope, cuda.cuMemAlloc(&address, bytes));
    *out_memory = (void *)address;
    return cuda_check(result, "allocating device memory");
}

dp_status cuda_free(void *context, void *memory)
{
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(context, scope, cuda.cuMemFree((CUdeviceptr)memory));
    /* At exit the driver may have gone first, and the memory with it. */
    return result == CUDA_ERROR_DEINITIALIZED ? DP_OK : cuda_check(result, "freeing device memory");
}

dp_status cuda_memory_available(void *context, uint64_t *out_bytes)
{
    cuda_scope scope;
    size_t available = 0;
    size_t total = 0;
    const CUresult result = CUDA_WITHIN(context, scope, cuda.cuMemGetInfo(&available, &total));
    *out_bytes = available;
    return cuda_check(result, "asking for free memory");
}

dp_status cuda_pinned_alloc(void *context, uint64_t bytes, void **out_memory)
{
    const unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    cuda_scope scope;
    return cuda_check(CUDA_WITHIN(context, scope, cuda.cuMemHostAlloc(out_memory, bytes, flags)),
                      "allocating pinned memory");
}

dp_status cuda_pinned_free(void *context, void *memory)
{
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(context, scope, cuda.cuMemFreeHost(memory));
    return result == CUDA_ERROR_DEINITIALIZED ? DP_OK : cuda_check(result, "freeing pinned memory");
}

static CUresult queue_copy(CUstream stream, void *target, const void *source, uint64_t bytes,
                           uint32_t direction)
{
    switch (direction) {
    case DP_COPY_TO_DEVICE:
        return cuda.cuMemcpyHtoDAsync((CUdeviceptr)target, source, bytes, stream);
    case DP_COPY_TO_HOST:
        return cuda.cuMemcpyDtoHAsync(target, (CUdeviceptr)source, bytes, stream);
    default:
        return cuda.cuMemcpyDtoDAsync((CUdeviceptr)target, (CUdeviceptr)source, bytes, stream);
    }
}

dp_status cuda_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                    uint32_t direction)
{
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(
        context, scope, queue_copy(gpu_stream_handle(stream), target, source, bytes, direction));
    return cuda_check(result, "copying");
}

dp_status cuda_peer_copy(void *context, void *stream, void *target, void *source_context,
                         const void *source, uint64_t bytes)
{
    const cuda_device *device = context;
    const cuda_device *peer = source_context;
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(device, scope,
                                        cuda.cuMemcpyPeerAsync((CUdeviceptr)target, device->context,
                                                               (CUdeviceptr)source, peer->context,
                                                               bytes, gpu_stream_handle(stream)));
    return cuda_check(result, "copying between GPUs");
}
