/* Work of every kind for a device, built against the frozen headers. */
#ifndef COMPAT_WORKLOAD_H
#define COMPAT_WORKLOAD_H

#include <stdint.h>

/* What a device did by its own means. The core stands in for the rest. */
enum {
    DID_DESCRIBE = 1 << 0,
    DID_KERNEL = 1 << 1,
    DID_AVAILABLE = 1 << 2,
    DID_WRAP = 1 << 3,
    DID_GRAPH = 1 << 4,
    DID_MODULE = 1 << 5,
    DID_COLLECTIVE = 1 << 6,
    DID_OWN_OP = 1 << 7,
    DID_PACK = 1 << 8,
    DID_ALL = (1 << 9) - 1
};

/* Returns DID_* bits. A failed call or a wrong number prints its cause and aborts. `peer_name` may
 * be the same device. */
uint32_t workload_run(const char *name, const char *peer_name);

#endif
