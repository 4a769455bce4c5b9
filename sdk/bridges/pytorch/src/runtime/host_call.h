/* Work that PyTorch's CPU does for a device, as a `host` route of devplug's. */
#ifndef TORCH_DEVPLUG_RUNTIME_HOST_CALL_H
#define TORCH_DEVPLUG_RUNTIME_HOST_CALL_H

#include "../argument.h"

#include <chrono>

namespace torch_devplug
{

/* Throws if DEVPLUG_FALLBACK refuses. `work` returns the bytes that it copied. */
template <class Work>
void as_host_call(DeviceIndex index, const std::string &name, ScalarType dtype,
                  const std::string &reason, const Work &work)
{
    using Clock = std::chrono::steady_clock;
    dp_host_call call{sizeof call, dtype_of(dtype), name.c_str(), reason.c_str(), 0, 0};
    dp_stream *stream = current_stream(index);
    check(dp_host_call_begin(stream, &call));
    const Clock::time_point start = Clock::now();
    call.copied_bytes = work();
    call.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    check(dp_host_call_end(stream, &call));
}

} // namespace torch_devplug

#endif
