/* dp_plugin_list: the manifests on the search path, with what probing them found. */
#include "probe.h"
#include "search.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct listed_device {
    dp_device_info info;
    char id[DPI_NAME_BYTES + 16];
} listed_device;

typedef struct listed_plugin {
    dp_plugin_info info;
    listed_device *devices;
    const dp_device_info **pointers;
} listed_plugin;

struct dp_plugin_list {
    dpi_manifests manifests;
    listed_plugin *plugins;
    dpi_probe *probes; /* one for each usable manifest */
    uint32_t probe_count;
};

static dp_status apply_answer(listed_plugin *plugin, const dpi_probe_answer *answer)
{
    plugin->info.status = answer->status;
    plugin->info.reason = answer->reason;
    plugin->devices = calloc(answer->device_count + 1, sizeof *plugin->devices);
    plugin->pointers = calloc(answer->device_count + 1, sizeof *plugin->pointers);
    if (!plugin->devices || !plugin->pointers)
        return dpi_no_host_memory();
    for (uint32_t i = 0; i < answer->device_count; i++) {
        listed_device *device = &plugin->devices[i];
        snprintf(device->id, sizeof device->id, "%s:%d", plugin->info.name,
                 answer->devices[i].index);
        device->info = (dp_device_info){.size = sizeof device->info,
                                        .id = device->id,
                                        .name = answer->devices[i].name,
                                        .memory_bytes = answer->devices[i].memory_bytes};
        plugin->pointers[i] = &device->info;
    }
    plugin->info.devices = plugin->pointers;
    plugin->info.device_count = answer->device_count;
    return DP_OK;
}

static dp_status fill(dp_plugin_list *list, double probe_seconds)
{
    const dpi_manifests *manifests = &list->manifests;
    list->plugins = calloc(manifests->count + 1, sizeof *list->plugins);
    list->probes = calloc(manifests->count + 1, sizeof *list->probes);
    if (!list->plugins || !list->probes)
        return dpi_no_host_memory();
    for (uint32_t i = 0; i < manifests->count; i++) {
        const dpi_manifest *manifest = &manifests->items[i];
        list->plugins[i].info = (dp_plugin_info){.size = sizeof(dp_plugin_info),
                                                 .status = manifest->status,
                                                 .name = manifest->name,
                                                 .reason = manifest->reason ? manifest->reason : "",
                                                 .version = manifest->version,
                                                 .abi = manifest->abi,
                                                 .vendor = manifest->vendor,
                                                 .description = manifest->description,
                                                 .manifest = manifest->path,
                                                 .priority = manifest->priority};
        if (probe_seconds > 0 && dpi_manifest_usable(manifest))
            list->probes[list->probe_count++].manifest = manifest;
    }
    dp_status status = dpi_probe_all(list->probes, list->probe_count, probe_seconds, false);
    for (uint32_t i = 0; status == DP_OK && i < list->probe_count; i++) {
        const dpi_probe *probe = &list->probes[i];
        status = apply_answer(&list->plugins[probe->manifest - manifests->items], probe->answer);
    }
    return status;
}

dp_status dp_plugin_list_create(double probe_seconds, dp_plugin_list **out_list)
{
    if (!out_list)
        return dpi_null_argument();
    *out_list = NULL;
    if (!(probe_seconds >= 0))
        return dpi_invalid("the time for probing is %g s; it must be 0 or more", probe_seconds);
    dp_plugin_list *list = calloc(1, sizeof *list);
    if (!list)
        return dpi_no_host_memory();
    dp_status status = dpi_search(&list->manifests);
    if (status == DP_OK)
        status = fill(list, probe_seconds);
    if (status == DP_OK)
        *out_list = list;
    else
        dp_plugin_list_destroy(list);
    return status;
}

const dp_plugin_info *dp_plugin_list_at(const dp_plugin_list *list, uint32_t index)
{
    return list && index < list->manifests.count ? &list->plugins[index].info : NULL;
}

void dp_plugin_list_destroy(dp_plugin_list *list)
{
    if (!list)
        return;
    for (uint32_t i = 0; list->plugins && i < list->manifests.count; i++) {
        free(list->plugins[i].devices);
        free(list->plugins[i].pointers);
    }
    free(list->plugins);
    dpi_probe_release(list->probes, list->probe_count);
    dpi_manifests_release(&list->manifests);
    free(list);
}
