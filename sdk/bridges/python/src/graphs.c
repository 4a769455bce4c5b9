/* Graphs. */
#include "core.h"

#include <devplug/graph.h>

static dp_status release_graph(void *graph, void *Py_UNUSED(context))
{
    return dp_graph_destroy(graph);
}

static const handle_kind graph_kind = {"devplug graph", release_graph};

static int as_graph(PyObject *object, void *out_graph)
{
    return handle_read(object, &graph_kind, out_graph);
}

static PyObject *graph_begin(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_stream *stream = NULL;
    if (!as_stream(handle, (void *)&stream))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_graph_begin(stream));
    return none_unless_failed(status);
}

static PyObject *graph_discard(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_stream *stream = NULL;
    if (!as_stream(handle, (void *)&stream))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_graph_end(stream, 0, NULL));
    return none_unless_failed(status);
}

static PyObject *graph_end(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *stream = NULL;
    int fuse = 0;
    int by_driver = 0;
    PyObject *kept = NULL;
    if (!PyArg_ParseTuple(args, "O&ppO", as_stream, &stream, &fuse, &by_driver, &kept))
        return NULL;
    const uint32_t flags = (fuse ? 0 : DP_GRAPH_NO_FUSION) | (by_driver ? 0 : DP_GRAPH_BY_CORE);
    dp_graph *graph = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_graph_end(stream, flags, &graph));
    return status == DP_OK ? handle_create(&graph_kind, graph, kept) : raise_status(status);
}

static PyObject *graph_replay(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *stream = NULL;
    dp_graph *graph = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", as_stream, &stream, as_graph, &graph))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_graph_replay(stream, graph));
    return none_unless_failed(status);
}

static PyObject *graph_info(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_graph *graph = NULL;
    if (!as_graph(handle, (void *)&graph))
        return NULL;
    dp_graph_info info = {.size = sizeof info};
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_graph_get_info(graph, &info));
    if (status != DP_OK)
        return raise_status(status);
    return Py_BuildValue("NKKKKKK", PyBool_FromLong(info.by_driver), info.captured_nodes,
                         info.nodes, info.host_nodes, info.fusions_made, info.fusions_declined,
                         info.memory_bytes);
}

static PyObject *graph_describe(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_graph *graph = NULL;
    int graphviz = 0;
    if (!PyArg_ParseTuple(args, "O&p", as_graph, &graph, &graphviz))
        return NULL;
    const int32_t format = graphviz ? DP_GRAPH_GRAPHVIZ : DP_GRAPH_TEXT;
    const char *text = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_graph_describe(graph, format, &text));
    return status == DP_OK ? text_object(text) : raise_status(status);
}

PyMethodDef graph_functions[] = {
    {"graph_begin", graph_begin, METH_O, NULL},
    {"graph_discard", graph_discard, METH_O, NULL},
    {"graph_end", graph_end, METH_VARARGS, NULL},
    {"graph_replay", graph_replay, METH_VARARGS, NULL},
    {"graph_info", graph_info, METH_O, NULL},
    {"graph_describe", graph_describe, METH_VARARGS, NULL},
    {0},
};
