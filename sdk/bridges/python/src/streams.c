/* Streams and events. */
#include "core.h"

static dp_status release_stream(void *stream, void *Py_UNUSED(context))
{
    return dp_stream_destroy(stream);
}

static dp_status release_nothing(void *Py_UNUSED(object), void *Py_UNUSED(context))
{
    return DP_OK;
}

static dp_status release_event(void *event, void *Py_UNUSED(context))
{
    dp_event_destroy(event);
    return DP_OK;
}

static dp_status release_hold(void *event, void *context)
{
    (void)dp_event_synchronize(event); /* an error stays on the stream, which reports it */
    return release_event(event, context);
}

static const handle_kind stream_kind = {"devplug stream", release_stream};
static const handle_kind borrowed_stream_kind = {"devplug stream", release_nothing};
static const handle_kind event_kind = {"devplug event", release_event};
static const handle_kind hold_kind = {"devplug event", release_hold};

int as_stream(PyObject *object, void *out_stream)
{
    return handle_read(object, &stream_kind, out_stream);
}

static int as_event(PyObject *object, void *out_event)
{
    return handle_read(object, &event_kind, out_event);
}

static PyObject *stream_create(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    int priority = 0;
    if (!PyArg_ParseTuple(args, "O&i", as_device, &device, &priority))
        return NULL;
    dp_stream *stream = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_stream_create_with_priority(device, priority, &stream));
    return status == DP_OK ? handle_create(&stream_kind, stream, NULL) : raise_status(status);
}

static PyObject *stream_wrap(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    void *native = NULL;
    int lasting = 0;
    if (!PyArg_ParseTuple(args, "O&O&p", as_device, &device, as_address, &native, &lasting))
        return NULL;
    dp_stream *stream = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_stream_wrap(device, native, &stream));
    return status == DP_OK
               ? handle_create(lasting ? &borrowed_stream_kind : &stream_kind, stream, NULL)
               : raise_status(status);
}

static PyObject *stream_borrow(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    void *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", as_device, &device, as_address, &stream))
        return NULL;
    if (dp_stream_device(stream) != device)
        return PyErr_Format(PyExc_ValueError, "the framework's stream is not one of %s",
                            dp_device_id(device));
    return handle_create(&borrowed_stream_kind, stream, NULL);
}

static PyObject *stream_native(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_stream *stream = NULL;
    if (!as_stream(handle, (void *)&stream))
        return NULL;
    void *native = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_stream_native(stream, &native));
    return status == DP_OK ? PyLong_FromVoidPtr(native) : raise_status(status);
}

static PyObject *stream_synchronize(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_stream *stream = NULL;
    if (!as_stream(handle, (void *)&stream))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_stream_synchronize(stream));
    return none_unless_failed(status);
}

static PyObject *stream_wait(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *stream = NULL;
    dp_event *event = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", as_stream, &stream, as_event, &event))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_stream_wait(stream, event));
    return none_unless_failed(status);
}

static dp_status mark(dp_stream *stream, dp_event **out_event)
{
    dp_status status = dp_event_create(dp_stream_device(stream), 0, out_event);
    if (status == DP_OK)
        status = dp_event_record(*out_event, stream);
    if (status != DP_OK)
        dp_event_destroy(*out_event);
    return status;
}

static PyObject *stream_hold(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *stream = NULL;
    PyObject *kept = NULL;
    if (!PyArg_ParseTuple(args, "O&O", as_stream, &stream, &kept))
        return NULL;
    dp_event *event = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, mark(stream, &event));
    if (status == DP_OK)
        return handle_create(&hold_kind, event, kept);
    Py_INCREF(kept); /* nothing will ever say that the work is done with it */
    return raise_status(status);
}

static PyObject *event_create(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    int timed = 0;
    if (!PyArg_ParseTuple(args, "O&p", as_device, &device, &timed))
        return NULL;
    dp_event *event = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_event_create(device, timed ? DP_EVENT_TIMED : 0, &event));
    return status == DP_OK ? handle_create(&event_kind, event, NULL) : raise_status(status);
}

static PyObject *event_record(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_event *event = NULL;
    dp_stream *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", as_event, &event, as_stream, &stream))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_event_record(event, stream));
    return none_unless_failed(status);
}

static PyObject *event_query(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_event *event = NULL;
    if (!as_event(handle, (void *)&event))
        return NULL;
    int32_t done = 0;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_event_query(event, &done));
    return status == DP_OK ? PyBool_FromLong(done) : raise_status(status);
}

static PyObject *event_synchronize(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_event *event = NULL;
    if (!as_event(handle, (void *)&event))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_event_synchronize(event));
    return none_unless_failed(status);
}

static PyObject *event_elapsed(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_event *start = NULL;
    dp_event *end = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", as_event, &start, as_event, &end))
        return NULL;
    double seconds = 0;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_event_elapsed(start, end, &seconds));
    return status == DP_OK ? PyFloat_FromDouble(seconds) : raise_status(status);
}

PyMethodDef stream_functions[] = {
    {"stream_create", stream_create, METH_VARARGS, NULL},
    {"stream_wrap", stream_wrap, METH_VARARGS, NULL},
    {"stream_borrow", stream_borrow, METH_VARARGS, NULL},
    {"stream_native", stream_native, METH_O, NULL},
    {"stream_synchronize", stream_synchronize, METH_O, NULL},
    {"stream_wait", stream_wait, METH_VARARGS, NULL},
    {"stream_hold", stream_hold, METH_VARARGS, NULL},
    {"event_create", event_create, METH_VARARGS, NULL},
    {"event_record", event_record, METH_VARARGS, NULL},
    {"event_query", event_query, METH_O, NULL},
    {"event_synchronize", event_synchronize, METH_O, NULL},
    {"event_elapsed", event_elapsed, METH_VARARGS, NULL},
    {0},
};
