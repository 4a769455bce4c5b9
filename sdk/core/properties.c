#include "properties.h"

#include "device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Keeps the allocator's sums far from overflow. */
static const int64_t MAX_UNIT = INT64_C(1) << 32;

static struct dpi_property *find(const dp_properties *properties, const char *name)
{
    for (uint32_t i = 0; i < properties->count; i++)
        if (strcmp(properties->items[i].name, name) == 0)
            return &properties->items[i];
    return NULL;
}

static void release_value(dp_value *value)
{
    if (value->kind == DP_VALUE_STRING)
        free((char *)value->as.string);
}

static struct dpi_property *append(dp_properties *properties, const char *name)
{
    struct dpi_property *items =
        realloc(properties->items, (properties->count + 1) * sizeof *items);
    if (!items)
        return NULL;
    properties->items = items;
    items[properties->count] = (struct dpi_property){.name = strdup(name)};
    return items[properties->count].name ? &items[properties->count++] : NULL;
}

static bool is_storable(const dp_value *value)
{
    return value->kind == DP_VALUE_INT || value->kind == DP_VALUE_FLOAT ||
           value->kind == DP_VALUE_BOOL || (value->kind == DP_VALUE_STRING && value->as.string);
}

void dpi_properties_set(dp_properties *properties, const char *name, const dp_value *value)
{
    if (properties->failure != DP_OK)
        return;
    struct dpi_property *item = name ? find(properties, name) : NULL;
    if (!name || !is_storable(value) || (item && item->value.kind != value->kind)) {
        snprintf(properties->bad_name, sizeof properties->bad_name, "%s", name ? name : "");
        properties->failure = DP_ERROR_PLUGIN;
        return;
    }
    if (!item)
        item = append(properties, name);
    if (item) {
        release_value(&item->value);
        item->value = value->kind == DP_VALUE_STRING ? dp_string(strdup(value->as.string)) : *value;
    }
    if (!item || !is_storable(&item->value))
        properties->failure = DP_ERROR_OUT_OF_MEMORY;
}

void dpi_properties_set_defaults(dp_properties *properties, const char *plugin_name)
{
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string(plugin_name));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int(0));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(16));
    dp_set_property(properties, DP_PROPERTY_TAIL_PADDING, dp_int(0));
    dp_set_property(properties, DP_PROPERTY_MAX_ALLOCATION, dp_int(INT64_MAX));
    dp_set_property(properties, DP_PROPERTY_GRANULARITY, dp_int(4096));
    dp_set_property(properties, DP_PROPERTY_HOST_ADDRESSABLE, dp_bool(0));
}

dp_status dpi_properties_finish(dp_properties *properties)
{
    if (properties->failure == DP_ERROR_OUT_OF_MEMORY)
        return dpi_no_host_memory();
    if (properties->failure != DP_OK)
        return dpi_error(DP_ERROR_PLUGIN, "the property \"%s\" has a value of the wrong kind",
                         properties->bad_name);
    const struct {
        const char *name;
        uint64_t *field;
        int64_t least, most;
    } numbers[] = {
        {DP_PROPERTY_MEMORY_BYTES, &properties->memory_bytes, 0, INT64_MAX},
        {DP_PROPERTY_ALIGNMENT, &properties->alignment, 8, MAX_UNIT},
        {DP_PROPERTY_TAIL_PADDING, &properties->tail_padding, 0, MAX_UNIT},
        {DP_PROPERTY_MAX_ALLOCATION, &properties->max_allocation, 1, INT64_MAX},
        {DP_PROPERTY_GRANULARITY, &properties->granularity, 1, MAX_UNIT},
    };
    for (size_t i = 0; i < DP_COUNT_OF(numbers); i++) {
        const int64_t value = find(properties, numbers[i].name)->value.as.integer;
        if (value < numbers[i].least || value > numbers[i].most)
            return dpi_error(DP_ERROR_PLUGIN,
                             "the property \"%s\" is %" PRId64 ", outside %" PRId64 " to %" PRId64,
                             numbers[i].name, value, numbers[i].least, numbers[i].most);
        *numbers[i].field = (uint64_t)value;
    }
    if (properties->alignment & (properties->alignment - 1))
        return dpi_error(DP_ERROR_PLUGIN, "the property \"alignment\" is no power of two");
    properties->name = find(properties, DP_PROPERTY_NAME)->value.as.string;
    properties->host_addressable =
        find(properties, DP_PROPERTY_HOST_ADDRESSABLE)->value.as.integer != 0;
    return DP_OK;
}

void dpi_properties_release(dp_properties *properties)
{
    for (uint32_t i = 0; i < properties->count; i++) {
        free(properties->items[i].name);
        release_value(&properties->items[i].value);
    }
    free(properties->items);
}

dp_status dp_device_property(const dp_device *device, const char *name, dp_value *out_value)
{
    if (!device || !name || !out_value)
        return dpi_null_argument();
    const struct dpi_property *item = find(&device->properties, name);
    if (!item)
        return dpi_error(DP_ERROR_NOT_FOUND, "%s has no property \"%s\"", device->id, name);
    *out_value = item->value;
    return DP_OK;
}

const char *dp_device_property_name(const dp_device *device, uint32_t index)
{
    return device && index < device->properties.count ? device->properties.items[index].name : NULL;
}
