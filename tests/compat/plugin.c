/* A plugin that is built against the frozen headers, and fills in every member that they have. Its
 * two devices are host memory, and work is done when its call returns unless it is being recorded.
 */
#include "plugin.h"

#include <stdlib.h>

static dp_status make(size_t bytes, void **out_memory)
{
    *out_memory = calloc(1, bytes);
    return *out_memory ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "no room for %zu bytes", bytes);
}

static dp_status count_devices(int32_t *out_count)
{
    *out_count = 2;
    return DP_OK;
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    return make(sizeof(chip), out_context);
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    return make(bytes, out_memory);
}

static dp_status release(void *context, void *memory)
{
    (void)context;
    free(memory);
    return DP_OK;
}

static void move(const work *job)
{
    memcpy(job->target, job->source, job->count);
}

dp_status queue_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                     uint32_t direction)
{
    (void)context, (void)direction;
    return submit(stream, (work){.run = move, .target = target, .source = source, .count = bytes});
}

static dp_status peer_copy(void *context, void *stream, void *target, void *source_context,
                           const void *source, uint64_t bytes)
{
    (void)source_context;
    return queue_copy(context, stream, target, source, bytes, DP_COPY_ON_DEVICE);
}

static dp_status describe(void *context, dp_properties *properties)
{
    (void)context;
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string("Frozen test chip"));
    dp_log(DP_LOG_DEBUG, "frozen: the core has ABI %d.%d", dp_plugin_host->abi_major,
           dp_plugin_host->abi_minor);
    return DP_OK;
}

static dp_status available(void *context, uint64_t *out_bytes)
{
    (void)context;
    *out_bytes = UINT64_C(1) << 30;
    return DP_OK;
}

/* Streams go with their device, so that stream_destroy can be left out. */
static dp_status create_stream(void *context, int32_t priority, void **out_stream)
{
    chip *owner = context;
    (void)priority;
    for (size_t i = 0; i < DP_COUNT_OF(owner->streams); i++) {
        if (!owner->streams[i].taken) {
            owner->streams[i].taken = 1;
            *out_stream = &owner->streams[i];
            return DP_OK;
        }
    }
    return dp_fail(DP_ERROR_OUT_OF_MEMORY, "the chip has no more streams");
}

static void destroy_stream(void *context, void *stream)
{
    (void)context;
    ((queue *)stream)->taken--;
}

void release_nothing(void *context, void *object)
{
    (void)context, (void)object;
}

dp_status already_done(void *context, void *object)
{
    (void)context, (void)object;
    return DP_OK;
}

static void call_back(const work *job)
{
    job->function(job->target);
}

static dp_status queue_callback(void *context, void *stream, void (*function)(void *), void *user)
{
    (void)context;
    return submit(stream, (work){.run = call_back, .function = function, .target = user});
}

static dp_status same_stream(void *context, void *stream, void **out_stream)
{
    (void)context;
    *out_stream = stream;
    return DP_OK;
}

static dp_status wrap_stream(void *context, void *native, void **out_stream)
{
    ((queue *)native)->taken++;
    return same_stream(context, native, out_stream);
}

static dp_status not_captured(void *context, void *stream, uint64_t *out_capture)
{
    (void)context, (void)stream;
    *out_capture = 0;
    return DP_OK;
}

static dp_status create_event(void *context, int32_t timed, void **out_event)
{
    (void)timed;
    return allocate(context, sizeof(double), out_event);
}

void destroy(void *context, void *object)
{
    (void)context;
    free(object);
}

static dp_status record(void *context, void *event, void *stream)
{
    (void)stream;
    *(double *)event = ++((chip *)context)->clock;
    return DP_OK;
}

static dp_status query(void *context, void *event, int32_t *out_done)
{
    (void)context, (void)event;
    *out_done = 1;
    return DP_OK;
}

static dp_status elapsed(void *context, void *start, void *end, double *out_seconds)
{
    (void)context;
    *out_seconds = *(double *)end - *(double *)start;
    return DP_OK;
}

static dp_status wait_for(void *context, void *stream, void *event)
{
    (void)stream;
    return already_done(context, event);
}

static const dp_op_def *const own_ops[] = {&scale_def, NULL};

DP_PLUGIN(.device_count = count_devices, .device_open = open_device, .device_close = free,
          .alloc = allocate, .free = release, .copy = queue_copy, .device_describe = describe,
          .device_kernels = list_kernels, .memory_available = available,
          .stream_create = create_stream, .stream_destroy = destroy_stream,
          .stream_synchronize = already_done, .stream_callback = queue_callback,
          .stream_wrap = wrap_stream, .stream_native = same_stream, .stream_capture = not_captured,
          .event_create = create_event, .event_destroy = destroy, .event_record = record,
          .event_query = query, .event_synchronize = already_done, .event_elapsed = elapsed,
          .stream_wait = wait_for, .pinned_alloc = allocate, .pinned_free = release,
          .peer_copy = peer_copy, .get_extension = find_extension, .ops = own_ops)
