/* The runtime suite: streams, events, copies, memory, threads and teardown of one device. */
#ifndef DP_CONFORMANCE_RUNTIME_H
#define DP_CONFORMANCE_RUNTIME_H

#include "suite.h"

/* "runtime/events/wait_orders_streams", or NULL past the last case. */
const char *dp_runtime_case_name(size_t index);

/* Opens the device by name and releases all that it made, so no other handle to the device may be
 * open meanwhile: some cases look at what closing leaves behind. A broken plugin may make it crash
 * or hang. The outcome's route is DP_ROUTE_UNKNOWN. */
dp_outcome dp_runtime_case_run(size_t index, const char *device_name, uint64_t seed);

#endif
