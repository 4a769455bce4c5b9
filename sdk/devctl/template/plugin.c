/* What devplug calls, each a thin layer over the driver. A context is a driver_device, a stream a
 * driver_queue and an event a driver_event. <devplug/plugin.h> has the rules for each function. */
#include "kernels.h"

#include <errno.h>

static const dp_dtype floats[] = {DP_F32, DP_F16, DP_BF16, 0};

/* An operator that is not here is composed from those that are, or runs on the host. */
static const dp_kernel kernels[] = {
    DP_KERNEL(EMBEDDING, .dtypes = floats, .accepts = embedding_accepts, .run = embedding_run),
};

dp_status check(int error, const char *function)
{
    if (!error)
        return DP_OK;
    return dp_fail(error == ENOMEM ? DP_ERROR_OUT_OF_MEMORY : DP_ERROR_DEVICE, "%s: %s", function,
                   strerror(error));
}

/* Devices */

static dp_status device_count(int32_t *out_count)
{
    *out_count = driver_device_count();
    if (*out_count == 0)
        return dp_fail(DP_ERROR_NO_DEVICE, "no card found; is the " PLUGIN_NAME " driver loaded?");
    return DP_OK;
}

static dp_status device_open(int32_t index, void **out_context)
{
    driver_device *device = NULL;
    const int error = driver_open(index, &device);
    *out_context = device;
    return check(error, "driver_open");
}

static void device_close(void *context)
{
    driver_close(context);
}

/* The core reads the DP_PROPERTY_ names. Any others are for people: `devctl info` shows them. */
static dp_status device_describe(void *context, dp_properties *properties)
{
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string(PLUGIN_NAME " pretend accelerator"));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int(driver_memory_bytes(context)));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(DRIVER_ALIGNMENT));
    dp_set_property(properties, "driver", dp_string("pretend"));
    return DP_OK;
}

static dp_status device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    (void)context;
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
    return DP_OK;
}

/* Memory */

static dp_status memory_alloc(void *context, uint64_t bytes, void **out_memory)
{
    return check(driver_alloc(context, bytes, out_memory), "driver_alloc");
}

static dp_status memory_free(void *context, void *memory)
{
    driver_free(context, memory);
    return DP_OK;
}

static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)direction;
    return check(driver_copy(stream, target, source, bytes), "driver_copy");
}

/* Streams */

static dp_status stream_create(void *context, int32_t priority, void **out_stream)
{
    (void)priority;
    driver_queue *queue = NULL;
    const int error = driver_queue_create(context, &queue);
    *out_stream = queue;
    return check(error, "driver_queue_create");
}

static void stream_destroy(void *context, void *stream)
{
    (void)context;
    driver_queue_destroy(stream);
}

static dp_status stream_synchronize(void *context, void *stream)
{
    (void)context;
    driver_queue_finish(stream);
    return DP_OK;
}

static dp_status stream_callback(void *context, void *stream, void (*function)(void *), void *user)
{
    (void)context;
    return check(driver_call_host(stream, function, user), "driver_call_host");
}

static dp_status stream_wait(void *context, void *stream, void *event)
{
    (void)context;
    return check(driver_queue_wait(stream, event), "driver_queue_wait");
}

/* Events */

static dp_status event_create(void *context, int32_t timed, void **out_event)
{
    (void)timed;
    driver_event *event = NULL;
    const int error = driver_event_create(context, &event);
    *out_event = event;
    return check(error, "driver_event_create");
}

static void event_destroy(void *context, void *event)
{
    (void)context;
    driver_event_destroy(event);
}

static dp_status event_record(void *context, void *event, void *stream)
{
    (void)context;
    return check(driver_event_record(event, stream), "driver_event_record");
}

static dp_status event_query(void *context, void *event, int32_t *out_done)
{
    (void)context;
    *out_done = driver_event_done(event);
    return DP_OK;
}

static dp_status event_synchronize(void *context, void *event)
{
    (void)context;
    driver_event_finish(event);
    return DP_OK;
}

static dp_status event_elapsed(void *context, void *start, void *end, double *out_seconds)
{
    (void)context;
    *out_seconds = driver_event_seconds(end) - driver_event_seconds(start);
    return DP_OK;
}

/* If your kernels cannot write ordinary host memory, add pinned_alloc and pinned_free: the status
 * word then comes from them. */
DP_PLUGIN(.device_count = device_count, .device_open = device_open, .device_close = device_close,
          .device_describe = device_describe, .device_kernels = device_kernels,
          .alloc = memory_alloc, .free = memory_free, .copy = copy, .stream_create = stream_create,
          .stream_destroy = stream_destroy, .stream_synchronize = stream_synchronize,
          .stream_callback = stream_callback, .stream_wait = stream_wait,
          .event_create = event_create, .event_destroy = event_destroy,
          .event_record = event_record, .event_query = event_query,
          .event_synchronize = event_synchronize, .event_elapsed = event_elapsed)
