/* The smallest devplug plugin: the six required functions, for a device made of host memory.
 * Whole models run on it. The core supplies streams, events and a caching allocator, and computes
 * each operator on the host until the plugin has a kernel for it.
 *
 *     cc -shared -fPIC $(pkg-config --cflags devplug) minimal.c -o libdevplug-minimal.so
 *     DEVPLUG_PATH=$PWD devctl test minimal
 */
#include <devplug/plugin.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Without its driver, a plugin fails here with DP_ERROR_NO_DEVICE and says what to install. */
static dp_status count_devices(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

/* The context, typically the driver's handle of the device, is passed to every function below. */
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

/* Called seldom, for large blocks. The core never dereferences the address. */
static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    *out_memory = malloc(bytes);
    if (!*out_memory)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "malloc cannot give %" PRIu64 " bytes", bytes);
    return DP_OK;
}

static dp_status release(void *context, void *memory)
{
    (void)context;
    free(memory);
    return DP_OK;
}

/* A plugin without streams has finished the copy when it returns. `direction` is
 * DP_COPY_TO_DEVICE, DP_COPY_TO_HOST or DP_COPY_ON_DEVICE. */
static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)stream, (void)direction;
    memcpy(target, source, bytes);
    return DP_OK;
}

DP_PLUGIN(.device_count = count_devices, .device_open = open_device, .device_close = close_device,
          .alloc = allocate, .free = release, .copy = copy)
