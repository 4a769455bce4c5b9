#include "command.h"
#include "table.h"
#include "text.h"

#include <devplug/devplug.h>
#include <stdlib.h>

enum { OPTION_NO_PROBE, OPTION_TIMEOUT };
enum { DEFAULT_TIMEOUT = 10 };

typedef struct status_look {
    const char *name;
    style look;
} status_look;

static status_look describe_status(int32_t status)
{
    static const status_look looks[] = {
        [DP_PLUGIN_READY] = {"ready", STYLE_GOOD},
        [DP_PLUGIN_NO_DEVICE] = {"no-device", STYLE_WARNING},
        [DP_PLUGIN_ERROR] = {"error", STYLE_BAD},
        [DP_PLUGIN_SHADOWED] = {"shadowed", STYLE_FAINT},
        [DP_PLUGIN_DISABLED] = {"disabled", STYLE_FAINT},
        [DP_PLUGIN_NOT_PROBED] = {"not-probed", STYLE_PLAIN},
    };
    return looks[(uint32_t)status < DP_COUNT_OF(looks) ? status : DP_PLUGIN_ERROR];
}

static json_t *plugin_json(const dp_plugin_info *plugin)
{
    json_t *devices = json_array();
    for (uint32_t index = 0; index < plugin->device_count; index++) {
        const dp_device_info *device = plugin->devices[index];
        json_array_append_new(devices, json_pack("{so so sI}", "id", text_json(device->id), "name",
                                                 text_json(device->name), "memory_bytes",
                                                 (json_int_t)device->memory_bytes));
    }
    json_t *object = json_object();
    json_object_set_new(object, "name", text_json(plugin->name));
    json_object_set_new(object, "status", json_string(describe_status(plugin->status).name));
    json_object_set_new(object, "reason", text_json(plugin->reason));
    json_object_set_new(object, "version", text_json(plugin->version));
    json_object_set_new(object, "abi", text_json(plugin->abi));
    json_object_set_new(object, "manifest", text_json(plugin->manifest));
    json_object_set_new(object, "devices", devices);
    return object;
}

static void print_list_json(const dp_plugin_list *list)
{
    json_t *plugins = json_array();
    const dp_plugin_info *plugin;
    for (uint32_t index = 0; (plugin = dp_plugin_list_at(list, index)); index++)
        json_array_append_new(plugins, plugin_json(plugin));
    print_json(json_pack("{so}", "plugins", plugins));
}

/* `device` is NULL for a plugin that has none. */
static void add_row(table *rows, const dp_plugin_info *plugin, const dp_device_info *device)
{
    const status_look status = describe_status(plugin->status);
    const bool unexplained = plugin->status == DP_PLUGIN_NOT_PROBED || !*plugin->reason;
    table_cell(rows, STYLE_PLAIN, "%s", plugin->name);
    table_cell(rows, STYLE_PLAIN, "%s", plugin->version);
    table_cell(rows, status.look, "%s", status.name);
    table_cell(rows, STYLE_PLAIN, "%s", device ? device->id : "");
    table_size_cell(rows, device ? device->memory_bytes : 0);
    if (device)
        table_cell(rows, STYLE_PLAIN, "%s", device->name);
    else
        table_cell(rows, STYLE_PLAIN, "%s", unexplained ? plugin->description : plugin->reason);
    table_end_row(rows);
}

static void print_list_table(const dp_plugin_list *list)
{
    if (!dp_plugin_list_at(list, 0)) {
        print("No plugin is installed. DEVPLUG_PATH names more folders to search.\n");
        return;
    }
    table rows = {0};
    table_headings(&rows, (const char *const[]){"PLUGIN", "VERSION", "STATUS", "DEVICE", "MEMORY",
                                                "DETAILS", NULL});
    const dp_plugin_info *plugin;
    for (uint32_t index = 0; (plugin = dp_plugin_list_at(list, index)); index++) {
        if (plugin->device_count == 0)
            add_row(&rows, plugin, NULL);
        for (uint32_t device = 0; device < plugin->device_count; device++)
            add_row(&rows, plugin, plugin->devices[device]);
    }
    table_print(&rows);
}

static int list_plugins(const invocation *call)
{
    double seconds = DEFAULT_TIMEOUT;
    if (option_seconds(call, OPTION_TIMEOUT, &seconds) != EXIT_DONE)
        return EXIT_USAGE;
    if (option_value(call, OPTION_NO_PROBE))
        seconds = 0;
    else
        progress("probing the plugins, for at most %g s", seconds);

    dp_plugin_list *list;
    if (check(dp_plugin_list_create(seconds, &list)) != EXIT_DONE)
        return EXIT_FAILED;
    if (call->json)
        print_list_json(list);
    else
        print_list_table(list);
    dp_plugin_list_destroy(list);
    return EXIT_DONE;
}

const command list_command = {
    .name = "list",
    .summary = "every plugin and its devices",
    .description =
        "Lists every plugin on the search path, with its devices or the reason that it has none.\n"
        "Each is probed in a process of its own, so one that crashes or hangs costs one row.",
    .options =
        {
            [OPTION_NO_PROBE] = {.name = "no-probe",
                                 .help = "read the manifests only, and run no plugin code"},
            [OPTION_TIMEOUT] = {.name = "timeout",
                                .value = "SECONDS",
                                .help = "how long a plugin may take to answer (default: 10)"},
        },
    .run = list_plugins,
};
