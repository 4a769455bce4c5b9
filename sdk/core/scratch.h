/* Device memory that lasts for one operator call, from our allocator or the host program's. The
 * caller holds the stream's lock. */
#ifndef DP_CORE_SCRATCH_H
#define DP_CORE_SCRATCH_H

#include "error.h"

typedef struct dpi_scratch_stack {
    struct dpi_scratch {
        void *memory;
        dp_allocator source; /* `free` is NULL for our own */
    } * items;
    uint32_t count;
    uint32_t capacity;
    const dp_allocator *own_source; /* if set, it goes before the device's */
} dpi_scratch_stack;

dp_status dpi_scratch_take(dp_stream *stream, uint64_t bytes, void **out_memory);

/* Frees what was taken since the stack had `count` items. */
void dpi_scratch_unwind(dp_stream *stream, uint32_t count);

void dpi_scratch_stack_release(dpi_scratch_stack *stack);

#endif
