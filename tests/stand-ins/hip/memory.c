/* Memory and copies. */
#include "common/blocks.h"
#include "front.h"

static const char devices[MOST_DEVICES];

static hipError_t allocate(void **out_memory, size_t bytes, bool pinned)
{
    *out_memory = NULL;
    const hipError_t error = bytes ? backend_alloc(bytes, pinned, out_memory) : hipSuccess;
    if (error == hipSuccess && bytes)
        stand_in_block_add((stand_in_block){*out_memory, bytes, &devices[front_device()], pinned});
    return error;
}

static hipError_t release(void *memory, bool pinned)
{
    const stand_in_block block = stand_in_block_find(memory, 1);
    if (!memory)
        return hipSuccess;
    if (block.start != memory || block.pinned != pinned)
        return hipErrorInvalidValue;
    stand_in_block_remove(memory);
    return backend_free(memory, block.bytes, pinned);
}

hipError_t hipMalloc(void **ptr, size_t size)
{
    FRONT_CALL(allocate(ptr, size, false));
}

hipError_t hipFree(void *ptr)
{
    FRONT_RELEASE(release(ptr, false));
}

hipError_t hipHostMalloc(void **ptr, size_t size, unsigned int flags)
{
    const unsigned both = hipHostMallocCoherent | hipHostMallocNonCoherent;
    FRONT_CALL((flags & both) == both ? hipErrorInvalidValue : allocate(ptr, size, true));
}

hipError_t hipHostFree(void *ptr)
{
    FRONT_RELEASE(release(ptr, true));
}

hipError_t hipMemGetInfo(size_t *free, size_t *total)
{
    FRONT_CALL((*total = front_chip()->memory_bytes, backend_available(free)));
}

/* `device` is -1 for the host. Returns whether it is memory that is not pinned. */
static bool check_side(const void *start, size_t bytes, int device)
{
    const stand_in_block block = stand_in_block_find(start, bytes);
    const bool on_device = block.start && !block.pinned;
    if (device < 0 ? on_device : !block.start || (on_device && block.owner != &devices[device]))
        stand_in_forbid("a copy's %p is not where its direction says", start);
    return !block.start;
}

/* A copy of memory that is not pinned is synchronous. */
static hipError_t run_copy(const front_step *step, hipStream_t stream)
{
    void *target = step->target;
    const void *source = step->source;
    const size_t bytes = step->bytes;
    if (bytes == 0)
        return hipSuccess;
    const bool writes_pageable = check_side(target, bytes, step->to);
    const bool reads_pageable = check_side(source, bytes, step->from);
    if ((uintptr_t)target - (uintptr_t)source < bytes ||
        (uintptr_t)source - (uintptr_t)target < bytes)
        stand_in_forbid("a copy's ranges overlap");
    const hipError_t error = backend_copy(front_stream(stream), target, source, bytes);
    return error == hipSuccess && (writes_pageable || reads_pageable)
               ? backend_stream_synchronize(front_stream(stream))
               : error;
}

static hipError_t copy(void *target, int to, const void *source, int from, size_t bytes,
                       hipStream_t stream)
{
    return front_queue(stream, (front_step){run_copy, target, source, bytes, to, .from = from});
}

hipError_t hipMemcpyAsync(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind,
                          hipStream_t stream)
{
    const bool to_device = kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice;
    const bool from_device = kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice;
    FRONT_CALL(copy(dst, to_device ? front_device() : -1, src, from_device ? front_device() : -1,
                    sizeBytes, stream));
}

hipError_t hipMemcpyPeerAsync(void *dst, int dstDeviceId, const void *src, int srcDevice,
                              size_t sizeBytes, hipStream_t stream)
{
    const unsigned count = (unsigned)front_chip()->count;
    FRONT_CALL((unsigned)dstDeviceId < count && (unsigned)srcDevice < count
                   ? copy(dst, dstDeviceId, src, srcDevice, sizeBytes, stream)
                   : hipErrorInvalidDevice);
}
