/* The blocks of device memory that a graph owns. */
#ifndef DP_GRAPH_HOLDINGS_H
#define DP_GRAPH_HOLDINGS_H

#include "vector.h"

typedef struct dpi_holding {
    void *memory;
    uint64_t bytes;
    bool spare; /* nothing uses it from the latest node on */
} dpi_holding;

typedef DPI_VECTOR(dpi_holding) dpi_holdings;

dp_status dpi_holdings_add(dpi_holdings *holdings, dpi_holding holding);
/* Adds new memory of `stream`, which is not spare. */
dp_status dpi_holdings_alloc(dpi_holdings *holdings, dp_stream *stream, uint64_t bytes,
                             void **out_memory);

/* Both give NULL where there is none. The second gives the smallest that is large enough. */
dpi_holding *dpi_holdings_find(const dpi_holdings *holdings, const void *memory);
dpi_holding *dpi_holdings_find_spare(const dpi_holdings *holdings, uint64_t bytes);

/* No work uses the memory any more. Frees it on `stream`, which may be NULL. */
dp_status dpi_holdings_release(dpi_holdings *holdings, dp_device *device, dp_stream *stream);

#endif
