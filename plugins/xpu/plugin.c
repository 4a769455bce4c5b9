#include "callbacks.h"
#include "memory.h"
#include "stream.h"

DP_PLUGIN(.device_count = xpu_device_count, .device_open = xpu_device_open,
          .device_close = xpu_device_close, .alloc = xpu_alloc, .free = xpu_free, .copy = xpu_copy,
          .device_describe = xpu_device_describe, .device_kernels = xpu_device_kernels,
          .stream_create = xpu_stream_create, .stream_destroy = xpu_stream_destroy,
          .stream_synchronize = xpu_stream_synchronize, .stream_callback = xpu_stream_callback,
          GPU_EVENTS, .pinned_alloc = xpu_pinned_alloc, .pinned_free = xpu_free,
          .get_extension = xpu_device_extension)
