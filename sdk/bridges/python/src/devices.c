/* Devices, their properties, and the routes that their calls took. */
#include "core.h"

static dp_status release_device(void *device, void *Py_UNUSED(context))
{
    dp_device_close(device);
    return DP_OK;
}

static const handle_kind device_kind = {"devplug device", release_device};

int as_device(PyObject *object, void *out_device)
{
    return handle_read(object, &device_kind, out_device);
}

static PyObject *device_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    dp_device *device = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_device_open(name, &device));
    if (status != DP_OK)
        return raise_status(status);
    PyObject *id = text_object(dp_device_id(device));
    return Py_BuildValue("NN", handle_create(&device_kind, device, NULL), id);
}

static PyObject *device_properties(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_device *device = NULL;
    PyObject *result = as_device(handle, (void *)&device) ? PyList_New(0) : NULL;
    for (uint32_t i = 0; result && dp_device_property_name(device, i); i++) {
        const char *name = dp_device_property_name(device, i);
        dp_value value;
        const dp_status status = dp_device_property(device, name, &value);
        append_or_clear(&result, status == DP_OK
                                     ? Py_BuildValue("NN", text_object(name), value_object(&value))
                                     : raise_status(status));
    }
    return result;
}

static PyObject *device_extensions(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_device *device = NULL;
    PyObject *result = as_device(handle, (void *)&device) ? PyList_New(0) : NULL;
    for (uint32_t i = 0; result && dp_device_extension_name(device, i); i++)
        append_or_clear(&result, text_object(dp_device_extension_name(device, i)));
    return result;
}

static PyObject *route_counts(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_device *device = NULL;
    PyObject *result = as_device(handle, (void *)&device) ? PyList_New(0) : NULL;
    for (dp_route route = DP_ROUTE_NATIVE; result && route <= DP_ROUTE_HOST; route++)
        append_or_clear(&result,
                        Py_BuildValue("sK", dp_route_name(route),
                                      (unsigned long long)dp_device_route_count(device, route)));
    return result;
}

static PyObject *loss_object(const dp_route_loss *loss)
{
    return Py_BuildValue(
        "NzKKd", text_object(loss->name), loss->dtype ? dp_dtype_name(loss->dtype) : NULL,
        (unsigned long long)loss->calls, (unsigned long long)loss->copied_bytes, loss->seconds);
}

static PyObject *route_summary(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_device *device = NULL;
    if (!as_device(handle, (void *)&device))
        return NULL;
    dp_route_loss *losses = NULL;
    dp_status status = DP_OK;
    uint32_t count = 16;
    /* Other threads may add to it between two tries. */
    for (uint32_t capacity = 0; status == DP_OK && count > capacity;) {
        capacity = count;
        PyMem_Free(losses);
        losses = PyMem_Calloc(capacity, sizeof *losses);
        if (!losses)
            return PyErr_NoMemory();
        losses->size = sizeof *losses;
        status = dp_device_route_summary(device, losses, capacity, &count);
    }
    PyObject *result = status == DP_OK ? PyList_New(0) : raise_status(status);
    for (uint32_t i = 0; result && i < count; i++)
        append_or_clear(&result, loss_object(&losses[i]));
    PyMem_Free(losses);
    return result;
}

static PyObject *set_fallback(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    int fallback = 0;
    if (!PyArg_ParseTuple(args, "O&i", as_device, &device, &fallback))
        return NULL;
    return none_unless_failed(dp_device_set_fallback(device, fallback));
}

PyMethodDef device_functions[] = {
    {"device_open", device_open, METH_VARARGS, NULL},
    {"device_properties", device_properties, METH_O, NULL},
    {"device_extensions", device_extensions, METH_O, NULL},
    {"route_counts", route_counts, METH_O, NULL},
    {"route_summary", route_summary, METH_O, NULL},
    {"set_fallback", set_fallback, METH_VARARGS, NULL},
    {0},
};
