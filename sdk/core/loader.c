#include "loader.h"

#include "library.h"
#include "registry.h"
#include "util.h"

#include <dlfcn.h>
#include <stdlib.h>

#define broken(...) dpi_error(DP_ERROR_PLUGIN, __VA_ARGS__)

typedef struct loaded {
    struct loaded *next;
    void *library;
    const dp_plugin *table; /* what its entry point gave */
    bool adopted;
    dpi_plugin plugin;
} loaded;

static loaded *all_loaded;

static dp_status describe_nothing(void *context, dp_properties *properties)
{
    (void)context, (void)properties;
    return DP_OK;
}

static dp_status no_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    (void)context;
    *out_kernels = NULL;
    *out_count = 0;
    return DP_OK;
}

static dp_status available_unknown(void *context, uint64_t *out_bytes)
{
    (void)context;
    *out_bytes = UINT64_MAX;
    return DP_OK;
}

static const void *no_extension(void *context, const char *name)
{
    (void)context, (void)name;
    return NULL;
}

static dp_status create_null_stream(void *context, int32_t priority, void **out_stream)
{
    (void)context, (void)priority;
    *out_stream = NULL;
    return DP_OK;
}

static void destroy_nothing(void *context, void *stream)
{
    (void)context, (void)stream;
}

static dp_status already_done(void *context, void *stream)
{
    (void)context, (void)stream;
    return DP_OK;
}

static dp_status no_native_streams(void *context, void *given, void **out_handle)
{
    (void)context, (void)given, (void)out_handle;
    return dp_fail(DP_ERROR_UNSUPPORTED, "the device has no native streams");
}

static dp_status never_capturing(void *context, void *stream, uint64_t *out_capture)
{
    (void)context, (void)stream;
    *out_capture = 0;
    return DP_OK;
}

static dp_status plain_alloc(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    if (posix_memalign(out_memory, 64, bytes) != 0)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "out of host memory");
    return DP_OK;
}

static dp_status plain_free(void *context, void *memory)
{
    (void)context;
    free(memory);
    return DP_OK;
}

static const char *missing_function(const dp_plugin *calls)
{
    const struct {
        bool present;
        const char *name;
    } required[] = {
        {calls->device_count != NULL, "device_count"},
        {calls->device_open != NULL, "device_open"},
        {calls->device_close != NULL, "device_close"},
        {calls->alloc != NULL, "alloc"},
        {calls->free != NULL, "free"},
        {calls->copy != NULL, "copy"},
        {!calls->stream_create || calls->stream_synchronize, "stream_synchronize"},
    };
    for (size_t i = 0; i < DP_COUNT_OF(required); i++)
        if (!required[i].present)
            return required[i].name;
    return NULL;
}

static void complete_streams(dpi_plugin *plugin)
{
    dp_plugin *calls = &plugin->calls;
    plugin->has_streams = calls->stream_create != NULL;
    plugin->has_events = plugin->has_streams && calls->event_create && calls->event_destroy &&
                         calls->event_record && calls->event_query && calls->event_synchronize &&
                         calls->event_elapsed && calls->stream_wait;
    if (calls->event_create && !plugin->has_events)
        dpi_log(DP_LOG_WARN, "a plugin lacks some stream or event functions; events are emulated");
    if (!plugin->has_streams) {
        calls->stream_create = create_null_stream;
        calls->stream_synchronize = already_done;
        calls->stream_destroy = NULL;
        calls->stream_callback = NULL;
        calls->stream_wrap = calls->stream_native = NULL;
    }
    if (!calls->stream_destroy)
        calls->stream_destroy = destroy_nothing;
    if (!calls->stream_wrap)
        calls->stream_wrap = no_native_streams;
    if (!calls->stream_native)
        calls->stream_native = no_native_streams;
    if (!calls->stream_capture)
        calls->stream_capture = never_capturing;
}

dp_status dpi_plugin_adopt(const dp_plugin *table, dpi_plugin *out_plugin)
{
    if (!table || table->size < offsetof(dp_plugin, device_count))
        return broken("dp_plugin_entry gave no table");
    dp_plugin *calls = &out_plugin->calls;
    dpi_copy_sized(calls, sizeof *calls, table);
    if (calls->abi_major != DP_ABI_MAJOR)
        return broken("the library was built for ABI %u.%u, and this devplug has ABI %d.%d",
                      calls->abi_major, calls->abi_minor, DP_ABI_MAJOR, DP_ABI_MINOR);
    const char *missing = missing_function(calls);
    if (missing)
        return broken("the plugin lacks the required function %s", missing);

    complete_streams(out_plugin);
    if (!calls->device_describe)
        calls->device_describe = describe_nothing;
    if (!calls->device_kernels)
        calls->device_kernels = no_kernels;
    if (!calls->get_extension)
        calls->get_extension = no_extension;
    if (!calls->memory_available)
        calls->memory_available = available_unknown;
    if (!calls->pinned_alloc || !calls->pinned_free) {
        calls->pinned_alloc = plain_alloc;
        calls->pinned_free = plain_free;
    }
    return DP_OK;
}

static dp_status enter(void *library, const char *path, loaded **out_entry)
{
    const dp_plugin *(*entry_point)(const dp_host *) = NULL;
    *(void **)&entry_point = dlsym(library, "dp_plugin_entry");
    if (!entry_point)
        return broken("%s does not export dp_plugin_entry; define it with DP_PLUGIN", path);
    loaded *entry = calloc(1, sizeof *entry);
    if (!entry)
        return dpi_no_host_memory();
    entry->library = library;
    entry->table = entry_point(dp_plugin_host);
    entry->next = all_loaded;
    *out_entry = all_loaded = entry;
    dpi_log(DP_LOG_DEBUG, "loaded %s", path);
    return DP_OK;
}

dp_status dpi_plugin_load(const dpi_manifest *manifest, const dpi_plugin **out_plugin)
{
    void *library = NULL;
    dp_status status = dpi_library_open(manifest->library, &library);
    if (status != DP_OK)
        return status;
    /* The dynamic linker knows a file by its inode, so every path to it gives the same handle. */
    loaded *entry = all_loaded;
    while (entry && entry->library != library)
        entry = entry->next;
    if (!entry)
        status = enter(library, manifest->library, &entry);
    if (status == DP_OK && !entry->adopted)
        status = dpi_plugin_adopt(entry->table, &entry->plugin);
    if (status == DP_OK && !entry->adopted)
        status = dpi_registry_add(manifest->name, entry->plugin.calls.ops);
    if (status != DP_OK)
        return status;
    entry->adopted = true;
    *out_plugin = &entry->plugin;
    return DP_OK;
}
