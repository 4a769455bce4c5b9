#include "graph.h"

#include "device.h"
#include "stream.h"

/* In the relaxed mode, no call of any thread spoils the capture unless it names this stream. */
static dp_status begin(void *context, void *stream)
{
    cuda_scope scope;
    const CUresult result = CUDA_WITHIN(
        context, scope,
        cuda.cuStreamBeginCapture(gpu_stream_handle(stream), CU_STREAM_CAPTURE_MODE_RELAXED));
    return cuda_check(result, "starting a capture");
}

static CUresult instantiate(CUstream stream, CUgraphExec *out_graph)
{
    CUgraph captured = NULL;
    CUresult result = cuda.cuStreamEndCapture(stream, &captured);
    if (result != CUDA_SUCCESS)
        return result;
    if (out_graph)
        result = cuda.cuGraphInstantiateWithFlags(out_graph, captured, 0);
    cuda_warn(cuda.cuGraphDestroy(captured), "destroying a captured graph");
    return result;
}

static dp_status end(void *context, void *stream, void **out_graph)
{
    cuda_scope scope;
    CUgraphExec graph = NULL;
    const CUresult result = CUDA_WITHIN(
        context, scope, instantiate(gpu_stream_handle(stream), out_graph ? &graph : NULL));
    if (out_graph)
        *out_graph = graph;
    return cuda_check(result, "making a graph");
}

static dp_status launch(void *context, void *stream, void *graph)
{
    cuda_scope scope;
    return cuda_check(
        CUDA_WITHIN(context, scope, cuda.cuGraphLaunch(graph, gpu_stream_handle(stream))),
        "launching a graph");
}

static void destroy(void *context, void *graph)
{
    cuda_scope scope;
    cuda_warn(CUDA_WITHIN(context, scope, cuda.cuGraphExecDestroy(graph)), "destroying a graph");
}

const dp_graph_calls cuda_graph_calls = {sizeof cuda_graph_calls, begin, end, launch, destroy};
