#include "command.h"
#include "survey.h"
#include "table.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { INDENT = 2 };

typedef struct device_facts {
    dp_device *device;
    dp_plugin_list *plugins;
    const dp_plugin_info *plugin; /* NULL for a built-in device */
    uint64_t total_bytes;         /* 0 if unknown */
    dp_memory_stats memory;
    survey routes;
} device_facts;

/* The first plugin of a name is the one that was opened. */
static const dp_plugin_info *find_plugin(const dp_plugin_list *plugins, const char *device_id)
{
    const size_t length = strcspn(device_id, ":");
    const dp_plugin_info *plugin;
    for (uint32_t index = 0; (plugin = dp_plugin_list_at(plugins, index)); index++)
        if (plugin->status == DP_PLUGIN_NOT_PROBED && strlen(plugin->name) == length &&
            strncasecmp(plugin->name, device_id, length) == 0)
            return plugin;
    return NULL;
}

static int gather(device_facts *facts, const char *name)
{
    dp_value total;
    facts->memory.size = sizeof facts->memory;
    if (check(dp_device_open(name, &facts->device)) ||
        check(dp_device_property(facts->device, DP_PROPERTY_MEMORY_BYTES, &total)) ||
        check(dp_memory_get_stats(facts->device, &facts->memory)) ||
        check(dp_plugin_list_create(0, &facts->plugins)))
        return EXIT_FAILED;
    facts->total_bytes = (uint64_t)total.as.integer;
    facts->plugin = find_plugin(facts->plugins, dp_device_id(facts->device));
    return survey_take(&facts->routes, facts->device, "*");
}

/* NULL past the last property. */
static const char *property_at(const dp_device *device, uint32_t index, dp_value *out_value)
{
    const char *name = dp_device_property_name(device, index);
    return name && dp_device_property(device, name, out_value) == DP_OK ? name : NULL;
}

static json_t *value_json(const dp_value *value)
{
    switch (value->kind) {
    case DP_VALUE_STRING:
        return text_json(value->as.string);
    case DP_VALUE_BOOL:
        return json_boolean(value->as.integer);
    case DP_VALUE_FLOAT:
        return isfinite(value->as.real) ? json_real(value->as.real) : json_null();
    default:
        return json_integer(value->as.integer);
    }
}

static json_t *properties_json(const dp_device *device)
{
    json_t *properties = json_object();
    const char *name;
    dp_value value;
    for (uint32_t index = 0; (name = property_at(device, index, &value)); index++) {
        char *key = text_valid(name);
        json_object_set_new(properties, key, value_json(&value));
        free(key);
    }
    return properties;
}

static json_t *extensions_json(const dp_device *device)
{
    json_t *extensions = json_array();
    const char *name;
    for (uint32_t index = 0; (name = dp_device_extension_name(device, index)); index++)
        json_array_append_new(extensions, json_string(name));
    return extensions;
}

static json_t *dtypes_json(const survey *routes)
{
    json_t *dtypes = json_object();
    for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++) {
        json_t *counts = json_object();
        for (dp_route route = DP_ROUTE_NATIVE; route <= DP_ROUTE_HOST; route++)
            json_object_set_new(
                counts, dp_route_name(route),
                json_integer((json_int_t)survey_count_route(routes, entry->dtype, route)));
        json_object_set_new(dtypes, entry->name, counts);
    }
    return dtypes;
}

static json_t *plugin_json(const dp_plugin_info *plugin)
{
    if (!plugin)
        return json_null();
    return json_pack("{so so so so so}", "name", text_json(plugin->name), "version",
                     text_json(plugin->version), "abi", text_json(plugin->abi), "vendor",
                     text_json(plugin->vendor), "manifest", text_json(plugin->manifest));
}

static void print_facts_json(const device_facts *facts)
{
    const uint64_t available = facts->memory.available_bytes;
    json_t *memory =
        json_pack("{so so}", "total_bytes",
                  facts->total_bytes ? json_integer((json_int_t)facts->total_bytes) : json_null(),
                  "available_bytes",
                  available != UINT64_MAX ? json_integer((json_int_t)available) : json_null());
    print_json(json_pack("{so ss so so so so so}", "id", text_json(dp_device_id(facts->device)),
                         "devplug", dp_version(), "plugin", plugin_json(facts->plugin), "memory",
                         memory, "properties", properties_json(facts->device), "extensions",
                         extensions_json(facts->device), "dtypes", dtypes_json(&facts->routes)));
}

