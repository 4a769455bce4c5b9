/* What the files of the extension devplug._core share. It holds no policy: devplug/_core.pyi lists
 * its functions, and the Python files beside that decide when to call them. */
#ifndef DEVPLUG_PYTHON_CORE_H
#define DEVPLUG_PYTHON_CORE_H

#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <devplug/devplug.h>
#include <stdbool.h>

/* Sets `status` to the result of a call that may block, or may wait for a lock of one that does. */
#define WITHOUT_GIL(status, call)                                                                  \
    do {                                                                                           \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        (status) = (call);                                                                         \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

extern PyMethodDef device_functions[], dlpack_functions[], graph_functions[], memory_functions[],
    operator_functions[], plugin_functions[], stream_functions[];

/* Raises the exception of `status` with the thread's latest message, and returns NULL. */
PyObject *raise_status(dp_status status);
/* None, or raises. */
PyObject *none_unless_failed(dp_status status);

/* A plugin's strings may hold any bytes. */
PyObject *text_object(const char *text);
/* None for a value that is left out. */
PyObject *value_object(const dp_value *value);
/* Appends `item`, which it takes over. If that is NULL, or on failure, clears *list. */
void append_or_clear(PyObject **list, PyObject *item);

/* A handle is a capsule that releases its object, and only then drops what that object needs. The
 * collector cannot see into a capsule, so it cannot change that order. */
typedef struct handle_kind {
    char name[32]; /* first: a capsule's name is the address of its kind */
    /* Runs without the GIL. `context` is the object of the kept handle, if a handle is kept. */
    dp_status (*release)(void *object, void *context);
} handle_kind;

/* Takes over `object`, also on failure. `kept` may be NULL. */
PyObject *handle_create(const handle_kind *kind, void *object, PyObject *kept);
/* Converters for "O&" rest on this. Takes any kind of that name. */
int handle_read(PyObject *handle, const handle_kind *kind, void *out_object);

/* Converters for "O&". A view is the tuple (address, dtype, shape, strides). */
int as_device(PyObject *object, void *out_device);
int as_stream(PyObject *object, void *out_stream);
int as_address(PyObject *object, void *out_address);
int as_size(PyObject *object, void *out_uint64);
int as_dtype(PyObject *object, void *out_dtype);
int as_view(PyObject *object, void *out_tensor);
PyObject *view_object(const dp_tensor *tensor);

/* Reads a sequence of at most `capacity` ints. Returns its length, or -1 with an exception. */
int read_integers(PyObject *sequence, const char *name, int64_t *integers, int capacity);

#endif
