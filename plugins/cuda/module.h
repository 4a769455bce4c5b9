/* The extension "dp.module.1": kernels from a user's cubin, fatbin or PTX. */
#ifndef CUDA_MODULE_H
#define CUDA_MODULE_H

#include <devplug/modules.h>

extern const dp_module_calls cuda_module_calls;

#endif
