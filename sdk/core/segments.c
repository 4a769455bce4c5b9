/* The allocator's dealings with the driver: taking segments, and giving them back. */
#include "stream.h"
#include "util.h"

#include <inttypes.h>
#include <stdlib.h>

#define MIB(count) ((uint64_t)(count) << 20)

static const uint64_t SMALL_SEGMENT_BYTES = MIB(2);

/* Requests that keep growing leave segments that fit nothing. A host that overcommits never says
 * "out of memory", so a pool is trimmed when the device holds this much beyond twice its peak use.
 */
static const uint64_t HOARD_BYTES = MIB(256);

static dp_status driver_free(dp_device *device, void *segment)
{
    const dp_status status =
        dpi_plugin_result(device, device->calls.free(device->context, segment), "freeing memory");
    return status == DP_ERROR_DEVICE_LOST ? DP_OK : status;
}

static void forget_bytes(dpi_allocator *allocator, uint64_t bytes)
{
    dpi_allocator_lock(allocator);
    allocator->stats.held_bytes -= bytes;
    dpi_allocator_unlock(allocator);
}

dp_status dpi_segments_free(dp_device *device, dpi_block *segments)
{
    dp_status status = DP_OK;
    for (dpi_block *block = segments, *next; block; block = next) {
        next = block->next;
        DPI_TELL(device->layers, DPI_MEMORY_RETURNED, device, .memory = block->segment,
                 .bytes = block->segment_bytes);
        device->allocator.returns++;
        const dp_status freed = driver_free(device, block->segment);
        if (freed != DP_OK)
            status = freed;
        forget_bytes(&device->allocator, block->segment_bytes);
        device->allocator.reclaimed++;
        free(block);
    }
    return status;
}

/* Two threads that each hold their own stream's lock and run out of memory would wait for each
 * other for ever, so a stream in that state is passed over. */
static bool lock_unless_reclaiming(dp_stream *stream)
{
    while (pthread_mutex_trylock(&stream->lock) != 0) {
        if (stream->reclaiming > 0)
            return false;
        dpi_nap();
    }
    return true;
}

/* A stream that is being captured cannot be waited for. */
static dp_status make_idle(dp_stream *stream, bool *out_idle)
{
    *out_idle = false;
    if (!lock_unless_reclaiming(stream))
        return DP_OK;
    uint64_t capture = 0;
    dp_status status = stream->destroyed ? DP_OK : dpi_stream_capture(stream, &capture);
    if (status == DP_OK && !capture && !stream->destroyed)
        status = dpi_stream_drain(stream);
    dpi_stream_unlock(stream);
    *out_idle = status == DP_OK && !capture;
    return status;
}

static dp_status trim_pool(dp_device *device, dpi_pool *pool)
{
    dpi_allocator *allocator = &device->allocator;
    dpi_allocator_lock(allocator);
    dpi_block *segments = pool->capture ? NULL : dpi_pool_take_segments(pool);
    dp_stream *owner = segments && device->plugin->has_streams ? pool->stream : NULL;
    if (owner)
        owner->references++;
    allocator->reclaimers++;
    dpi_allocator_unlock(allocator);

    bool idle = true;
    dp_status status = DP_OK;
    if (owner) {
        status = make_idle(owner, &idle);
        dpi_stream_drop(owner);
    }
    if (idle)
        status = dpi_segments_free(device, segments);
    dpi_allocator_lock(allocator);
    for (dpi_block *block = segments, *next; !idle && block; block = next) {
        next = block->next;
        dpi_pool_give(block);
    }
    allocator->reclaimers--;
    dpi_allocator_unlock(allocator);
    return status;
}

dp_status dp_memory_trim(dp_device *device)
{
    dp_status status = device ? dpi_device_check(device) : dpi_null_argument();
    if (status == DP_OK)
        status = dpi_deferred_collect(device, true);
    if (status != DP_OK)
        return status;
    dpi_allocator_lock(&device->allocator);
    dpi_pool *pool = device->allocator.pools;
    dpi_allocator_unlock(&device->allocator);
    for (; pool && status == DP_OK; pool = pool->next)
        status = trim_pool(device, pool);
    return status;
}

/* Counts the bytes as held before the driver is asked, so that threads cannot pass the limit
 * together. */
static dp_status driver_alloc(dp_device *device, uint64_t bytes, void **out_segment)
{
    dpi_allocator *allocator = &device->allocator;
    dp_memory_stats *stats = &allocator->stats;
    dpi_allocator_lock(allocator);
    const uint64_t limit = stats->limit_bytes;
    const bool allowed = !limit || stats->held_bytes + bytes <= limit;
    stats->held_bytes += allowed ? bytes : 0;
    dpi_allocator_unlock(allocator);
    if (!allowed)
        return dpi_error(DP_ERROR_OUT_OF_MEMORY, "the limit is %" PRIu64 " bytes", limit);

    *out_segment = NULL;
    dp_status status = device->calls.alloc(device->context, bytes, out_segment);
    if (status == DP_OK && !*out_segment)
        status = dp_fail(DP_ERROR_OUT_OF_MEMORY, "the plugin's alloc gave NULL");
    if (status == DP_OK)
        return DP_OK;
    forget_bytes(allocator, bytes);
    if (status != DP_ERROR_OUT_OF_MEMORY)
        return dpi_plugin_result(device, status, "allocating memory");
    dpi_error_claim(status);
    return status;
}

/* A segment of `bytes` that starts aligned. Drivers nearly always align by themselves, so room to
 * do it here is asked for only after one has not. */
