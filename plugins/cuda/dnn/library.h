/* cuDNN, opened at run time, and its descriptors. */
#ifndef CUDA_DNN_LIBRARY_H
#define CUDA_DNN_LIBRARY_H

#include <cudnn.h>
#include <devplug/plugin.h>

#include <host/library.h>

#define DNN_FUNCTIONS(X)                                                                           \
    X(cudnnBackendCreateDescriptor)                                                                \
    X(cudnnBackendDestroyDescriptor)                                                               \
    X(cudnnBackendExecute)                                                                         \
    X(cudnnBackendFinalize)                                                                        \
    X(cudnnBackendGetAttribute)                                                                    \
    X(cudnnBackendSetAttribute)                                                                    \
    X(cudnnCreate)                                                                                 \
    X(cudnnDestroy)                                                                                \
    X(cudnnGetErrorString)                                                                         \
    X(cudnnGetLastErrorString)                                                                     \
    X(cudnnGetVersion)                                                                             \
    X(cudnnSetStream)

typedef struct dnn_library {
    DNN_FUNCTIONS(GPU_SYMBOL_FIELD)
} dnn_library;

/* Filled once dnn_library_open has succeeded. */
extern dnn_library dnn;

/* Loads cuDNN on the first call, unless the process has it. NULL, or why it cannot be used. */
const char *dnn_library_open(void);

/* The first failure in a series of steps, after which the functions below do nothing. It starts as
 * all zero bytes. */
typedef struct dnn_outcome {
    cudnnStatus_t status;
    char text[384];
} dnn_outcome;

static inline int dnn_is_well(const dnn_outcome *outcome)
{
    return outcome->status == CUDNN_STATUS_SUCCESS;
}

/* Notes the status of the cuDNN call that this thread made last. Whether all is still well. */
int dnn_check(dnn_outcome *outcome, cudnnStatus_t status, const char *step);

/* Notes a reason of our own not to use cuDNN. */
void dnn_refuse(dnn_outcome *outcome, const char *why);

typedef struct dnn_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values; /* NULL leaves the attribute unset */
} dnn_attribute;

/* An attribute of one value, and one of `count`: DNN_ONE(TENSOR_UNIQUE_ID, INT64, &id). */
#define DNN_ONE(name, type, value) DNN_MANY(name, type, 1, value)
#define DNN_LINK(name, descriptor) DNN_ONE(name, BACKEND_DESCRIPTOR, descriptor)
#define DNN_MANY(name, type, count, values)                                                        \
    {                                                                                              \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values                                        \
    }

/* A finalised descriptor with the given attributes, or NULL after a failure. */
#define DNN_DESCRIBE(outcome, kind, ...)                                                           \
    dnn_describe(outcome, CUDNN_BACKEND_##kind##_DESCRIPTOR, "describing " #kind,                  \
                 (const dnn_attribute[]){__VA_ARGS__, {0}})
cudnnBackendDescriptor_t dnn_describe(dnn_outcome *outcome, cudnnBackendDescriptorType_t kind,
                                      const char *step, const dnn_attribute *attributes);

/* An empty descriptor for dnn_read to fill, or NULL after a failure. */
cudnnBackendDescriptor_t dnn_create(dnn_outcome *outcome, cudnnBackendDescriptorType_t kind);

/* Reads at most `capacity` values of an attribute, and gives their number. */
int64_t dnn_read(dnn_outcome *outcome, cudnnBackendDescriptor_t descriptor,
                 cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                 int64_t capacity, void *out_values);

/* NULL is ignored. */
void dnn_destroy(cudnnBackendDescriptor_t descriptor);

#endif
