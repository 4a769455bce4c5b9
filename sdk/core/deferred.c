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

/* The stream is locked, and is unlocked here. An event recorded during a capture could never be
 * polled, so such a use keeps its stream and is marked later. If recording fails, waiting for the
 * stream keeps the block safe all the same. */
static dp_status mark_and_unlock(dpi_use *use, bool *out_pending)
{
    dp_stream *stream = use->stream;
    uint64_t capture = 0;
    dp_status status = stream->destroyed ? DP_OK : dpi_stream_capture(stream, &capture);
    if (!stream->destroyed && status == DP_OK && !capture)
        status = dpi_marker_record(stream, &use->marker);
    *out_pending = !stream->destroyed && status == DP_OK;
    if (status != DP_OK)
        dpi_stream_drain(stream);
    dpi_stream_unlock(stream);
    if (!*out_pending || !capture) {
        dpi_stream_drop(stream);
        use->stream = NULL;
    }
    return status == DP_ERROR_DEVICE_LOST ? DP_OK : status;
}

static void put_back(dpi_allocator *allocator, dpi_block *block)
{
    dpi_allocator_lock(allocator);
    if (block->uses || block->held_until > allocator->stats.allocations) {
        block->next = allocator->deferred;
        allocator->deferred = block;
    } else {
        allocator->reclaimed++;
        dpi_pool_give(block);
    }
    dpi_allocator_unlock(allocator);
}

dp_status dpi_deferred_hold(dp_device *device, dpi_block *block)
{
    dp_status status = DP_OK;
    for (dpi_use **link = &block->uses; *link;) {
        bool pending = false;
        dpi_stream_lock((*link)->stream);
        const dp_status marked = mark_and_unlock(*link, &pending);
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
        dpi_use *use = block->uses;
        bool pending = true;
        bool done = true;
        dp_status status = DP_OK;
        /* The caller may hold a stream's lock, so it cannot wait for another's. */
        if (use->stream && pthread_mutex_trylock(&use->stream->lock) == 0)
            status = mark_and_unlock(use, &pending);
        if (use->stream)
            return status;
        if (pending)
            status = wait ? dpi_marker_wait(device, &use->marker)
                          : dpi_marker_query(device, &use->marker, &done);
        if (pending && (status != DP_OK || !done))
            return status;
        retire(&device->allocator, &block->uses);
        if (status != DP_OK)
            return status;
    }
    return DP_OK;
}

dp_status dpi_deferred_collect(dp_device *device, bool wait)
{
    dpi_allocator *allocator = &device->allocator;
    dpi_allocator_lock(allocator);
    dpi_block *block = allocator->deferred;
    allocator->deferred = NULL;
    allocator->reclaimers += block != NULL;
    dpi_allocator_unlock(allocator);
    if (!block)
        return DP_OK;

    dp_status status = DP_OK;
    for (dpi_block *next; block; block = next) {
        next = block->next;
        if (wait)
            block->held_until = 0;
        if (status == DP_OK)
            status = retire_finished(device, block, wait);
        put_back(allocator, block);
    }
    allocator->reclaimers--;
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
