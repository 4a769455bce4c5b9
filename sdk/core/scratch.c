#include "scratch.h"

#include "stream.h"
#include "util.h"

#include <inttypes.h>
#include <stdlib.h>

dp_status dp_device_set_allocator(dp_device *device, const dp_allocator *allocator)
{
    const dp_status status = device ? dpi_device_check(device) : dpi_null_argument();
    if (status != DP_OK)
        return status;
    dp_allocator copy = {0};
    if (allocator)
        dpi_copy_sized(&copy, sizeof copy, allocator);
    if (allocator && (!copy.alloc || !copy.free))
        return dpi_invalid("%s: an allocator needs its size, alloc and free", device->id);
    dpi_allocator_lock(&device->allocator);
    device->allocator.host_allocator = copy;
    dpi_allocator_unlock(&device->allocator);
    return DP_OK;
}

static dp_status borrow(dp_stream *stream, uint64_t bytes, struct dpi_scratch *item)
{
    const dp_device *device = stream->device;
    const dp_allocator *source = &item->source;
    item->memory = source->alloc(source->user, stream, bytes + device->properties.tail_padding);
    if (!item->memory)
        return dpi_error(DP_ERROR_OUT_OF_MEMORY,
                         "%s: out of memory: the host program's allocator refused %" PRIu64
                         " bytes",
                         device->id, bytes);
    if ((uintptr_t)item->memory % device->properties.alignment == 0)
        return DP_OK;
    source->free(source->user, stream, item->memory);
    return dpi_invalid("%s: the host program's allocator gave %p, which is not aligned to %" PRIu64,
                       device->id, item->memory, device->properties.alignment);
}

dp_status dpi_scratch_take(dp_stream *stream, uint64_t bytes, void **out_memory)
{
    dpi_scratch_stack *stack = &stream->scratch;
    *out_memory = NULL;
    if (bytes == 0)
        return DP_OK;
    if (stack->count == stack->capacity) {
        const uint32_t capacity = 2 * stack->capacity + 8;
        struct dpi_scratch *items = realloc(stack->items, capacity * sizeof *items);
        if (!items)
            return dpi_no_host_memory();
        stack->items = items;
        stack->capacity = capacity;
    }
    struct dpi_scratch *item = &stack->items[stack->count];
    dpi_allocator *allocator = &stream->device->allocator;
    dpi_allocator_lock(allocator);
    item->source = stack->own_source ? *stack->own_source : allocator->host_allocator;
    dpi_allocator_unlock(allocator);
    const dp_status status = item->source.alloc ? borrow(stream, bytes, item)
                                                : dp_memory_alloc(stream, bytes, &item->memory);
    if (status == DP_OK) {
        stack->count++;
        *out_memory = item->memory;
    }
    return status;
}

void dpi_scratch_unwind(dp_stream *stream, uint32_t count)
{
    dpi_scratch_stack *stack = &stream->scratch;
    while (stack->count > count) {
        const struct dpi_scratch *item = &stack->items[--stack->count];
        if (item->source.free)
            item->source.free(item->source.user, stream, item->memory);
        else if (dp_memory_free(stream, item->memory) != DP_OK)
            dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    }
}

void dpi_scratch_stack_release(dpi_scratch_stack *stack)
{
    free(stack->items);
}
