/* One call of a PyTorch operator, as its kernel sees it. A kernel asks for its results and fills
 * them, and so serves the plain, the in-place and the `out=` overloads alike. */
#ifndef TORCH_DEVPLUG_CALL_H
#define TORCH_DEVPLUG_CALL_H

#include "argument.h"

namespace torch_devplug
{

/* What a schema says of where results go. */
struct Overload {
    explicit Overload(const c10::FunctionSchema &definition);

    const c10::FunctionSchema &schema;
    size_t input_count; /* the arguments before those of `out=` */
    bool in_place;
};

enum ResultFlags : unsigned {
    /* The tensor that is given may have any dtype that the result can be cast to. */
    MAY_CAST = 1 << 0,
    /* The kernel cannot write even to the very same view that it reads. */
    APART = 1 << 1,
    /* The tensor that is given may have strides of 0. */
    MAY_REPEAT = 1 << 2,
};

class Call
{
  public:
    /* Fails if the tensors are on several devices. A CPU tensor of rank 0 passes, and so do CPU
     * tensors in a list of indices. Declines a dtype or a rank that devplug lacks. */
    Call(const Overload &overload, c10::ArrayRef<c10::IValue> arguments);

    const Overload &overload() const
    {
        return overload_;
    }
    /* None past the last input. */
    const c10::IValue &input(size_t position) const;

    DeviceIndex index() const
    {
        return index_;
    }
    c10::Device device() const
    {
        return {DEVICE_TYPE, index_};
    }
    dp_stream *stream() const
    {
        return stream_;
    }

    template <class... Values> void run(dp_op op, const Values &...values) const
    {
        torch_devplug::run(stream_, op, {Argument(values)...});
    }

    /* A contiguous temporary. */
    Tensor empty(IntArrayRef sizes, ScalarType dtype) const
    {
        return torch_devplug::empty(sizes, dtype, index_);
    }
    /* The tensor on this device and in that dtype: itself if it can be. Undefined stays so. */
    Tensor cast(const Tensor &tensor, ScalarType dtype) const;

    /* What the caller gave for the next result: `out`, self in place, or an undefined tensor. */
    const Tensor &given() const;

    /* The tensor to write the next result to. It has those sizes and that dtype, and if it is new,
     * those strides, by default contiguous ones. Otherwise it is given(), at any strides, or a
     * temporary that is copied there afterwards; so never assume that it holds self's values. */
    Tensor result(IntArrayRef sizes, ScalarType dtype, IntArrayRef strides = {},
                  unsigned flags = 0);
    /* Likewise, with the sizes of `model`, and its order in memory. */
    Tensor result_like(const Tensor &model, ScalarType dtype, unsigned flags = 0);

    /* The next result, ready made. A tensor is copied to given(), if there is one. */
    void give(c10::IValue value, unsigned flags = 0);

    /* Replaces the arguments with the results. */
    void finish(Stack &stack);

  private:
    void admit(const Tensor &tensor, bool is_index);
    void prepare(const Tensor &target, IntArrayRef sizes, ScalarType dtype, IntArrayRef strides,
                 unsigned flags) const;
    bool clashes(const Tensor &target, unsigned flags) const;

    const Overload &overload_;
    c10::ArrayRef<c10::IValue> arguments_;
    DeviceIndex index_ = -1;
    dp_stream *stream_ = nullptr;
    c10::SmallVector<c10::IValue, 4> results_;
    c10::SmallVector<std::pair<Tensor, Tensor>, 1> copies_; /* target, source */
};

} // namespace torch_devplug

#endif
