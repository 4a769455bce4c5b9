/* Arrays that grow. All zero bytes are an empty one. */
#ifndef DP_GRAPH_VECTOR_H
#define DP_GRAPH_VECTOR_H

#include "core/error.h"

#include <stdlib.h>

#define DPI_VECTOR(type)                                                                           \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* Makes room for one more item. */
#define DPI_RESERVE(vector)                                                                        \
    dpi_reserve(&(vector).items, (vector).count, &(vector).capacity,                               \
                sizeof(__typeof__(*(vector).items)))

static inline dp_status dpi_reserve(void *items, size_t count, size_t *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return DP_OK;
    void *memory = NULL;
    memcpy(&memory, items, sizeof memory);
    memory = reallocarray(memory, 2 * count + 8, item_bytes);
    if (!memory)
        return dpi_no_host_memory();
    memcpy(items, &memory, sizeof memory);
    *capacity = 2 * count + 8;
    return DP_OK;
}

#endif
