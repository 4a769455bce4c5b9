#include "holdings.h"

#include "core/allocator.h"

dp_status dpi_holdings_add(dpi_holdings *holdings, dpi_holding holding)
{
    const dp_status status = DPI_RESERVE(*holdings);
    if (status == DP_OK)
        holdings->items[holdings->count++] = holding;
    return status;
}

dp_status dpi_holdings_alloc(dpi_holdings *holdings, dp_stream *stream, uint64_t bytes,
                             void **out_memory)
{
    dp_status status = DPI_RESERVE(*holdings);
    if (status == DP_OK)
        status = dp_memory_alloc(stream, bytes, out_memory);
    if (status == DP_OK)
        holdings->items[holdings->count++] = (dpi_holding){*out_memory, bytes, false};
    return status;
}

dpi_holding *dpi_holdings_find(const dpi_holdings *holdings, const void *memory)
{
    for (size_t i = 0; i < holdings->count; i++)
        if (holdings->items[i].memory == memory)
            return &holdings->items[i];
    return NULL;
}

dpi_holding *dpi_holdings_find_spare(const dpi_holdings *holdings, uint64_t bytes)
{
    dpi_holding *best = NULL;
    for (size_t i = 0; i < holdings->count; i++) {
        dpi_holding *holding = &holdings->items[i];
        if (holding->spare && holding->bytes >= bytes && (!best || holding->bytes < best->bytes))
            best = holding;
    }
    return best;
}

dp_status dpi_holdings_release(dpi_holdings *holdings, dp_device *device, dp_stream *stream)
{
    dp_status status = DP_OK;
    for (size_t i = 0; i < holdings->count; i++) {
        void *memory = holdings->items[i].memory;
        const dp_status freed =
            stream ? dp_memory_free(stream, memory) : dpi_memory_free_idle(device, memory);
        status = freed == DP_OK ? status : freed;
    }
    free(holdings->items);
    return status;
}
