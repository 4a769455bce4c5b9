#include "driver.h"

#include <pthread.h>

#define DRIVER_FILE "libcuda.so.1"
#define DRIVER_SYMBOL(function) GPU_SYMBOL(cuda_driver, function)

cuda_driver cuda;

static gpu_library library;
static CUresult start_result;
static int driver_version;

static void start_driver(void)
{
    static const gpu_symbol symbols[] = {CUDA_FUNCTIONS(DRIVER_SYMBOL)};
    if (!gpu_library_open(&library, DRIVER_FILE, symbols, DP_COUNT_OF(symbols), &cuda))
        return;
    static const gpu_symbol optional[] = {DRIVER_SYMBOL(cuFuncGetParamInfo)};
    gpu_library newer;
    if (!gpu_library_open(&newer, DRIVER_FILE, optional, DP_COUNT_OF(optional), &cuda))
        dp_log(DP_LOG_INFO, "cuda: signatures are not checked: %s", newer.problem);
    start_result = cuda.cuInit(0);
    if (start_result == CUDA_SUCCESS)
        start_result = cuda.cuDriverGetVersion(&driver_version);
}

static dp_status fail_with(dp_status status, CUresult result, const char *action)
{
    const char *name = NULL;
    const char *text = NULL;
    if (cuda.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
        cuda.cuGetErrorString(result, &text) != CUDA_SUCCESS)
        return dp_fail(status, "%s: CUDA error %d", action, (int)result);
    return dp_fail(status, "%s: %s (%s)", action, text, name);
}

dp_status cuda_driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_driver);
    if (library.problem[0])
        return dp_fail(DP_ERROR_NO_DEVICE, "%s; install the NVIDIA driver", library.problem);
    if (start_result == CUDA_ERROR_STUB_LIBRARY)
        return dp_fail(DP_ERROR_NO_DEVICE,
                       DRIVER_FILE " is only the CUDA toolkit's stub; install the NVIDIA driver");
    if (start_result == CUDA_ERROR_NO_DEVICE)
        return dp_fail(DP_ERROR_NO_DEVICE,
                       "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    if (start_result != CUDA_SUCCESS)
        return fail_with(DP_ERROR_NO_DEVICE, start_result, "the NVIDIA driver does not start");
    if (driver_version / 1000 < CUDA_VERSION / 1000)
        return dp_fail(DP_ERROR_NO_DEVICE,
                       "the NVIDIA driver is for CUDA %d and this plugin for CUDA %d; install a "
                       "newer driver, or build the plugin with the older toolkit",
                       driver_version / 1000, CUDA_VERSION / 1000);
    return DP_OK;
}

static dp_status status_of(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return DP_ERROR_OUT_OF_MEMORY;
    /* After these, the context fails every call for the rest of the process. */
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
        return DP_ERROR_DEVICE_LOST;
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
        return DP_ERROR_UNSUPPORTED;
    default:
        return DP_ERROR_DEVICE;
    }
}

dp_status cuda_check(CUresult result, const char *action)
{
    return result == CUDA_SUCCESS ? DP_OK : fail_with(status_of(result), result, action);
}

void cuda_warn(CUresult result, const char *action)
{
    if (result != CUDA_SUCCESS && status_of(result) != DP_ERROR_DEVICE_LOST)
        dp_log(DP_LOG_WARN, "cuda: %s: CUDA error %d", action, (int)result);
}

static CUresult enter(CUcontext context, cuda_scope *scope)
{
    CUcontext current = NULL;
    CUresult result = cuda.cuCtxGetCurrent(&current);
    if (result != CUDA_SUCCESS)
        return result;
    scope->pushed = 0;
    scope->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    result = cuda.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (result != CUDA_SUCCESS || current == context)
        return result;
    result = cuda.cuCtxPushCurrent(context);
    scope->pushed = result == CUDA_SUCCESS;
    return scope->pushed ? result : cuda_leave(scope, result);
}

int cuda_enter(CUcontext context, cuda_scope *scope)
{
    scope->refusal = enter(context, scope);
    return scope->refusal == CUDA_SUCCESS;
}

CUresult cuda_leave(cuda_scope *scope, CUresult result)
{
    CUcontext ours = NULL;
    const CUresult popped = scope->pushed ? cuda.cuCtxPopCurrent(&ours) : CUDA_SUCCESS;
    const CUresult restored = cuda.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (result != CUDA_SUCCESS)
        return result;
    return popped != CUDA_SUCCESS ? popped : restored;
}
