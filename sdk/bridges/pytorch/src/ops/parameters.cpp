/* Module.to keeps each Parameter and replaces its data, but only between the back ends on a list in
 * PyTorch. For others it makes new Parameters, which silently unties tied weights and leaves an
 * optimizer with the old ones. */
#include "../runtime.h"

#include <torch/library.h>

namespace torch_devplug
{
namespace
{

/* The device's tensors are plain TensorImpls, like the CPU's. */
bool is_plain(const Tensor &tensor)
{
    const c10::DispatchKeySet cpu(c10::DispatchKey::CPU);
    return tensor.key_set().has(c10::DispatchKey::PrivateUse1) ||
           tensor.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(cpu);
}

bool can_take_data(const Tensor &self, const Tensor &from)
{
    return is_plain(self) && is_plain(from);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_take_data));
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library)
{
    library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_take_data));
}

} // namespace torch_devplug
