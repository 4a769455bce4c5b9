/* Which manifest is meant: by a name, an alias, `auto`, the need for a host, or a vendor's
 * operator. */
#include "device.h"
#include "probe.h"
#include "search.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const dpi_manifest reference_manifest = {.status = DP_PLUGIN_NOT_PROBED, .name = "ref"};

static dp_status unknown_name(const dpi_manifests *manifests, const char *name)
{
    dpi_text names;
    dpi_text_clear(&names);
    const char *broken = "";
    for (uint32_t i = 0; i < manifests->count; i++) {
        const dpi_manifest *manifest = &manifests->items[i];
        if (manifest->status == DP_PLUGIN_ERROR)
            broken = "; `devctl list` shows a broken manifest too";
        if (!dpi_manifest_usable(manifest))
            continue;
        const size_t alias_count = json_array_size(manifest->aliases);
        dpi_text_add(&names, "%s", manifest->name);
        for (size_t alias = 0; alias < alias_count; alias++)
            dpi_text_add(&names, "%s%s", alias ? ", " : " (also ",
                         json_string_value(json_array_get(manifest->aliases, alias)));
        dpi_text_add(&names, "%s, ", alias_count ? ")" : "");
    }
    return dpi_error(DP_ERROR_NOT_FOUND,
                     "unknown device \"%.100s\"; the names are %sref and auto%s", name, names.data,
                     broken);
}

/* A name beats an alias, and a manifest that can be used beats one that cannot. */
static int match_strength(const dpi_manifest *manifest, const char *name)
{
    const bool named = strcasecmp(manifest->name, name) == 0;
    if (manifest->status == DP_PLUGIN_SHADOWED ||
        !(named || dpi_manifest_has_alias(manifest, name)))
        return 0;
    return (dpi_manifest_usable(manifest) ? 3 : 1) + named;
}

/* A device's number, or a turn at the plugin's devices. */
typedef struct place {
    int32_t index;
    bool wraps;
} place;

static dp_status open_at(const dpi_manifest *manifest, place where, dp_device **out_device)
{
    int32_t count = INT32_MAX;
    const dp_status status =
        where.wraps && where.index > 0 ? dpi_device_count(manifest, &count) : DP_OK;
    return status == DP_OK ? dpi_device_open(manifest, where.index % count, out_device) : status;
}

static dp_status open_named(const dpi_manifests *manifests, const char *name, place where,
                            dp_device **out_device)
{
    const dpi_manifest *best = NULL;
    int best_strength = 0;
    for (uint32_t i = 0; i < manifests->count; i++) {
        const int strength = match_strength(&manifests->items[i], name);
        if (strength <= best_strength)
            continue;
        if (best && best->status == DP_PLUGIN_ERROR && strength > 2)
            dpi_log(DP_LOG_WARN, "%s: passing over %s", name, best->reason);
        best = &manifests->items[i];
        best_strength = strength;
    }
    if (!best)
        return unknown_name(manifests, name);
    if (!dpi_manifest_usable(best))
        return dpi_error(best->status == DP_PLUGIN_DISABLED ? DP_ERROR_NOT_FOUND : DP_ERROR_PLUGIN,
                         "%s: %s", best->name, best->reason);
    return open_at(best, where, out_device);
}

static dp_status open_first_ready(const dpi_probe *probes, uint32_t count, int32_t turn,
                                  dp_device **out_device)
{
    dpi_text reasons;
    dpi_text_clear(&reasons);
    for (uint32_t i = 0; i < count; i++) {
        const dpi_probe_answer *answer = probes[i].answer;
        const char *name = probes[i].manifest->name;
        if (answer->status == DP_PLUGIN_READY)
            return open_at(probes[i].manifest, (place){answer->devices[0].index + turn, true},
                           out_device);
        dpi_probe_pass_over(&probes[i], "auto");
        dpi_text_add(&reasons, "; %s: %s", name, answer->reason);
    }
    return dpi_error(DP_ERROR_NO_DEVICE, "auto: no plugin has a working device%s",
                     count ? reasons.data : "; run `devctl list`, or set DEVPLUG_PATH");
}

