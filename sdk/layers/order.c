#include "order.h"

#include <stdlib.h>

typedef struct timeline {
    uint64_t step;
    uint64_t finished; /* UINT64_MAX while it is trusted */
    dpi_clock after;
} timeline;

static timeline *timelines; /* by number; the first is unused */
static uint32_t last_number;

uint32_t dpi_order_add_stream(void)
{
    if ((last_number & (last_number + 1)) == 0) {
        timeline *grown = realloc(timelines, 2 * ((size_t)last_number + 1) * sizeof *grown);
        if (!grown)
            return 0;
        timelines = grown;
    }
    timelines[++last_number] = (timeline){0};
    return last_number;
}

void dpi_order_remove_stream(uint32_t stream)
{
    dpi_order_finish_stream(stream);
    free(timelines[stream].after.moments);
    timelines[stream] = (timeline){.finished = timelines[stream].step};
}

void dpi_order_trust(uint32_t stream)
{
    timelines[stream].finished = UINT64_MAX;
    dpi_order_finish_event(&timelines[stream].after);
}

dpi_moment dpi_order_now(uint32_t stream)
{
    return (dpi_moment){stream, timelines[stream].step};
}

dpi_moment dpi_order_advance(uint32_t stream)
{
    return (dpi_moment){stream, ++timelines[stream].step};
}

bool dpi_order_is_finished(dpi_moment moment)
{
    return timelines[moment.stream].finished >= moment.step;
}

/* Drops what is finished on the way, so that clocks stay short. */
static dp_status include(dpi_clock *clock, dpi_moment moment)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < clock->count; i++) {
        const dpi_moment known = clock->moments[i];
        if (known.stream == moment.stream && known.step > moment.step)
            moment = known;
        if (known.stream != moment.stream && !dpi_order_is_finished(known))
            clock->moments[kept++] = known;
    }
    clock->count = kept;
    dpi_moment *moments = realloc(clock->moments, (kept + 1) * sizeof *moments);
    if (!moments)
        return dpi_no_host_memory();
    clock->moments = moments;
    moments[clock->count++] = moment;
    return DP_OK;
}

static dp_status include_all(dpi_clock *clock, const dpi_clock *other)
{
    dp_status status = DP_OK;
    for (uint32_t i = 0; status == DP_OK && i < other->count; i++)
        status = include(clock, other->moments[i]);
    return status;
}

dp_status dpi_order_record(uint32_t stream, dpi_clock *event)
{
    event->count = 0;
    const dp_status status = include_all(event, &timelines[stream].after);
    return status == DP_OK ? include(event, dpi_order_now(stream)) : status;
}

dp_status dpi_order_await(uint32_t stream, const dpi_clock *event)
{
    dpi_order_advance(stream);
    if (timelines[stream].finished == UINT64_MAX)
        dpi_order_finish_event(event);
    return include_all(&timelines[stream].after, event);
}

dp_status dpi_order_follow(uint32_t stream, uint32_t leader)
{
    dpi_clock event = {0};
    dp_status status = dpi_order_record(leader, &event);
    if (status == DP_OK)
        status = dpi_order_await(stream, &event);
    free(event.moments);
    return status;
}

static void finish(dpi_moment moment)
{
    if (!dpi_order_is_finished(moment))
        timelines[moment.stream].finished = moment.step;
}

void dpi_order_finish_event(const dpi_clock *event)
{
    for (uint32_t i = 0; i < event->count; i++)
        finish(event->moments[i]);
}

void dpi_order_finish_stream(uint32_t stream)
{
    dpi_order_finish_event(&timelines[stream].after);
    finish(dpi_order_now(stream));
}

bool dpi_order_follows(uint32_t stream, dpi_moment moment)
{
    const timeline *own = &timelines[stream];
    if (moment.stream == stream || own->finished == UINT64_MAX || dpi_order_is_finished(moment))
        return true;
    for (uint32_t i = 0; i < own->after.count; i++)
        if (own->after.moments[i].stream == moment.stream)
            return own->after.moments[i].step >= moment.step;
    return false;
}
