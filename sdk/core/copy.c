/* Copies of bytes: to, from and within a device, and between two. */
#include "stream.h"
#include "util.h"

/* Two halves of this size let one device be read while the other is written. */
static const uint64_t STAGE_BYTES = 8 << 20;

dp_status dpi_stream_copy(dp_stream *stream, void *target, const void *source, uint64_t bytes,
                          uint32_t direction)
{
    static const char *const operations[] = {[DP_COPY_TO_DEVICE] = "copying to the device",
                                             [DP_COPY_TO_HOST] = "copying to the host",
                                             [DP_COPY_ON_DEVICE] = "copying on the device"};
    dp_device *device = stream->device;
    return dpi_plugin_result(
        device,
        device->calls.copy(device->context, stream->handle, target, source, bytes, direction),
        operations[direction]);
}

static dp_status check_addresses(const dp_device *device, const void *target, const void *source,
                                 uint64_t bytes)
{
    if (bytes > 0 && (!target || !source))
        return dpi_invalid("%s: the %s of a copy is NULL", device->id,
                           target ? "source" : "target");
    return dpi_device_check(device);
}

/* The layers hear nothing of it. */
static dp_status copy_quietly(dp_stream *stream, void *target, const void *source, uint64_t bytes,
                              uint32_t direction)
{
    dpi_stream_lock(stream);
    const dp_status status = dpi_stream_copy(stream, target, source, bytes, direction);
    dpi_stream_unlock(stream);
    return status;
}

const char *dpi_copy_name(uint32_t direction)
{
    static const char *const names[] = {[DP_COPY_TO_DEVICE] = "dp_copy_to_device",
                                        [DP_COPY_TO_HOST] = "dp_copy_to_host",
                                        [DP_COPY_ON_DEVICE] = "dp_copy_on_device"};
    return names[direction];
}

static dp_status copy_watched(dp_stream *stream, void *target, const void *source, uint64_t bytes,
                              uint32_t direction)
{
    dpi_work work;
    dpi_work_init(&work, dpi_copy_name(direction), "copy");
    dpi_work_add_bytes(&work, "the source", source, bytes, DPI_READS)->on_host =
        direction == DP_COPY_TO_DEVICE;
    dpi_work_add_bytes(&work, "the target", target, bytes, DPI_WRITES)->on_host =
        direction == DP_COPY_TO_HOST;
    dp_status status = dpi_work_begin(stream, &work);
    if (status == DP_OK) {
        status = dpi_stream_copy(stream, target, source, bytes, direction);
        dpi_work_end(stream, &work);
    }
    return status;
}

dp_status dpi_copy(dp_stream *stream, void *target, const void *source, uint64_t bytes,
                   uint32_t direction)
{
    dp_device *device = stream->device;
    dp_status status = check_addresses(device, target, source, bytes);
    if (status != DP_OK || bytes == 0)
        return status;
    const uintptr_t to = (uintptr_t)target;
    const uintptr_t from = (uintptr_t)source;
    if ((direction == DP_COPY_ON_DEVICE || device->properties.host_addressable) &&
        dpi_max(to, from) - dpi_min(to, from) < bytes)
        return dpi_invalid("%s: the source and the target of a copy overlap", device->id);
    dpi_stream_lock(stream);
    dpi_recorder *recorder = stream->recorder;
    status = recorder         ? recorder->copy(recorder, target, source, bytes, direction)
             : stream->layers ? copy_watched(stream, target, source, bytes, direction)
                              : dpi_stream_copy(stream, target, source, bytes, direction);
    dpi_stream_unlock(stream);
    return status;
}

dp_status dp_copy_to_device(dp_stream *stream, void *target, const void *source, uint64_t bytes)
{
    return stream ? dpi_copy(stream, target, source, bytes, DP_COPY_TO_DEVICE)
                  : dpi_null_argument();
}

dp_status dp_copy_to_host(dp_stream *stream, void *target, const void *source, uint64_t bytes)
{
    return stream ? dpi_copy(stream, target, source, bytes, DP_COPY_TO_HOST) : dpi_null_argument();
}

dp_status dp_copy_on_device(dp_stream *stream, void *target, const void *source, uint64_t bytes)
{
    return stream ? dpi_copy(stream, target, source, bytes, DP_COPY_ON_DEVICE)
                  : dpi_null_argument();
}

typedef struct transfer {
    dp_stream *target_stream;
    char *target;
    dp_stream *source_stream;
    const char *source;
    uint64_t bytes;
} transfer;

static dp_status drain(dp_stream *stream)
{
    dpi_stream_lock(stream);
    const dp_status status = dpi_stream_drain(stream);
    dpi_stream_unlock(stream);
    return status;
}

/* Later work on `follower` waits for what `leader` has now, and inherits its errors. */
static dp_status follow(dp_stream *follower, dp_stream *leader)
{
    dp_event *event = NULL;
    dp_status status = dp_event_create(leader->device, 0, &event);
    if (status == DP_OK)
        status = dp_event_record(event, leader);
    if (status == DP_OK)
        status = dp_stream_wait(follower, event);
    dp_event_destroy(event);
    return status;
}

