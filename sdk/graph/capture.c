/* Recording a stream's work. */
#include "buffers.h"

typedef struct capture {
    dpi_recorder recorder;
    dp_stream *stream;
    dp_graph *graph;
    dpi_buffers buffers;
} capture;

/* Takes over the node, which is NULL if making it failed. */
static dp_status append(dpi_recorder *recorder, dpi_graph_node *node)
{
    capture *self = (capture *)recorder;
    dp_graph *graph = self->graph;
    dp_status status = node ? DPI_RESERVE(graph->nodes) : dpi_no_host_memory();
    if (status == DP_OK)
        status = dpi_buffers_use(&self->buffers, node);
    if (status != DP_OK) {
        dpi_node_destroy(node); /* the program still holds a launch's module */
        return status;
    }
    node->number = graph->captured_count++;
    graph->nodes.items[graph->nodes.count++] = node;
    return DP_OK;
}

static dp_status record_call(dpi_recorder *recorder, const dpi_arguments *arguments)
{
    return append(recorder, dpi_node_of_call(arguments));
}

static dp_status record_copy(dpi_recorder *recorder, void *target, const void *source,
                             uint64_t bytes, uint32_t direction)
{
    const dp_device *device = ((capture *)recorder)->graph->device;
    const dp_status status =
        bytes >> 60 ? dpi_invalid("its size overflows")
                    : append(recorder, dpi_node_of_copy(device, target, source, bytes, direction));
    if (status != DP_OK)
        dpi_error_prefix("%s: %s", device->id, dpi_copy_name(direction));
    return status;
}

static dp_status record_launch(dpi_recorder *recorder, dp_function *function,
                               const dp_launch *launch, const void *parameters)
{
    return append(recorder, dpi_node_of_launch(function, launch, parameters));
}

static dp_status record_callback(dpi_recorder *recorder, void (*function)(void *), void *user)
{
    return append(recorder, dpi_node_of_callback(function, user));
}

static dp_status record_alloc(dpi_recorder *recorder, uint64_t bytes, void **out_memory)
{
    capture *self = (capture *)recorder;
    return dpi_buffers_alloc(&self->buffers, self->stream, bytes, out_memory);
}

static dp_status record_free(dpi_recorder *recorder, void *memory, bool *out_kept)
{
    return dpi_buffers_free(&((capture *)recorder)->buffers, memory, out_kept);
}

static dp_graph *detach(capture *self, dpi_holdings *unused)
{
    dp_graph *graph = self->graph;
    dpi_buffers_close(&self->buffers, unused);
    self->stream->recorder = NULL;
    free(self);
    return graph;
}

/* Frees what the capture leaves, and `graph` unless that is NULL. Keeps the thread's message, which
 * may tell why the graph is given up. */
static void clean_up(dp_stream *stream, dpi_holdings *unused, dp_graph *graph)
{
    dpi_text message;
    dpi_error_save(&message);
    if (dpi_holdings_release(unused, stream->device, stream) != DP_OK)
        dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    if (graph && dpi_graph_free(graph, stream) != DP_OK)
        dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    dpi_error_restore(&message);
}

static void discard(dpi_recorder *recorder)
{
    dp_stream *stream = ((capture *)recorder)->stream;
    dpi_holdings unused = {0};
    dp_graph *graph = detach((capture *)recorder, &unused);
    clean_up(stream, &unused, graph);
}

static dp_status attach(dp_stream *stream)
{
    capture *self = calloc(1, sizeof *self);
    const dp_status status = self ? dpi_graph_create(stream, &self->graph) : dpi_no_host_memory();
    if (status != DP_OK) {
        free(self);
        return status;
    }
    self->recorder = (dpi_recorder){record_call,  record_copy, record_launch, record_callback,
                                    record_alloc, record_free, discard};
    self->stream = stream;
    self->buffers.graph = self->graph;
    stream->recorder = &self->recorder;
    return DP_OK;
}

dp_status dp_graph_begin(dp_stream *stream)
{
    dp_status status = stream ? dpi_device_check(stream->device) : dpi_null_argument();
    if (status != DP_OK)
        return status;
    uint64_t hosts = 0;
    dpi_stream_lock(stream);
    status = dpi_stream_capture(stream, &hosts);
    if (status == DP_OK && (hosts || stream->recorder))
        status = dpi_error(DP_ERROR_UNSUPPORTED, "%s: the stream is being captured already%s",
                           stream->device->id, hosts ? ", by the host program" : "");
    if (status == DP_OK)
        status = attach(stream);
    dpi_stream_unlock(stream);
    return status;
}

dp_status dp_graph_end(dp_stream *stream, uint32_t flags, dp_graph **out_graph)
{
    if (out_graph)
        *out_graph = NULL;
    if (!stream)
        return dpi_null_argument();
    if (dpi_device_is_inherited(stream->device))
        return dpi_device_check(stream->device);
    dpi_holdings unused = {0};
    dpi_stream_lock(stream);
    dp_graph *graph = stream->recorder ? detach((capture *)stream->recorder, &unused) : NULL;
    const dp_status status =
        !graph      ? dpi_invalid("%s: the stream is not being captured; call dp_graph_begin first",
                                  stream->device->id)
        : out_graph ? dpi_graph_finish(graph, stream, flags)
                    : DP_OK;
    dpi_stream_unlock(stream);
    const bool made = status == DP_OK && out_graph;
    if (made)
        *out_graph = graph;
    clean_up(stream, &unused, made ? NULL : graph);
    return status;
}
