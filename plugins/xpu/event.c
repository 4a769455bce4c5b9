#include "event.h"

#include <math.h>
#include <time.h>

#include "stream.h"

static dp_status create(gpu_device *device, bool timed, void **out_native)
{
    (void)timed;
    xpu_signal *signal = NULL;
    const ze_result_t result = xpu_signals_take(&((xpu_device *)device)->signals, &signal);
    *out_native = signal;
    return xpu_check(result, "creating an event");
}

static void destroy(gpu_device *device, void *native)
{
    xpu_signals_give(&((xpu_device *)device)->signals, native);
}

static dp_status record(gpu_device *device, void *stream, gpu_mark *mark)
{
    (void)device;
    if (mark->timed) {
        xpu_signal *signal = mark->native;
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        signal->queued_at = (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
    }
    return xpu_stream_signal(stream, mark, NULL);
}

static dp_status queue_wait(gpu_device *device, void *stream, gpu_mark *mark)
{
    (void)device;
    return xpu_stream_await(stream, mark);
}

static dp_status query(gpu_device *device, void *native, int32_t *out_done)
{
    (void)device;
    const ze_result_t result = ze.zeEventQueryStatus(((xpu_signal *)native)->handle);
    *out_done = result == ZE_RESULT_SUCCESS;
    return result == ZE_RESULT_NOT_READY ? DP_OK : xpu_check(result, "querying an event");
}

static dp_status synchronize(gpu_device *device, void *native)
{
    (void)device;
    return xpu_check(ze.zeEventHostSynchronize(((xpu_signal *)native)->handle, UINT64_MAX),
                     "waiting for an event");
}

/* The GPU's clock has few bits, and on some chips wraps within minutes. Of the times that its two
 * readings allow, this is the one nearest to what passed between queueing them. */
static dp_status elapsed(gpu_device *device, void *start, void *end, double *out_seconds)
{
    const ze_device_properties_t *chip = &((xpu_device *)device)->facts.device;
    const xpu_signal *first = start;
    const xpu_signal *last = end;
    const uint32_t bits = chip->timestampValidBits;
    if (bits == 0 || chip->timerResolution == 0)
        return dp_fail(DP_ERROR_UNSUPPORTED, "the GPU has no clock");
    const uint32_t unused = bits < 64 ? 64 - bits : 0;
    const int64_t ticks = (int64_t)((*last->ticks - *first->ticks) << unused) >> unused;
    const double seconds = (double)ticks / (double)chip->timerResolution;
    const double period = ldexp(1, (int)bits) / (double)chip->timerResolution;
    *out_seconds =
        seconds + period * round((last->queued_at - first->queued_at - seconds) / period);
    return DP_OK;
}

const gpu_event_calls xpu_event_calls = {
    .create = create,
    .destroy = destroy,
    .record = record,
    .wait = queue_wait,
    .query = query,
    .synchronize = synchronize,
    .elapsed = elapsed,
};
