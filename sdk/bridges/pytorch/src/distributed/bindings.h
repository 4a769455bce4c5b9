/* The part of torch_devplug._C that torch_devplug.distributed uses. */
#ifndef TORCH_DEVPLUG_DISTRIBUTED_BINDINGS_H
#define TORCH_DEVPLUG_DISTRIBUTED_BINDINGS_H

#include <pybind11/pybind11.h>

namespace torch_devplug
{

void bind_distributed(pybind11::module_ &module);

} // namespace torch_devplug

#endif
