/* A graph's life: from the captured nodes to one that is ready, and its end. */
#include "graph.h"

#include "core/util.h"

dp_status dpi_graph_create(dp_stream *stream, dp_graph **out_graph)
{
    dp_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return dpi_no_host_memory();
    graph->device = stream->device;
    graph->plans.keeps_all = true;
    graph->latest = stream;
    stream->references++;
    dpi_device_retain(graph->device);
    pthread_mutex_init(&graph->lock, NULL);
    *out_graph = graph;
    return DP_OK;
}

static dp_status plan_node(dp_graph *graph, dp_stream *stream, dpi_graph_node *node)
{
    dpi_plan *plan = NULL;
    const dp_status status = dpi_plan_get(stream, &node->as.arguments, NULL, &plan);
    if (status != DP_OK)
        return status;
    node->route = dpi_method_route(plan->choice.method);
    graph->route_counts[node->route]++;
    graph->most_scratch = dpi_max(graph->most_scratch, plan->choice.scratch_bytes);
    return dpi_call_prepare(stream, &node->as.arguments, NULL);
}

/* NULL if the driver may be asked. */
static const char *reason_for_core(const dp_graph *graph, uint32_t flags)
{
    const dp_device *device = graph->device;
    if (flags & DP_GRAPH_BY_CORE)
        return "the program asked for that";
    if (!device->graphs.begin)
        return "the plugin lacks the extension " DP_GRAPH_EXTENSION;
    if (graph->route_counts[DP_ROUTE_HOST] > 0)
        return "it holds a host route";
    if (device->layers)
        return "validation or tracing is on";
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->kind == DPI_CALLBACK && !device->calls.stream_callback)
            return "the plugin queues no callbacks";
    return graph->nodes.count > 0 ? NULL : "it is empty";
}

static dp_status make_ready(dp_graph *graph, dp_stream *stream, uint32_t flags)
{
    dpi_graph_separate(graph);
    dp_status status = flags & DP_GRAPH_NO_FUSION ? DP_OK : dpi_graph_fuse(graph, stream);
    if (status == DP_OK)
        status = dpi_graph_place(graph, stream);
    for (size_t i = 0; status == DP_OK && i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->kind == DPI_OPERATOR)
            status = plan_node(graph, stream, graph->nodes.items[i]);
    return status;
}

dp_status dpi_graph_finish(dp_graph *graph, dp_stream *stream, uint32_t flags)
{
    if (flags & ~(uint32_t)(DP_GRAPH_NO_FUSION | DP_GRAPH_BY_CORE))
        return dpi_invalid("%s: unknown graph flags 0x%x", graph->device->id, flags);
    dp_status status = dpi_device_check(graph->device);
    if (status != DP_OK)
        return status;
    dpi_graph_swap_plans(graph, stream);
    status = make_ready(graph, stream, flags);
    dpi_graph_swap_plans(graph, stream);
    if (status != DP_OK)
        return status;
    const char *reason = reason_for_core(graph, flags);
    if (reason && !(graph->why_core = strdup(reason)))
        return dpi_no_host_memory();
    const dpi_tape *tape = NULL;
    return dpi_graph_tape(graph, stream, &tape);
}

dp_status dpi_graph_free(dp_graph *graph, dp_stream *stream)
{
    dp_device *device = graph->device;
    for (size_t i = 0; i < graph->tapes.count; i++)
        device->graphs.destroy(device->context, graph->tapes.items[i].handle);
    dpi_plan_cache_release(device, &graph->plans);
    dp_status status = dpi_holdings_release(&graph->holdings, device, stream);
    const dp_status released = dpi_holdings_release(&graph->presets, device, stream);
    status = released == DP_OK ? status : released;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const dp_status destroyed = dpi_node_destroy(graph->nodes.items[i]);
        status = destroyed == DP_OK ? status : destroyed;
    }
    for (size_t i = 0; i < graph->buffers.count; i++)
        free(graph->buffers.items[i]);
    for (size_t i = 0; i < graph->verdicts.count; i++)
        free(graph->verdicts.items[i].text);
    for (size_t i = 0; i < DP_COUNT_OF(graph->descriptions); i++)
        free(graph->descriptions[i]);
    free(graph->tapes.items);
    free(graph->nodes.items);
    free(graph->buffers.items);
    free(graph->verdicts.items);
    free(graph->why_core);
    pthread_mutex_destroy(&graph->lock);
    dpi_stream_drop(graph->latest);
    free(graph);
    dp_device_close(device);
    return status;
}

dp_status dp_graph_destroy(dp_graph *graph)
{
    if (!graph || dpi_device_is_inherited(graph->device))
        return DP_OK;
    const dp_status status = dpi_stream_outlast(graph->latest, "a graph");
    return status == DP_OK ? dpi_graph_free(graph, NULL) : status;
}
