#include "allocator.h"

#include "stream.h"
#include "util.h"

#include <inttypes.h>
#include <stdlib.h>

/* Plans tell alignments apart up to this, so blocks that are multiples of it share their plans. */
static const uint64_t LEAST_UNIT = 256;
static const uint64_t MAX_REQUEST = UINT64_C(1) << 62;

void dpi_allocator_init(dp_device *device)
{
    pthread_mutex_init(&device->allocator.lock, NULL);
    device->allocator.unit = dpi_max(device->properties.alignment, LEAST_UNIT);
}

static void abandon(dp_device *device, dpi_block *block)
{
    dpi_deferred_drop_uses(device, block->uses);
    block->uses = NULL;
    dpi_pool_give(block);
}

void dpi_allocator_release(dp_device *device)
{
    dpi_allocator *allocator = &device->allocator;
    if (allocator->held.count > 0)
        dpi_log(DP_LOG_INFO, "%s: closing with %" PRIu64 " bytes in %zu blocks not freed",
                device->id, allocator->stats.used_bytes, allocator->held.count);
    for (dpi_node *node = dpi_table_drain(&allocator->held), *next; node; node = next) {
        next = node->next;
        abandon(device, (dpi_block *)node);
    }
    for (dpi_block *block = allocator->deferred, *next; block; block = next) {
        next = block->next;
        abandon(device, block);
    }
    dpi_deferred_drop_uses(device, allocator->spare_uses);
    for (dpi_pool *pool = allocator->pools, *next; pool; pool = next) {
        next = pool->next;
        if (dpi_segments_free(device, dpi_pool_take_segments(pool)) != DP_OK)
            dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
        dpi_pool_destroy(pool);
    }
    pthread_mutex_destroy(&allocator->lock);
}

/* The stream's pool for that capture: the one it has, else one without a stream, else a new one. */
static dp_status claim_pool(dp_stream *stream, uint64_t capture, dpi_pool **out_pool)
{
    dpi_allocator *allocator = &stream->device->allocator;
    dpi_pool *chosen = NULL;
    dpi_allocator_lock(allocator);
    for (dpi_pool *pool = allocator->pools; pool; pool = pool->next) {
        const bool own = pool->stream == stream && pool->capture == capture;
        if (own || (!chosen && !pool->stream && !capture))
            chosen = pool;
    }
    if (!chosen && (chosen = calloc(1, sizeof *chosen))) {
        chosen->next = allocator->pools;
        allocator->pools = chosen;
    }
    if (chosen && chosen->stream != stream) {
        chosen->stream = stream;
        chosen->capture = capture;
    }
    dpi_allocator_unlock(allocator);
    *out_pool = chosen;
    return chosen ? DP_OK : dpi_no_host_memory();
}

dp_status dpi_allocator_attach(dp_stream *stream)
{
    return claim_pool(stream, 0, &stream->pool);
}

void dpi_allocator_detach(dp_stream *stream)
{
    dpi_allocator *allocator = &stream->device->allocator;
    dpi_allocator_lock(allocator);
    for (dpi_pool *pool = allocator->pools; pool; pool = pool->next) {
        if (pool->stream == stream) {
            pool->stream = NULL;
            pool->capture = 0;
        }
    }
    dpi_allocator_unlock(allocator);
}

/* A graph that the host captures uses its memory again at each replay, so that comes from a pool
 * which no other work draws on. */
static dp_status current_pool(dp_stream *stream, dpi_pool **out_pool)
{
    *out_pool = stream->pool;
    if (!atomic_load_explicit(&stream->shared_with_host, memory_order_relaxed))
        return DP_OK;
    uint64_t capture = 0;
    dpi_stream_lock(stream);
    const dp_status status = dpi_stream_capture(stream, &capture);
    dpi_stream_unlock(stream);
    return status == DP_OK && capture ? claim_pool(stream, capture, out_pool) : status;
}

static void *hand_out(dpi_allocator *allocator, dpi_block *block)
{
    dp_memory_stats *stats = &allocator->stats;
    block->node.key = (uintptr_t)block->address;
    dpi_table_insert(&allocator->held, &block->node);
    stats->allocations++;
    stats->used_bytes += block->bytes;
    stats->peak_used_bytes = dpi_max(stats->peak_used_bytes, stats->used_bytes);
    return block->address;
}

