/* One GPU. HIP has one context for each, which the plugin shares with the host program. */
#ifndef HIP_DEVICE_H
#define HIP_DEVICE_H

#include <host/checks.h>
#include <host/images.h>

#include "driver.h"

typedef struct hip_device {
    gpu_device gpu; /* first: sdk/gpu reads the context as one */
    int index;
    int lanes;
    int runtime_version;
    size_t memory_bytes;
    hip_names names;
    char chip[HIP_NAME_BYTES]; /* the target without its features */
    char bus_id[32];
    gpu_limits limits;
    gpu_modules modules;
} hip_device;

dp_status hip_device_count(int32_t *out_count);
dp_status hip_device_open(int32_t index, void **out_context);
void hip_device_close(void *context);
dp_status hip_device_describe(void *context, dp_properties *properties);
dp_status hip_device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count);
const void *hip_device_extension(void *context, const char *name);

/* Evaluates `call`, an expression that gives a hipError_t, with a hip_device current. `scope` is a
 * hip_scope of the caller's. */
#define HIP_WITHIN(device, scope, call)                                                            \
    (hip_enter(((const hip_device *)(device))->index, &(scope)) ? hip_leave(&(scope), (call))      \
                                                                : (scope).refusal)

#endif
