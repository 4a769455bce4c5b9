/* The tables of a device's extensions. */
#include "device.h"
#include "util.h"

/* The core does the work of these extensions itself, so the device stays usable without them. */
static void ignore(const dp_device *device, const char *extension, const char *lacking)
{
    dpi_log(DP_LOG_WARN, "%s: its %s is not used, because the plugin has no %s", device->id,
            extension, lacking);
}

static dp_status read_modules(dp_device *device)
{
    const void *table = device->calls.get_extension(device->context, DP_MODULE_EXTENSION);
    dp_module_calls *modules = &device->modules;
    if (table)
        dpi_copy_sized(modules, sizeof *modules, table);
    if (table && !(modules->load && modules->unload && modules->find && modules->launch))
        return dpi_error(DP_ERROR_PLUGIN, "%s: its %s needs size, load, unload, find and launch",
                         device->id, DP_MODULE_EXTENSION);
    return DP_OK;
}

static dp_status read_graphs(dp_device *device)
{
    const void *table = device->calls.get_extension(device->context, DP_GRAPH_EXTENSION);
    dp_graph_calls *graphs = &device->graphs;
    if (table && !device->plugin->has_streams) {
        ignore(device, DP_GRAPH_EXTENSION, "streams");
        return DP_OK;
    }
    if (table)
        dpi_copy_sized(graphs, sizeof *graphs, table);
    if (table && !(graphs->begin && graphs->end && graphs->launch && graphs->destroy))
        return dpi_error(DP_ERROR_PLUGIN, "%s: its %s needs size, begin, end, launch and destroy",
                         device->id, DP_GRAPH_EXTENSION);
    return DP_OK;
}

static dp_status read_collectives(dp_device *device)
{
    const void *table = device->calls.get_extension(device->context, DP_COLLECTIVES_EXTENSION);
    dp_collective_calls *calls = &device->collectives;
    if (table && !device->plugin->has_events) {
        ignore(device, DP_COLLECTIVES_EXTENSION, "events");
        return DP_OK;
    }
    if (table)
        dpi_copy_sized(calls, sizeof *calls, table);
    if (table && !(calls->open && calls->make_id && calls->create && calls->run && calls->poll &&
                   calls->destroy))
        return dpi_error(DP_ERROR_PLUGIN,
                         "%s: its %s needs size, open, make_id, create, run, poll and destroy",
                         device->id, DP_COLLECTIVES_EXTENSION);
    return DP_OK;
}

dp_status dpi_device_read_extensions(dp_device *device)
{
    dp_status status = read_modules(device);
    if (status == DP_OK)
        status = read_graphs(device);
    return status == DP_OK ? read_collectives(device) : status;
}

const char *dp_device_extension_name(const dp_device *device, uint32_t index)
{
    if (device && device->modules.load && index-- == 0)
        return DP_MODULE_EXTENSION;
    if (device && device->graphs.begin && index-- == 0)
        return DP_GRAPH_EXTENSION;
    return device && device->collectives.open && index == 0 ? DP_COLLECTIVES_EXTENSION : NULL;
}
