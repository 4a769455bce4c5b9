#include "library.h"

#include <pthread.h>
#include <stdio.h>

#define DNN_FILE "libcudnn.so.9"
#define DNN_SYMBOL(function) GPU_SYMBOL(dnn_library, function)

dnn_library dnn;

static gpu_library library;

static void open_library(void)
{
    static const gpu_symbol symbols[] = {DNN_FUNCTIONS(DNN_SYMBOL)};
    if (gpu_library_open(&library, DNN_FILE, symbols, DP_COUNT_OF(symbols), &dnn))
        dp_log(DP_LOG_DEBUG, "cuda: cuDNN's version is %zu", dnn.cudnnGetVersion());
    else
        dp_log(DP_LOG_WARN, "cuda: %s; install cuDNN 9 for much faster attention and convolutions",
               library.problem);
}

const char *dnn_library_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return library.problem[0] ? library.problem : NULL;
}

int dnn_check(dnn_outcome *outcome, cudnnStatus_t status, const char *step)
{
    if (status == CUDNN_STATUS_SUCCESS || !dnn_is_well(outcome))
        return dnn_is_well(outcome);
    char detail[2048] = "";
    dnn.cudnnGetLastErrorString(detail, sizeof detail);
    const char *name = dnn.cudnnGetErrorString(status);
    dp_log(DP_LOG_DEBUG, "cuda: cuDNN: %s: %s: %s", step, name, detail);
    outcome->status = status;
    snprintf(outcome->text, sizeof outcome->text, "%s: %s%s%.*s", step, name, detail[0] ? ": " : "",
             (int)strcspn(detail, "\n"), detail);
    return 0;
}

void dnn_refuse(dnn_outcome *outcome, const char *why)
{
    if (!dnn_is_well(outcome))
        return;
    outcome->status = CUDNN_STATUS_NOT_SUPPORTED;
    snprintf(outcome->text, sizeof outcome->text, "%s", why);
}

cudnnBackendDescriptor_t dnn_create(dnn_outcome *outcome, cudnnBackendDescriptorType_t kind)
{
    cudnnBackendDescriptor_t descriptor = NULL;
    if (dnn_is_well(outcome))
        dnn_check(outcome, dnn.cudnnBackendCreateDescriptor(kind, &descriptor),
                  "creating a descriptor");
    return dnn_is_well(outcome) ? descriptor : NULL;
}

cudnnBackendDescriptor_t dnn_describe(dnn_outcome *outcome, cudnnBackendDescriptorType_t kind,
                                      const char *step, const dnn_attribute *attributes)
{
    cudnnBackendDescriptor_t descriptor = dnn_create(outcome, kind);
    for (const dnn_attribute *it = attributes; it->count && dnn_is_well(outcome); it++)
        if (it->values)
            dnn_check(
                outcome,
                dnn.cudnnBackendSetAttribute(descriptor, it->name, it->type, it->count, it->values),
                step);
    if (dnn_is_well(outcome) && dnn_check(outcome, dnn.cudnnBackendFinalize(descriptor), step))
        return descriptor;
    dnn_destroy(descriptor);
    return NULL;
}

int64_t dnn_read(dnn_outcome *outcome, cudnnBackendDescriptor_t descriptor,
                 cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                 int64_t capacity, void *out_values)
{
    int64_t count = 0;
    if (dnn_is_well(outcome))
        dnn_check(
            outcome,
            dnn.cudnnBackendGetAttribute(descriptor, name, type, capacity, &count, out_values),
            "reading an attribute");
    if (!dnn_is_well(outcome))
        return 0;
    return count < capacity ? count : capacity;
}

void dnn_destroy(cudnnBackendDescriptor_t descriptor)
{
    dnn_outcome outcome = {0};
    if (descriptor &&
        !dnn_check(&outcome, dnn.cudnnBackendDestroyDescriptor(descriptor), "freeing a descriptor"))
        dp_log(DP_LOG_WARN, "cuda: cuDNN: %s", outcome.text);
}
