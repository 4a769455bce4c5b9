#include "devices.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace torch_devplug
{
namespace
{

/* In PyTorch a lower priority is more urgent. Stream 0 is the default, and the pools follow. */
constexpr int MOST_URGENT = -3;
constexpr int LEAST_URGENT = 1;
constexpr int POOLS = LEAST_URGENT - MOST_URGENT + 1;
constexpr int POOL_SIZE = 32;
constexpr int STREAMS = 1 + POOLS * POOL_SIZE;

/* How long a stream that should be idle gets to pass an event. */
constexpr std::chrono::milliseconds GRACE(200);

struct Stream {
    std::atomic<dp_stream *> handle;
    std::atomic<bool> was_used; /* since it was last asked or waited for; only a hint */
    dp_event *probe;            /* under `probing` */
};

struct Device {
    std::atomic<dp_device *> handle;
    Stream streams[STREAMS];
    std::atomic<unsigned> turns[POOLS];
};

Device devices[MAX_DEVICES];
std::mutex opening;
std::mutex probing;
std::atomic<bool> opened;
bool bad_fork;

thread_local DeviceIndex thread_index;
thread_local c10::StreamId thread_streams[MAX_DEVICES];

c10::ArrayRef<const char *> device_names()
{
    const char *const *names = nullptr;
    uint32_t count = 0;
    check(dp_device_numbering(&names, &count));
    return {names, std::min<size_t>(count, MAX_DEVICES)};
}

void check_index(DeviceIndex index)
{
    const auto names = device_names();
    TORCH_CHECK(!names.empty(), "devplug has no working device; `devctl list` says why");
    TORCH_CHECK(static_cast<size_t>(index) < MAX_DEVICES &&
                    static_cast<size_t>(index) < names.size(),
                "There is no devplug:", +index, "; the devices are ", names,
                ", and DEVPLUG_DEVICES chooses them");
}

void check_fork()
{
    TORCH_CHECK(!bad_fork, "Cannot use devplug in a process that was forked after a device was "
                           "opened; start it with multiprocessing's 'spawn' method");
}

void forget_devices()
{
    bad_fork = true;
    for (Device &device : devices) {
        if (device.handle.exchange(nullptr)) {
            for (Stream &stream : device.streams)
                stream.handle = nullptr;
        }
    }
}

dp_stream *create_stream(DeviceIndex index, c10::StreamId id)
{
    dp_device *device = open_device(index);
    const std::lock_guard lock(opening);
    dp_stream *stream = devices[index].streams[id].handle;
    if (!stream) {
        const int priority = id == 0 ? 0 : MOST_URGENT + static_cast<int>(id - 1) / POOL_SIZE;
        check(dp_stream_create_with_priority(device, -priority, &stream));
        devices[index].streams[id].handle = stream;
    }
    return stream;
}

dp_stream *use_stream(DeviceIndex index, c10::StreamId id)
{
    Stream &stream = devices[index].streams[id];
    stream.was_used.store(true, std::memory_order_relaxed);
    dp_stream *handle = stream.handle.load(std::memory_order_acquire);
    return handle ? handle : create_stream(index, id);
}

/* Null if it has never been used, and so has no work. */
Stream *find_stream(c10::Stream stream)
{
    check_fork();
    const DeviceIndex index = index_of(stream.device());
    Stream &found = devices[index].streams[stream_at(index, stream.id()).id()];
    return found.handle ? &found : nullptr;
}

} // namespace

void fail(dp_status status)
{
    const std::string message = dp_last_error();
    TORCH_CHECK_WITH(OutOfMemoryError, status != DP_ERROR_OUT_OF_MEMORY, message);
    TORCH_CHECK_NOT_IMPLEMENTED(status != DP_ERROR_UNSUPPORTED, message);
    TORCH_CHECK_WITH(DistBackendError, status != DP_ERROR_COMMUNICATION, message);
    C10_THROW_ERROR(Error, message);
}

DeviceIndex device_count()
{
    return static_cast<DeviceIndex>(device_names().size());
}

DeviceIndex index_of(c10::Device device)
{
    TORCH_CHECK(device.is_privateuseone(), "Expected a devplug device, but got ", device);
    const DeviceIndex index = device.has_index() ? device.index() : thread_index;
    if (!is_open(index))
        check_index(index);
    return index;
}

DeviceIndex current_index()
{
    return thread_index;
}

void set_current_index(DeviceIndex index) noexcept
{
    thread_index = index;
}

dp_device *open_device(DeviceIndex index)
{
    if (is_open(index))
        return devices[index].handle;
    check_fork();
    check_index(index);
    const std::lock_guard lock(opening);
    dp_device *device = devices[index].handle;
    if (device)
        return device;
    check(dp_device_open(device_names()[index], &device));
    if (!opened.exchange(true))
        TORCH_CHECK(pthread_atfork(nullptr, nullptr, forget_devices) == 0, "cannot watch forks");
    devices[index].handle = device;
    return device;
}

bool is_open(DeviceIndex index)
{
    return static_cast<size_t>(index) < MAX_DEVICES && devices[index].handle;
}

bool any_is_open()
{
    return opened && !bad_fork;
}

bool is_in_bad_fork()
{
    return bad_fork;
}

c10::Stream stream_at(DeviceIndex index, c10::StreamId id)
{
    TORCH_CHECK(id >= 0 && id < STREAMS, "devplug:", +index, " has no stream ", id);
    return c10::Stream(c10::Stream::UNSAFE, {DEVICE_TYPE, index}, id);
}

c10::StreamId &current_stream_id(DeviceIndex index)
{
    return thread_streams[index];
}

dp_stream *current_stream(DeviceIndex index)
{
    TORCH_CHECK(static_cast<size_t>(index) < MAX_DEVICES, "There is no devplug:", +index);
    return use_stream(index, thread_streams[index]);
}

c10::Stream next_pooled_stream(DeviceIndex index, int priority)
{
    const int pool = std::clamp(priority, MOST_URGENT, LEAST_URGENT) - MOST_URGENT;
    const c10::StreamId id = 1 + pool * POOL_SIZE + devices[index].turns[pool]++ % POOL_SIZE;
    create_stream(index, id);
    return stream_at(index, id);
}

dp_stream *handle_of(c10::Stream stream)
{
    const DeviceIndex index = index_of(stream.device());
    return use_stream(index, stream_at(index, stream.id()).id());
}

c10::Stream current_torch_stream(DeviceIndex index)
{
    return stream_at(index, thread_streams[index]);
}

void synchronize(c10::Stream stream)
{
    if (Stream *found = find_stream(stream)) {
        found->was_used.store(false, std::memory_order_relaxed);
        check(dp_stream_synchronize(found->handle));
    }
}

/* devplug answers only for events, and even an idle stream takes a moment to pass a new one. So
 * one that was not used lately is given that moment, and a busy one is asked again next time. */
bool is_idle(c10::Stream stream)
{
    Stream *found = find_stream(stream);
    if (!found)
        return true;
    const std::lock_guard lock(probing);
    if (!found->probe)
        check(dp_event_create(dp_stream_device(found->handle), 0, &found->probe));
    if (!is_done(found->probe))
        return false;
    const auto deadline =
        std::chrono::steady_clock::now() + GRACE * !found->was_used.exchange(false);
    check(dp_event_record(found->probe, found->handle));
    while (!is_done(found->probe)) {
        if (std::chrono::steady_clock::now() >= deadline)
            return false;
        std::this_thread::yield();
    }
    return true;
}

void synchronize_device(DeviceIndex index)
{
    check_fork();
    std::exception_ptr first;
    for (c10::StreamId id = 0; id < STREAMS; id++) {
        try {
            if (devices[index].streams[id].handle)
                synchronize(stream_at(index, id));
        } catch (const c10::Error &) {
            first = first ? first : std::current_exception();
        }
    }
    if (first)
        std::rethrow_exception(first);
}

Event record_event(dp_stream *stream)
{
    dp_event *created = nullptr;
    check(dp_event_create(dp_stream_device(stream), 0, &created));
    Event event(created, dp_event_destroy);
    check(dp_event_record(created, stream));
    return event;
}

bool is_done(dp_event *event)
{
    int32_t done = 0;
    check(dp_event_query(event, &done));
    return done;
}

} // namespace torch_devplug
