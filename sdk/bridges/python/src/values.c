/* Conversions between Python's objects and devplug's plain values. */
#include "core.h"

PyObject *text_object(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

static PyObject *integers_object(const int64_t *integers, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(integers[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *value_object(const dp_value *value)
{
    switch (value->kind) {
    case DP_VALUE_INT:
        return PyLong_FromLongLong(value->as.integer);
    case DP_VALUE_FLOAT:
        return PyFloat_FromDouble(value->as.real);
    case DP_VALUE_BOOL:
        return PyBool_FromLong(value->as.integer != 0);
    case DP_VALUE_DTYPE:
        return text_object(dp_dtype_name((dp_dtype)value->as.integer));
    case DP_VALUE_INTS:
        return integers_object(value->as.integers, value->count);
    case DP_VALUE_STRING:
        return text_object(value->as.string);
    default:
        return Py_NewRef(Py_None);
    }
}

void append_or_clear(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) != 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

int as_size(PyObject *object, void *out_uint64)
{
    PyObject *integer = PyNumber_Index(object);
    *(uint64_t *)out_uint64 = integer ? PyLong_AsUnsignedLongLong(integer) : 0;
    Py_XDECREF(integer);
    return !PyErr_Occurred();
}

int as_address(PyObject *object, void *out_address)
{
    *(void **)out_address = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

int as_dtype(PyObject *object, void *out_dtype)
{
    const char *name = PyUnicode_AsUTF8AndSize(object, NULL);
    const dp_dtype dtype = name ? dp_dtype_parse(name) : 0;
    if (name && !dtype)
        PyErr_Format(PyExc_TypeError, "devplug has no dtype %R", object);
    *(dp_dtype *)out_dtype = dtype;
    return dtype != 0;
}

int read_integers(PyObject *sequence, const char *name, int64_t *integers, int capacity)
{
    const Py_ssize_t count = PySequence_Size(sequence);
    if (count > capacity)
        PyErr_Format(PyExc_ValueError, "%s has %zd entries; devplug takes at most %d", name, count,
                     capacity);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        int overflow = 0;
        integers[i] = item ? PyLong_AsLongLongAndOverflow(item, &overflow) : 0;
        if (overflow)
            PyErr_Format(PyExc_OverflowError, "an entry of %s does not fit in 64 bits", name);
        Py_XDECREF(item);
    }
    return PyErr_Occurred() ? -1 : (int)count;
}

int as_view(PyObject *object, void *out_tensor)
{
    dp_tensor *tensor = out_tensor;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    *tensor = (dp_tensor){0};
    if (!PyArg_ParseTuple(object, "O&O&OO", as_address, &tensor->data, as_dtype, &tensor->dtype,
                          &shape, &strides))
        return 0;
    tensor->rank = read_integers(shape, "the shape", tensor->shape, DP_MAX_RANK);
    return tensor->rank >= 0 &&
           read_integers(strides, "the strides", tensor->strides, tensor->rank) >= 0;
}

PyObject *view_object(const dp_tensor *tensor)
{
    return Py_BuildValue("NsNN", PyLong_FromVoidPtr(tensor->data), dp_dtype_name(tensor->dtype),
                         integers_object(tensor->shape, tensor->rank),
                         integers_object(tensor->strides, tensor->rank));
}
