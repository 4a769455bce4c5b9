/* The Level Zero loader, opened at run time, its GPUs and its errors. The plugin keeps to version
 * 1.2 of the API. */
#ifndef XPU_DRIVER_H
#define XPU_DRIVER_H

#include <devplug/plugin.h>
#include <level_zero/ze_api.h>

#include <host/library.h>

#define XPU_FUNCTIONS(X)                                                                           \
    X(zeCommandListAppendBarrier)                                                                  \
    X(zeCommandListAppendLaunchKernel)                                                             \
    X(zeCommandListAppendMemoryCopy)                                                               \
    X(zeCommandListAppendWriteGlobalTimestamp)                                                     \
    X(zeCommandListCreateImmediate)                                                                \
    X(zeCommandListDestroy)                                                                        \
    X(zeContextCreate)                                                                             \
    X(zeContextDestroy)                                                                            \
    X(zeDeviceGet)                                                                                 \
    X(zeDeviceGetCommandQueueGroupProperties)                                                      \
    X(zeDeviceGetComputeProperties)                                                                \
    X(zeDeviceGetMemoryProperties)                                                                 \
    X(zeDeviceGetModuleProperties)                                                                 \
    X(zeDeviceGetProperties)                                                                       \
    X(zeDriverGet)                                                                                 \
    X(zeDriverGetApiVersion)                                                                       \
    X(zeDriverGetExtensionProperties)                                                              \
    X(zeDriverGetProperties)                                                                       \
    X(zeEventCreate)                                                                               \
    X(zeEventDestroy)                                                                              \
    X(zeEventHostReset)                                                                            \
    X(zeEventHostSignal)                                                                           \
    X(zeEventHostSynchronize)                                                                      \
    X(zeEventPoolCreate)                                                                           \
    X(zeEventPoolDestroy)                                                                          \
    X(zeEventQueryStatus)                                                                          \
    X(zeInit)                                                                                      \
    X(zeKernelCreate)                                                                              \
    X(zeKernelDestroy)                                                                             \
    X(zeKernelGetProperties)                                                                       \
    X(zeKernelSetArgumentValue)                                                                    \
    X(zeKernelSetGroupSize)                                                                        \
    X(zeKernelSetIndirectAccess)                                                                   \
    X(zeMemAllocDevice)                                                                            \
    X(zeMemAllocHost)                                                                              \
    X(zeMemFree)                                                                                   \
    X(zeModuleBuildLogDestroy)                                                                     \
    X(zeModuleBuildLogGetString)                                                                   \
    X(zeModuleCreate)                                                                              \
    X(zeModuleDestroy)                                                                             \
    X(zeModuleGetNativeBinary)

typedef struct xpu_driver {
    XPU_FUNCTIONS(GPU_SYMBOL_FIELD)
} xpu_driver;

/* Filled once xpu_list_gpus has succeeded. */
extern xpu_driver ze;

enum { XPU_MOST_GPUS = 64 };

typedef struct xpu_gpu {
    ze_driver_handle_t driver;
    ze_device_handle_t handle;
} xpu_gpu;

/* Starts the loader, and lists the GPUs of all its drivers, in their order. There is at least one.
 */
dp_status xpu_list_gpus(xpu_gpu gpus[XPU_MOST_GPUS], int32_t *out_count);

/* DP_OK, or a failure that names `action` and the driver's error. */
dp_status xpu_check(ze_result_t result, const char *action);

/* For releases, which return nothing: logs a failure, unless the device or driver is gone. */
void xpu_warn(ze_result_t result, const char *action);

#endif
