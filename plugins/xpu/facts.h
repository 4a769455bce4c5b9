/* What the driver says of one GPU. */
#ifndef XPU_FACTS_H
#define XPU_FACTS_H

#include <stdbool.h>

#include "driver.h"

typedef struct xpu_facts {
    ze_api_version_t api_version;
    ze_driver_properties_t driver;
    ze_device_properties_t device; /* timerResolution is in ticks a second */
    ze_device_compute_properties_t compute;
    ze_device_module_properties_t modules;
    uint64_t memory_bytes;
    uint32_t queue_group; /* one that both computes and copies */
    uint32_t queue_count; /* in it */
    bool relaxes_limits;  /* an allocation may exceed maxMemAllocSize */
} xpu_facts;

dp_status xpu_read_facts(xpu_gpu gpu, xpu_facts *out_facts);

/* NULL, or what the embedded kernels need and the GPU lacks. */
const char *xpu_kernels_lack(const xpu_facts *facts);

#endif
