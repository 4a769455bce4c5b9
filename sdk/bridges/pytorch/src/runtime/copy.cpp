/* Copies between a device and the host, or another device. They wait as CUDA's do: only one that
 * is asked not to, and can use pinned memory, returns before it has run. */
#include "memory.h"
#include "tensors.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_local_scalar_dense_native.h>
#include <ATen/ops/empty_strided.h>
#include <torch/library.h>

namespace torch_devplug
{
namespace
{

/* Whether a copy from one to the other is a copy of bytes. */
bool same_layout(const Tensor &a, const Tensor &b)
{
    return a.dtype() == b.dtype() && a.sizes() == b.sizes() && a.is_conj() == b.is_conj() &&
           a.is_neg() == b.is_neg() &&
           ((a.is_contiguous() && b.is_contiguous()) ||
            (a.strides() == b.strides() && a.is_non_overlapping_and_dense()));
}

/* `made` has the dense strides of `model`, and gets the rest of its layout. */
Tensor with_flags_of(const Tensor &model, Tensor made)
{
    made._set_conj(model.is_conj());
    made._set_neg(model.is_neg());
    return made;
}

std::vector<int64_t> dense_strides(const Tensor &model)
{
    return model.is_non_overlapping_and_dense()
               ? model.strides().vec()
               : at::infer_dense_strides(model.sizes(), model.strides());
}

Tensor device_twin(const Tensor &model, ScalarType dtype, DeviceIndex index)
{
    return with_flags_of(model, empty_strided(model.sizes(), dense_strides(model), dtype, index));
}

/* Of a dense tensor on a device. */
Tensor host_twin(const Tensor &model, bool pinned)
{
    if (!pinned)
        return with_flags_of(
            model, at::empty_strided(model.sizes(), model.strides(), model.scalar_type()));
    const c10::Storage storage(c10::Storage::use_byte_size_t(), model.nbytes(),
                               allocate_pinned(model.nbytes(), model.device().index()));
    return with_flags_of(model,
                         alias(storage, model.scalar_type(), model.sizes(), model.strides(), 0));
}

Tensor dense(const Tensor &tensor)
{
    if (tensor.is_non_overlapping_and_dense())
        return tensor;
    Tensor twin = device_twin(tensor, tensor.scalar_type(), tensor.device().index());
    copy_on_device(twin, tensor);
    return twin;
}

void upload(const Tensor &target, const Tensor &source, bool non_blocking)
{
    const DeviceIndex index = target.device().index();
    if (target.sizes() != source.sizes() || !target.is_non_overlapping_and_dense()) {
        const Tensor landed = device_twin(source, target.scalar_type(), index);
        upload(landed, source, non_blocking);
        return copy_on_device(target, landed);
    }
    dp_stream *stream = current_stream(index);
    /* The caller may change pageable memory at once, so a copy that does not wait stages it. */
    if (!same_layout(target, source) ||
        (non_blocking && !record_pinned_use(source.const_data_ptr(), stream)))
        return upload(target, host_twin(target, non_blocking).copy_(source), non_blocking);
    check(dp_copy_to_device(stream, target.mutable_data_ptr(), source.const_data_ptr(),
                            target.nbytes()));
    if (!non_blocking)
        synchronize(current_torch_stream(index));
}

void download(const Tensor &target, const Tensor &source, bool non_blocking)
{
    const DeviceIndex index = source.device().index();
    if (same_layout(target, source)) {
        dp_stream *stream = current_stream(index);
        void *address = target.mutable_data_ptr();
        check(dp_copy_to_host(stream, address, source.const_data_ptr(), source.nbytes()));
        if (!non_blocking || !record_pinned_use(address, stream))
            synchronize(current_torch_stream(index));
    } else if (non_blocking && target.is_non_overlapping_and_dense() &&
               is_pinned(target.const_data_ptr())) {
        const Tensor ready = device_twin(target, target.scalar_type(), index);
        copy_on_device(ready, source);
        download(target, ready, true);
    } else if (!source.is_non_overlapping_and_dense()) {
        download(target, dense(source), false);
    } else {
        const Tensor landed = host_twin(source, false);
        download(landed, source, false);
        target.copy_(landed);
    }
}

void copy_between(const Tensor &target, const Tensor &source)
{
    const DeviceIndex index = target.device().index();
    if (same_layout(target, source))
        return check(dp_copy_between(current_stream(index), target.mutable_data_ptr(),
                                     current_stream(source.device().index()),
                                     source.const_data_ptr(), source.nbytes()));
    const Tensor packed = dense(source);
    const Tensor landed = device_twin(packed, packed.scalar_type(), index);
    copy_between(landed, packed);
    copy_on_device(target, landed);
}

Tensor &copy_kernel(Tensor &self, const Tensor &source, bool non_blocking)
{
    TORCH_CHECK(!self._is_zerotensor(), "ZeroTensors are immutable");
    if (source._is_zerotensor())
        return self.zero_();
    copy_anywhere(self, source, non_blocking);
    return self;
}

Scalar item(const Tensor &self)
{
    TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
    const DeviceIndex index = self.device().index();
    dp_stream *stream = current_stream(index);
    const c10::Storage word(c10::Storage::use_byte_size_t(), self.itemsize(),
                            allocate_pinned(self.itemsize(), index));
    check(dp_copy_to_host(stream, word.mutable_data(), self.const_data_ptr(), self.itemsize()));
    synchronize(current_torch_stream(index));
    return at::native::_local_scalar_dense_cpu(alias(word, self.scalar_type(), {}, {}, 0));
}

} // namespace

void copy_anywhere(const Tensor &target, const Tensor &source, bool non_blocking)
{
    if (target.device() == source.device())
        return copy_on_device(target, source);
    TORCH_CHECK(at::is_expandable_to(source.sizes(), target.sizes()), "output with shape ",
                target.sizes(), " doesn't match the broadcast shape ",
                at::infer_size(target.sizes(), source.sizes()));
    if (target.numel() == 0)
        return;
    at::assert_no_internal_overlap(target);
    if (source.is_cpu())
        upload(target, source, non_blocking);
    else if (target.is_cpu())
        download(target, source, non_blocking);
    else if (target.is_privateuseone() && source.is_privateuseone())
        copy_between(target, source);
    else
        target.copy_(source.cpu());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    library.impl("copy_", TORCH_FN(copy_kernel));
    library.impl("_local_scalar_dense", TORCH_FN(item));
}

} // namespace torch_devplug
