/* Stream capture and graphs. A graph is the list of what was queued, and is launched by queueing
 * that again. */
#include <stdlib.h>

#include "front.h"

struct ihipGraph {
    int device;
    size_t count;
    front_step *steps; /* each owns its `args` */
};

static void append(hipGraph_t graph, front_step step)
{
    front_step *steps = stand_in_allocate((graph->count + 1) * sizeof *steps);
    if (graph->count > 0)
        memcpy(steps, graph->steps, graph->count * sizeof *steps);
    if (step.args)
        step.args = memcpy(stand_in_allocate(step.bytes + 1), step.args, step.bytes);
    free(graph->steps);
    graph->steps = steps;
    steps[graph->count++] = step;
}

hipError_t front_queue(hipStream_t stream, front_step step)
{
    hipGraph_t graph = stream ? *front_capture(stream) : NULL;
    if (!graph)
        return step.run(&step, stream);
    append(graph, step);
    return hipSuccess;
}

static hipGraph_t create(const char *kind)
{
    hipGraph_t graph = stand_in_create(kind, sizeof *graph);
    *graph = (struct ihipGraph){.device = front_device()};
    return graph;
}

static hipError_t destroy(const char *kind, void *handle)
{
    hipGraph_t graph = stand_in_check(kind, handle);
    for (size_t i = 0; i < graph->count; i++)
        free(graph->steps[i].args);
    free(graph->steps);
    stand_in_destroy(kind, graph);
    return hipSuccess;
}

static hipError_t begin_capture(hipStream_t stream)
{
    if (front_rocm < 6)
        stand_in_forbid("ROCm 5 marks its graphs as beta");
    if (!stream || *front_capture(stream))
        return hipErrorIllegalState;
    *front_capture(stream) = create("graph");
    return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode)
{
    FRONT_CALL(mode > hipStreamCaptureModeRelaxed ? hipErrorInvalidValue : begin_capture(stream));
}

static hipError_t end_capture(hipStream_t stream, hipGraph_t *out_graph)
{
    if (!stream || !*front_capture(stream))
        return hipErrorIllegalState;
    *out_graph = *front_capture(stream);
    *front_capture(stream) = NULL;
    return hipSuccess;
}

/* The capture is over even if this fails. */
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *pGraph)
{
    const hipError_t early = front_enter(__func__, true);
    const hipError_t ended = end_capture(stream, pGraph);
    if (early != hipSuccess && ended == hipSuccess)
        destroy("graph", *pGraph);
    return front_leave(early != hipSuccess ? early : ended);
}

static hipError_t instantiate(hipGraphExec_t *out_graph, hipGraph_t graph)
{
    hipGraph_t copy = create("executable graph");
    for (size_t i = 0; i < graph->count; i++)
        append(copy, graph->steps[i]);
    *out_graph = (hipGraphExec_t)copy;
    return hipSuccess;
}

hipError_t hipGraphInstantiate(hipGraphExec_t *pGraphExec, hipGraph_t graph,
                               /* NOLINTNEXTLINE(readability-non-const-parameter): as declared */
                               hipGraphNode_t *pErrorNode, char *pLogBuffer, size_t bufferSize)
{
    (void)pErrorNode, (void)pLogBuffer, (void)bufferSize;
    FRONT_CALL(instantiate(pGraphExec, stand_in_check("graph", graph)));
}

static hipError_t launch(hipGraph_t graph, hipStream_t stream)
{
    hipError_t error = graph->device == front_device() ? hipSuccess : hipErrorInvalidValue;
    for (size_t i = 0; error == hipSuccess && i < graph->count; i++)
        error = graph->steps[i].run(&graph->steps[i], stream);
    return error;
}

hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream)
{
    FRONT_CALL(launch(stand_in_check("executable graph", graphExec), stream));
}

hipError_t hipGraphDestroy(hipGraph_t graph)
{
    FRONT_RELEASE(destroy("graph", graph));
}

hipError_t hipGraphExecDestroy(hipGraphExec_t graphExec)
{
    FRONT_RELEASE(destroy("executable graph", graphExec));
}
