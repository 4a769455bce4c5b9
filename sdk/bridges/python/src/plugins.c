/* What is installed. */
#include "core.h"

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return text_object(dp_version());
}

static PyObject *devices_object(const dp_plugin_info *plugin)
{
    PyObject *devices = PyList_New(0);
    for (uint32_t i = 0; devices && i < plugin->device_count; i++) {
        const dp_device_info *device = plugin->devices[i];
        append_or_clear(&devices,
                        Py_BuildValue("NNK", text_object(device->id), text_object(device->name),
                                      (unsigned long long)device->memory_bytes));
    }
    return devices;
}

static PyObject *plugin_object(const dp_plugin_info *plugin)
{
    return Py_BuildValue("{si sN sN sN sN sN sN sN si sN}", "status", plugin->status, "name",
                         text_object(plugin->name), "reason", text_object(plugin->reason),
                         "version", text_object(plugin->version), "abi", text_object(plugin->abi),
                         "vendor", text_object(plugin->vendor), "description",
                         text_object(plugin->description), "manifest",
                         PyUnicode_DecodeFSDefault(plugin->manifest), "priority", plugin->priority,
                         "devices", devices_object(plugin));
}

static PyObject *plugins(PyObject *Py_UNUSED(module), PyObject *args)
{
    double seconds = 0;
    if (!PyArg_ParseTuple(args, "d", &seconds))
        return NULL;
    dp_plugin_list *list = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_plugin_list_create(seconds, &list));
    if (status != DP_OK)
        return raise_status(status);
    PyObject *result = PyList_New(0);
    for (uint32_t i = 0; result && dp_plugin_list_at(list, i); i++)
        append_or_clear(&result, plugin_object(dp_plugin_list_at(list, i)));
    dp_plugin_list_destroy(list);
    return result;
}

static PyObject *plugin_path_add(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path = NULL;
    return PyArg_ParseTuple(args, "y", &path) ? none_unless_failed(dp_plugin_path_add(path)) : NULL;
}

static PyObject *numbering(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    const char *const *names = NULL;
    uint32_t count = 0;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_device_numbering(&names, &count));
    PyObject *result = status == DP_OK ? PyList_New(0) : raise_status(status);
    for (uint32_t i = 0; result && i < count; i++)
        append_or_clear(&result, text_object(names[i]));
    return result;
}

PyMethodDef plugin_functions[] = {
    {"version", version, METH_NOARGS, NULL},
    {"plugins", plugins, METH_VARARGS, NULL},
    {"plugin_path_add", plugin_path_add, METH_VARARGS, NULL},
    {"numbering", numbering, METH_NOARGS, NULL},
    {0},
};
