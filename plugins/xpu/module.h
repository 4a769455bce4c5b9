/* The extension "dp.module.1": kernels from a user's SPIR-V. */
#ifndef XPU_MODULE_H
#define XPU_MODULE_H

#include <devplug/modules.h>

extern const dp_module_calls xpu_module_calls;

#endif
