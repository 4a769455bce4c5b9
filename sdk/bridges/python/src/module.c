/* The module itself, its exceptions and its handles. */
#include "core.h"

static PyObject *error_of_status; /* devplug._errors.from_status */

PyObject *raise_status(dp_status status)
{
    PyObject *error =
        PyObject_CallFunction(error_of_status, "iN", status, text_object(dp_last_error()));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *none_unless_failed(dp_status status)
{
    return status == DP_OK ? Py_NewRef(Py_None) : raise_status(status);
}

/* May run while an exception is on its way up. */
static void release(const handle_kind *kind, void *object, PyObject *kept)
{
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    void *context = kept && PyCapsule_CheckExact(kept)
                        ? PyCapsule_GetPointer(kept, PyCapsule_GetName(kept))
                        : NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, kind->release(object, context));
    if (status != DP_OK) {
        raise_status(status);
        PyErr_WriteUnraisable(NULL);
    }
    /* After a refusal the object is still there, and so are its needs. */
    if (status != DP_ERROR_UNSUPPORTED)
        Py_XDECREF(kept);
    PyErr_Restore(type, value, traceback);
}

static void destroy_handle(PyObject *handle)
{
    const char *name = PyCapsule_GetName(handle);
    release((const handle_kind *)name, PyCapsule_GetPointer(handle, name),
            PyCapsule_GetContext(handle));
}

PyObject *handle_create(const handle_kind *kind, void *object, PyObject *kept)
{
    Py_XINCREF(kept);
    PyObject *handle = PyCapsule_New(object, kind->name, destroy_handle);
    if (handle)
        PyCapsule_SetContext(handle, kept);
    else
        release(kind, object, kept);
    return handle;
}

int handle_read(PyObject *handle, const handle_kind *kind, void *out_object)
{
    if (!PyCapsule_IsValid(handle, kind->name)) {
        PyErr_Format(PyExc_TypeError, "expected a %s, not %R", kind->name, handle);
        return 0;
    }
    void *object = PyCapsule_GetPointer(handle, kind->name);
    memcpy(out_object, (const void *)&object, sizeof object);
    return 1;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "devplug._core",
                                     .m_size = -1};
    PyMethodDef *const tables[] = {device_functions, dlpack_functions, graph_functions,
                                   memory_functions, plugin_functions, operator_functions,
                                   stream_functions};
    PyObject *errors = PyImport_ImportModule("devplug._errors");
    error_of_status = errors ? PyObject_GetAttrString(errors, "from_status") : NULL;
    Py_XDECREF(errors);
    PyObject *module = error_of_status ? PyModule_Create(&definition) : NULL;
    for (size_t i = 0; module && i < DP_COUNT_OF(tables); i++)
        if (PyModule_AddFunctions(module, tables[i]) != 0)
            Py_CLEAR(module);
    return module;
}
