/* The CUDA driver, opened at run time, and its errors. */
#ifndef CUDA_DRIVER_H
#define CUDA_DRIVER_H

#include <cuda.h>
#include <devplug/plugin.h>

#include <host/library.h>

#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetStreamPriorityRange)                                                                 \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDriverGetVersion)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuFuncGetAttribute)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuInit)                                                                                      \
    X(cuLaunchHostFunc)                                                                            \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemFree)                                                                                   \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyPeerAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleLoadDataEx)                                                                          \
    X(cuModuleUnload)                                                                              \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                 \
    X(cuOccupancyMaxActiveClusters)                                                                \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamEndCapture)                                                                          \
    X(cuStreamGetCaptureInfo)                                                                      \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuTensorMapEncodeTiled)                                                                      \
    X(cuThreadExchangeStreamCaptureMode)

typedef struct cuda_driver {
    CUDA_FUNCTIONS(GPU_SYMBOL_FIELD)
    GPU_SYMBOL_FIELD(cuFuncGetParamInfo) /* NULL before CUDA 12.4 */
} cuda_driver;

/* Filled once cuda_driver_open has succeeded. */
extern cuda_driver cuda;

/* Loads and starts the driver on the first call, and gives that outcome on every call. */
dp_status cuda_driver_open(void);

/* DP_OK, or a failure that names `action` and the driver's error. */
dp_status cuda_check(CUresult result, const char *action);

/* For releases, which return nothing: logs a failure, unless the device or driver is gone. */
void cuda_warn(CUresult result, const char *action);

/* What a thread had before it entered a context. */
typedef struct cuda_scope {
    int pushed;
    CUstreamCaptureMode capture_mode;
    CUresult refusal; /* why it could not enter */
} cuda_scope;

/* Whether `context` is now current, until the cuda_leave that is then owed. In between, the thread
 * may allocate, load code and wait even though the host program is capturing a graph. */
int cuda_enter(CUcontext context, cuda_scope *scope);

/* Restores the thread. Returns `result`, the outcome of the work in the scope, or if that was a
 * success the outcome of restoring. */
CUresult cuda_leave(cuda_scope *scope, CUresult result);

#endif
