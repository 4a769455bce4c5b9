/* One GPU, in a context of its own. */
#ifndef XPU_DEVICE_H
#define XPU_DEVICE_H

#include <host/images.h>

#include "facts.h"
#include "signals.h"

enum { XPU_ALIGNMENT = 256 };

typedef struct xpu_device {
    gpu_device gpu; /* first: sdk/gpu reads the context as one */
    ze_device_handle_t handle;
    ze_context_handle_t context;
    xpu_facts facts;
    _Atomic uint32_t streams_made;
    xpu_signals signals;
    gpu_modules modules;
} xpu_device;

dp_status xpu_device_count(int32_t *out_count);
dp_status xpu_device_open(int32_t index, void **out_context);
void xpu_device_close(void *context);
dp_status xpu_device_describe(void *context, dp_properties *properties);
dp_status xpu_device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count);
const void *xpu_device_extension(void *context, const char *name);

#endif
