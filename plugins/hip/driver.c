#include "driver.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KERNEL_DRIVER "/dev/kfd"
#define DRIVER_SYMBOL(function) GPU_SYMBOL(hip_driver, function)

/* hipDeviceProp_t starts with the product's name in both layouts. */
enum { TARGET_IN_ROCM5 = 396, TARGET_IN_ROCM6 = 1160, PROPERTIES_BYTES = 1472 };

_Static_assert(offsetof(hipDeviceProp_t, gcnArchName) ==
                       (HIP_VERSION_MAJOR < 6 ? TARGET_IN_ROCM5 : TARGET_IN_ROCM6) &&
                   sizeof(hipDeviceProp_t) <= PROPERTIES_BYTES,
               "these headers have one of the two layouts");

hip_driver hip;

static gpu_library library;
static hipError_t start_error;
static hipError_t (*get_properties)(void *properties, int index);
static size_t target_offset;

/* ROCM_PATH comes before the dynamic loader's folders, and /opt/rocm after them. */
static const char *open_library(void)
{
    enum { VERSIONS = 3, NEWEST = 7 };
    static const gpu_symbol symbols[] = {HIP_FUNCTIONS(DRIVER_SYMBOL)};
    static char paths[2 * VERSIONS][PATH_MAX];
    const char *files[2 * VERSIONS + 1] = {0};
    const char *root = secure_getenv("ROCM_PATH");
    const int chosen = root && *root == '/';
    for (int i = 0; i < VERSIONS; i++) {
        snprintf(paths[i], PATH_MAX, "libamdhip64.so.%d", NEWEST - i);
        snprintf(paths[VERSIONS + i], PATH_MAX, "%s/lib/libamdhip64.so.%d",
                 chosen ? root : "/opt/rocm", NEWEST - i);
        files[chosen ? VERSIONS + i : i] = paths[i];
        files[chosen ? i : VERSIONS + i] = paths[VERSIONS + i];
    }
    return gpu_library_open_any(&library, files, symbols, DP_COUNT_OF(symbols), &hip);
}

static void start_driver(void)
{
    static const gpu_symbol optional[] = {DRIVER_SYMBOL(hipLaunchHostFunc)};
    static const gpu_symbol newer = {"hipGetDevicePropertiesR0600", 0};
    static const gpu_symbol older = {"hipGetDeviceProperties", 0};
    const char *file = open_library();
    if (!file)
        return;
    gpu_library attempt;
    if (!gpu_library_open(&attempt, file, optional, DP_COUNT_OF(optional), &hip))
        dp_log(DP_LOG_INFO, "hip: graphs cannot capture callbacks: %s", attempt.problem);
    if (gpu_library_open(&attempt, file, &newer, 1, (void *)&get_properties))
        target_offset = TARGET_IN_ROCM6;
    else if (gpu_library_open(&library, file, &older, 1, (void *)&get_properties))
        target_offset = TARGET_IN_ROCM5;
    else
        return;
    start_error = hip.hipInit(0);
}

/* ROCm 5's text for an error is its name. */
static dp_status fail_with(dp_status status, hipError_t error, const char *action)
{
    const char *name = hip.hipGetErrorName(error);
    const char *text = hip.hipGetErrorString(error);
    if (strcmp(name, text) == 0)
        return dp_fail(status, "%s: %s (HIP error %d)", action, name, (int)error);
    return dp_fail(status, "%s: %s (%s)", action, text, name);
}

static dp_status explain_no_device(void)
{
    const int error = access(KERNEL_DRIVER, R_OK | W_OK) == 0 ? 0 : errno;
    return dp_fail(DP_ERROR_NO_DEVICE, "ROCm finds no GPU%s",
                   error == ENOENT ? ": " KERNEL_DRIVER " is missing; check that there is an AMD "
                                     "card and that the amdgpu driver is loaded"
                   : error         ? ": you may not use " KERNEL_DRIVER "; join the group render"
                           : "; check rocminfo, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES");
}

dp_status hip_driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_driver);
    if (library.problem[0])
        return dp_fail(
            DP_ERROR_NO_DEVICE, "%s; install ROCm's hip-runtime-amd, or Debian's libamdhip64-5",
            library.is_absent ? "libamdhip64.so.7, .6 or .5 not found" : library.problem);
    /* ROCm 5 gives the second. */
    if (start_error == hipErrorNoDevice || start_error == hipErrorInvalidDevice)
        return explain_no_device();
    if (start_error != hipSuccess)
        return fail_with(DP_ERROR_NO_DEVICE, start_error, "ROCm does not start");
    return DP_OK;
}

hipError_t hip_read_names(int index, hip_names *out_names)
{
    _Alignas(max_align_t) char properties[PROPERTIES_BYTES] = "";
    const hipError_t error = get_properties(properties, index);
    snprintf(out_names->product, HIP_NAME_BYTES, "%.*s", HIP_NAME_BYTES - 1, properties);
    snprintf(out_names->target, HIP_NAME_BYTES, "%.*s", HIP_NAME_BYTES - 1,
             properties + target_offset);
    return error;
}

static dp_status status_of(hipError_t error)
{
    switch (error) {
    case hipErrorOutOfMemory:
        return DP_ERROR_OUT_OF_MEMORY;
    /* After these, the device fails every call for the rest of the process. */
    case hipErrorAssert:
    case hipErrorContextIsDestroyed:
    case hipErrorDeinitialized:
    case hipErrorECCNotCorrectable:
    case hipErrorIllegalAddress:
    case hipErrorLaunchFailure:
    case hipErrorLaunchTimeOut:
        return DP_ERROR_DEVICE_LOST;
    case hipErrorStreamCaptureInvalidated:
    case hipErrorStreamCaptureUnsupported:
        return DP_ERROR_UNSUPPORTED;
    default:
        return DP_ERROR_DEVICE;
    }
}

dp_status hip_check(hipError_t error, const char *action)
{
    return error == hipSuccess ? DP_OK : fail_with(status_of(error), error, action);
}

void hip_warn(hipError_t error, const char *action)
{
    if (error != hipSuccess && status_of(error) != DP_ERROR_DEVICE_LOST)
        dp_log(DP_LOG_WARN, "hip: %s: %s", action, hip.hipGetErrorName(error));
}

/* The runtime keeps an error for the thread, and the host program would take ours for its own. */
static hipError_t forget(hipError_t error)
{
    if (error != hipSuccess && error != hipErrorNotReady)
        (void)hip.hipGetLastError();
    return error;
}

static hipError_t enter(int index, hip_scope *scope)
{
    int current = 0;
    hipError_t error = hip.hipGetDevice(&current);
    scope->device = -1;
    scope->capture_mode = hipStreamCaptureModeRelaxed;
    if (error == hipSuccess)
        error = hip.hipThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (error != hipSuccess || current == index)
        return forget(error);
    error = hip.hipSetDevice(index);
    if (error != hipSuccess)
        return hip_leave(scope, error);
    scope->device = current;
    return hipSuccess;
}

int hip_enter(int index, hip_scope *scope)
{
    scope->refusal = enter(index, scope);
    return scope->refusal == hipSuccess;
}

hipError_t hip_leave(hip_scope *scope, hipError_t error)
{
    const hipError_t returned = scope->device < 0 ? hipSuccess : hip.hipSetDevice(scope->device);
    const hipError_t restored = hip.hipThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (error != hipSuccess)
        return forget(error);
    return forget(returned != hipSuccess ? returned : restored);
}
