/* A device's named values. They are fixed once the device is open. */
#ifndef DP_CORE_PROPERTIES_H
#define DP_CORE_PROPERTIES_H

#include "error.h"

#include <devplug/plugin.h>

struct dp_properties {
    struct dpi_property {
        char *name;
        dp_value value;
    } * items;
    uint32_t count;
    dp_status failure; /* the first of dpi_properties_set, which cannot return one */
    char bad_name[64];

    /* Those that the core reads, filled in by dpi_properties_finish. */
    const char *name;
    uint64_t memory_bytes;
    uint64_t alignment;
    uint64_t tail_padding;
    uint64_t max_allocation;
    uint64_t granularity;
    bool host_addressable;
};

void dpi_properties_set_defaults(dp_properties *properties, const char *plugin_name);
/* The `set_property` service of plugins. A second value for a name replaces the first. */
void dpi_properties_set(dp_properties *properties, const char *name, const dp_value *value);
dp_status dpi_properties_finish(dp_properties *properties);
void dpi_properties_release(dp_properties *properties);

#endif
