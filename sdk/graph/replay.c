/* dp_graph_replay. */
#include "graph.h"

dp_status dpi_graph_run(dp_graph *graph, dp_stream *stream)
{
    dp_status status = DP_OK;
    dpi_graph_swap_plans(graph, stream);
    for (size_t i = 0; status == DP_OK && i < graph->nodes.count; i++) {
        status = dpi_node_run(graph->nodes.items[i], stream);
        if (status != DP_OK)
            dpi_error_prefix("node %zu of a graph", graph->nodes.items[i]->number);
    }
    dpi_graph_swap_plans(graph, stream);
    return status;
}

/* A replay that is refused queues nothing. */
static dp_status check_host_routes(dp_graph *graph, dp_stream *stream)
{
    if (graph->route_counts[DP_ROUTE_HOST] == 0)
        return DP_OK;
    dpi_graph_node **first = graph->nodes.items;
    while ((*first)->route != DP_ROUTE_HOST)
        first++;
    dpi_plan *plan = NULL;
    dpi_graph_swap_plans(graph, stream);
    const dp_status status = dpi_plan_get(stream, &(*first)->as.arguments, NULL, &plan);
    dpi_graph_swap_plans(graph, stream);
    return status == DP_OK ? dpi_host_route_check(stream, &(*first)->as.arguments, plan->why)
                           : status;
}

static dp_status launch(dp_graph *graph, dp_stream *stream, const dpi_tape *tape)
{
    dp_device *device = graph->device;
    dpi_faults_note_replay(&stream->faults);
    const dp_status status = dpi_plugin_result(
        device, device->graphs.launch(device->context, stream->handle, tape->handle),
        "replaying a graph");
    for (dp_route route = 0; status == DP_OK && route < DP_ROUTE_HOST; route++)
        atomic_fetch_add_explicit(&device->route_counts[route], graph->route_counts[route],
                                  memory_order_relaxed);
    return status;
}

/* A driver launches no graph into the host program's capture, but takes its nodes one by one. */
static dp_status queue(dp_graph *graph, dp_stream *stream)
{
    uint64_t hosts = 0;
    const dpi_tape *tape = NULL;
    dp_status status = check_host_routes(graph, stream);
    if (status == DP_OK)
        status = dpi_stream_capture(stream, &hosts);
    if (status == DP_OK && !hosts)
        status = dpi_graph_tape(graph, stream, &tape);
    if (status != DP_OK)
        return status;
    return tape ? launch(graph, stream, tape) : dpi_graph_run(graph, stream);
}

dp_status dp_graph_replay(dp_stream *stream, dp_graph *graph)
{
    if (!stream || !graph)
        return dpi_null_argument();
    if (stream->device != graph->device)
        return dpi_invalid("a graph of %s cannot be replayed on a stream of %s", graph->device->id,
                           stream->device->id);
    dp_status status = dpi_device_check(graph->device);
    if (status == DP_OK)
        status = dpi_stream_check_plain(stream, "replay a graph");
    if (status != DP_OK)
        return status;
    pthread_mutex_lock(&graph->lock);
    /* Replays share the graph's memory, so each follows the one before. */
    status = dpi_stream_hand_over(&graph->latest, stream, "a graph");
    dpi_stream_lock(stream);
    if (status == DP_OK) /* another thread may have begun a capture meanwhile */
        status = dpi_stream_check_plain(stream, "replay a graph");
    if (status == DP_OK)
        status = queue(graph, stream);
    dpi_stream_unlock(stream);
    pthread_mutex_unlock(&graph->lock);
    return status;
}
