/* torch.distributed's back end for one group of processes. */
#ifndef TORCH_DEVPLUG_DISTRIBUTED_GROUP_H
#define TORCH_DEVPLUG_DISTRIBUTED_GROUP_H

#include "transport.h"

#include <functional>

namespace torch_devplug
{

/* Meets the other ranks, with the device of that index. */
using Connect = std::function<std::shared_ptr<Transport>(int index, Timeout timeout)>;

/* It connects in its first call, since programs may choose their device after making a group. */
c10::intrusive_ptr<c10d::Backend> make_group(int rank, int ranks, Timeout timeout, Connect connect);

/* What carries a group's data, or nothing before its first call. */
std::optional<std::string> library_of(c10d::Backend &group);

} // namespace torch_devplug

#endif
