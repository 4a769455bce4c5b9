/* Turns SPIR-V into a module. The driver's compiler is slow, so its results are cached on disk. */
#ifndef XPU_COMPILE_H
#define XPU_COMPILE_H

#include <host/binary.h>

#include "device.h"

/* `name` is for the log. SPIR-V that does not compile is DP_ERROR_INVALID_ARGUMENT. */
dp_status xpu_compile(const xpu_device *device, const char *name, gpu_bytes spirv,
                      ze_module_handle_t *out_module);

#endif
