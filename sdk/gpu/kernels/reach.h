/* The geometry that pooling and its gradients share. */
#ifndef GPU_REACH_H
#define GPU_REACH_H

#include "pixel.h"

typedef struct gpu_span {
    int32_t first, end;
} gpu_span;

GPU_FUNCTION gpu_span whole_span(const gpu_reach *reach, uint32_t place)
{
    const uint64_t start = (uint64_t)place * reach->scale;
    gpu_span span = {(int32_t)(start + reach->low), (int32_t)(start + reach->high)};
    if (reach->by.shift) {
        span.first = (int32_t)wide_quotient(start + reach->low, &reach->by);
        span.end = (int32_t)wide_quotient(start + reach->high, &reach->by);
    }
    span.first -= reach->back;
    span.end -= reach->back;
    return span;
}

/* Without the places outside the axis. */
GPU_FUNCTION gpu_span span_of(const gpu_reach *reach, uint32_t place)
{
    gpu_span span = whole_span(reach, place);
    GPU_NO_UNROLL
    while (span.first < 0)
        span.first += reach->step;
    span.end = span.end < reach->length ? span.end : reach->length;
    return span;
}

GPU_FUNCTION float counted_places(const gpu_pool_axis *axis, uint32_t place)
{
    const gpu_span span = whole_span(&axis->window, place);
    return (float)((span.end < axis->counted_end ? span.end : axis->counted_end) -
                   (span.first > axis->counted_from ? span.first : axis->counted_from));
}

#endif
