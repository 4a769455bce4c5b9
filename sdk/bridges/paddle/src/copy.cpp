/* Copies, with the rules that Paddle's callers know from CUDA and pageable memory. */
#include "device.h"

namespace paddle_devplug
{
namespace
{

/* A larger copy from the host is waited for, which costs less than copying it twice. */
constexpr size_t MOST_STAGED_BYTES = size_t{1} << 20;

void free_staged(void *staged)
{
    delete[] static_cast<char *>(staged);
}

/* The caller may change or free `source` as soon as this returns. */
C_Status queue_to_device(C_Device device, C_Stream handle, void *target, const void *source,
                         size_t bytes)
{
    dp_stream *stream = unwrap(handle);
    /* The executor copies on a stream of its own, into memory that kernels may still be reading. */
    follow(stream, current_stream(device->id));
    if (bytes > MOST_STAGED_BYTES) {
        check(dp_copy_to_device(stream, target, source, bytes));
        check(dp_stream_synchronize(stream));
        return C_SUCCESS;
    }
    std::unique_ptr<char[]> staged(new char[bytes]);
    std::copy_n(static_cast<const char *>(source), bytes, staged.get());
    check(dp_copy_to_device(stream, target, staged.get(), bytes));
    if (dp_stream_callback(stream, free_staged, staged.get()) == DP_OK)
        std::ignore = staged.release();
    else
        check(dp_stream_synchronize(stream));
    return C_SUCCESS;
}

/* The caller may read `target` as soon as this returns. */
C_Status queue_to_host(C_Device /*device*/, C_Stream stream, void *target, const void *source,
                       size_t bytes)
{
    check(dp_copy_to_host(unwrap(stream), target, source, bytes));
    check(dp_stream_synchronize(unwrap(stream)));
    return C_SUCCESS;
}

dp_status copy_within(dp_stream *stream, void *target, const void *source, size_t bytes)
{
    return target == source ? DP_OK : dp_copy_on_device(stream, target, source, bytes);
}

C_Status queue_on_device(C_Device /*device*/, C_Stream stream, void *target, const void *source,
                         size_t bytes)
{
    check(copy_within(unwrap(stream), target, source, bytes));
    return C_SUCCESS;
}

/* `stream` is of either device. */
C_Status queue_between(C_Device target_device, C_Device source_device, C_Stream stream,
                       void *target, const void *source, size_t bytes)
{
    const auto stream_on = [&](C_Device device) {
        const bool is_its_own = dp_stream_device(unwrap(stream)) == device_at(device->id);
        return is_its_own ? unwrap(stream) : current_stream(device->id);
    };
    check(
        dp_copy_between(stream_on(target_device), target, stream_on(source_device), source, bytes));
    return C_SUCCESS;
}

template <auto Copy>
C_Status copy_now(C_Device device, void *target, const void *source, size_t bytes)
{
    dp_stream *stream = current_stream(device->id);
    check(Copy(stream, target, source, bytes));
    check(dp_stream_synchronize(stream));
    return C_SUCCESS;
}

C_Status copy_between_now(C_Device target_device, C_Device source_device, void *target,
                          const void *source, size_t bytes)
{
    dp_stream *stream = current_stream(target_device->id);
    check(dp_copy_between(stream, target, current_stream(source_device->id), source, bytes));
    check(dp_stream_synchronize(stream));
    return C_SUCCESS;
}

} // namespace

void add_copy_functions(C_DeviceInterface &table)
{
    table.memory_copy_h2d = copy_now<dp_copy_to_device>;
    table.memory_copy_d2h = copy_now<dp_copy_to_host>;
    table.memory_copy_d2d = copy_now<copy_within>;
    table.memory_copy_p2p = copy_between_now;
    table.async_memory_copy_h2d = queue_to_device;
    table.async_memory_copy_d2h = queue_to_host;
    table.async_memory_copy_d2d = queue_on_device;
    table.async_memory_copy_p2p = queue_between;
}

} // namespace paddle_devplug
