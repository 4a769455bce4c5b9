#include "discrete.h"
#include "faults.h"

#include <stdio.h>
#include <stdlib.h>

discrete_controls discrete_control;
const dp_host *dp_plugin_host;

void journal(const char *what)
{
    if (getenv("DISCRETE_JOURNAL"))
        fprintf(stderr, "discrete: %s\n", what);
}

bool setting_has(const char *variable, const char *word)
{
    for (const char *list = getenv(variable); list && *list; list += strspn(list, ",")) {
        const size_t length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

static uint64_t number_setting(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static dp_status count_cards(int32_t *out_count)
{
    *out_count = 2;
    return check_fault();
}

static dp_status open_card(int32_t index, void **out_context)
{
    card *made = calloc(1, sizeof *made);
    if (!made)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a card");
    pthread_mutex_init(&made->lock, NULL);
    made->capacity = number_setting("DISCRETE_MEMORY", UINT64_C(8) << 30);
    made->max_allocation = number_setting("DISCRETE_MAX_ALLOC", INT64_MAX);
    made->seed = (unsigned)number_setting("DISCRETE_SEED", 1) + (unsigned)index;
    made->misaligned = setting_has("DISCRETE_TRAITS", "misaligned");
    made->contiguous_only = setting_has("DISCRETE_TRAITS", "contiguous-only");
    made->primitives_only = setting_has("DISCRETE_TRAITS", "primitives");
    made->rough_divide = setting_has("DISCRETE_TRAITS", "rough-divide");
    made->lazy = setting_has("DISCRETE_TRAITS", "lazy");
    discrete_control.open_devices++;
    *out_context = made;
    return DP_OK;
}

static void close_card(void *context)
{
    card *closed = context;
    if (chosen_fault() != FAULT_NONE)
        card_free_all(closed);
    discrete_control.open_devices--;
    pthread_mutex_destroy(&closed->lock);
    free(closed->kernels);
    free(closed);
}

static dp_status describe(void *context, dp_properties *properties)
{
    const card *owner = context;
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string("Discrete test card"));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int((int64_t)owner->capacity));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(DISCRETE_ALIGNMENT));
    dp_set_property(properties, DP_PROPERTY_TAIL_PADDING, dp_int(DISCRETE_TAIL_PADDING));
    dp_set_property(properties, DP_PROPERTY_MAX_ALLOCATION, dp_int((int64_t)owner->max_allocation));
    dp_set_property(properties, "seed", dp_int(owner->seed));
    const uint64_t dlpack_type = number_setting("DISCRETE_DLPACK", 0);
    if (dlpack_type)
        dp_set_property(properties, DP_PROPERTY_DLPACK_DEVICE_TYPE, dp_int((int64_t)dlpack_type));
    return DP_OK;
}

static dp_status available(void *context, uint64_t *out_bytes)
{
    card *owner = context;
    pthread_mutex_lock(&owner->lock);
    *out_bytes = owner->capacity - owner->used;
    pthread_mutex_unlock(&owner->lock);
    return DP_OK;
}

static dp_status capture(void *context, void *stream, uint64_t *out_capture)
{
    (void)context, (void)stream;
    *out_capture = discrete_control.capture;
    return DP_OK;
}

static dp_status pin(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    *out_memory = malloc(bytes);
    if (!*out_memory)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory to pin");
    discrete_control.live_pinned++;
    return DP_OK;
}

static dp_status unpin(void *context, void *memory)
{
    (void)context;
    discrete_control.live_pinned--;
    free(memory);
    return DP_OK;
}

static bool offers(const char *absence)
{
    return !setting_has("DISCRETE_TRAITS", absence);
}

const dp_plugin *dp_plugin_entry(const dp_host *host)
{
    static const dp_op_def *const own_ops[] = {&polynomial_def, NULL};
    static dp_plugin plugin = {.size = sizeof plugin,
                               .abi_major = DP_ABI_MAJOR,
                               .abi_minor = DP_ABI_MINOR,
                               .device_count = count_cards,
                               .device_open = open_card,
                               .device_close = close_card,
                               .alloc = card_alloc,
                               .free = card_free,
                               .copy = card_copy,
                               .device_describe = describe,
                               .device_kernels = card_kernels,
                               .ops = own_ops};
    dp_plugin_host = host;
    if (offers("no-streams")) {
        plugin.stream_create = queue_create;
        plugin.stream_destroy = queue_destroy;
        plugin.stream_synchronize = queue_synchronize;
        plugin.stream_callback = offers("no-callbacks") ? queue_callback : NULL;
        plugin.stream_wrap = queue_wrap;
        plugin.stream_native = queue_native;
        plugin.stream_capture = capture;
        plugin.get_extension = card_extension;
        if (offers("no-events"))
            add_events(&plugin);
    }
    plugin.pinned_alloc = offers("no-pinned") ? pin : NULL;
    plugin.pinned_free = offers("no-pinned") ? unpin : NULL;
    plugin.peer_copy = offers("no-peers") ? card_peer_copy : NULL;
    plugin.memory_available = offers("no-available") ? available : NULL;
    add_runtime_fault(&plugin);
    if (discrete_control.gate)
        add_gate(&plugin);
    return &plugin;
}
