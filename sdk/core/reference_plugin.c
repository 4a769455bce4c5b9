/* The device `ref`: host memory and no streams. Its kernels are the operators' references, which
 * the registry supplies. */
#include "loader.h"

#include <pthread.h>
#include <stdlib.h>

static dp_status count_devices(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    *out_context = NULL;
    return DP_OK;
}

static void close_device(void *context)
{
    (void)context;
}

static dp_status describe(void *context, dp_properties *properties)
{
    (void)context;
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string("Double-precision references"));
    dp_set_property(properties, DP_PROPERTY_HOST_ADDRESSABLE, dp_bool(1));
    return DP_OK;
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    *out_memory = malloc(bytes);
    return *out_memory ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "malloc failed");
}

static dp_status release(void *context, void *memory)
{
    (void)context;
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

static dpi_plugin plugin;

static void adopt(void)
{
    static const dp_plugin table = {.size = sizeof table,
                                    .abi_major = DP_ABI_MAJOR,
                                    .abi_minor = DP_ABI_MINOR,
                                    .device_count = count_devices,
                                    .device_open = open_device,
                                    .device_close = close_device,
                                    .alloc = allocate,
                                    .free = release,
                                    .copy = copy,
                                    .device_describe = describe};
    dpi_plugin_adopt(&table, &plugin);
}

const dpi_plugin *dpi_reference_plugin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, adopt);
    return &plugin;
}
