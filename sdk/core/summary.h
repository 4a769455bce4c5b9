/* What has left a device, by operator and dtype: the vendor's list of kernels to write. */
#ifndef DP_CORE_SUMMARY_H
#define DP_CORE_SUMMARY_H

#include "error.h"

#include <pthread.h>

typedef struct dpi_summary {
    pthread_mutex_t lock;
    dp_route_loss *losses; /* most time first */
    uint32_t count;
} dpi_summary;

void dpi_summary_init(dpi_summary *summary);
void dpi_summary_release(dpi_summary *summary);

/* Adds `loss` to the entry of its operator and dtype. *out_first tells whether it had none. */
dp_status dpi_summary_add(dpi_summary *summary, dp_route_loss loss, bool *out_first);

/* At the level `info`, if the device has run anything. */
void dpi_summary_log(dp_device *device);

#endif
