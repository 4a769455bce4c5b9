#include "device.h"
#include "event.h"
#include "memory.h"
#include "stream.h"

DP_PLUGIN(.device_count = hip_device_count, .device_open = hip_device_open,
          .device_close = hip_device_close, .alloc = hip_alloc, .free = hip_free, .copy = hip_copy,
          .device_describe = hip_device_describe, .device_kernels = hip_device_kernels,
          .memory_available = hip_memory_available, .stream_create = hip_stream_create,
          .stream_destroy = gpu_stream_destroy, .stream_synchronize = hip_stream_synchronize,
          .stream_callback = hip_stream_callback, .stream_wrap = hip_stream_wrap,
          .stream_native = gpu_stream_native, .stream_capture = hip_stream_capture, GPU_EVENTS,
          .pinned_alloc = hip_pinned_alloc, .pinned_free = hip_pinned_free,
          .peer_copy = hip_peer_copy, .get_extension = hip_device_extension)
