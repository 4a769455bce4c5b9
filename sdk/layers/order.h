/* Which work the program has ordered before which, by vector clocks. Only what it asked for counts,
 * so a missing wait shows even on a device that happens to run everything at once. The validation
 * layer's lock guards all of this. */
#ifndef DP_LAYERS_ORDER_H
#define DP_LAYERS_ORDER_H

#include "core/error.h"

/* A stream's work up to its step `step`. Streams are numbered from 1, in the order of creation. */
typedef struct dpi_moment {
    uint32_t stream;
    uint64_t step;
} dpi_moment;

/* The moments that a stream or an event comes after. All zero bytes are an empty one. */
typedef struct dpi_clock {
    dpi_moment *moments;
    uint32_t count;
} dpi_clock;

/* 0 without memory. */
uint32_t dpi_order_add_stream(void);

/* The stream is idle for good. */
void dpi_order_remove_stream(uint32_t stream);

/* The host program orders the stream by means that cannot be seen here, so from now on nothing
 * counts as unordered with it, or with the work that it waits for. */
void dpi_order_trust(uint32_t stream);

dpi_moment dpi_order_now(uint32_t stream);
dpi_moment dpi_order_advance(uint32_t stream);

dp_status dpi_order_record(uint32_t stream, dpi_clock *event);
dp_status dpi_order_await(uint32_t stream, const dpi_clock *event);
/* As if `stream` awaited an event recorded on `leader` now. */
dp_status dpi_order_follow(uint32_t stream, uint32_t leader);
void dpi_order_finish_event(const dpi_clock *event);
void dpi_order_finish_stream(uint32_t stream);

/* Whether the program has seen that work end. */
bool dpi_order_is_finished(dpi_moment moment);
/* Whether work queued on `stream` now runs after it. */
bool dpi_order_follows(uint32_t stream, dpi_moment moment);

#endif
