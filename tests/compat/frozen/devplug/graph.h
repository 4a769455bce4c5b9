/* Graphs: a stream's work, captured once, fused where the device runs the result, and replayed.
 * They work on every device. The first half is for frameworks, the second for vendors whose driver
 * has graphs of its own. docs/graphs.md has the rules. */
#ifndef DEVPLUG_GRAPH_H
#define DEVPLUG_GRAPH_H

#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DP_GRAPH_EXTENSION "dp.graph.1"

struct dp_stream;
typedef struct dp_graph dp_graph;

/* From now on operators, copies, launches and callbacks on `stream` are checked and recorded, and
 * do not run. What cannot be recorded fails with DP_ERROR_UNSUPPORTED, and the capture goes on.
 *
 * Memory that is freed on the stream meanwhile belongs to the graph. All other memory
 * that the work names, the host's too, is used at each replay and must last until then. */
DP_API dp_status dp_graph_begin(struct dp_stream *stream);

enum {
    DP_GRAPH_NO_FUSION = 1 << 0, /* a replay gives the bits of plain execution */
    DP_GRAPH_BY_CORE = 1 << 1    /* the driver's graphs are not used */
};

/* Ends the capture, whatever it returns. With `out_graph` NULL the work is discarded. A graph keeps
 * its device and its modules alive, and may outlive the stream. */
DP_API dp_status dp_graph_end(struct dp_stream *stream, uint32_t flags, dp_graph **out_graph);

/* Queues the graph's work on any stream of its device, after the graph's earlier replays. */
DP_API dp_status dp_graph_replay(struct dp_stream *stream, dp_graph *graph);

/* Waits for the stream of the latest replay; its errors stay on it. Refused with
 * DP_ERROR_UNSUPPORTED while the host program captures a graph of its own on that stream. */
DP_API dp_status dp_graph_destroy(dp_graph *graph);

typedef struct dp_graph_info {
    uint32_t size;
    uint32_t by_driver; /* 1 if the driver replays it, 0 if the core does */
    uint64_t captured_nodes;
    uint64_t nodes;      /* after fusion */
    uint64_t host_nodes; /* those that take the `host` route */
    uint64_t fusions_made;
    uint64_t fusions_declined;
    uint64_t memory_bytes; /* that the graph owns */
} dp_graph_info;

DP_API dp_status dp_graph_get_info(dp_graph *graph, dp_graph_info *info);

enum { DP_GRAPH_TEXT = 0, DP_GRAPH_GRAPHVIZ = 1 };

/* The nodes with their routes, and each fusion that was made or declined and why. The text is for
 * people, may change between releases, and is owned by the graph. */
DP_API dp_status dp_graph_describe(dp_graph *graph, int32_t format, const char **out_text);

/* For vendors */

/* What get_extension gives for DP_GRAPH_EXTENSION. All are required, and so are streams. The core
 * does the capturing, fusing and placing of memory; the driver only makes replays cheap. Whenever
 * recording fails with DP_ERROR_UNSUPPORTED, the core replays that graph itself. */
typedef struct dp_graph_calls {
    uint32_t size;
    /* `stream` is new and serves nothing else. Until `end`, which the same thread calls, its
     * kernels, copies, launches and callbacks are recorded and not run. Meanwhile any thread may
     * allocate, and use other streams. */
    dp_status (*begin)(void *context, void *stream);
    /* Always follows a `begin` that succeeded. With `out_graph` NULL the work is discarded. The
     * stream is destroyed next; the plans and the memory that the work uses outlast the graph. */
    dp_status (*end)(void *context, void *stream, void **out_graph);
    dp_status (*launch)(void *context, void *stream, void *graph);
    /* No launch of it is pending. */
    void (*destroy)(void *context, void *graph);
} dp_graph_calls;

#ifdef __cplusplus
}
#endif

#endif
