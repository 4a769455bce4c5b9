/* A stream's cache of checked and routed calls. It is the stream's own, so a warm call takes no
 * other lock, and no two threads share a kernel's plan. The least recently used plan goes first. */
#ifndef DP_CORE_PLAN_H
#define DP_CORE_PLAN_H

#include "route.h"
#include "table.h"

typedef struct dpi_plan {
    dpi_node node; /* its key is the hash of `words` */
    struct dpi_plan *newer, *older;
    dpi_choice choice;
    char *why;        /* for DPI_HOST */
    dpi_span *spans;  /* by argument */
    uint32_t running; /* calls in progress, which keep it from eviction */
    uint32_t word_count;
    uint64_t words[];
} dpi_plan;

/* All zero bytes are an empty cache. */
typedef struct dpi_plan_cache {
    dpi_table table;
    dpi_plan *newest, *oldest;
    bool keeps_all; /* a graph's, which a stream borrows */
} dpi_plan_cache;

/* The stream is locked. The plan lasts until the next one is made, or while it is `running`. */
dp_status dpi_plan_get(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent,
                       dpi_plan **out_plan);

void dpi_plan_cache_release(dp_device *device, dpi_plan_cache *cache);

#endif
