/* What calls, copies and the CPU fallback share. None of it passes the dispatcher, so it is unseen
 * by autograd and by version counters. */
#ifndef TORCH_DEVPLUG_RUNTIME_TENSORS_H
#define TORCH_DEVPLUG_RUNTIME_TENSORS_H

#include "../runtime.h"

#include <algorithm>

namespace torch_devplug
{

/* Any view of a storage, on any device. The offset is in elements of `dtype`. */
Tensor alias(const c10::Storage &storage, ScalarType dtype, IntArrayRef sizes, IntArrayRef strides,
             int64_t offset);

/* Gives a tensor another layout, and its storage the room for it. No strides mean contiguous. */
void set_layout(const Tensor &tensor, IntArrayRef sizes, at::OptionalIntArrayRef strides);

/* The bytes of its storage that a tensor reaches. */
struct Span {
    explicit Span(const Tensor &tensor);

    /* Whether it has a byte in common with another span of the same storage. */
    bool meets(const Span &other) const
    {
        return std::max(begin, other.begin) < std::min(end, other.end);
    }

    size_t begin;
    size_t end;
};

/* Tensor::copy_, where either is on a devplug device. */
void copy_anywhere(const Tensor &target, const Tensor &source, bool non_blocking);

} // namespace torch_devplug

#endif
