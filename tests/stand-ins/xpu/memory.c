/* Unified shared memory, which is the host's: PoCL's kernels can use any address. */
#include "common/blocks.h"
#include "driver.h"

static bool is_relaxed(const ze_relaxed_allocation_limits_exp_desc_t *extension)
{
    if (!extension)
        return false;
    driver_expect(extension, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
    if (!driver_relaxes_limits())
        stand_in_forbid("an extension is used that the driver does not list");
    return extension->flags & ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
}

static ze_result_t allocate(ze_context_handle_t context, const void *extension, size_t bytes,
                            size_t alignment, bool pinned, void **out_memory)
{
    stand_in_check("context", context);
    if (bytes == 0 || (bytes >= driver_largest_allocation() && !is_relaxed(extension)))
        return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
    if (alignment & (alignment - 1) || alignment > 4096)
        return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
    *out_memory = stand_in_map(bytes);
    if (!*out_memory)
        return pinned ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    stand_in_block_add((stand_in_block){*out_memory, bytes, context, pinned});
    context->children++;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t allocate_on_device(ze_context_handle_t context,
                                      const ze_device_mem_alloc_desc_t *wish, size_t bytes,
                                      size_t alignment, ze_device_handle_t device,
                                      void **out_memory)
{
    DRIVER_CALL(zeMemAllocDevice);
    driver_expect(wish, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    driver_check_device(device);
    return allocate(context, wish->pNext, bytes, alignment, false, out_memory);
}

static ze_result_t allocate_on_host(ze_context_handle_t context,
                                    const ze_host_mem_alloc_desc_t *wish, size_t bytes,
                                    size_t alignment, void **out_memory)
{
    DRIVER_CALL(zeMemAllocHost);
    driver_expect(wish, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    return allocate(context, wish->pNext, bytes, alignment, true, out_memory);
}

static ze_result_t release(ze_context_handle_t context, void *memory)
{
    DRIVER_RELEASE(zeMemFree);
    const stand_in_block block = stand_in_block_find(memory, 1);
    if (block.owner != stand_in_check("context", context))
        stand_in_forbid("%p is no allocation of this context", memory);
    if (stand_in_is_queued(memory, block.bytes))
        stand_in_forbid("memory is freed while queued work uses it");
    stand_in_block_remove(memory);
    stand_in_unmap(memory, block.bytes);
    context->children--;
    return ZE_RESULT_SUCCESS;
}

DRIVER_TABLE(Mem, mem, .pfnAllocDevice = allocate_on_device, .pfnAllocHost = allocate_on_host,
             .pfnFree = release)
