/* Runs a call by Paddle's CPU kernel, as a `host` route of its device. */
#ifndef PADDLE_DEVPLUG_FALLBACK_H
#define PADDLE_DEVPLUG_FALLBACK_H

#include "runtime.h"

namespace paddle_devplug
{

void run_on_cpu(const std::string &name, phi::DataType dtype, const std::string &reason,
                phi::KernelContext &call);

} // namespace paddle_devplug

#endif
