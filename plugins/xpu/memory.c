#include "memory.h"

#include "stream.h"

/* What to chain to an allocation's descriptor. Without it, the driver refuses a large one. */
static const void *relaxation(const xpu_device *device, uint64_t bytes)
{
    static const ze_relaxed_allocation_limits_exp_desc_t any_size = {
        .stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
        .flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
    const xpu_facts *facts = &device->facts;
    return facts->relaxes_limits && bytes >= facts->device.maxMemAllocSize ? &any_size : NULL;
}

dp_status xpu_alloc(void *context, uint64_t bytes, void **out_memory)
{
    const xpu_device *device = context;
    const ze_device_mem_alloc_desc_t wish = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
                                             .pNext = relaxation(device, bytes)};
    return xpu_check(ze.zeMemAllocDevice(device->context, &wish, bytes, XPU_ALIGNMENT,
                                         device->handle, out_memory),
                     "allocating device memory");
}

dp_status xpu_pinned_alloc(void *context, uint64_t bytes, void **out_memory)
{
    const xpu_device *device = context;
    const ze_host_mem_alloc_desc_t wish = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
                                           .pNext = relaxation(device, bytes)};
    if (bytes >= device->facts.device.maxMemAllocSize && !wish.pNext)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY,
                       "the driver pins less than %llu bytes in one allocation",
                       (unsigned long long)device->facts.device.maxMemAllocSize);
    return xpu_check(ze.zeMemAllocHost(device->context, &wish, bytes, XPU_ALIGNMENT, out_memory),
                     "allocating pinned memory");
}

dp_status xpu_free(void *context, void *memory)
{
    const ze_result_t result = ze.zeMemFree(((xpu_device *)context)->context, memory);
    /* At exit the driver may have gone first, and the memory with it. */
    return result == ZE_RESULT_ERROR_UNINITIALIZED ? DP_OK : xpu_check(result, "freeing memory");
}

dp_status xpu_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                   uint32_t direction)
{
    (void)context, (void)direction;
    xpu_stream *self = stream;
    const dp_status status = xpu_stream_ready(self);
    if (status != DP_OK)
        return status;
    return xpu_stream_order(
        self, ze.zeCommandListAppendMemoryCopy(self->list, target, source, bytes, NULL, 0, NULL),
        "copying");
}
