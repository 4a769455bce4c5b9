/* Device memory and pinned host memory, as PyTorch's allocators. */
#ifndef TORCH_DEVPLUG_RUNTIME_MEMORY_H
#define TORCH_DEVPLUG_RUNTIME_MEMORY_H

#include "devices.h"

namespace torch_devplug
{

/* A storage keeps it, so that a lazy clone stays on its device whichever is current. */
c10::Allocator *device_allocator(DeviceIndex index);
/* For work on the device's current stream. */
c10::DataPtr allocate(size_t bytes, DeviceIndex index);
/* Keeps the memory, once it is freed, until the stream has run what it has by then. */
void record_stream(const c10::DataPtr &memory, c10::Stream stream);
/* Keeps the contents that fit. */
void resize_storage(const c10::Storage &storage, size_t bytes);
dp_memory_stats memory_stats(DeviceIndex index);

c10::Allocator *pinned_allocator();
c10::DataPtr allocate_pinned(size_t bytes, DeviceIndex index);
bool is_pinned(const void *address);
/* As record_stream, for the pinned block that holds `address`; false if none does. */
bool record_pinned_use(const void *address, dp_stream *stream);

} // namespace torch_devplug

#endif