static dp_status take_segment(dp_device *device, uint64_t bytes, dpi_block *block)
{
    dpi_allocator *allocator = &device->allocator;
    const uint64_t alignment = device->properties.alignment;
    for (;;) {
        const uint64_t slack = allocator->driver_misaligns ? alignment : 0;
        if (bytes + slack > device->properties.max_allocation)
            return dpi_error(DP_ERROR_OUT_OF_MEMORY, "aligned, it exceeds the largest allocation");
        block->segment_bytes = bytes + slack;
        dp_status status = driver_alloc(device, block->segment_bytes, &block->segment);
        if (status != DP_OK)
            return status;
        const uint64_t skipped = -(uintptr_t)block->segment & (alignment - 1);
        if (skipped <= slack) {
            block->address = (char *)block->segment + skipped;
            block->bytes = bytes;
            return DP_OK;
        }
        allocator->driver_misaligns = true;
        forget_bytes(allocator, block->segment_bytes);
        status = driver_free(device, block->segment);
        if (status != DP_OK)
            return status;
    }
}

static dp_status add_segment(dp_device *device, dpi_pool *pool, uint64_t bytes,
                             uint64_t segment_bytes, dpi_block **out_block)
{
    dpi_block *block = calloc(1, sizeof *block);
    const dp_status status =
        block ? take_segment(device, segment_bytes, block) : dpi_no_host_memory();
    if (status != DP_OK) {
        free(block);
        return status;
    }
    dp_memory_stats *stats = &device->allocator.stats;
    block->pool = pool;
    block->small = bytes <= DPI_SMALL_BYTES;
    dpi_allocator_lock(&device->allocator);
    stats->driver_allocations++;
    stats->peak_held_bytes = dpi_max(stats->peak_held_bytes, stats->held_bytes);
    dpi_pool_split(block, bytes);
    dpi_allocator_unlock(&device->allocator);
    *out_block = block;
    return DP_OK;
}

static uint64_t segment_size(const dp_device *device, uint64_t bytes)
{
    const uint64_t wanted = dpi_round_up(bytes <= DPI_SMALL_BYTES ? SMALL_SEGMENT_BYTES : bytes,
                                         device->properties.granularity);
    return dpi_min(wanted, device->properties.max_allocation) & ~(device->allocator.unit - 1);
}

static dp_status explain_shortage(dp_device *device, uint64_t bytes)
{
    dpi_text cause;
    dpi_error_save(&cause);
    dp_memory_stats stats = {.size = sizeof stats};
    const dp_status status = dp_memory_get_stats(device, &stats);
    if (status != DP_OK)
        return status;
    dpi_text text;
    dpi_text_clear(&text);
    dpi_text_add(&text, "asked for %" PRIu64 " bytes, with %" PRIu64 " held (%" PRIu64 " in use)",
                 bytes, stats.held_bytes, stats.used_bytes);
    if (stats.available_bytes != UINT64_MAX)
        dpi_text_add(&text, " and %" PRIu64 " free on the device", stats.available_bytes);
    return dpi_error(DP_ERROR_OUT_OF_MEMORY, "%s: out of memory: %s: %s", device->id, text.data,
                     cause.data);
}

static dp_status reclaim_once(dp_device *device, dpi_pool *pool, uint64_t bytes,
                              dpi_block **out_block)
{
    dp_status status = pool->capture ? DP_OK : dp_memory_trim(device);
    if (status != DP_OK)
        return status;
    dpi_allocator_lock(&device->allocator);
    *out_block = dpi_pool_take(pool, bytes, true);
    dpi_allocator_unlock(&device->allocator);
    if (*out_block)
        return DP_OK;
    status = add_segment(device, pool, bytes, segment_size(device, bytes), out_block);
    if (status == DP_ERROR_OUT_OF_MEMORY && segment_size(device, bytes) > bytes)
        status = add_segment(device, pool, bytes, bytes, out_block);
    return status;
}

static dp_status reclaim_and_retry(dp_stream *stream, dpi_pool *pool, uint64_t bytes,
                                   dpi_block **out_block)
{
    enum { ATTEMPTS = 32 };
    dpi_allocator *allocator = &stream->device->allocator;
    dp_status status = DP_ERROR_OUT_OF_MEMORY;
    bool progress = true;
    stream->reclaiming++;
    for (int attempt = 0; attempt < ATTEMPTS && progress && status == DP_ERROR_OUT_OF_MEMORY;
         attempt++) {
        const uint64_t reclaimed = allocator->reclaimed;
        status = reclaim_once(stream->device, pool, bytes, out_block);
        while (status == DP_ERROR_OUT_OF_MEMORY && allocator->reclaimers > 0)
            dpi_nap();
        progress = allocator->reclaimed != reclaimed;
    }
    stream->reclaiming--;
    return status == DP_ERROR_OUT_OF_MEMORY ? explain_shortage(stream->device, bytes) : status;
}

dp_status dpi_segments_grow(dp_stream *stream, dpi_pool *pool, uint64_t bytes,
                            dpi_block **out_block)
{
    dp_device *device = stream->device;
    const dp_memory_stats *stats = &device->allocator.stats;
    dpi_allocator_lock(&device->allocator);
    const bool hoarding = stats->held_bytes > 2 * stats->peak_used_bytes + HOARD_BYTES;
    dpi_allocator_unlock(&device->allocator);

    dp_status status = hoarding ? trim_pool(device, pool) : DP_OK;
    if (status == DP_OK)
        status = add_segment(device, pool, bytes, segment_size(device, bytes), out_block);
    if (status == DP_ERROR_OUT_OF_MEMORY)
        status = reclaim_and_retry(stream, pool, bytes, out_block);
    return status;
}
