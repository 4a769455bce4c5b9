/* The caching, stream-ordered allocator of one device.
 *
 * allocator.c hands blocks out and takes them back, segments.c deals with the driver, and
 * deferred.c holds back the blocks that other streams still use. The lock is never held while the
 * driver allocates or a stream is waited for. */
#ifndef DP_CORE_ALLOCATOR_H
#define DP_CORE_ALLOCATOR_H

#include "pool.h"

#include <pthread.h>

typedef struct dpi_allocator {
    pthread_mutex_t lock;
    uint64_t unit; /* a power of two that divides every block's size */
    dpi_table held;
    dpi_pool *pools;     /* only ever grows, at its head */
    dpi_block *deferred; /* freed, and waiting for the markers of their uses */
    dpi_use *spare_uses; /* each with a marker */
    dp_memory_stats stats;
    dp_allocator host_allocator;
    uint32_t quarantine; /* for how many allocations a freed block is held back; a layer sets it */
    _Atomic bool driver_misaligns;
    /* A thread that waits for cached blocks takes them off the lists. Another that runs out of
     * memory meanwhile waits for it, and tries again if anything came back. */
    _Atomic int reclaimers;
    _Atomic uint64_t reclaimed;
    _Atomic uint64_t returns; /* of segments to the driver */
} dpi_allocator;

void dpi_allocator_init(dp_device *device);
/* Every stream is gone. */
void dpi_allocator_release(dp_device *device);

/* Gives a new stream its pool, and takes the pools of an idle one back. */
dp_status dpi_allocator_attach(dp_stream *stream);
void dpi_allocator_detach(dp_stream *stream);

/* dp_memory_alloc, of which no recorder hears. *out_memory starts as NULL. */
dp_status dpi_memory_alloc(dp_stream *stream, uint64_t bytes, void **out_memory);
/* Frees a block that only its own stream and its recorded users may still use. It needs no new
 * resource, so it works on a lost device and without host memory. */
dp_status dpi_memory_free_idle(dp_device *device, void *memory);
/* The size of a block that a caller holds, with its rounding, or 0. */
uint64_t dpi_memory_size(dp_device *device, const void *memory);

static inline void dpi_allocator_lock(dpi_allocator *allocator)
{
    pthread_mutex_lock(&allocator->lock);
}

static inline void dpi_allocator_unlock(dpi_allocator *allocator)
{
    pthread_mutex_unlock(&allocator->lock);
}

/* segments.c; called without the lock */

/* A block of `bytes` when the pool has none: from the driver, after freeing the cache if need be.
 */
dp_status dpi_segments_grow(dp_stream *stream, dpi_pool *pool, uint64_t bytes,
                            dpi_block **out_block);
/* Gives a list of idle, whole segments back to the driver. */
dp_status dpi_segments_free(dp_device *device, dpi_block *segments);

/* deferred.c */

/* With the lock. Notes that `stream` uses the block. */
dp_status dpi_deferred_add_use(dpi_block *block, dp_stream *stream);
/* Without the lock. Marks each stream that uses a freed block, and holds the block back. */
dp_status dpi_deferred_hold(dp_device *device, dpi_block *block);
/* Without the lock. Returns to their pools the blocks whose uses are over, or waits for all. */
dp_status dpi_deferred_collect(dp_device *device, bool wait);
/* Every stream is gone. */
void dpi_deferred_drop_uses(dp_device *device, dpi_use *uses);

#endif
