/* Device memory, copies, and numbers in host memory. */
#include "core.h"

#include <devplug/numeric.h>

static dp_status release_memory(void *memory, void *stream)
{
    return dp_memory_free(stream, memory);
}

static const handle_kind memory_kind = {"devplug memory", release_memory};

static PyObject *memory_alloc(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *owner = NULL;
    dp_stream *stream = NULL;
    uint64_t bytes = 0;
    if (!PyArg_ParseTuple(args, "OO&", &owner, as_size, &bytes) ||
        !as_stream(owner, (void *)&stream))
        return NULL;
    void *memory = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_memory_alloc(stream, bytes ? bytes : 1, &memory));
    if (status != DP_OK)
        return raise_status(status);
    return Py_BuildValue("NN", handle_create(&memory_kind, memory, owner),
                         PyLong_FromVoidPtr(memory));
}

static PyObject *memory_record_use(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *stream = NULL;
    void *memory = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", as_stream, &stream, as_address, &memory))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_memory_record_use(stream, memory));
    return none_unless_failed(status);
}

static PyObject *memory_stats(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_device *device = NULL;
    if (!as_device(handle, (void *)&device))
        return NULL;
    dp_memory_stats stats = {.size = sizeof stats};
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_memory_get_stats(device, &stats));
    if (status != DP_OK)
        return raise_status(status);
    PyObject *available = stats.available_bytes == UINT64_MAX
                              ? Py_NewRef(Py_None)
                              : PyLong_FromUnsignedLongLong(stats.available_bytes);
    return Py_BuildValue("KKKKKNKK", stats.used_bytes, stats.held_bytes, stats.peak_used_bytes,
                         stats.peak_held_bytes, stats.limit_bytes, available, stats.allocations,
                         stats.driver_allocations);
}

static PyObject *memory_set_limit(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    uint64_t bytes = 0;
    if (!PyArg_ParseTuple(args, "O&O&", as_device, &device, as_size, &bytes))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_memory_set_limit(device, bytes));
    return none_unless_failed(status);
}

static PyObject *memory_trim(PyObject *Py_UNUSED(module), PyObject *handle)
{
    dp_device *device = NULL;
    if (!as_device(handle, (void *)&device))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_memory_trim(device));
    return none_unless_failed(status);
}

static PyObject *copy_between(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *target_stream = NULL;
    dp_stream *source_stream = NULL;
    void *target = NULL;
    void *source = NULL;
    uint64_t bytes = 0;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", as_stream, &target_stream, as_address, &target,
                          as_stream, &source_stream, as_address, &source, as_size, &bytes))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_copy_between(target_stream, target, source_stream, source, bytes));
    return none_unless_failed(status);
}

static void store_number(const dp_tensor *tensor, int64_t offset, PyObject *number)
{
    if (dp_dtype_is_float(tensor->dtype)) {
        dp_store(tensor->dtype, tensor->data, offset, PyFloat_AsDouble(number));
        return;
    }
    const long long integer = PyLong_AsLongLong(number);
    dp_store_int(tensor->dtype, tensor->data, offset, integer);
    if (!PyErr_Occurred() && dp_load_int(tensor->dtype, tensor->data, offset) != integer)
        PyErr_Format(PyExc_OverflowError, "%s cannot hold %lld", dp_dtype_name(tensor->dtype),
                     integer);
}

static PyObject *numbers_store(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_tensor tensor;
    PyObject *numbers = NULL;
    if (!PyArg_ParseTuple(args, "O&O", as_view, &tensor, &numbers))
        return NULL;
    const int64_t count = dp_tensor_count(&tensor);
    for (int64_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *number = PySequence_GetItem(numbers, i);
        if (number)
            store_number(&tensor, dp_tensor_offset(&tensor, i), number);
        Py_XDECREF(number);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *load_numbers(const dp_tensor *tensor, int32_t axis, int64_t offset)
{
    if (axis < tensor->rank) {
        PyObject *list = PyList_New(0);
        for (int64_t i = 0; list && i < tensor->shape[axis]; i++)
            append_or_clear(&list,
                            load_numbers(tensor, axis + 1, offset + i * tensor->strides[axis]));
        return list;
    }
    if (dp_dtype_is_float(tensor->dtype))
        return PyFloat_FromDouble(dp_load(tensor->dtype, tensor->data, offset));
    const int64_t integer = dp_load_int(tensor->dtype, tensor->data, offset);
    return tensor->dtype == DP_BOOL ? PyBool_FromLong(integer != 0) : PyLong_FromLongLong(integer);
}

static PyObject *numbers_load(PyObject *Py_UNUSED(module), PyObject *view)
{
    dp_tensor tensor;
    return as_view(view, &tensor) ? load_numbers(&tensor, 0, 0) : NULL;
}

static PyObject *dtype_sizes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *result = PyList_New(0);
    for (const dp_dtype_entry *entry = dp_dtype_table(); result && entry->dtype; entry++)
        append_or_clear(&result,
                        Py_BuildValue("si", entry->name, (int)dp_dtype_bytes(entry->dtype)));
    return result;
}

PyMethodDef memory_functions[] = {
    {"memory_alloc", memory_alloc, METH_VARARGS, NULL},
    {"memory_record_use", memory_record_use, METH_VARARGS, NULL},
    {"memory_stats", memory_stats, METH_O, NULL},
    {"memory_set_limit", memory_set_limit, METH_VARARGS, NULL},
    {"memory_trim", memory_trim, METH_O, NULL},
    {"copy_between", copy_between, METH_VARARGS, NULL},
    {"numbers_store", numbers_store, METH_VARARGS, NULL},
    {"numbers_load", numbers_load, METH_O, NULL},
    {"dtype_sizes", dtype_sizes, METH_NOARGS, NULL},
    {0},
};
