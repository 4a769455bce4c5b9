/* DLPack's capsules, both ways. */
#include "core.h"

#include "dlpack.h"

#define LEGACY "dltensor"
#define VERSIONED "dltensor_versioned"

static const char OWNER_OF_LEGACY[] = "devplug " LEGACY;
static const char OWNER_OF_VERSIONED[] = "devplug " VERSIONED;

/* Calls the deleter of a capsule that still owns its tensor: a consumer renames what it takes. The
 * GIL stays held, since some producers' deleters count on that. */
static void destroy_capsule(PyObject *capsule)
{
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    const char *name = PyCapsule_GetName(capsule);
    void *managed = PyCapsule_GetPointer(capsule, name);
    if (name == OWNER_OF_LEGACY || PyCapsule_IsValid(capsule, LEGACY)) {
        dlpack_legacy *legacy = managed;
        if (legacy->deleter)
            legacy->deleter(legacy);
    } else if (name == OWNER_OF_VERSIONED || PyCapsule_IsValid(capsule, VERSIONED)) {
        dlpack_versioned *versioned = managed;
        if (versioned->deleter)
            versioned->deleter(versioned);
    }
    PyErr_Restore(type, value, traceback);
}

typedef struct exported {
    dlpack_legacy legacy;
    dlpack_versioned versioned;
    dp_tensor tensor;
    PyObject *owner;
} exported;

/* A consumer may call this on any thread, and after Python has ended. */
static void delete_exported(exported *self)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(state);
    }
    free(self);
}

static void delete_legacy(dlpack_legacy *legacy)
{
    delete_exported(legacy->manager);
}

static void delete_versioned(dlpack_versioned *versioned)
{
    delete_exported(versioned->manager);
}

static PyObject *dlpack_export(PyObject *Py_UNUSED(module), PyObject *args)
{
    dp_tensor tensor;
    dlpack_tensor given = {0};
    PyObject *owner = NULL;
    int versioned = 0;
    int read_only = 0;
    int copied = 0;
    if (!PyArg_ParseTuple(args, "O&(ii)Oppp", as_view, &tensor, &given.device_type,
                          &given.device_id, &owner, &versioned, &read_only, &copied))
        return NULL;
    exported *self = malloc(sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    given.data = tensor.data;
    given.rank = tensor.rank;
    given.code = (uint8_t)tensor.dtype;
    given.bits = (uint8_t)(tensor.dtype >> 8);
    given.lanes = 1;
    given.shape = self->tensor.shape;
    given.strides = self->tensor.strides;
    const uint64_t flags = (read_only ? DLPACK_READ_ONLY : 0) | (copied ? DLPACK_COPIED : 0);
    *self = (exported){{given, self, delete_legacy},
                       {DLPACK_MAJOR, DLPACK_MINOR, self, delete_versioned, flags, given},
                       tensor,
                       Py_NewRef(owner)};
    PyObject *capsule = versioned ? PyCapsule_New(&self->versioned, VERSIONED, destroy_capsule)
                                  : PyCapsule_New(&self->legacy, LEGACY, destroy_capsule);
    if (!capsule)
        delete_exported(self);
    return capsule;
}

static PyObject *view_of(const dlpack_tensor *given)
{
    const dp_dtype dtype = DP_DTYPE((uint32_t)given->code, given->bits, (uint32_t)given->lanes);
    if (dp_dtype_parse(dp_dtype_name(dtype)) == 0)
        return PyErr_Format(PyExc_BufferError,
                            "devplug has no dtype for DLPack's code %d with %d bits and %d lanes",
                            given->code, given->bits, given->lanes);
    if (given->rank < 0 || given->rank > DP_MAX_RANK)
        return PyErr_Format(PyExc_BufferError, "the array has rank %d; ranks run from 0 to %d",
                            given->rank, DP_MAX_RANK);
    char *data = given->data ? (char *)given->data + given->byte_offset : NULL;
    dp_tensor tensor = dp_tensor_make(data, dtype, given->rank, given->shape);
    if (given->strides)
        memcpy(tensor.strides, given->strides, (size_t)given->rank * sizeof *given->strides);
    return view_object(&tensor);
}

/* A capsule that is refused stays its producer's. */
static PyObject *dlpack_import(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!is_versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_BufferError, "%R is no DLPack capsule, or was taken already",
                            capsule);
    void *managed = PyCapsule_GetPointer(capsule, is_versioned ? VERSIONED : LEGACY);
    if (!managed)
        return NULL;
    const dlpack_versioned *versioned = is_versioned ? managed : NULL;
    if (versioned && versioned->major != DLPACK_MAJOR)
        return PyErr_Format(PyExc_BufferError, "the array comes in DLPack %u; devplug reads %d",
                            versioned->major, DLPACK_MAJOR);
    const dlpack_tensor *given =
        versioned ? &versioned->tensor : &((dlpack_legacy *)managed)->tensor;
    const bool read_only = versioned && versioned->flags & DLPACK_READ_ONLY;
    PyObject *view = view_of(given);
    const char *name = versioned ? OWNER_OF_VERSIONED : OWNER_OF_LEGACY;
    PyObject *owner = view ? PyCapsule_New(managed, name, destroy_capsule) : NULL;
    if (!owner) {
        Py_XDECREF(view);
        return NULL;
    }
    PyCapsule_SetName(capsule, versioned ? "used_" VERSIONED : "used_" LEGACY);
    return Py_BuildValue("N(ii)NN", view, given->device_type, given->device_id, owner,
                         PyBool_FromLong(read_only));
}

PyMethodDef dlpack_functions[] = {
    {"dlpack_export", dlpack_export, METH_VARARGS, NULL},
    {"dlpack_import", dlpack_import, METH_O, NULL},
    {0},
};