static void print_section(const char *title, table *rows)
{
    print_styled(STYLE_HEADING, title);
    print("\n");
    rows->indent = INDENT;
    table_print(rows);
}

/* Empty text is unknown, and gets no row. */
static void add_text(table *rows, const char *label, const char *text)
{
    if (!*text)
        return;
    table_cell(rows, STYLE_PLAIN, "%s", label);
    table_cell(rows, STYLE_PLAIN, "%s", text);
    table_end_row(rows);
}

static void add_size(table *rows, const char *label, uint64_t bytes, uint64_t unknown)
{
    char *size = text_size(bytes);
    add_text(rows, label, bytes == unknown ? "unknown" : size);
    free(size);
}

static void add_extensions(table *rows, const dp_device *device)
{
    char *names = NULL;
    const char *name;
    for (uint32_t index = 0; (name = dp_device_extension_name(device, index)); index++)
        text_append(&names, ", ", "%s", name);
    add_text(rows, "extensions", names ? names : "none");
    free(names);
}

static void add_properties(table *rows, const dp_device *device)
{
    const char *name;
    dp_value value;
    for (uint32_t index = 0; (name = property_at(device, index, &value)); index++) {
        table_cell(rows, STYLE_PLAIN, "%s", name);
        if (value.kind == DP_VALUE_STRING)
            table_cell(rows, STYLE_PLAIN, "%s", value.as.string);
        else if (value.kind == DP_VALUE_BOOL)
            table_cell(rows, STYLE_PLAIN, "%s", value.as.integer ? "yes" : "no");
        else if (value.kind == DP_VALUE_FLOAT)
            table_cell(rows, STYLE_PLAIN, "%g", value.as.real);
        else if (value.as.integer == INT64_MAX && !strcmp(name, DP_PROPERTY_MAX_ALLOCATION))
            table_cell(rows, STYLE_PLAIN, "no limit");
        else
            table_cell(rows, STYLE_PLAIN, "%" PRId64, value.as.integer);
        table_end_row(rows);
    }
}

static void add_dtypes(table *rows, const survey *routes)
{
    for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++) {
        char *counts = NULL;
        for (dp_route route = DP_ROUTE_NATIVE; route <= DP_ROUTE_HOST; route++) {
            const size_t count = survey_count_route(routes, entry->dtype, route);
            if (count)
                text_append(&counts, ", ", "%zu %s", count, dp_route_name(route));
        }
        add_text(rows, entry->name, counts ? counts : "");
        free(counts);
    }
}

static void print_facts(const device_facts *facts)
{
    table rows = {0};
    add_text(&rows, "id", dp_device_id(facts->device));
    add_text(&rows, "plugin", facts->plugin ? facts->plugin->name : "built in");
    if (facts->plugin) {
        add_text(&rows, "version", facts->plugin->version);
        add_text(&rows, "abi", facts->plugin->abi);
        add_text(&rows, "vendor", facts->plugin->vendor);
        add_text(&rows, "manifest", facts->plugin->manifest);
    }
    add_text(&rows, "devplug", dp_version());
    add_extensions(&rows, facts->device);
    print_section("Device", &rows);

    add_size(&rows, "total", facts->total_bytes, 0);
    add_size(&rows, "available", facts->memory.available_bytes, UINT64_MAX);
    print_section("Memory", &rows);

    add_properties(&rows, facts->device);
    print_section("Properties", &rows);

    add_dtypes(&rows, &facts->routes);
    print_section("Operators by dtype", &rows);
}

static int show_device(const invocation *call)
{
    device_facts facts = {0};
    const int status = gather(&facts, call->operand);
    if (!status && call->json)
        print_facts_json(&facts);
    else if (!status)
        print_facts(&facts);
    survey_free(&facts.routes);
    dp_plugin_list_destroy(facts.plugins);
    dp_device_close(facts.device);
    return status;
}

const command info_command = {
    .name = "info",
    .operand = "DEVICE",
    .summary = "a device's versions, extensions, memory, properties and dtypes",
    .description =
        "Opens a device, such as cpu, cuda:1, auto or ref, and shows its plugin, its extensions,\n"
        "its memory, its properties (among them the versions of its driver and libraries) and,\n"
        "for each dtype, how many operators take each route.",
    .run = show_device,
};
