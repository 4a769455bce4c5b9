/* An open device.
 *
 * Locks are taken in this order: a graph's or a communicator's, a stream's, the list of devices',
 * the lock of a host stream that serves the first, an event's, a layer's, an allocator's, an
 * epoch's, the log's. */
#ifndef DP_CORE_DEVICE_H
#define DP_CORE_DEVICE_H

#include "allocator.h"
#include "layer.h"
#include "loader.h"
#include "pinned.h"
#include "properties.h"
#include "registry.h"
#include "summary.h"

#include <devplug/collectives.h>
#include <devplug/graph.h>
#include <devplug/modules.h>

#include <stdatomic.h>

enum { DPI_DEVICE_WORKING, DPI_DEVICE_LOST, DPI_DEVICE_FORKED };

typedef struct dpi_kernel {
    dp_kernel calls;
    const dpi_op *op;
} dpi_kernel;

struct dp_device {
    dp_plugin calls;
    void *context;
    const dpi_plugin *plugin;
    _Atomic int health;
    int32_t index;
    bool is_host;
    char id[DPI_NAME_BYTES + 16];
    dp_properties properties;
    dpi_kernel *kernels;
    uint32_t kernel_count;
    dpi_allocator allocator;
    dpi_pinned pinned;
    dp_module_calls modules; /* these three are all NULL without their extension */
    dp_graph_calls graphs;
    dp_collective_calls collectives;
    uint32_t layers; /* a bit for each that is on */
    void *layer_states[DPI_MAX_LAYERS];

    _Atomic int32_t fallback;
    _Atomic uint64_t route_counts[DP_ROUTE_HOST + 1];
    dpi_summary summary;
    char *_Atomic loss; /* the message with which it was lost */

    _Atomic int references;
    dp_device *next;
};

/* Each loads the plugin if need be. */
dp_status dpi_device_load_plugin(const dpi_manifest *manifest);
dp_status dpi_device_count(const dpi_manifest *manifest, int32_t *out_count);
dp_status dpi_device_open(const dpi_manifest *manifest, int32_t index, dp_device **out_device);

/* dp_device_open, where a name without a number means the device whose turn it is, from 0. */
dp_status dpi_device_open_in_turn(const char *name, int32_t turn, dp_device **out_device);

/* The working device of the highest priority whose manifest says "host"; NULL if there is none. */
dp_status dpi_device_open_host(dp_device **out_device);

/* Copies and checks them, as the device opens. */
dp_status dpi_device_read_extensions(dp_device *device);

/* For a holder of a reference. dp_device_close drops it. */
void dpi_device_retain(dp_device *device);

void dpi_device_explain_health(const dp_device *device);

/* Fails on a device that is lost, or that the parent of this process opened. */
static inline dp_status dpi_device_check(const dp_device *device)
{
    if (atomic_load_explicit(&device->health, memory_order_acquire) == DPI_DEVICE_WORKING)
        return DP_OK;
    dpi_device_explain_health(device);
    return DP_ERROR_DEVICE_LOST;
}

/* A parent's handles cannot even be released in a forked child: their locks may be held for ever.
 */
static inline bool dpi_device_is_inherited(const dp_device *device)
{
    return atomic_load_explicit(&device->health, memory_order_relaxed) == DPI_DEVICE_FORKED;
}

/* The thread's message, without the device's name if it starts with that. */
const char *dpi_device_own_message(const dp_device *device);

void dpi_device_note_failure(dp_device *device, dp_status status, const char *operation);

/* Takes the result of a plugin's function: a failure gets the device's and the operation's name. */
static inline dp_status dpi_plugin_result(dp_device *device, dp_status status,
                                          const char *operation)
{
    if (status != DP_OK)
        dpi_device_note_failure(device, status, operation);
    return status;
}

#endif
