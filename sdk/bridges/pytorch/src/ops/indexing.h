/* What the kernels that index, join and sort have in common. */
#ifndef TORCH_DEVPLUG_OPS_INDEXING_H
#define TORCH_DEVPLUG_OPS_INDEXING_H

#include "../kernel.h"

#include <ATen/Context.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/function_schema.h>
#include <c10/core/WrapDimMinimal.h>

#include <limits>

namespace torch_devplug::indexing
{

constexpr std::nullopt_t NONE = std::nullopt;

/* PyTorch takes a tensor of rank 0 as one element along dimension 0. */
inline int64_t length_of(const Tensor &tensor, int64_t dim)
{
    return tensor.dim() == 0 ? 1 : tensor.size(dim);
}

inline dp_tensor with_an_axis(const Tensor &tensor)
{
    dp_tensor view = view_of(tensor);
    if (view.rank == 0)
        view.shape[view.rank++] = 1;
    return view;
}

inline dp_tensor narrowed(dp_tensor view, int64_t axis, int64_t start, int64_t length)
{
    view.shape[axis] = length;
    if (dp_tensor_count(&view) > 0)
        view.data = static_cast<char *>(view.data) +
                    start * view.strides[axis] * dp_dtype_bytes(view.dtype);
    return view;
}

inline void set_all(const Call &call, const Tensor &tensor, const Scalar &value)
{
    call.run(DP_OP_FULL, value, tensor.sizes(), tensor.scalar_type(), tensor);
}

inline Tensor filled(const Call &call, IntArrayRef sizes, ScalarType dtype, const Scalar &value)
{
    Tensor tensor = call.empty(sizes, dtype);
    set_all(call, tensor, value);
    return tensor;
}

/* Runs an operator into a new tensor. */
template <class... Values>
Tensor computed(const Call &call, IntArrayRef sizes, ScalarType dtype, dp_op op,
                const Values &...values)
{
    Tensor out = call.empty(sizes, dtype);
    call.run(op, values..., out);
    return out;
}

/* 0, step, 2 step and so on. */
inline Tensor counting(const Call &call, int64_t count, int64_t step = 1)
{
    return computed(call, count, at::kLong, DP_OP_ARANGE, 0.0, static_cast<double>(count * step),
                    static_cast<double>(step), at::kLong);
}

inline bool is_index(const Tensor &tensor)
{
    return tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kInt;
}

inline void check_index(const Call &call, const Tensor &index)
{
    TORCH_CHECK(is_index(index), call.overload().schema.name(),
                ": Expected dtype int32 or int64 for index, but got ", index.scalar_type());
}

inline void check_same_dtype(const Call &call, const Tensor &self, const Tensor &source)
{
    TORCH_CHECK(self.scalar_type() == source.scalar_type(), call.overload().schema.name(),
                ": self (", self.scalar_type(), ") and source (", source.scalar_type(),
                ") must have the same dtype");
}

/* For operators that refuse a negative index, which devplug would count from the end. Without its
 * sign bit it is out of range, and so a fault. */
inline Tensor without_wrapping(const Call &call, const Tensor &index)
{
    const int64_t bits = index.scalar_type() == at::kInt ? std::numeric_limits<int32_t>::max()
                                                         : std::numeric_limits<int64_t>::max();
    return computed(call, index.sizes(), index.scalar_type(), DP_OP_BITWISE_AND,
                    call.cast(index, index.scalar_type()), bits);
}

/* An input on the device that shares no memory with the next result. PyTorch refuses the overlaps
 * that it can prove. */
inline Tensor apart(const Call &call, const Tensor &input)
{
    const Tensor &target = call.given();
    if (!target.defined() || !target.is_alias_of(input))
        return call.cast(input, input.scalar_type());
    at::assert_no_overlap(target, input);
    return computed(call, input.sizes(), input.scalar_type(), DP_OP_COPY, input);
}

/* devplug writes or adds the `values` of a repeated index in any order. Where that shows, and
 * torch.use_deterministic_algorithms forbids it, the CPU does the work. */
inline void allow_any_order(const Call &call, const Tensor &values, bool adds)
{
    const at::Context &context = at::globalContext();
    if (!context.deterministicAlgorithms() || !values.defined() || values.numel() <= 1 ||
        (adds && !values.is_floating_point()))
        return;
    if (!context.deterministicAlgorithmsWarnOnly())
        throw Declined("devplug's result is not deterministic if an index repeats");
    at::globalContext().alertNotDeterministic(call.overload().schema.name());
}

/* The next result, holding self's values, for a kernel that then changes some of them. */
inline Tensor result_from(Call &call, const Tensor &self)
{
    Tensor out = call.result_like(self, self.scalar_type());
    if (!out.is_same(self))
        copy_on_device(out, call.cast(self, self.scalar_type()));
    return out;
}

/* update(target, values), where it may add to the target. devplug adds no bools, so they are
 * counted instead. */
template <class Update>
void accumulating(const Call &call, bool adds, const Tensor &target, const Tensor &values,
                  const Update &update)
{
    if (!adds || target.scalar_type() != at::kBool) {
        update(target, values);
        return;
    }
    const Tensor counts = call.cast(target, at::kLong);
    update(counts, call.cast(values, at::kLong));
    copy_on_device(target, counts);
}

/* The indices of what is not zero, one in each row. It waits for the device. */
inline Tensor nonzero_rows(const Call &call, const Tensor &tensor)
{
    const Tensor rows = call.empty({tensor.numel(), tensor.dim()}, at::kLong);
    const Tensor count = call.empty({}, at::kLong);
    call.run(DP_OP_NONZERO, tensor, rows, count);
    return rows.narrow(0, 0, count.item().toLong());
}

} // namespace torch_devplug::indexing

#endif
