#include "device.h"

#include "setting.h"
#include "util.h"

#include <stdio.h>
#include <stdlib.h>

/* Guards the list and the loader, and is held while a device opens or closes. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static dp_device *open_devices;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* The lock is renewed rather than held across fork, since a plugin may fork while it opens. */
static void disown_devices(void)
{
    pthread_mutex_init(&lock, NULL);
    for (dp_device *device = open_devices; device; device = device->next)
        device->health = DPI_DEVICE_FORKED;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, disown_devices);
}

__attribute__((destructor)) static void summarise_open_devices(void)
{
    if (!open_devices || !dpi_log_enabled(DP_LOG_INFO) || pthread_mutex_trylock(&lock) != 0)
        return;
    dpi_log_at_exit();
    for (dp_device *device = open_devices; device; device = device->next)
        if (!dpi_device_is_inherited(device))
            dpi_summary_log(device);
    drop_lock();
}

const char *dp_version(void)
{
    return PACKAGE_VERSION;
}

static dp_status read_fallback_setting(dp_device *device)
{
    static const char *const names[] = {
        [DP_FALLBACK_WARN] = "warn", [DP_FALLBACK_ALLOW] = "allow", [DP_FALLBACK_ERROR] = "error"};
    int32_t fallback = DP_FALLBACK_WARN;
    const dp_status status =
        dpi_setting_choose("DEVPLUG_FALLBACK", names, DP_COUNT_OF(names), &fallback);
    device->fallback = fallback;
    return status;
}

static dp_status adopt_kernel(dp_device *device, const dp_kernel *given, uint32_t position)
{
    dpi_kernel *kernel = &device->kernels[device->kernel_count];
    const dp_kernel *calls = &kernel->calls;
    dpi_copy_sized(&kernel->calls, sizeof kernel->calls, given);
    if (!calls->op || !calls->run || !calls->dtypes || calls->arg_count == 0 ||
        calls->arg_count > DP_MAX_ARGS)
        return dpi_error(DP_ERROR_PLUGIN, "%s: kernel %u (%s) needs op, arg_count, dtypes and run",
                         device->id, position, calls->op ? calls->op : "unnamed");
    kernel->op = dpi_op_by_name(calls->op);
    if (kernel->op)
        device->kernel_count++;
    else
        dpi_log(DP_LOG_INFO, "%s: this devplug does not know the operator %s", device->id,
                calls->op);
    return DP_OK;
}

static dp_status read_kernels(dp_device *device)
{
    const dp_kernel *table = NULL;
    uint32_t count = 0;
    dp_status status = dpi_plugin_result(
        device, device->calls.device_kernels(device->context, &table, &count), "listing kernels");
    if (status != DP_OK || count == 0)
        return status;
    if (!table || table->size <= offsetof(dp_kernel, run))
        return dpi_error(DP_ERROR_PLUGIN, "%s: its kernels do not start with their size",
                         device->id);
    device->kernels = calloc(count, sizeof *device->kernels);
    if (!device->kernels)
        return dpi_no_host_memory();
    for (uint32_t i = 0; status == DP_OK && i < count; i++)
        status = adopt_kernel(device, dpi_sized_at(table, i), i);
    return status;
}

static dp_status read_properties(dp_device *device, const char *plugin_name)
{
    dpi_properties_set_defaults(&device->properties, plugin_name);
    dp_status status = dpi_plugin_result(
        device, device->calls.device_describe(device->context, &device->properties), "describing");
    if (status != DP_OK)
        return status;
    status = dpi_properties_finish(&device->properties);
    if (status == DP_OK && device->is_host && !device->properties.host_addressable)
        status = dpi_error(DP_ERROR_PLUGIN, "its manifest says \"host\", which needs the property "
                                            "\"host_addressable\"");
    if (status != DP_OK)
        dpi_error_prefix("%s", device->id);
    return status;
}

static void free_device(dp_device *device)
{
    dpi_summary_release(&device->summary);
    dpi_properties_release(&device->properties);
    free(device->kernels);
    free(device->loss);
    free(device);
}

static dp_status create_device(const dpi_manifest *manifest, const dpi_plugin *plugin,
                               int32_t index, dp_device **out_device)
{
    dp_device *device = calloc(1, sizeof *device);
    if (!device)
        return dpi_no_host_memory();
    device->calls = plugin->calls;
    device->plugin = plugin;
    device->index = index;
    device->is_host = manifest->host;
    device->references = 1;
    dpi_summary_init(&device->summary);
    snprintf(device->id, sizeof device->id, "%s:%d", manifest->name, index);

    dp_status status = read_fallback_setting(device);
    if (status == DP_OK)
        status = dpi_plugin_result(device, device->calls.device_open(index, &device->context),
                                   "opening");
    if (status != DP_OK)
        goto free;
    status = read_properties(device, manifest->name);
    if (status == DP_OK)
        status = read_kernels(device);
    if (status == DP_OK)
        status = dpi_device_read_extensions(device);
    if (status == DP_OK)
        status = dpi_layers_attach(device);
    if (status != DP_OK)
        goto close;

    dpi_allocator_init(device);
    dpi_pinned_init(&device->pinned);
    device->next = open_devices;
    *out_device = open_devices = device;
    dpi_log(DP_LOG_INFO, "opened %s: %s", device->id, device->properties.name);
    return DP_OK;

close:
    DPI_TELL(device->layers, DPI_DEVICE_CLOSING, device, .stream = NULL);
    device->calls.device_close(device->context);
free:
    free_device(device);
    return status;
}

