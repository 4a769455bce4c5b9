/* Streams, as dp_plugin describes them. Each is a gpu_stream around a hipStream_t. */
#ifndef HIP_STREAM_H
#define HIP_STREAM_H

#include <host/stream.h>

dp_status hip_stream_create(void *context, int32_t priority, void **out_stream);
dp_status hip_stream_synchronize(void *context, void *stream);
dp_status hip_stream_callback(void *context, void *stream, void (*function)(void *), void *user);
dp_status hip_stream_wrap(void *context, void *native, void **out_stream);
dp_status hip_stream_capture(void *context, void *stream, uint64_t *out_capture);

#endif
