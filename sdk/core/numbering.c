/* dp_device_numbering: which devices the frameworks in a process call 0, 1 and so on. */
#include "device.h"
#include "probe.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct numbering {
    char **names;
    uint32_t count;
} numbering;

static numbering *_Atomic settled;

static void release(numbering *list)
{
    for (uint32_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    free(list);
}

static dp_status append(numbering *list, const char *name, size_t length)
{
    char **names = realloc(list->names, (list->count + 1) * sizeof *names);
    if (!names)
        return dpi_no_host_memory();
    list->names = names;
    names[list->count] = strndup(name, length);
    return names[list->count++] ? DP_OK : dpi_no_host_memory();
}

static dp_status read_setting(const char *setting, numbering *list)
{
    static const char spaces[] = " \t\r\n";
    dp_status status = DP_OK;
    for (const char *at = setting + strspn(setting, spaces); status == DP_OK && *at;) {
        const size_t length = strcspn(at, ", \t\r\n");
        const char *next = at + length + strspn(at + length, spaces);
        if (length == 0 || (*next && *next != ','))
            return dpi_invalid("DEVPLUG_DEVICES is \"%.200s\"; it takes devices separated by "
                               "commas, such as cuda:1,cpu",
                               setting);
        status = append(list, at, length);
        at = *next ? next + 1 + strspn(next + 1, spaces) : next;
    }
    return status;
}

static dp_status add_devices(const dpi_probe *probe, numbering *list)
{
    if (probe->answer->status != DP_PLUGIN_READY)
        dpi_probe_pass_over(probe, "numbering devices");
    dp_status status = DP_OK;
    for (uint32_t i = 0; status == DP_OK && i < probe->answer->device_count; i++) {
        char id[DPI_NAME_BYTES + 16];
        snprintf(id, sizeof id, "%s:%d", probe->manifest->name, probe->answer->devices[i].index);
        status = append(list, id, sizeof id);
    }
    return status;
}

static dp_status probe_devices(numbering *list)
{
    dpi_manifests manifests;
    dp_status status = dpi_search(&manifests);
    if (status != DP_OK)
        return status;
    dpi_manifests_pass_over(&manifests, "numbering devices");
    uint32_t count = 0;
    dpi_probe *probes = dpi_probe_rank(&manifests, &count);
    status = probes ? dpi_probe_all(probes, count, DPI_PROBE_SECONDS, false) : dpi_no_host_memory();
    for (int hosts = 0; hosts < 2; hosts++)
        for (uint32_t i = 0; status == DP_OK && i < count; i++)
            if (probes[i].manifest->host == hosts)
                status = add_devices(&probes[i], list);
    dpi_probe_release(probes, count);
    dpi_manifests_release(&manifests);
    return status;
}

/* Of threads that meet here the first to finish wins, so a fork never finds a lock held. */
static dp_status settle(void)
{
    numbering *list = calloc(1, sizeof *list);
    if (!list)
        return dpi_no_host_memory();
    const char *setting = secure_getenv("DEVPLUG_DEVICES");
    dp_status status = read_setting(setting ? setting : "", list);
    if (status == DP_OK && list->count == 0)
        status = probe_devices(list);
    numbering *none = NULL;
    if (status != DP_OK || !atomic_compare_exchange_strong(&settled, &none, list))
        release(list);
    return status;
}

dp_status dp_device_numbering(const char *const **out_names, uint32_t *out_count)
{
    if (!out_names || !out_count)
        return dpi_null_argument();
    const dp_status status = settled ? DP_OK : settle();
    const numbering *list = settled;
    *out_names = list ? (const char *const *)list->names : NULL;
    *out_count = list ? list->count : 0;
    return status;
}
