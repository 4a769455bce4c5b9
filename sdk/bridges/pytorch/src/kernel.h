/* Registering kernels. They are boxed: that costs a few percent of a launch, and in return one
 * function serves several overloads, a declined call reaches the CPU with its stack untouched, no
 * C++ signature has to match a PyTorch release, and a file compiles in seconds.
 *
 *     void relu(Call &call, const Tensor &self)
 *     {
 *         call.run(DP_OP_RELU, self, call.result_like(self, self.scalar_type()));
 *     }
 *
 *     const Kernels kernels{
 *         {"relu relu_ relu.out", relu},
 *     };
 *
 * After the Call come the schema's inputs, in order. One that an overload lacks arrives as None. A
 * call that sets an input which the kernel does not take is declined, never run without it. */
#ifndef TORCH_DEVPLUG_KERNEL_H
#define TORCH_DEVPLUG_KERNEL_H

#include "call.h"

namespace torch_devplug
{

using Ints = at::DimVector;          /* int[] and SymInt[] */
using Tensors = std::vector<Tensor>; /* Tensor[] and Tensor?[], where None is undefined */

template <class T> struct Unbox {
    static T from(const c10::IValue &value)
    {
        return value.to<T>();
    }
};

template <class T> struct Unbox<std::optional<T>> {
    static std::optional<T> from(const c10::IValue &value)
    {
        return value.isNone() ? std::nullopt : std::optional<T>(Unbox<T>::from(value));
    }
};

/* Tensor? too, where None is undefined. */
template <> struct Unbox<Tensor> {
    static const Tensor &from(const c10::IValue &value);
};

template <> struct Unbox<Tensors> {
    static Tensors from(const c10::IValue &value);
};

template <> struct Unbox<Ints> {
    static Ints from(const c10::IValue &value);
};

template <> struct Unbox<c10::IValue> {
    static const c10::IValue &from(const c10::IValue &value)
    {
        return value; // NOLINT(bugprone-return-const-ref-from-parameter): it is on the stack
    }
};

class Kernel
{
  public:
    /* `overloads` are separated by spaces, and are ATen's unless they name a namespace. */
    template <class... Inputs>
    Kernel(const char *overloads, void (*function)(Call &, Inputs...))
        : overloads(overloads), input_count(sizeof...(Inputs)),
          function_(reinterpret_cast<Erased>(function)), invoke_([](Erased erased, Call &call) {
              unbox(reinterpret_cast<void (*)(Call &, Inputs...)>(erased), call,
                    std::index_sequence_for<Inputs...>());
          })
    {
    }

    void operator()(Call &call) const
    {
        invoke_(function_, call);
    }

    const char *overloads;
    size_t input_count;

  private:
    using Erased = void (*)();

    template <class... Inputs, size_t... positions>
    static void unbox(void (*function)(Call &, Inputs...), Call &call,
                      std::index_sequence<positions...>)
    {
        function(call, Unbox<std::decay_t<Inputs>>::from(call.input(positions))...);
    }

    Erased function_;
    void (*invoke_)(Erased, Call &);
};

/* Making one registers its kernels for good. */
struct Kernels {
    Kernels(std::initializer_list<Kernel> kernels);
};

} // namespace torch_devplug

#endif
