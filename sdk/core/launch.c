/* dp_function_launch. */
#include "module.h"
#include "util.h"

#include <stdlib.h>

/* Also lets go of the streams that have been destroyed since. */
static dp_status note_stream(dp_module *module, dp_stream *stream)
{
    dp_status status = DP_OK;
    uint32_t kept = 0;
    bool known = false;
    pthread_mutex_lock(&module->lock);
    module->latest_stream = NULL;
    for (uint32_t i = 0; i < module->stream_count; i++) {
        known |= module->streams[i] == stream;
        if (module->streams[i]->destroyed)
            dpi_stream_drop(module->streams[i]);
        else
            module->streams[kept++] = module->streams[i];
    }
    module->stream_count = kept;
    dp_stream **streams = known ? NULL : realloc(module->streams, (kept + 1) * sizeof *streams);
    if (streams) {
        stream->references++;
        module->streams = streams;
        streams[module->stream_count++] = stream;
    }
    if (known || streams)
        module->latest_stream = stream;
    else
        status = dpi_no_host_memory();
    pthread_mutex_unlock(&module->lock);
    return status;
}

static dp_status read_extents(const dp_launch *given, dp_launch *out_launch, bool *out_empty)
{
    if (given->size < offsetof(dp_launch, shared_bytes))
        return dpi_invalid("set launch->size to sizeof *launch");
    if (given->size == sizeof *given)
        *out_launch = *given;
    else
        dpi_copy_sized(out_launch, sizeof *out_launch, given);
    for (int axis = 0; axis < 3; axis++) {
        if (given->block[axis] == 0)
            return dpi_invalid("the block has no threads along %c; each extent is at least 1",
                               "xyz"[axis]);
        if (given->grid[axis] > INT32_MAX)
            return dpi_invalid("the grid has more than %d blocks along %c", INT32_MAX, "xyz"[axis]);
        *out_empty |= given->grid[axis] == 0;
    }
    return DP_OK;
}

static inline dp_status queue(dp_stream *stream, const dp_function *function,
                              const dp_launch *launch, void **values)
{
    dp_device *device = stream->device;
    return dpi_plugin_result(
        device,
        device->modules.launch(device->context, stream->handle, function->handle, launch, values),
        function->name);
}

/* What a kernel does with a pointer is unknown, so the layers hear of its first byte alone. */
__attribute__((noinline)) static dp_status queue_watched(dp_stream *stream,
                                                         const dp_function *function,
                                                         const dp_launch *launch, void **values)
{
    dpi_work work;
    dpi_work_init(&work, function->name, "kernel");
    for (uint32_t i = 0; i < function->signature->field_count; i++) {
        const void *pointer = NULL;
        if (function->signature->fields[i]->kind == DP_PARAMETER_POINTER)
            memcpy(&pointer, values[i], sizeof pointer);
        if (pointer)
            dpi_work_add_bytes(&work, "a pointer", pointer, 1, DPI_MAY_TOUCH);
    }
    dp_status status = dpi_work_begin(stream, &work);
    if (status == DP_OK) {
        status = queue(stream, function, launch, values);
        dpi_work_end(stream, &work);
    }
    return status;
}

dp_status dpi_launch(dp_stream *stream, const dp_function *function, const dp_launch *launch,
                     void **values)
{
    return stream->layers ? queue_watched(stream, function, launch, values)
                          : queue(stream, function, launch, values);
}

dp_status dp_function_launch(dp_stream *stream, dp_function *function, const dp_launch *launch,
                             const dp_value *args, uint32_t count)
{
    if (!stream || !function || !launch || (!args && count > 0))
        return dpi_null_argument();
    dp_module *module = function->module;
    const dp_device *device = stream->device;
    if (module->device != device)
        return dpi_invalid("%s: %s is a function of %s", device->id, function->name,
                           module->device->id);
    dp_status status = dpi_device_check(device);
    if (status != DP_OK)
        return status;

    _Alignas(16) char buffer[DPI_MAX_PARAMETER_BYTES];
    void *values[DP_MAX_ARGS];
    dp_launch extents;
    bool empty = false;
    status = read_extents(launch, &extents, &empty);
    if (status == DP_OK)
        status = dpi_signature_fill(function->signature, args, count, buffer, values);
    if (status != DP_OK)
        dpi_error_prefix("%s: %s", device->id, function->name);
    else if (!empty && module->latest_stream != stream)
        status = note_stream(module, stream);
    if (status != DP_OK || empty)
        return status;
    dpi_stream_lock(stream);
    status = stream->recorder
                 ? stream->recorder->launch(stream->recorder, function, &extents, buffer)
                 : dpi_launch(stream, function, &extents, values);
    dpi_stream_unlock(stream);
    return status;
}
