/* The numbered devices and their streams. They open at their first use and last as long as the
 * process, since a tensor may be freed at any time until it ends. */
#ifndef TORCH_DEVPLUG_RUNTIME_DEVICES_H
#define TORCH_DEVPLUG_RUNTIME_DEVICES_H

#include "../runtime.h"

#include <c10/core/Stream.h>

#include <limits>
#include <memory>

namespace torch_devplug
{

constexpr size_t MAX_DEVICES = std::numeric_limits<DeviceIndex>::max();

/* Probes the plugins, unless DEVPLUG_DEVICES is set. */
DeviceIndex device_count();
/* The index of a devplug device that exists; the current one's if it has none. */
DeviceIndex index_of(c10::Device device);
void set_current_index(DeviceIndex index) noexcept;

dp_device *open_device(DeviceIndex index);
bool is_open(DeviceIndex index);
bool any_is_open();
/* Whether this process was forked from one with an open device. It can then use none. */
bool is_in_bad_fork();

c10::Stream stream_at(DeviceIndex index, c10::StreamId id);
c10::StreamId &current_stream_id(DeviceIndex index);
c10::Stream current_torch_stream(DeviceIndex index);
/* PyTorch never releases a stream, so they come in turn from a pool for each priority. */
c10::Stream next_pooled_stream(DeviceIndex index, int priority);
dp_stream *handle_of(c10::Stream stream);

bool is_idle(c10::Stream stream);
/* Both throw the first error of the work that they wait for. */
void synchronize(c10::Stream stream);
void synchronize_device(DeviceIndex index);

using Event = std::unique_ptr<dp_event, decltype(&dp_event_destroy)>;

/* Marks the work queued so far. */
Event record_event(dp_stream *stream);
bool is_done(dp_event *event);

} // namespace torch_devplug

#endif
