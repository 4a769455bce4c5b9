/* How a kernel is written and registered.
 *
 *     void relu(In x, Out out) { out.set(DP_OP_RELU, {x}); }
 *     const Registration KERNELS[] = {KERNEL(relu, Relu, FLOATS, relu)};
 *
 * Paddle calls a kernel through a cast pointer. So the function that it gets has the very type of
 * phi::ReluKernel in Paddle's header, and converts each argument as Parameter says. A body that
 * takes anything else does not compile. */
#ifndef PADDLE_DEVPLUG_KERNELS_KERNEL_H
#define PADDLE_DEVPLUG_KERNELS_KERNEL_H

#include "compute.h"

#include <atomic>

namespace paddle_devplug::kernels
{

/* An output, which is null if Paddle does not want it. Set outputs last, since they may be inputs
 * too, and since a call can be declined only until then. */
class Output
{
  public:
    explicit Output(phi::DenseTensor *tensor);

    explicit operator bool() const;
    /* As Paddle inferred them. */
    Ints shape() const;
    dp_dtype dtype() const;

    /* Takes the dtype of `value`, and its shape unless the inferred one has as many elements. An
     * intermediate result hands over its memory, except in a call in place. */
    void set(const Array &value) const;
    /* The same for an operator's result, which goes straight to the memory of a call in place. */
    void set(dp_op op, Arguments arguments) const;
    /* Becomes a contiguous tensor like `value`, in other memory than it has. */
    void replace(const Array &value) const;
    /* Becomes that view of the memory that it has, with `offset` in bytes. */
    Array view_as(const Ints &shape, const Ints &strides, int64_t offset, dp_dtype dtype) const;
    /* For updating a part of `input`: itself in a call in place, and else a copy. */
    Array start_from(const Array &input) const;
    /* The memory that it has on the device, if there is enough, or an absent array. */
    Array memory() const;

  private:
    phi::DenseTensor *tensor_;
};

using In = const Array &;
using Ins = const Arrays &;
using Out = const Output &;
using Outs = const std::vector<Output> &;
using List = const Ints &;
using Number = const phi::Scalar &;
using Numbers = const std::vector<phi::Scalar> &;
using Text = const std::string &;
using Type = phi::DataType;

/* What a body takes for an argument of Paddle's, and how that is made. */
template <class T> struct Parameter {
    using Taken = T;
    static T from(T value)
    {
        /* NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it outlives the body. */
        return value;
    }
};

#define PARAMETER(Theirs, Ours)                                                                    \
    template <> struct Parameter<Theirs> {                                                         \
        using Taken = std::conditional_t<std::is_class_v<Ours>, const Ours &, Ours>;               \
        static Ours from(Theirs value);                                                            \
    }

PARAMETER(const phi::DenseTensor &, Array);
PARAMETER(const paddle::optional<phi::DenseTensor> &, Array);
PARAMETER(const std::vector<const phi::DenseTensor *> &, Arrays);
PARAMETER(const std::vector<const phi::TensorBase *> &, Arrays);
PARAMETER(const paddle::optional<std::vector<const phi::DenseTensor *>> &, Arrays);
PARAMETER(const phi::IntArray &, Ints);
PARAMETER(const std::vector<int> &, Ints);
PARAMETER(int, int64_t);
PARAMETER(float, double);
PARAMETER(phi::DenseTensor *, Output);
PARAMETER(std::vector<phi::DenseTensor *>, std::vector<Output>);

#undef PARAMETER

struct KernelState {
    void enlist(const char *kernel_name, bool in_f32);

    const char *name;
    bool widens;
    std::atomic<bool> has_run;
};

/* One run of a kernel on this thread. */
class Call
{
  public:
    Call(const phi::CustomContext &device, KernelState &kernel);
    Call(const Call &) = delete;
    Call &operator=(const Call &) = delete;
    ~Call();

    const phi::CustomContext &context;
    KernelState &state;
    dp_dtype widened = 0; /* what the inputs were, and so what results in f32 go back to */

  private:
    Call *outer_;
};

template <class Tag, class Signature> struct Entry;

template <class Tag, class... Theirs>
struct Entry<Tag, void (*)(const phi::CustomContext &, Theirs...)> {
    using Body = void (*)(typename Parameter<Theirs>::Taken...);

    static void call(const phi::CustomContext &context, Theirs... arguments)
    {
        const Call running(context, state);
        body(Parameter<Theirs>::from(arguments)...);
        state.has_run.store(true, std::memory_order_relaxed);
    }

    static inline Body body;
    static inline KernelState state;
};

using Types = std::vector<Type>;

/* The type of `tag` gives each kernel an entry of its own. */
template <class Signature, class Tag>
Registration define(Tag /*tag*/, const char *name, const Types &types, bool widens,
                    typename Entry<Tag, Signature>::Body body, Adjust adjust = nullptr)
{
    using Own = Entry<Tag, Signature>;
    Own::body = body;
    Own::state.enlist(name, widens);
    return kernel<&Own::call>(name, types, adjust);
}

#define SIGNATURE(Name) decltype(&phi::Name##Kernel<float, phi::CustomContext>)
#define KERNEL(name, Name, types, ...)                                                             \
    define<SIGNATURE(Name)>([] {}, #name, types, false, __VA_ARGS__)
/* A kernel of several steps. It gets inputs of f16 and bf16 in f32, and what it sets in f32 is
 * rounded back, once. */
#define FORMULA(name, Name, types, ...)                                                            \
    define<SIGNATURE(Name)>([] {}, #name, types, true, __VA_ARGS__)

/* The floats that all of devplug's operators take. */
inline const Types FLOATS = {Type::FLOAT32, Type::FLOAT16, Type::BFLOAT16};
inline const Types REALS = {Type::FLOAT32, Type::FLOAT16, Type::BFLOAT16, Type::FLOAT64};
inline const Types BITS = {Type::BOOL,  Type::UINT8, Type::INT8,
                           Type::INT16, Type::INT32, Type::INT64};
inline const Types NUMBERS = {Type::FLOAT32, Type::FLOAT16, Type::BFLOAT16,
                              Type::FLOAT64, Type::UINT8,   Type::INT8,
                              Type::INT16,   Type::INT32,   Type::INT64};
inline const Types ALL = {Type::FLOAT32, Type::FLOAT16, Type::BFLOAT16, Type::FLOAT64, Type::UINT8,
                          Type::INT8,    Type::INT16,   Type::INT32,    Type::INT64,   Type::BOOL};

/* An image or the like, with its channels as axis 1, and back in Paddle's `format`. */
Array channels_first(In x, Text format);
Array in_format(In x, Text format);

} // namespace paddle_devplug::kernels

#endif
