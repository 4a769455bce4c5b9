#include "fallback.h"

#include "util.h"

dp_status dp_device_set_fallback(dp_device *device, int32_t fallback)
{
    if (!device)
        return dpi_null_argument();
    if (fallback < DP_FALLBACK_WARN || fallback > DP_FALLBACK_ERROR)
        return dpi_invalid("%s: %d is no DP_FALLBACK_* value", device->id, fallback);
    device->fallback = fallback;
    return DP_OK;
}

/* "add in f32" */
static void name_call(const dp_host_call *call, dpi_text *text)
{
    dpi_text_clear(text);
    dpi_text_add(text, "%s", call->name);
    if (call->dtype)
        dpi_text_add(text, " in %s", dp_dtype_name(call->dtype));
}

dp_status dpi_fallback_check(dp_stream *stream, const dp_host_call *call)
{
    uint64_t capture = 0;
    const dp_status status = dpi_stream_capture(stream, &capture);
    if (status != DP_OK || (!capture && stream->device->fallback != DP_FALLBACK_ERROR))
        return status;
    dpi_text name;
    name_call(call, &name);
    return dpi_error(DP_ERROR_UNSUPPORTED, "%s cannot run %s: %s; %s", stream->device->id,
                     name.data, call->reason,
                     capture ? "the host route cannot be captured in a graph"
                             : "DEVPLUG_FALLBACK=warn would run it on the host");
}

dp_status dpi_fallback_account(dp_device *device, dp_op op, const dp_host_call *call,
                               const char *host)
{
    const dp_route_loss loss = {.op = op,
                                .dtype = call->dtype,
                                .calls = 1,
                                .copied_bytes = call->copied_bytes,
                                .seconds = call->seconds,
                                .name = call->name};
    bool first = false;
    const dp_status status = dpi_summary_add(&device->summary, loss, &first);
    if (first && device->fallback == DP_FALLBACK_WARN) {
        dpi_text name;
        name_call(call, &name);
        dpi_log(DP_LOG_WARN, "%s: %s runs on the host (%s): %s", device->id, name.data, host,
                call->reason);
    }
    return status;
}

static dp_status read_host_call(const dp_stream *stream, const dp_host_call *given,
                                dp_host_call *out_call)
{
    dpi_copy_sized(out_call, sizeof *out_call, given);
    if (given->size < offsetof(dp_host_call, copied_bytes))
        return dpi_invalid("%s: set a host call's size to its sizeof", stream->device->id);
    if (!out_call->name || !out_call->reason)
        return dpi_invalid("%s: a host call needs a name and a reason", stream->device->id);
    return dpi_device_check(stream->device);
}

dp_status dp_host_call_begin(dp_stream *stream, const dp_host_call *call)
{
    if (!stream || !call)
        return dpi_null_argument();
    dp_host_call whole;
    dp_status status = read_host_call(stream, call, &whole);
    if (status != DP_OK)
        return status;
    dpi_stream_lock(stream);
    if (stream->recorder) {
        dpi_text deed;
        dpi_text_clear(&deed);
        dpi_text_add(&deed, "run %s on the host", call->name);
        status = dpi_stream_check_plain(stream, deed.data);
    }
    if (status == DP_OK)
        status = dpi_fallback_check(stream, &whole);
    if (status == DP_OK)
        status = dpi_stream_drain(stream);
    dpi_stream_unlock(stream);
    return status;
}

dp_status dp_host_call_end(dp_stream *stream, const dp_host_call *call)
{
    if (!stream || !call)
        return dpi_null_argument();
    dp_host_call whole;
    const dp_status status = read_host_call(stream, call, &whole);
    if (status != DP_OK)
        return status;
    atomic_fetch_add_explicit(&stream->device->route_counts[DP_ROUTE_HOST], 1,
                              memory_order_relaxed);
    return dpi_fallback_account(stream->device, 0, &whole, "the framework's own");
}
