#include "layer.h"

#include "stream.h"
#include "util.h"

#include <stdlib.h>

dp_status dpi_layers_attach(dp_device *device)
{
    for (int i = 0; i < DPI_MAX_LAYERS && dpi_layers[i]; i++) {
        const dp_status status = dpi_layers[i]->attach(device, &device->layer_states[i]);
        if (status != DP_OK)
            return status;
        device->layers |= device->layer_states[i] ? 1U << i : 0;
    }
    return DP_OK;
}

dp_status dpi_layers_tell(const dpi_notice *notice)
{
    DPI_FOR_EACH_BIT (i, notice->device->layers) {
        const dp_status status = dpi_layers[i]->notice(notice, (int)i);
        if (status != DP_OK)
            return status;
    }
    return DP_OK;
}

dp_status dpi_work_begin(dp_stream *stream, const dpi_work *work)
{
    return DPI_TELL(stream->layers, DPI_WORK_BEGINS, stream->device, stream, .work = work);
}

void dpi_work_end(dp_stream *stream, const dpi_work *work)
{
    DPI_TELL(stream->layers, DPI_WORK_ENDS, stream->device, stream, .work = work);
}

typedef struct callback {
    dp_stream *stream;
    void (*function)(void *);
    void *user;
    void *layer_states[DPI_MAX_LAYERS];
} callback;

static dp_status tell_of_callback(callback *watched, dpi_happening what)
{
    dp_stream *stream = watched->stream;
    return DPI_TELL(stream->layers, what, stream->device, stream,
                    .event_states = watched->layer_states);
}

void dpi_callback_cancel(void *user)
{
    tell_of_callback(user, DPI_EVENT_CLOSING);
    free(user);
}

static void run_callback(void *user)
{
    const callback watched = *(callback *)user;
    tell_of_callback(user, DPI_EVENT_FINISHED);
    dpi_callback_cancel(user);
    watched.function(watched.user);
}

dp_status dpi_callback_watch(dp_stream *stream, void (**function)(void *), void **user)
{
    callback *watched = malloc(sizeof *watched);
    if (!watched)
        return dpi_no_host_memory();
    *watched = (callback){.stream = stream, .function = *function, .user = *user};
    dp_status status = tell_of_callback(watched, DPI_EVENT_OPENED);
    if (status == DP_OK)
        status = tell_of_callback(watched, DPI_EVENT_RECORDED);
    if (status != DP_OK) {
        dpi_callback_cancel(watched);
        return status;
    }
    *function = run_callback;
    *user = watched;
    return DP_OK;
}

void dpi_work_init(dpi_work *work, const char *name, const char *category)
{
    work->name = name;
    work->category = category;
    work->nested = false;
    work->access_count = 0;
}

dpi_access *dpi_work_add_bytes(dpi_work *work, const char *name, const void *memory, uint64_t bytes,
                               dpi_access_mode mode)
{
    const int64_t length = (int64_t)dpi_min(bytes, INT64_MAX / 2);
    dpi_access *access = &work->accesses[work->access_count++];
    *access = (dpi_access){name, dp_tensor_make((void *)memory, DP_U8, 1, &length), mode, false};
    return access;
}

dp_status dp_memory_register(dp_device *device, const void *memory, uint64_t bytes)
{
    if (!device || (!memory && bytes > 0))
        return dpi_null_argument();
    const dp_status status = dpi_device_check(device);
    if (status != DP_OK || bytes == 0)
        return status;
    return DPI_TELL(device->layers, DPI_MEMORY_REGISTERING, device, .memory = memory,
                    .bytes = bytes);
}

dp_status dp_memory_unregister(dp_device *device, const void *memory)
{
    if (!device)
        return dpi_null_argument();
    if (!memory || dpi_device_is_inherited(device))
        return DP_OK;
    return DPI_TELL(device->layers, DPI_MEMORY_UNREGISTERING, device, .memory = memory);
}
