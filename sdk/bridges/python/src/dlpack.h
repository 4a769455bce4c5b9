/* The layouts of DLPack's structs, in its first major version and before it had versions. */
#ifndef DEVPLUG_PYTHON_DLPACK_H
#define DEVPLUG_PYTHON_DLPACK_H

#include <stdint.h>

/* Minor version 1 brought the fp8 dtypes. */
enum { DLPACK_MAJOR = 1, DLPACK_MINOR = 1 };
enum { DLPACK_READ_ONLY = 1 << 0, DLPACK_COPIED = 1 << 1 };

typedef struct dlpack_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL is row-major */
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_legacy {
    dlpack_tensor tensor;
    void *manager;
    void (*deleter)(struct dlpack_legacy *self); /* may be NULL */
} dlpack_legacy;

typedef struct dlpack_versioned {
    uint32_t major, minor; /* under another major version, nothing after `deleter` may be read */
    void *manager;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

#endif
