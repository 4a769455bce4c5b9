/* What kernels need of the runtime. Every function throws Paddle's errors.
 *
 * A kernel is a plain function with the arguments of Paddle's own kernel of that name. One function
 * serves every dtype, and a static object registers it:
 *
 *     void abs_kernel(const Context &context, const DenseTensor &x, DenseTensor *out);
 *     const Registration ABS = kernel<abs_kernel>("abs", {DataType::FLOAT32, DataType::INT32});
 *
 * Every other kernel and dtype that Paddle has for the CPU becomes a `host` route. */
#ifndef PADDLE_DEVPLUG_RUNTIME_H
#define PADDLE_DEVPLUG_RUNTIME_H

#include "precompiled.h"

#include <devplug/ops.h>

namespace paddle_devplug
{

constexpr const char *DEVICE_TYPE = "devplug";

/* Throws the error that suits `status`, with dp_last_error() as its message. */
void check(dp_status status);

/* 0 if devplug lacks it. */
dp_dtype devplug_dtype(phi::DataType type);
phi::DataType paddle_dtype(dp_dtype dtype);

dp_stream *stream_of(const phi::CustomContext &context);

/* Leaves the running kernel and hands its call to Paddle's CPU kernel, as a `host` route. Call it
 * before writing to any output or changing its shape. `reason` is shown to the user. */
[[noreturn]] void decline(const std::string &reason);

/* Edits the definitions of a kernel's arguments, like the body of PD_REGISTER_KERNEL. They already
 * have what the CPU kernel's body sets, such as OutputAt(0).SetDataType(BOOL). */
using Adjust = void (*)(const phi::KernelKey &key, phi::Kernel *kernel);

struct Registration {
    Registration(const char *name, const std::vector<phi::DataType> &dtypes,
                 phi::KernelArgsParseFn parse, void (*boxed)(phi::KernelContext *), void *unboxed,
                 Adjust adjust) noexcept;

    /* In eager mode the kernel gets views as they are, where others get contiguous copies. */
    Registration taking_views() const noexcept;

  private:
    size_t index_;
};

template <auto Function> struct Unboxed;

/* Paddle's own wrapper moves from the arguments, which a declined call still needs. */
template <typename... Arguments, void (*Function)(const phi::CustomContext &, Arguments...)>
struct Unboxed<Function> {
    static void call(const phi::DeviceContext &context, Arguments... arguments)
    {
        Function(static_cast<const phi::CustomContext &>(context), arguments...);
    }
};

template <auto Function>
Registration kernel(const char *name, const std::vector<phi::DataType> &dtypes,
                    Adjust adjust = nullptr) noexcept
{
    return {name,
            dtypes,
            phi::KernelArgsParseFunctor<decltype(Function)>::Parse,
            phi::KernelImpl<decltype(Function), Function>::Compute,
            reinterpret_cast<void *>(&Unboxed<Function>::call),
            adjust};
}

} // namespace paddle_devplug

#endif
