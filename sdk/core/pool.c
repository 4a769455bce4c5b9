#include "pool.h"

#include <stdlib.h>

/* How many blocks of a request's own bin are looked at: some there are too small. */
enum { SHORT_SEARCH = 8 };

static const uint64_t SPLITTABLE_BYTES = UINT64_C(32) << 20;

/* Blocks have at least 8 bytes. */
static unsigned bin_of(uint64_t bytes)
{
    const unsigned doubling = 63 - (unsigned)__builtin_clzll(bytes);
    return doubling * 8 + (unsigned)(bytes >> (doubling - 3) & 7);
}

static void bin_insert(dpi_block *block)
{
    dpi_bins *bins = &block->pool->bins[block->small];
    const unsigned bin = bin_of(block->bytes);
    block->free = true;
    block->previous = NULL;
    block->next = bins->heads[bin];
    if (block->next)
        block->next->previous = block;
    bins->heads[bin] = block;
    bins->filled[bin / 64] |= UINT64_C(1) << bin % 64;
}

static void bin_remove(dpi_block *block)
{
    dpi_bins *bins = &block->pool->bins[block->small];
    const unsigned bin = bin_of(block->bytes);
    block->free = false;
    if (block->next)
        block->next->previous = block->previous;
    if (block->previous)
        block->previous->next = block->next;
    else
        bins->heads[bin] = block->next;
    if (!bins->heads[bin])
        bins->filled[bin / 64] &= ~(UINT64_C(1) << bin % 64);
}

static dpi_block *first_from(const dpi_bins *bins, unsigned bin)
{
    for (; bin < DPI_BIN_COUNT; bin = (bin / 64 + 1) * 64) {
        const uint64_t filled = bins->filled[bin / 64] >> bin % 64;
        if (filled)
            return bins->heads[bin + (unsigned)__builtin_ctzll(filled)];
    }
    return NULL;
}

static dpi_block *find(const dpi_bins *bins, uint64_t bytes, bool desperate)
{
    const unsigned bin = bin_of(bytes);
    dpi_block *block = bins->heads[bin];
    for (int tried = 0; block && (desperate || tried < SHORT_SEARCH); tried++, block = block->next)
        if (block->bytes >= bytes)
            return block;
    block = first_from(bins, bin + 1);
    if (block && !desperate && block->bytes > SPLITTABLE_BYTES && block->bytes / 4 > bytes)
        return NULL;
    return block;
}

dpi_block *dpi_pool_take(dpi_pool *pool, uint64_t bytes, bool desperate)
{
    const bool small = bytes <= DPI_SMALL_BYTES;
    dpi_block *block = find(&pool->bins[small], bytes, desperate);
    if (!block && desperate)
        block = find(&pool->bins[!small], bytes, true);
    if (block) {
        bin_remove(block);
        dpi_pool_split(block, bytes);
    }
    return block;
}

void dpi_pool_split(dpi_block *block, uint64_t bytes)
{
    dpi_pool *pool = block->pool;
    if (block->bytes - bytes <= (block->small ? 0 : DPI_SMALL_BYTES))
        return;
    dpi_block *rest = pool->spare;
    if (rest)
        pool->spare = rest->next;
    else
        rest = malloc(sizeof *rest);
    if (!rest)
        return;
    *rest = *block;
    rest->address += bytes;
    rest->bytes -= bytes;
    rest->before = block;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    bin_insert(rest);
}

static void absorb_successor(dpi_block *block)
{
    dpi_block *gone = block->after;
    block->bytes += gone->bytes;
    block->after = gone->after;
    if (block->after)
        block->after->before = block;
    gone->next = block->pool->spare;
    block->pool->spare = gone;
}

void dpi_pool_give(dpi_block *block)
{
    if (block->after && block->after->free) {
        bin_remove(block->after);
        absorb_successor(block);
    }
    if (block->before && block->before->free) {
        block = block->before;
        bin_remove(block);
        absorb_successor(block);
    }
    bin_insert(block);
}

dpi_block *dpi_pool_take_segments(dpi_pool *pool)
{
    dpi_block *segments = NULL;
    for (unsigned i = 0; i < 2 * DPI_BIN_COUNT; i++) {
        for (dpi_block *block = pool->bins[i % 2].heads[i / 2], *next; block; block = next) {
            next = block->next;
            if (block->before || block->after)
                continue;
            bin_remove(block);
            block->next = segments;
            segments = block;
        }
    }
    return segments;
}

void dpi_pool_destroy(dpi_pool *pool)
{
    for (dpi_block *block = pool->spare, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(pool);
}