static dp_status copy_by_stages(const transfer *job)
{
    dp_device *device = job->source_stream->device;
    const uint64_t half = dpi_min(job->bytes, STAGE_BYTES);
    void *stage = NULL;
    dp_status status = dp_pinned_alloc(device, 2 * half, &stage);
    for (uint64_t done = 0; status == DP_OK && done < job->bytes; done += half) {
        const uint64_t bytes = dpi_min(half, job->bytes - done);
        char *buffer = (char *)stage + done / half % 2 * half;
        status =
            copy_quietly(job->source_stream, buffer, job->source + done, bytes, DP_COPY_TO_HOST);
        if (status == DP_OK)
            status = drain(job->source_stream);
        if (status == DP_OK)
            status = drain(job->target_stream);
        if (status == DP_OK)
            status = copy_quietly(job->target_stream, job->target + done, buffer, bytes,
                                  DP_COPY_TO_DEVICE);
    }
    const dp_status drained = drain(job->target_stream);
    const dp_status freed = dp_pinned_free(device, stage);
    return status != DP_OK ? status : drained != DP_OK ? drained : freed;
}

static dp_status copy_from_peer(const transfer *job)
{
    dp_device *device = job->target_stream->device;
    const dp_device *peer = job->source_stream->device;
    if (device->plugin != peer->plugin || !device->calls.peer_copy)
        return DP_ERROR_UNSUPPORTED;
    dpi_stream_lock(job->target_stream);
    const dp_status status =
        device->calls.peer_copy(device->context, job->target_stream->handle, job->target,
                                peer->context, job->source, job->bytes);
    dpi_stream_unlock(job->target_stream);
    return dpi_plugin_result(device, status, "copying from another device");
}

/* The source is ready. Returns when the copy is complete. */
static dp_status copy_across(const transfer *job)
{
    dp_stream *worker = job->target_stream;
    dp_status status = copy_from_peer(job);
    if (status != DP_ERROR_UNSUPPORTED)
        return status == DP_OK ? drain(worker) : status;

    if (job->source_stream->device->properties.host_addressable) {
        status = copy_quietly(worker, job->target, job->source, job->bytes, DP_COPY_TO_DEVICE);
    } else if (job->target_stream->device->properties.host_addressable) {
        worker = job->source_stream;
        status = drain(job->target_stream);
        if (status == DP_OK)
            status = copy_quietly(worker, job->target, job->source, job->bytes, DP_COPY_TO_HOST);
    } else {
        return copy_by_stages(job);
    }
    return status == DP_OK ? drain(worker) : status;
}

/* Each side hears of its own half. Two streams cannot be locked together, so in a trace these are
 * marks where the copy starts rather than slices of its length. */
static dp_status announce(dp_stream *stream, const char *name, const void *memory, uint64_t bytes,
                          dpi_access_mode mode)
{
    if (!stream->layers)
        return DP_OK;
    dpi_work work;
    dpi_work_init(&work, "dp_copy_between", "copy");
    dpi_work_add_bytes(&work, name, memory, bytes, mode);
    dpi_stream_lock(stream);
    const dp_status status = dpi_work_begin(stream, &work);
    if (status == DP_OK)
        dpi_work_end(stream, &work);
    dpi_stream_unlock(stream);
    return status;
}

/* The source's stream follows the target's because the copy blocks, which the layers cannot see. */
static dp_status announce_order(const transfer *job)
{
    dp_stream *source = job->source_stream;
    return DPI_TELL(source->layers, DPI_STREAM_FOLLOWS, source->device, source,
                    .leader = job->target_stream);
}

static dp_status copy_between_devices(const transfer *job)
{
    dp_status status = announce_order(job);
    if (status == DP_OK)
        status = announce(job->source_stream, "the source", job->source, job->bytes, DPI_READS);
    if (status == DP_OK)
        status = follow(job->target_stream, job->source_stream);
    if (status == DP_OK)
        status = announce(job->target_stream, "the target", job->target, job->bytes, DPI_WRITES);
    if (status == DP_OK)
        status = copy_across(job);
    if (status == DP_OK)
        status = announce_order(job);
    /* Reading the source may fail too, and then the target holds bad data. */
    return status == DP_OK ? follow(job->target_stream, job->source_stream) : status;
}

dp_status dp_copy_between(dp_stream *target_stream, void *target, dp_stream *source_stream,
                          const void *source, uint64_t bytes)
{
    if (!target_stream || !source_stream)
        return dpi_null_argument();
    if (target_stream == source_stream)
        return dp_copy_on_device(target_stream, target, source, bytes);
    dp_status status = check_addresses(target_stream->device, target, source, bytes);
    if (status == DP_OK)
        status = dpi_device_check(source_stream->device);
    if (status == DP_OK)
        status = dpi_stream_check_plain(target_stream->recorder ? target_stream : source_stream,
                                        "take part in a copy between two streams");
    if (status != DP_OK || bytes == 0)
        return status;
    if (target_stream->device != source_stream->device)
        return copy_between_devices(
            &(transfer){target_stream, target, source_stream, source, bytes});
    status = follow(target_stream, source_stream);
    if (status == DP_OK)
        status = dp_copy_on_device(target_stream, target, source, bytes);
    return status == DP_OK ? follow(source_stream, target_stream) : status;
}
