/* The free blocks of one stream. Segments from the driver are split into blocks, which merge again
 * when they are freed. Free blocks sit in bins by size, eight to a doubling, so taking and giving
 * back need constant time. The allocator's lock guards everything here. */
#ifndef DP_CORE_POOL_H
#define DP_CORE_POOL_H

#include "marker.h"
#include "table.h"

/* Requests up to this size share segments of their own, so that none pins a large segment. */
#define DPI_SMALL_BYTES (UINT64_C(512) << 10)

enum { DPI_BIN_COUNT = 512 };

/* A stream other than the pool's that uses a block. */
typedef struct dpi_use {
    struct dpi_use *next;
    dp_stream *stream; /* a reference; NULL once `marker` is recorded on it */
    dpi_marker marker;
} dpi_use;

typedef struct dpi_block {
    dpi_node node; /* in the allocator's table while a caller holds it */
    char *address;
    uint64_t bytes;
    struct dpi_pool *pool;
    struct dpi_block *before, *after;  /* its neighbours in the segment */
    struct dpi_block *previous, *next; /* in a bin; `next` also makes the other lists */
    dpi_use *uses;
    uint64_t held_until;    /* in quarantine, until the count of allocations reaches this */
    void *segment;          /* as the plugin gave it */
    uint64_t segment_bytes; /* as the plugin was asked */
    bool small;
    bool free;
} dpi_block;

typedef struct dpi_bins {
    uint64_t filled[DPI_BIN_COUNT / 64];
    dpi_block *heads[DPI_BIN_COUNT];
} dpi_bins;

typedef struct dpi_pool {
    struct dpi_pool *next;
    dp_stream *stream; /* NULL if it was destroyed; the next new stream inherits the pool */
    uint64_t capture;  /* not 0: the memory of one captured graph, kept while the stream lives */
    dpi_block *spare;  /* unused structs, so that splitting calls no malloc */
    dpi_bins bins[2];  /* by dpi_block.small */
} dpi_pool;

/* A free block of at least `bytes`, split to fit, or NULL. Unless `desperate`, one that is far too
 * large is left whole. */
dpi_block *dpi_pool_take(dpi_pool *pool, uint64_t bytes, bool desperate);

/* Gives all but the first `bytes` of a block that is not free to its pool, if that is worthwhile.
 */
void dpi_pool_split(dpi_block *block, uint64_t bytes);

void dpi_pool_give(dpi_block *block);

/* Removes the segments that are wholly free, and gives them as a list. */
dpi_block *dpi_pool_take_segments(dpi_pool *pool);

/* The pool holds no block. */
void dpi_pool_destroy(dpi_pool *pool);

#endif
