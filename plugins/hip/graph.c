#include "graph.h"

#include "device.h"
#include "stream.h"

/* In the relaxed mode, no call of any thread spoils the capture unless it names this stream. */
static dp_status begin(void *context, void *stream)
{
    hip_scope scope;
    const hipError_t error = HIP_WITHIN(
        context, scope,
        hip.hipStreamBeginCapture(gpu_stream_handle(stream), hipStreamCaptureModeRelaxed));
    return hip_check(error, "starting a capture");
}

static hipError_t instantiate(hipStream_t stream, hipGraphExec_t *out_graph)
{
    hipGraph_t captured = NULL;
    hipError_t error = hip.hipStreamEndCapture(stream, &captured);
    if (error != hipSuccess)
        return error;
    if (out_graph)
        error = hip.hipGraphInstantiate(out_graph, captured, NULL, NULL, 0);
    hip_warn(hip.hipGraphDestroy(captured), "destroying a captured graph");
    return error;
}

static dp_status end(void *context, void *stream, void **out_graph)
{
    hip_scope scope;
    hipGraphExec_t graph = NULL;
    const hipError_t error = HIP_WITHIN(
        context, scope, instantiate(gpu_stream_handle(stream), out_graph ? &graph : NULL));
    if (out_graph)
        *out_graph = graph;
    return hip_check(error, "making a graph");
}

static dp_status launch(void *context, void *stream, void *graph)
{
    hip_scope scope;
    return hip_check(
        HIP_WITHIN(context, scope, hip.hipGraphLaunch(graph, gpu_stream_handle(stream))),
        "launching a graph");
}

static void destroy(void *context, void *graph)
{
    hip_scope scope;
    hip_warn(HIP_WITHIN(context, scope, hip.hipGraphExecDestroy(graph)), "destroying a graph");
}

const dp_graph_calls hip_graph_calls = {sizeof hip_graph_calls, begin, end, launch, destroy};
