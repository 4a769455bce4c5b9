/* The operators that make tensors and views. They launch nothing, so boxing would be most of their
 * cost, and they are registered with their C++ signatures. */
#include "tensors.h"

#include "memory.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

namespace torch_devplug
{
namespace
{

using std::optional;

constexpr c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);

/* It has no sizes yet. */
Tensor make_tensor(c10::DataPtr memory, size_t bytes, ScalarType dtype,
                   c10::DispatchKeySet keys = KEYS)
{
    c10::Allocator *allocator = device_allocator(memory.device().index());
    auto storage = c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), bytes,
                                                         std::move(memory), allocator, true);
    return at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                    c10::scalarTypeToTypeMeta(dtype));
}

DeviceIndex check_options(optional<at::Layout> layout, optional<c10::Device> device,
                          optional<bool> pinned)
{
    TORCH_CHECK(layout.value_or(at::kStrided) == at::kStrided, "devplug's tensors are strided");
    TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
    return index_of(device.value_or(DEVICE_TYPE));
}

/* torch.use_deterministic_algorithms promises that new memory holds NaN, or the greatest integer.
 */
bool fills_new_memory()
{
    const at::Context &context = at::globalContext();
    return context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory();
}

Tensor empty_kernel(IntArrayRef sizes, optional<ScalarType> dtype, optional<at::Layout> layout,
                    optional<c10::Device> device, optional<bool> pinned,
                    optional<at::MemoryFormat> format)
{
    Tensor tensor =
        empty(sizes, c10::dtype_or_default(dtype), check_options(layout, device, pinned));
    if (format && *format != at::MemoryFormat::Contiguous)
        tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    if (fills_new_memory())
        at::native::fill_empty_deterministic_(tensor);
    return tensor;
}

Tensor empty_strided_kernel(IntArrayRef sizes, IntArrayRef strides, optional<ScalarType> dtype,
                            optional<at::Layout> layout, optional<c10::Device> device,
                            optional<bool> pinned)
{
    Tensor tensor = empty_strided(sizes, strides, c10::dtype_or_default(dtype),
                                  check_options(layout, device, pinned));
    if (fills_new_memory())
        at::native::fill_empty_deterministic_(tensor);
    return tensor;
}

/* Zeros without memory, which forward-mode autograd uses. */
Tensor zero_tensor(IntArrayRef sizes, optional<ScalarType> dtype, optional<at::Layout> layout,
                   optional<c10::Device> device, optional<bool> pinned)
{
    const ScalarType type = c10::dtype_or_default(dtype);
    at::detail::check_size_nonnegative(sizes);
    Tensor tensor =
        make_tensor(allocate(0, check_options(layout, device, pinned)),
                    at::detail::computeStorageNbytesContiguous(sizes, elementSize(type)), type,
                    KEYS.add(c10::DispatchKey::ZeroTensor));
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    return tensor;
}

const Tensor &resize_kernel(const Tensor &self, IntArrayRef sizes,
                            optional<at::MemoryFormat> format)
{
    TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format Preserve");
    const auto had = static_cast<int64_t>(self.storage().nbytes());
    if (self.sizes() != sizes)
        set_layout(self, sizes, std::nullopt);
    if (format)
        self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    if (fills_new_memory())
        at::native::fill_resize_deterministic_(self, had);
    return self; // NOLINT(bugprone-return-const-ref-from-parameter): the schema says so
}

Tensor &set_storage(Tensor &self, c10::Storage storage, int64_t offset, IntArrayRef sizes,
                    IntArrayRef strides)
{
    at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
    self.unsafeGetTensorImpl()->set_storage_offset(offset);
    set_layout(self, sizes, strides.data() ? at::OptionalIntArrayRef(strides) : std::nullopt);
    return self;
}

Tensor &set_empty(Tensor &self)
{
    return set_storage(self, empty({0}, at::kByte, self.device().index()).storage(), 0, {0}, {});
}

void record_stream_kernel(Tensor &self, c10::Stream stream)
{
    record_stream(self.storage().data_ptr(), stream);
}

} // namespace

Tensor empty(IntArrayRef sizes, ScalarType dtype, DeviceIndex index)
{
    at::detail::check_size_nonnegative(sizes);
    const size_t bytes = at::detail::computeStorageNbytesContiguous(sizes, elementSize(dtype));
    Tensor tensor = make_tensor(allocate(bytes, index), bytes, dtype);
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
    return tensor;
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, ScalarType dtype, DeviceIndex index)
{
    at::detail::check_size_nonnegative(sizes);
    const size_t bytes = at::detail::computeStorageNbytes(sizes, strides, elementSize(dtype));
    Tensor tensor = make_tensor(allocate(bytes, index), bytes, dtype);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
    return tensor;
}

Tensor alias(const c10::Storage &storage, ScalarType dtype, IntArrayRef sizes, IntArrayRef strides,
             int64_t offset)
{
    const c10::DispatchKeySet keys(c10::computeDispatchKey(dtype, at::kStrided, storage.device()));
    Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage), keys,
                                                             c10::scalarTypeToTypeMeta(dtype));
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
    return tensor;
}

void set_layout(const Tensor &tensor, IntArrayRef sizes, at::OptionalIntArrayRef strides)
{
    at::detail::check_size_nonnegative(sizes);
    const size_t width = tensor.itemsize();
    const size_t offset = tensor.storage_offset();
    const size_t bytes = strides ? at::detail::computeStorageNbytes(sizes, *strides, width, offset)
                                 : at::detail::computeStorageNbytesContiguous(sizes, width, offset);
    if (c10::multiply_integers(sizes) > 0 && bytes > tensor.storage().nbytes())
        resize_storage(tensor.storage(), bytes);
    if (strides)
        tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, *strides);
    else
        tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
}

Span::Span(const Tensor &tensor)
    : begin(tensor.storage_offset() * tensor.itemsize()),
      end(begin +
          at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize()))
{
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    library.impl("empty.memory_format", TORCH_FN(empty_kernel));
    library.impl("empty_strided", TORCH_FN(empty_strided_kernel));
    library.impl("_efficientzerotensor", TORCH_FN(zero_tensor));
    library.impl("resize_", TORCH_FN(resize_kernel));
    library.impl("set_", TORCH_FN(set_empty));
    library.impl("set_.source_Storage", TORCH_FN(at::native::set_));
    library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
    library.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
    library.impl("is_set_to", TORCH_FN(at::native::is_set_to));
    library.impl("record_stream", TORCH_FN(record_stream_kernel));
    library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
    library.impl("view", TORCH_FN(at::native::view));
    library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
    library.impl("unfold", TORCH_FN(at::native::unfold));
    library.impl("view_as_real", TORCH_FN(at::native::view_as_real));
    library.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));
}

} // namespace torch_devplug
