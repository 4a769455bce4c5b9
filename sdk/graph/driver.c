/* Has the driver record a graph, by running its nodes once on a stream that serves nothing else. */
#include "graph.h"

/* Scratch memory is used again at each replay, so it is the graph's. */
typedef struct lender {
    dp_graph *graph;
    dp_stream *owner;
    dp_status failure;
    dpi_text message;
} lender;

static void *lend(void *user, dp_stream *stream, uint64_t bytes)
{
    (void)stream;
    lender *self = user;
    dpi_holding *spare = dpi_holdings_find_spare(&self->graph->holdings, bytes);
    if (spare) {
        spare->spare = false;
        return spare->memory;
    }
    void *memory = NULL;
    self->failure = dpi_holdings_alloc(&self->graph->holdings, self->owner, bytes, &memory);
    dpi_error_save(&self->message);
    return memory;
}

static void take_back(void *user, dp_stream *stream, void *memory)
{
    (void)stream;
    dpi_holding *holding = dpi_holdings_find(&((lender *)user)->graph->holdings, memory);
    if (holding)
        holding->spare = true;
}

/* The kernels report to the status word of `owner`. The largest scratch memory is taken first, so
 * that the other kernels share it. */
static dp_status run_nodes(dp_graph *graph, dp_stream *owner, dp_stream *taped)
{
    lender memory = {.graph = graph, .owner = owner};
    const dp_allocator source = {sizeof source, &memory, lend, take_back};
    const dpi_faults faults = taped->faults;
    taped->faults.word = owner->faults.word;
    taped->faults.last_call = DPI_REPLAYED_CALL;
    taped->scratch.own_source = &source;
    void *largest = NULL;
    dp_status status = dpi_scratch_take(taped, graph->most_scratch, &largest);
    dpi_scratch_unwind(taped, 0);
    if (status == DP_OK)
        status = dpi_graph_run(graph, taped);
    taped->scratch.own_source = NULL;
    taped->faults = faults;
    return memory.failure == DP_OK ? status : dpi_error(memory.failure, "%s", memory.message.data);
}

static dp_status record_on(dp_graph *graph, dp_stream *owner, dp_stream *taped, void **out_handle)
{
    dp_device *device = graph->device;
    dp_status status = dpi_plugin_result(
        device, device->graphs.begin(device->context, taped->handle), "starting to record a graph");
    if (status != DP_OK)
        return status;
    taped->taped = true;
    status = run_nodes(graph, owner, taped);
    dpi_text message;
    dpi_error_save(&message);
    const dp_status ended = dpi_plugin_result(
        device,
        device->graphs.end(device->context, taped->handle, status == DP_OK ? out_handle : NULL),
        "recording a graph");
    taped->taped = false;
    return status == DP_OK ? ended : dpi_error(status, "%s", message.data);
}

static dp_status record(dp_graph *graph, dp_stream *owner)
{
    dp_stream *taped = NULL;
    dp_status status = DPI_RESERVE(graph->tapes);
    if (status == DP_OK)
        status = dpi_stream_create_private(graph->device, &taped);
    if (status != DP_OK)
        return status;
    dpi_tape tape = {.word = owner->faults.word};
    dpi_stream_lock(taped);
    status = record_on(graph, owner, taped, &tape.handle);
    dpi_stream_unlock(taped);
    if (status == DP_OK)
        graph->tapes.items[graph->tapes.count++] = tape;
    dpi_text message;
    dpi_error_save(&message);
    const dp_status destroyed = dp_stream_destroy(taped);
    return status == DP_OK ? destroyed : dpi_error(status, "%s", message.data);
}

dp_status dpi_graph_tape(dp_graph *graph, dp_stream *stream, const dpi_tape **out_tape)
{
    *out_tape = NULL;
    if (graph->why_core)
        return DP_OK;
    size_t found = 0;
    while (found < graph->tapes.count && graph->tapes.items[found].word != stream->faults.word)
        found++;
    const dp_status status = found < graph->tapes.count ? DP_OK : record(graph, stream);
    if (status == DP_OK)
        *out_tape = &graph->tapes.items[found];
    if (status != DP_ERROR_UNSUPPORTED)
        return status;
    graph->why_core = strdup(dp_last_error());
    dpi_log(DP_LOG_INFO, "the core replays a graph: %s", dp_last_error());
    return graph->why_core ? DP_OK : dpi_no_host_memory();
}