static dp_status open_auto(const dpi_manifests *manifests, int32_t turn, dp_device **out_device)
{
    dpi_manifests_pass_over(manifests, "auto");
    uint32_t count = 0;
    dpi_probe *probes = dpi_probe_rank(manifests, &count);
    if (!probes)
        return dpi_no_host_memory();
    dp_status status = dpi_probe_all(probes, count, DPI_PROBE_SECONDS, true);
    if (status == DP_OK)
        status = open_first_ready(probes, count, turn, out_device);
    dpi_probe_release(probes, count);
    return status;
}

dp_status dpi_device_open_host(dp_device **out_device)
{
    *out_device = NULL;
    dpi_manifests manifests;
    const dp_status status = dpi_search(&manifests);
    if (status != DP_OK)
        return status;
    uint32_t count = 0;
    dpi_probe *ranked = dpi_probe_rank(&manifests, &count);
    for (uint32_t i = 0; i < count && !*out_device; i++)
        if (ranked[i].manifest->host && dpi_device_open(ranked[i].manifest, 0, out_device) != DP_OK)
            dpi_log(DP_LOG_WARN, "the host route cannot use %s", dp_last_error());
    dpi_manifests_release(&manifests);
    if (!ranked)
        return dpi_no_host_memory();
    free(ranked);
    return DP_OK;
}

static dp_status parse_index(const char *name, const char *digits, int32_t *out_index)
{
    const size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > 9 || digits[length])
        return dpi_invalid("\"%.100s\" is no device name; write NAME or NAME:NUMBER, such as cpu:0",
                           name);
    *out_index = (int32_t)strtol(digits, NULL, 10);
    return DP_OK;
}

dp_status dpi_device_open_in_turn(const char *name, int32_t turn, dp_device **out_device)
{
    const int length = (int)strcspn(name, ":");
    place where = {turn, !name[length]};
    dp_status status = name[length] ? parse_index(name, name + length + 1, &where.index) : DP_OK;
    if (status != DP_OK)
        return status;
    char stem[2 * DPI_NAME_BYTES];
    snprintf(stem, sizeof stem, "%.*s", length, name);
    if (strcasecmp(stem, reference_manifest.name) == 0)
        return open_at(&reference_manifest, where, out_device);
    const bool automatic = strcasecmp(stem, "auto") == 0;
    if (automatic && name[length])
        return dpi_invalid("auto takes no number; name the plugin instead, such as cuda:%d",
                           where.index);

    dpi_manifests manifests;
    status = dpi_search(&manifests);
    if (status != DP_OK)
        return status;
    status = automatic ? open_auto(&manifests, turn, out_device)
                       : open_named(&manifests, stem, where, out_device);
    dpi_manifests_release(&manifests);
    return status;
}

dp_status dp_device_open(const char *name, dp_device **out_device)
{
    if (!name || !out_device)
        return dpi_null_argument();
    *out_device = NULL;
    return dpi_device_open_in_turn(name, 0, out_device);
}

/* A vendor's operator is named after the plugin that defines it. */
static dp_status load_definer(const char *op_name)
{
    const size_t length = strcspn(op_name, ".");
    dpi_manifests manifests;
    dp_status status = dpi_search(&manifests);
    for (uint32_t i = 0; status == DP_OK && i < manifests.count; i++) {
        const dpi_manifest *manifest = &manifests.items[i];
        if (dpi_manifest_usable(manifest) && strlen(manifest->name) == length &&
            strncmp(manifest->name, op_name, length) == 0)
            status = dpi_device_load_plugin(manifest);
    }
    dpi_manifests_release(&manifests);
    return status;
}

dp_status dp_op_find(const char *name, dp_op *out_op)
{
    if (!name || !out_op)
        return dpi_null_argument();
    const dp_status status =
        !dpi_op_by_name(name) && strchr(name, '.') ? load_definer(name) : DP_OK;
    const dpi_op *found = dpi_op_by_name(name);
    *out_op = found ? found->def.number : 0;
    if (status != DP_OK || found)
        return status;
    return dpi_error(DP_ERROR_NOT_FOUND, "unknown operator \"%.100s\"", name);
}