static dp_status load_and_count(const dpi_manifest *manifest, const dpi_plugin **out_plugin,
                                int32_t *out_count)
{
    dp_status status = DP_OK;
    if (manifest->library)
        status = dpi_plugin_load(manifest, out_plugin);
    else
        *out_plugin = dpi_reference_plugin();
    if (status == DP_OK) {
        status = (*out_plugin)->calls.device_count(out_count);
        if (status != DP_OK)
            dpi_error_claim(status);
        else if (*out_count <= 0)
            status = dpi_error(DP_ERROR_NO_DEVICE, "the plugin found no device");
    }
    if (status != DP_OK) {
        *out_count = 0;
        dpi_error_prefix("%s", manifest->name);
    }
    return status;
}

dp_status dpi_device_load_plugin(const dpi_manifest *manifest)
{
    const dpi_plugin *plugin = NULL;
    take_lock();
    const dp_status status = dpi_plugin_load(manifest, &plugin);
    drop_lock();
    if (status != DP_OK)
        dpi_error_prefix("%s", manifest->name);
    return status;
}

dp_status dpi_device_count(const dpi_manifest *manifest, int32_t *out_count)
{
    const dpi_plugin *plugin = NULL;
    take_lock();
    const dp_status status = load_and_count(manifest, &plugin, out_count);
    drop_lock();
    return status;
}

static dp_status find_or_create(const dpi_manifest *manifest, int32_t index, dp_device **out_device)
{
    const dpi_plugin *plugin = NULL;
    int32_t count = 0;
    const dp_status status = load_and_count(manifest, &plugin, &count);
    if (status != DP_OK)
        return status;
    if (index >= count)
        return dpi_error(DP_ERROR_NOT_FOUND, "there is no %s:%d; the last device is %s:%d",
                         manifest->name, index, manifest->name, count - 1);
    for (dp_device *device = open_devices; device; device = device->next) {
        if (device->plugin != plugin || device->index != index || dpi_device_is_inherited(device))
            continue;
        if (dpi_device_check(device) != DP_OK)
            return DP_ERROR_DEVICE_LOST;
        dpi_device_retain(device);
        *out_device = device;
        return DP_OK;
    }
    return create_device(manifest, plugin, index, out_device);
}

dp_status dpi_device_open(const dpi_manifest *manifest, int32_t index, dp_device **out_device)
{
    take_lock();
    const dp_status status = find_or_create(manifest, index, out_device);
    drop_lock();
    return status;
}

void dpi_device_retain(dp_device *device)
{
    device->references++;
}

void dp_device_close(dp_device *device)
{
    if (!device || dpi_device_is_inherited(device))
        return;
    /* Only the last reference needs the lock, which another device may hold for long as it opens.
     */
    for (int count = device->references; count > 1;)
        if (atomic_compare_exchange_weak(&device->references, &count, count - 1))
            return;
    take_lock();
    if (--device->references == 0) {
        dp_device **link = &open_devices;
        while (*link != device)
            link = &(*link)->next;
        *link = device->next;
        /* Callers release their handles on the way out of a failure, and then read its message. */
        dpi_text message;
        dpi_error_save(&message);
        dpi_summary_log(device);
        DPI_TELL(device->layers, DPI_DEVICE_CLOSING, device, .stream = NULL);
        device->layers = 0;
        dpi_allocator_release(device);
        dpi_pinned_release(device);
        device->calls.device_close(device->context);
        free_device(device);
        dpi_error_restore(&message);
    }
    drop_lock();
}

const char *dp_device_id(const dp_device *device)
{
    return device ? device->id : "";
}

void dpi_device_explain_health(const dp_device *device)
{
    const char *loss = device->loss;
    if (dpi_device_is_inherited(device))
        dpi_error_set("%s was opened before this process was forked; open it again", device->id);
    else
        dpi_error_set("%s is lost: %s", device->id, loss ? loss : "its driver failed");
}

const char *dpi_device_own_message(const dp_device *device)
{
    const size_t length = strlen(device->id);
    const char *message = dp_last_error();
    if (strncmp(message, device->id, length) == 0 && strncmp(message + length, ": ", 2) == 0)
        message += length + 2;
    return message;
}

void dpi_device_note_failure(dp_device *device, dp_status status, const char *operation)
{
    dpi_error_claim(status);
    /* A failed service of the core has named the device already. */
    dpi_error_set("%s: %s", operation, dpi_device_own_message(device));
    if (status == DP_ERROR_DEVICE_LOST) {
        char *none = NULL;
        char *loss = strdup(dp_last_error());
        if (!atomic_compare_exchange_strong(&device->loss, &none, loss))
            free(loss);
        device->health = DPI_DEVICE_LOST;
    }
    dpi_error_prefix("%s", device->id);
}
