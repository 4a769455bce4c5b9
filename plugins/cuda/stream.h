/* Streams and events, as dp_plugin describes them. An event is the driver's CUevent. */
#ifndef CUDA_STREAM_H
#define CUDA_STREAM_H

#include <host/stream.h>

#include "driver.h"

dp_status cuda_stream_create(void *context, int32_t priority, void **out_stream);
dp_status cuda_stream_synchronize(void *context, void *stream);
dp_status cuda_stream_callback(void *context, void *stream, void (*function)(void *), void *user);
dp_status cuda_stream_wrap(void *context, void *native, void **out_stream);
dp_status cuda_stream_capture(void *context, void *stream, uint64_t *out_capture);
dp_status cuda_stream_wait(void *context, void *stream, void *event);

dp_status cuda_event_create(void *context, int32_t timed, void **out_event);
void cuda_event_destroy(void *context, void *event);
dp_status cuda_event_record(void *context, void *event, void *stream);
dp_status cuda_event_query(void *context, void *event, int32_t *out_done);
dp_status cuda_event_synchronize(void *context, void *event);
dp_status cuda_event_elapsed(void *context, void *start, void *end, double *out_seconds);

#endif