/* The pool has no block as it stands. */
static dp_status allocate_slowly(dp_stream *stream, dpi_pool *pool, uint64_t bytes,
                                 void **out_memory)
{
    dpi_allocator *allocator = &stream->device->allocator;
    dp_status status = pool->capture ? DP_OK : dpi_deferred_collect(stream->device, false);
    if (status != DP_OK)
        return status;
    dpi_allocator_lock(allocator);
    dpi_block *block = dpi_pool_take(pool, bytes, false);
    if (!block) {
        dpi_allocator_unlock(allocator);
        status = dpi_segments_grow(stream, pool, bytes, &block);
        dpi_allocator_lock(allocator);
    }
    if (status == DP_OK)
        *out_memory = hand_out(allocator, block);
    dpi_allocator_unlock(allocator);
    return status;
}

/* With the lock. Notes the use by `stream`, which may be NULL. */
static dp_status use_block(dp_device *device, dp_stream *stream, void *memory,
                           dpi_block **out_block)
{
    dpi_block *block = (dpi_block *)dpi_table_find(&device->allocator.held, (uintptr_t)memory);
    if (!block)
        return dpi_invalid("%s: %p is not from dp_memory_alloc on this device, or is freed already",
                           device->id, memory);
    *out_block = block;
    if (!stream || block->pool->stream == stream || !device->plugin->has_streams ||
        device->health != DPI_DEVICE_WORKING)
        return DP_OK;
    return dpi_deferred_add_use(block, stream);
}

/* *out_unnoted: the block is still held, because the use by `stream` could not be noted. */
static dp_status take_back(dp_device *device, dp_stream *stream, void *memory, bool *out_unnoted)
{
    dpi_allocator *allocator = &device->allocator;
    dpi_block *block = NULL;
    dpi_allocator_lock(allocator);
    const dp_status status = use_block(device, stream, memory, &block);
    /* Nothing is collected during a capture, so a graph's blocks would pile up in quarantine. */
    const bool deferred =
        status == DP_OK && (block->uses || (allocator->quarantine && !block->pool->capture));
    if (status == DP_OK) {
        block->held_until = allocator->stats.allocations + allocator->quarantine;
        dpi_table_remove(&allocator->held, &block->node);
        allocator->stats.used_bytes -= block->bytes;
        if (!deferred)
            dpi_pool_give(block);
    }
    dpi_allocator_unlock(allocator);
    *out_unnoted = status != DP_OK && block;
    return deferred ? dpi_deferred_hold(device, block) : status;
}

static dp_status announce(dp_stream *stream, uint64_t bytes, void **memory)
{
    const dp_status status = DPI_TELL(stream->layers, DPI_MEMORY_ALLOCATED, stream->device, stream,
                                      .memory = *memory, .bytes = bytes);
    if (status == DP_OK)
        return DP_OK;
    take_back(stream->device, NULL, *memory, &(bool){false}); /* cannot fail: nobody has used it */
    *memory = NULL;
    return status;
}

dp_status dpi_memory_alloc(dp_stream *stream, uint64_t bytes, void **out_memory)
{
    dp_device *device = stream->device;
    dpi_allocator *allocator = &device->allocator;
    dp_status status = dpi_device_check(device);
    if (status != DP_OK || bytes == 0)
        return status;
    const uint64_t largest = dpi_min(device->properties.max_allocation, MAX_REQUEST);
    const uint64_t mask = allocator->unit - 1;
    const uint64_t padded = (bytes + device->properties.tail_padding + mask) & ~mask;
    if (bytes > largest || padded > largest)
        return dpi_error(DP_ERROR_OUT_OF_MEMORY,
                         "%s: out of memory: asked for %" PRIu64 " bytes, and the largest "
                         "allocation is %" PRIu64 " with its padding",
                         device->id, bytes, largest);
    dpi_pool *pool = NULL;
    status = current_pool(stream, &pool);
    if (status != DP_OK)
        return status;

    dpi_allocator_lock(allocator);
    dpi_block *block = dpi_pool_take(pool, padded, false);
    if (block)
        *out_memory = hand_out(allocator, block);
    dpi_allocator_unlock(allocator);
    if (!block)
        status = allocate_slowly(stream, pool, padded, out_memory);
    return status == DP_OK ? announce(stream, bytes, out_memory) : status;
}

