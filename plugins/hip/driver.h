/* ROCm's HIP runtime, opened at run time, and its errors. One binary serves ROCm 5, 6 and 7: the
 * functions and constants that it uses are the same in all, except where this file says. */
#ifndef HIP_DRIVER_H
#define HIP_DRIVER_H

#include <devplug/plugin.h>
#include <hip/hip_runtime_api.h>

#include <host/library.h>

#define HIP_FUNCTIONS(X)                                                                           \
    X(hipDeviceGetAttribute)                                                                       \
    X(hipDeviceGetPCIBusId)                                                                        \
    X(hipDeviceGetStreamPriorityRange)                                                             \
    X(hipDeviceTotalMem)                                                                           \
    X(hipEventCreateWithFlags)                                                                     \
    X(hipEventDestroy)                                                                             \
    X(hipEventElapsedTime)                                                                         \
    X(hipEventQuery)                                                                               \
    X(hipEventRecord)                                                                              \
    X(hipEventSynchronize)                                                                         \
    X(hipFree)                                                                                     \
    X(hipFuncGetAttribute)                                                                         \
    X(hipGetDevice)                                                                                \
    X(hipGetDeviceCount)                                                                           \
    X(hipGetErrorName)                                                                             \
    X(hipGetErrorString)                                                                           \
    X(hipGetLastError)                                                                             \
    X(hipGetStreamDeviceId)                                                                        \
    X(hipGraphDestroy)                                                                             \
    X(hipGraphExecDestroy)                                                                         \
    X(hipGraphInstantiate)                                                                         \
    X(hipGraphLaunch)                                                                              \
    X(hipHostFree)                                                                                 \
    X(hipHostMalloc)                                                                               \
    X(hipInit)                                                                                     \
    X(hipMalloc)                                                                                   \
    X(hipMemGetInfo)                                                                               \
    X(hipMemcpyAsync)                                                                              \
    X(hipMemcpyPeerAsync)                                                                          \
    X(hipModuleGetFunction)                                                                        \
    X(hipModuleLaunchKernel)                                                                       \
    X(hipModuleLoadData)                                                                           \
    X(hipModuleUnload)                                                                             \
    X(hipRuntimeGetVersion)                                                                        \
    X(hipSetDevice)                                                                                \
    X(hipStreamAddCallback)                                                                        \
    X(hipStreamBeginCapture)                                                                       \
    X(hipStreamCreateWithPriority)                                                                 \
    X(hipStreamDestroy)                                                                            \
    X(hipStreamEndCapture)                                                                         \
    X(hipStreamGetCaptureInfo)                                                                     \
    X(hipStreamSynchronize)                                                                        \
    X(hipStreamWaitEvent)                                                                          \
    X(hipThreadExchangeStreamCaptureMode)

typedef struct hip_driver {
    HIP_FUNCTIONS(GPU_SYMBOL_FIELD)
    GPU_SYMBOL_FIELD(hipLaunchHostFunc) /* NULL in ROCm 5.2 */
} hip_driver;

/* Filled once hip_driver_open has succeeded. */
extern hip_driver hip;

/* Loads and starts the runtime on the first call, and gives that outcome on every call. */
dp_status hip_driver_open(void);

enum { HIP_NAME_BYTES = 256 };

typedef struct hip_names {
    char product[HIP_NAME_BYTES];
    char target[HIP_NAME_BYTES]; /* such as gfx90a:sramecc+:xnack- */
} hip_names;

/* From hipDeviceProp_t, which ROCm 6 laid out anew. */
hipError_t hip_read_names(int index, hip_names *out_names);

/* DP_OK, or a failure that names `action` and the runtime's error. */
dp_status hip_check(hipError_t error, const char *action);

/* For releases, which return nothing: logs a failure, unless the device or runtime is gone. */
void hip_warn(hipError_t error, const char *action);

/* What a thread had before it entered a device. */
typedef struct hip_scope {
    int device; /* to return to, or -1 */
    hipStreamCaptureMode capture_mode;
    hipError_t refusal; /* why it could not enter */
} hip_scope;

/* Whether the device is now current, until the hip_leave that is then owed. In between, the thread
 * may allocate, load code and wait even though the host program is capturing a graph. */
int hip_enter(int index, hip_scope *scope);

/* Restores the thread. Returns `error`, the outcome of the work in the scope, or if that was a
 * success the outcome of restoring. */
hipError_t hip_leave(hip_scope *scope, hipError_t error);

#endif
