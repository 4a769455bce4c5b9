/* Blocks that were freed while streams other than their own may still use them. */
#include "stream.h"

#include <stdlib.h>

dp_status dpi_deferred_add_use(dpi_block *block, dp_stream *stream)
{
    dpi_allocator *allocator = &stream->device->allocator;
    for (const dpi_use *use = block->uses; use; use = use->next)
        if (use->stream == stream)
            return DP_OK;
    dpi_use *use = allocator->spare_uses;
    if (use) {
        allocator->spare_uses = use->next;
    } else {
        use = malloc(sizeof *use);
        const dp_status status =
            use ? dpi_marker_create(stream->device, false, &use->marker) : dpi_no_host_memory();
        if (status != DP_OK) {
            free(use);
            return status;
        }
    }
    stream->references++;
    use->stream = stream;
    use->next = block->uses;
    block->uses = use;
    return DP_OK;
}

/* Moves the use at `link` to the spares. */
static void retire(dpi_allocator *allocator, dpi_use **link)
{
    dpi_use *use = *link;
    *link = use->next;
    dpi_allocator_lock(allocator);
    use->next = allocator->spare_uses;
    allocator->spare_uses = use;
    dpi_allocator_unlock(allocator);
}

/* If no marker can be recorded, waiting for the stream keeps the block safe all the same. */
static dp_status mark(dpi_use *use, bool *out_pending)
{
    dp_stream *stream = use->stream;
    dp_status status = DP_OK;
    *out_pending = false;
    dpi_stream_lock(stream);
    if (!stream->destroyed) {
        status = dpi_marker_record(stream, &use->marker);
        *out_pending = status == DP_OK;
        if (status != DP_OK)
            dpi_stream_drain(stream);
    }
    dpi_stream_unlock(stream);
    dpi_stream_drop(stream);
    use->stream = NULL;
    return status == DP_ERROR_DEVICE_LOST ? DP_OK : status;
}

static void put_back(dpi_allocator *allocator, dpi_block *block)
{
    dpi_allocator_lock(allocator);
    if (block->uses) {
        block->next = allocator->deferred;
        allocator->deferred = block;
    } else {
        dpi_pool_give(block);
    }
    dpi_allocator_unlock(allocator);
}

dp_status dpi_deferred_hold(dp_device *device, dpi_block *block)
{
    dp_status status = DP_OK;
    for (dpi_use **link = &block->uses; *link;) {
        bool pending = false;
        const dp_status marked = mark(*link, &pending);
        if (marked != DP_OK)
            status = marked;
        if (pending)
            link = &(*link)->next;
        else
            retire(&device->allocator, link);
    }
    put_back(&device->allocator, block);
    return status;
}

static dp_status retire_finished(dp_device *device, dpi_block *block, bool wait)
{
    while (block->uses) {
        bool done = true;
        const dp_status status = wait ? dpi_marker_wait(device, &block->uses->marker)
                                      : dpi_marker_query(device, &block->uses->marker, &done);
        if (status != DP_OK || !done)
            return status;
        retire(&device->allocator, &block->uses);
    }
    return DP_OK;
}

dp_status dpi_deferred_collect(dp_device *device, bool wait)
{
    dpi_allocator *allocator = &device->allocator;
    dpi_allocator_lock(allocator);
    dpi_block *block = allocator->deferred;
    allocator->deferred = NULL;
    dpi_allocator_unlock(allocator);

    dp_status status = DP_OK;
    for (dpi_block *next; block; block = next) {
        next = block->next;
        if (status == DP_OK)
            status = retire_finished(device, block, wait);
        put_back(allocator, block);
    }
    return status;
}

void dpi_deferred_drop_uses(dp_device *device, dpi_use *uses)
{
    for (dpi_use *next; uses; uses = next) {
        next = uses->next;
        if (uses->stream)
            dpi_stream_drop(uses->stream);
        dpi_marker_destroy(device, &uses->marker);
        free(uses);
    }
}
