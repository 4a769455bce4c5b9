/* A graph. capture.c records its nodes, and buffers.c their memory; finish.c has them fused
 * (fuse.c), their temporaries placed (place.c) and the result recorded by the driver (driver.c);
 * replay.c queues it. */
#ifndef DP_GRAPH_GRAPH_H
#define DP_GRAPH_GRAPH_H

#include "holdings.h"
#include "node.h"

/* A fusion that was made or declined. */
typedef struct dpi_verdict {
    bool made;
    size_t node; /* the number of its last node */
    char *text;
} dpi_verdict;

/* The driver's graph for one stream, whose status word its kernels have the address of. */
typedef struct dpi_tape {
    const volatile uint64_t *word;
    void *handle;
} dpi_tape;

struct dp_graph {
    dp_device *device;
    DPI_VECTOR(dpi_graph_node *) nodes; /* fusion leaves NULL in some for a while */
    DPI_VECTOR(dpi_buffer *) buffers;
    DPI_VECTOR(dpi_verdict) verdicts;
    size_t captured_count;
    uint64_t route_counts[DP_ROUTE_HOST + 1];
    uint64_t most_scratch; /* that one kernel's plan asks for */

    pthread_mutex_t lock; /* guards the rest */
    /* The graph's own, because a stream forgets plans, and a driver's graph may use their memory.
     */
    dpi_plan_cache plans;
    dpi_holdings holdings;
    dpi_holdings presets; /* the memory of those buffers, once they are freed */
    char *why_core;       /* NULL if the driver replays it */
    DPI_VECTOR(dpi_tape) tapes;
    dp_stream *latest; /* a reference: the stream of the latest replay, or of the capture */
    char *descriptions[2];
};

/* The locked stream uses the graph's plans from one call of this to the next. */
static inline void dpi_graph_swap_plans(dp_graph *graph, dp_stream *stream)
{
    const dpi_plan_cache other = stream->plans;
    stream->plans = graph->plans;
    graph->plans = other;
}

/* finish.c. `stream` is locked, and no longer captured. */
dp_status dpi_graph_create(dp_stream *stream, dp_graph **out_graph);
dp_status dpi_graph_finish(dp_graph *graph, dp_stream *stream, uint32_t flags);
/* No replay is pending. `stream` is as for dpi_holdings_release. */
dp_status dpi_graph_free(dp_graph *graph, dp_stream *stream);

/* place.c */

/* Gives each temporary that moves a made-up address that nothing else has. */
void dpi_graph_separate(dp_graph *graph);
/* Gives them memory, which those share whose lives do not overlap. */
dp_status dpi_graph_place(dp_graph *graph, dp_stream *stream);

/* fuse.c. The stream has the graph's plans. */
dp_status dpi_graph_fuse(dp_graph *graph, dp_stream *stream);

/* driver.c. The driver's graph for the locked stream, recorded if need be. *out_tape is NULL if the
 * core replays the graph, and why_core then says why. */
dp_status dpi_graph_tape(dp_graph *graph, dp_stream *stream, const dpi_tape **out_tape);

/* replay.c. Queues node after node on the locked stream. */
dp_status dpi_graph_run(dp_graph *graph, dp_stream *stream);

#endif
