/* The extension "dp.module.1": a function of a shared object, called once for each block. Built
 * only with libffi, which defines CPU_MODULES. */
#ifndef CPU_MODULES_MODULE_H
#define CPU_MODULES_MODULE_H

#include <devplug/modules.h>

enum { CPU_MAX_SHARED_BYTES = 16 << 20 };

extern const dp_module_calls cpu_module_calls;

#endif