dp_status dp_memory_alloc(dp_stream *stream, uint64_t bytes, void **out_memory)
{
    if (!stream || !out_memory)
        return dpi_null_argument();
    *out_memory = NULL;
    if (!stream->recorder || bytes == 0 || stream->device->health != DPI_DEVICE_WORKING)
        return dpi_memory_alloc(stream, bytes, out_memory);
    dpi_stream_lock(stream);
    const dp_status status = stream->recorder
                                 ? stream->recorder->alloc(stream->recorder, bytes, out_memory)
                                 : dpi_memory_alloc(stream, bytes, out_memory);
    dpi_stream_unlock(stream);
    return status;
}

uint64_t dpi_memory_size(dp_device *device, const void *memory)
{
    dpi_allocator_lock(&device->allocator);
    const dpi_block *block =
        (dpi_block *)dpi_table_find(&device->allocator.held, (uintptr_t)memory);
    const uint64_t bytes = block ? block->bytes : 0;
    dpi_allocator_unlock(&device->allocator);
    return bytes;
}

/* A caller can do nothing about a failed free, so a use that cannot be noted is waited for. */
static dp_status free_after_waiting(dp_stream *stream, void *memory, dp_status cause)
{
    if (cause != DP_ERROR_DEVICE_LOST)
        dpi_log(DP_LOG_WARN, "a free has to wait for its stream: %s", dp_last_error());
    const dp_status status = dpi_stream_outlast(stream, "memory");
    return status == DP_OK ? take_back(stream->device, NULL, memory, &(bool){false}) : status;
}

static dp_status free_block(dp_device *device, dp_stream *stream, void *memory)
{
    bool unnoted = false;
    dp_status status = DPI_TELL(stream ? stream->layers : device->layers, DPI_MEMORY_FREEING,
                                device, stream, .memory = memory);
    if (status == DP_OK)
        status = take_back(device, stream, memory, &unnoted);
    return stream && unnoted ? free_after_waiting(stream, memory, status) : status;
}

dp_status dpi_memory_free_idle(dp_device *device, void *memory)
{
    return free_block(device, NULL, memory);
}

dp_status dp_memory_free(dp_stream *stream, void *memory)
{
    if (!memory)
        return DP_OK;
    if (!stream)
        return dpi_null_argument();
    if (dpi_device_is_inherited(stream->device))
        return DP_OK;
    if (!stream->recorder)
        return free_block(stream->device, stream, memory);
    bool kept = false;
    dpi_stream_lock(stream);
    const dp_status status =
        stream->recorder ? stream->recorder->free(stream->recorder, memory, &kept) : DP_OK;
    dpi_stream_unlock(stream);
    return status != DP_OK || kept ? status : free_block(stream->device, stream, memory);
}

dp_status dp_memory_record_use(dp_stream *stream, void *memory)
{
    if (!stream)
        return dpi_null_argument();
    dp_status status = dpi_device_check(stream->device);
    if (status == DP_OK && memory)
        status =
            DPI_TELL(stream->layers, DPI_MEMORY_SHARED, stream->device, stream, .memory = memory);
    if (status != DP_OK || !memory)
        return status;
    dpi_block *block = NULL;
    dpi_allocator_lock(&stream->device->allocator);
    status = use_block(stream->device, stream, memory, &block);
    dpi_allocator_unlock(&stream->device->allocator);
    return status;
}

dp_status dp_memory_get_stats(dp_device *device, dp_memory_stats *stats)
{
    if (!device || !stats)
        return dpi_null_argument();
    uint64_t available = 0;
    dp_status status = dpi_device_check(device);
    if (status == DP_OK)
        status =
            dpi_plugin_result(device, device->calls.memory_available(device->context, &available),
                              "asking for free memory");
    if (status != DP_OK)
        return status;
    dpi_allocator_lock(&device->allocator);
    dp_memory_stats whole = device->allocator.stats;
    dpi_allocator_unlock(&device->allocator);
    whole.size = sizeof whole;
    whole.available_bytes = available;
    return dpi_give_sized(stats, &whole, "a dp_memory_stats");
}

dp_status dp_memory_set_limit(dp_device *device, uint64_t bytes)
{
    const dp_status status = device ? dpi_device_check(device) : dpi_null_argument();
    if (status != DP_OK)
        return status;
    dpi_allocator_lock(&device->allocator);
    device->allocator.stats.limit_bytes = bytes;
    dpi_allocator_unlock(&device->allocator);
    return DP_OK;
}
