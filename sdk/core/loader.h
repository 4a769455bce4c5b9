/* Loads a plugin's library, once, and completes its table. */
#ifndef DP_CORE_LOADER_H
#define DP_CORE_LOADER_H

#include "manifest.h"

#include <devplug/plugin.h>

typedef struct dpi_plugin {
    /* Full-sized. What stays NULL when the plugin lacks it: the events, `stream_callback` and
     * `peer_copy`, whose emulation needs more than a context. */
    dp_plugin calls;
    bool has_streams;
    bool has_events;
} dpi_plugin;

/* The caller holds the lock of device.c. The result lasts as long as the process. */
dp_status dpi_plugin_load(const dpi_manifest *manifest, const dpi_plugin **out_plugin);

/* Checks a table of any size, and fills in the defaults. */
dp_status dpi_plugin_adopt(const dp_plugin *table, dpi_plugin *out_plugin);

/* The plugin behind `ref`. */
const dpi_plugin *dpi_reference_plugin(void);

#endif
