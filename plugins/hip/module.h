/* The extension "dp.module.1": kernels from a user's code object, or bundle of them. */
#ifndef HIP_MODULE_H
#define HIP_MODULE_H

#include <devplug/modules.h>

extern const dp_module_calls hip_module_calls;

#endif
