/* What the operators need of the runtime. Every function throws PyTorch's errors. */
#ifndef TORCH_DEVPLUG_RUNTIME_H
#define TORCH_DEVPLUG_RUNTIME_H

#include <devplug/ops.h>

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <string>
#include <vector>

namespace c10
{
class OperatorHandle;
}

namespace torch_devplug
{

using at::IntArrayRef;
using at::Scalar;
using at::ScalarType;
using at::Tensor;
using c10::DeviceIndex;
using Stack = std::vector<c10::IValue>;

constexpr c10::DeviceType DEVICE_TYPE = c10::DeviceType::PrivateUse1;

/* Throws the exception that suits `status`, with dp_last_error() as its message. */
[[noreturn]] void fail(dp_status status);

inline void check(dp_status status)
{
    if (status != DP_OK)
        fail(status);
}

/* The calling thread's device, and its stream on a device, which is opened at its first use. */
DeviceIndex current_index();
dp_stream *current_stream(DeviceIndex index);

/* New tensors, for work on the device's current stream. They do not pass the dispatcher. */
Tensor empty(IntArrayRef sizes, ScalarType dtype, DeviceIndex index);
Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, ScalarType dtype, DeviceIndex index);

/* devplug writes only where each axis steps over all that the finer ones reach. */
bool is_writable(IntArrayRef sizes, IntArrayRef strides);

/* Tensor::copy_ on one device, without the dispatcher: broadcasts, and casts as PyTorch does. */
void copy_on_device(const Tensor &target, const Tensor &source);

struct Philox {
    int64_t seed;
    int64_t offset;
};

/* Takes that many blocks of four words from a generator, or from the device's default one. */
Philox draw(const std::optional<at::Generator> &generator, DeviceIndex index, int64_t blocks);

/* Runs a call by PyTorch's CPU kernel, as a `host` route of the device. */
void run_on_cpu(const c10::OperatorHandle &op, Stack *stack, const std::string &reason);

} // namespace torch_devplug

#endif
