/* A host plugin that calls the core's services at each step of its start and its stop, from a
 * thread of its own too. Its one kernel, sin, loses the device. */
#include <devplug/plugin.h>

#include <pthread.h>
#include <stdlib.h>

const dp_host *dp_plugin_host;

static void *speak(void *step)
{
    dp_log(DP_LOG_WARN, "chatty %s", (const char *)step);
    (void)dp_fail(DP_ERROR_DEVICE, "chatty got over this in %s", (const char *)step);
    return NULL;
}

/* The core may hold its locks meanwhile, so a service that needed one would hang. */
static void speak_twice(const char *step)
{
    pthread_t thread;
    speak((void *)step);
    if (pthread_create(&thread, NULL, speak, (void *)step) == 0)
        pthread_join(thread, NULL);
}

__attribute__((destructor)) static void unload(void)
{
    if (dp_plugin_host)
        speak("unload");
}

static dp_status count_devices(int32_t *out_count)
{
    speak_twice("count");
    *out_count = 1;
    return DP_OK;
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    speak_twice("open");
    *out_context = NULL;
    return DP_OK;
}

static void close_device(void *context)
{
    (void)context;
    speak_twice("close");
}

static dp_status describe(void *context, dp_properties *properties)
{
    (void)context;
    speak_twice("describe");
    dp_set_property(properties, DP_PROPERTY_HOST_ADDRESSABLE, dp_bool(1));
    return DP_OK;
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    *out_memory = aligned_alloc(256, bytes);
    return *out_memory ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "aligned_alloc failed");
}

static dp_status release(void *context, void *memory)
{
    (void)context;
    speak_twice("free");
    free(memory);
    return DP_OK;
}

static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)stream, (void)direction;
    memcpy(target, source, bytes);
    return DP_OK;
}

static dp_status fall_off_the_bus(const dp_call *call)
{
    (void)call;
    return dp_fail(DP_ERROR_DEVICE_LOST, "CHATTY_ERROR_GONE");
}

static dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    (void)context;
    static const dp_dtype floats[] = {DP_F32, 0};
    static const dp_kernel kernels[] = {DP_KERNEL(SIN, .dtypes = floats, .run = fall_off_the_bus)};
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
    return DP_OK;
}

const dp_plugin *dp_plugin_entry(const dp_host *host)
{
    static const dp_plugin plugin = {.size = sizeof plugin,
                                     .abi_major = DP_ABI_MAJOR,
                                     .abi_minor = DP_ABI_MINOR,
                                     .device_count = count_devices,
                                     .device_open = open_device,
                                     .device_close = close_device,
                                     .alloc = allocate,
                                     .free = release,
                                     .copy = copy,
                                     .device_describe = describe,
                                     .device_kernels = list_kernels};
    dp_plugin_host = host;
    speak_twice("entry");
    return &plugin;
}
