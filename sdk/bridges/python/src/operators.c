/* Operators: their definitions, and calls whose arguments are a list in the schema's order. */
#include "core.h"

enum { MAX_LIST_LENGTH = 64 }; /* more than the core takes, so that it names its own limit */

typedef struct call {
    dp_op op;
    const dp_op_def *def;
    dp_value values[DP_MAX_ARGS];
    union {
        dp_tensor tensor;
        int64_t integers[MAX_LIST_LENGTH];
    } storage[DP_MAX_ARGS];
} call;

static PyObject *choices_object(const dp_arg_def *arg)
{
    PyObject *choices = PyList_New(0);
    for (size_t i = 0; choices && arg->choices && arg->choices[i]; i++)
        append_or_clear(&choices, text_object(arg->choices[i]));
    return choices;
}

static PyObject *arguments_object(const dp_op_def *def)
{
    PyObject *arguments = PyList_New(0);
    for (uint32_t i = 0; arguments && i < def->arg_count; i++) {
        const dp_arg_def *arg = dp_def_arg(def, i);
        append_or_clear(&arguments, Py_BuildValue("sIINNN", arg->name, arg->kind, arg->flags,
                                                  value_object(&arg->default_value),
                                                  choices_object(arg), text_object(arg->doc)));
    }
    return arguments;
}

static PyObject *op_find(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    dp_op op = 0;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_op_find(name, &op));
    if (status != DP_OK)
        return raise_status(status);
    const dp_op_def *def = dp_op_definition(op);
    PyObject *dtypes = PyList_New(0);
    for (const dp_dtype *dtype = def->dtypes; dtypes && *dtype; dtype++)
        append_or_clear(&dtypes, text_object(dp_dtype_name(*dtype)));
    return dtypes ? Py_BuildValue("INNN", op, text_object(def->doc), dtypes, arguments_object(def))
                  : NULL;
}

static PyObject *op_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *names = PyList_New(0);
    for (uint32_t i = 0; names && dp_op_at(i); i++)
        append_or_clear(&names, text_object(dp_op_at(i)->name));
    return names;
}

/* A seed may use all 64 bits. */
static dp_value read_integer(const dp_arg_def *arg, PyObject *object)
{
    int overflow = 0;
    long long integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow > 0 && arg->kind == DP_VALUE_INT && arg->flags & DP_ARG_VARIES) {
        integer = (long long)PyLong_AsUnsignedLongLong(object);
        overflow = PyErr_Occurred() != NULL;
        PyErr_Clear();
    }
    if (overflow)
        PyErr_Format(PyExc_OverflowError, "%s does not fit in 64 bits", arg->name);
    return dp_int(integer);
}

/* Goes by the object's type, and leaves it to the core to say whether the schema takes that. */
static bool read_argument(call *self, uint32_t index, PyObject *object)
{
    const dp_arg_def *arg = dp_def_arg(self->def, index);
    dp_value *value = &self->values[index];
    dp_dtype dtype = 0;
    *value = dp_none();
    if (object == Py_None)
        return true;
    if (PyBool_Check(object)) {
        *value = dp_bool(object == Py_True);
    } else if (PyLong_Check(object)) {
        *value = read_integer(arg, object);
    } else if (PyFloat_Check(object)) {
        *value = dp_float(PyFloat_AsDouble(object));
    } else if (arg->kind == DP_VALUE_INTS) {
        int64_t *integers = self->storage[index].integers;
        const int count = read_integers(object, arg->name, integers, MAX_LIST_LENGTH);
        *value = dp_ints(integers, (uint32_t)count);
    } else if (arg->kind == DP_VALUE_TENSOR) {
        if (as_view(object, &self->storage[index].tensor))
            *value = dp_tensor_value(&self->storage[index].tensor);
    } else if (as_dtype(object, &dtype)) {
        *value = dp_dtype_value(dtype);
    }
    return !PyErr_Occurred();
}

static bool read_call(call *self, dp_op op, PyObject *list)
{
    self->op = op;
    self->def = dp_op_definition(op);
    if (!self->def) {
        PyErr_Format(PyExc_ValueError, "there is no operator number %u", op);
        return false;
    }
    for (uint32_t i = 0; i < self->def->arg_count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (!item || !read_argument(self, i, item))
            return false;
    }
    return true;
}

static PyObject *op_infer(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_op op = 0;
    PyObject *list = NULL;
    call made;
    if (!PyArg_ParseTuple(args, "IO", &op, &list) || !read_call(&made, op, list))
        return NULL;
    dp_tensor outputs[DP_MAX_ARGS];
    const dp_status status = dp_op_infer(op, made.values, made.def->arg_count, outputs);
    PyObject *result = status == DP_OK ? PyList_New(0) : raise_status(status);
    for (uint32_t i = 0; result && i < made.def->arg_count; i++)
        append_or_clear(&result, dp_def_arg(made.def, i)->flags & DP_ARG_OUTPUT
                                     ? view_object(&outputs[i])
                                     : Py_NewRef(Py_None));
    return result;
}

static PyObject *op_call(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_stream *stream = NULL;
    dp_op op = 0;
    PyObject *list = NULL;
    call made;
    if (!PyArg_ParseTuple(args, "O&IO", as_stream, &stream, &op, &list) ||
        !read_call(&made, op, list))
        return NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_op_call(stream, op, made.values, made.def->arg_count));
    return none_unless_failed(status);
}

static PyObject *op_route(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_device *device = NULL;
    dp_op op = 0;
    PyObject *list = NULL;
    call made;
    if (!PyArg_ParseTuple(args, "O&IO", as_device, &device, &op, &list) ||
        !read_call(&made, op, list))
        return NULL;
    dp_route route = 0;
    const char *reason = NULL;
    dp_status status = DP_OK;
    WITHOUT_GIL(status, dp_op_route(device, op, made.values, made.def->arg_count, &route, &reason));
    if (status != DP_OK)
        return raise_status(status);
    PyObject *text = text_object(reason);
    return Py_BuildValue("sN", dp_route_name(route), text);
}

PyMethodDef operator_functions[] = {
    {"op_find", op_find, METH_VARARGS, NULL},   {"op_names", op_names, METH_NOARGS, NULL},
    {"op_infer", op_infer, METH_VARARGS, NULL}, {"op_call", op_call, METH_VARARGS, NULL},
    {"op_route", op_route, METH_VARARGS, NULL}, {0},
};
