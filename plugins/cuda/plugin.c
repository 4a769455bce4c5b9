#include "device.h"
#include "memory.h"
#include "stream.h"

DP_PLUGIN(.device_count = cuda_device_count, .device_open = cuda_device_open,
          .device_close = cuda_device_close, .alloc = cuda_alloc, .free = cuda_free,
          .copy = cuda_copy, .device_describe = cuda_device_describe,
          .device_kernels = cuda_device_kernels, .memory_available = cuda_memory_available,
          .stream_create = cuda_stream_create, .stream_destroy = gpu_stream_destroy,
          .stream_synchronize = cuda_stream_synchronize, .stream_callback = cuda_stream_callback,
          .stream_wrap = cuda_stream_wrap, .stream_native = gpu_stream_native,
          .stream_capture = cuda_stream_capture, .event_create = cuda_event_create,
          .event_destroy = cuda_event_destroy, .event_record = cuda_event_record,
          .event_query = cuda_event_query, .event_synchronize = cuda_event_synchronize,
          .event_elapsed = cuda_event_elapsed, .stream_wait = cuda_stream_wait,
          .pinned_alloc = cuda_pinned_alloc, .pinned_free = cuda_pinned_free,
          .peer_copy = cuda_peer_copy, .get_extension = cuda_device_extension)
