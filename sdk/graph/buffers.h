/* The memory that a capture allocates, uses and frees. */
#ifndef DP_GRAPH_BUFFERS_H
#define DP_GRAPH_BUFFERS_H

#include "graph.h"

typedef struct dpi_buffers {
    dp_graph *graph; /* it owns them */
    /* By address, without overlaps. One that is freed stays until its memory is given out again. */
    DPI_VECTOR(dpi_buffer *) sorted;
    size_t opaque_end; /* the count of nodes just after the latest launch or callback */
} dpi_buffers;

/* As the functions of dpi_recorder. */
dp_status dpi_buffers_alloc(dpi_buffers *self, dp_stream *stream, uint64_t bytes,
                            void **out_memory);
dp_status dpi_buffers_free(dpi_buffers *self, void *memory, bool *out_kept);

/* Finds the buffers of the node that is to come next, and checks its use of them. */
dp_status dpi_buffers_use(dpi_buffers *self, dpi_graph_node *node);

/* Ends the capture. Moves the freed memory that no node uses to `unused`, if there is room. */
void dpi_buffers_close(dpi_buffers *self, dpi_holdings *unused);

#endif
