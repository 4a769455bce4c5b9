/* Random state: Philox's seed and offset, kept on the host. */
#ifndef TORCH_DEVPLUG_RUNTIME_GENERATOR_H
#define TORCH_DEVPLUG_RUNTIME_GENERATOR_H

#include "devices.h"

namespace torch_devplug
{

at::Generator make_generator(DeviceIndex index);
const at::Generator &default_generator(DeviceIndex index);
/* Probes nothing, because torch.manual_seed calls it in programs that never use a device. */
void seed_default_generators(uint64_t seed);

} // namespace torch_devplug

#endif
