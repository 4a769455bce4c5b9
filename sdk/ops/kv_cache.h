/* The paged cache of keys and values: [pages, Hkv, page size, D]. */
#ifndef DP_OPS_KV_CACHE_H
#define DP_OPS_KV_CACHE_H

#include "define.h"

#define KV_CACHE_DOC "[pages, Hkv, page size, D]"

/* Checks that `tokens` is [T, heads, D], and that both caches have its dtype and its D. */
bool dp_expect_caches(const char *name, const dp_tensor *tokens, const dp_tensor *k_cache,
                      const dp_tensor *v_cache);

/* Which of the cache's rows of D elements holds a head at a place in a page. */
static inline int64_t dp_cache_row(const dp_tensor *cache, int64_t page, int64_t head,
                                   int64_t place)
{
    return (page * cache->shape[1] + head) * cache->shape[2] + place;
}

#endif
