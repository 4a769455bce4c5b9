/* Streams and events. Paddle's handles are devplug's own. */
#include "device.h"

#include <paddle/phi/backends/context_pool.h>

#include <mutex>

namespace paddle_devplug
{
namespace
{

/* Shared, so that a thread may wait for a stream while another lets go of it. */
using Stream = std::shared_ptr<dp_stream>;
using Event = std::unique_ptr<dp_event, decltype(&dp_event_destroy)>;

struct Streams {
    std::mutex lock;
    std::multimap<int, Stream> by_device;
};

/* Never destroyed: Paddle's own static objects release streams at exit. */
Streams &streams()
{
    static auto *const all = new Streams;
    return *all;
}

std::vector<Stream> streams_of(int index)
{
    std::vector<Stream> found;
    const std::lock_guard<std::mutex> guard(streams().lock);
    for (auto [at, end] = streams().by_device.equal_range(index); at != end; ++at)
        found.push_back(at->second);
    return found;
}

dp_event *unwrap(C_Event event)
{
    return reinterpret_cast<dp_event *>(event);
}

using paddle_devplug::unwrap;

dp_status mark(dp_stream *stream, Event &out_event)
{
    dp_event *created = nullptr;
    const dp_status status = dp_event_create(dp_stream_device(stream), 0, &created);
    out_event.reset(created);
    return status == DP_OK ? dp_event_record(created, stream) : status;
}

dp_status drain(dp_stream *stream)
{
    Event event(nullptr, dp_event_destroy);
    const dp_status status = mark(stream, event);
    /* What this returns stays on the stream, for its next synchronisation. */
    if (status == DP_OK)
        dp_event_synchronize(event.get());
    return status;
}

C_Status create_stream(C_Device device, C_Stream *out_stream)
{
    dp_stream *created = nullptr;
    check(dp_stream_create(device_at(device->id), &created));
    const Stream stream(created, [](dp_stream *last) { report(dp_stream_destroy(last)); });
    const std::lock_guard<std::mutex> guard(streams().lock);
    streams().by_device.emplace(device->id, stream);
    *out_stream = reinterpret_cast<C_Stream>(created);
    return C_SUCCESS;
}

C_Status destroy_stream(C_Device /*device*/, C_Stream stream)
{
    if (devices_are_gone())
        return C_SUCCESS;
    Stream outlives_the_lock;
    const std::lock_guard<std::mutex> guard(streams().lock);
    auto &all = streams().by_device;
    const auto found = std::find_if(all.begin(), all.end(), [&](const auto &entry) {
        return entry.second.get() == unwrap(stream);
    });
    if (found != all.end())
        outlives_the_lock = all.extract(found).mapped();
    return C_SUCCESS;
}

C_Status synchronize_stream(C_Device /*device*/, C_Stream stream)
{
    check(dp_stream_synchronize(unwrap(stream)));
    return C_SUCCESS;
}

C_Status synchronize_device(C_Device device)
{
    for (const Stream &stream : streams_of(device->id))
        check(dp_stream_synchronize(stream.get()));
    return C_SUCCESS;
}

struct Callback {
    C_Device device;
    C_Stream stream;
    C_Callback function;
    void *user;
};

void run_callback(void *user)
{
    const std::unique_ptr<Callback> callback(static_cast<Callback *>(user));
    C_Status status = C_SUCCESS;
    callback->function(callback->device, callback->stream, callback->user, &status);
}

C_Status stream_add_callback(C_Device device, C_Stream stream, C_Callback function, void *user)
{
    auto *callback = new Callback{device, stream, function, user};
    const dp_status status = dp_stream_callback(unwrap(stream), run_callback, callback);
    if (status != DP_OK)
        delete callback;
    check(status);
    return C_SUCCESS;
}

C_Status create_event(C_Device device, C_Event *out_event)
{
    dp_event *event = nullptr;
    check(dp_event_create(device_at(device->id), 0, &event));
    *out_event = reinterpret_cast<C_Event>(event);
    return C_SUCCESS;
}

C_Status destroy_event(C_Device /*device*/, C_Event event)
{
    dp_event_destroy(unwrap(event));
    return C_SUCCESS;
}

C_Status record_event(C_Device /*device*/, C_Stream stream, C_Event event)
{
    check(dp_event_record(unwrap(event), unwrap(stream)));
    return C_SUCCESS;
}

C_Status query_event(C_Device /*device*/, C_Event event)
{
    int32_t done = 0;
    check(dp_event_query(unwrap(event), &done));
    return done ? C_SUCCESS : C_FAILED;
}

C_Status synchronize_event(C_Device /*device*/, C_Event event)
{
    check(dp_event_synchronize(unwrap(event)));
    return C_SUCCESS;
}

C_Status stream_wait_event(C_Device /*device*/, C_Stream stream, C_Event event)
{
    check(dp_stream_wait(unwrap(stream), unwrap(event)));
    return C_SUCCESS;
}

} // namespace

dp_stream *stream_of(const phi::CustomContext &context)
{
    return static_cast<dp_stream *>(context.stream());
}

dp_stream *current_stream(int index)
{
    const auto *context =
        phi::DeviceContextPool::Instance().Get(phi::CustomPlace(DEVICE_TYPE, index));
    return stream_of(static_cast<const phi::CustomContext &>(*context));
}

void follow(dp_stream *stream, dp_stream *earlier)
{
    if (stream == earlier)
        return;
    Event event(nullptr, dp_event_destroy);
    check(mark(earlier, event));
    check(dp_stream_wait(stream, event.get()));
}

void drain_streams(int index)
{
    for (const Stream &stream : streams_of(index))
        report(drain(stream.get()));
}

void add_stream_functions(C_DeviceInterface &table)
{
    table.create_stream = create_stream;
    table.destroy_stream = destroy_stream;
    table.synchronize_stream = synchronize_stream;
    table.synchronize_device = synchronize_device;
    table.stream_add_callback = stream_add_callback;
    table.create_event = create_event;
    table.destroy_event = destroy_event;
    table.record_event = record_event;
    table.query_event = query_event;
    table.synchronize_event = synchronize_event;
    table.stream_wait_event = stream_wait_event;
}

} // namespace paddle_devplug
