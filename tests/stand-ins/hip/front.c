/* Starting, errors and devices. */
#include "front.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static backend_chip chip;
static hipError_t start_error;
static _Thread_local int current_device;
static _Thread_local hipError_t last_error;
static _Thread_local hipStreamCaptureMode capture_mode;

static void start(void)
{
    start_error = backend_start(&chip);
    if (start_error == hipSuccess && chip.count == 0)
        start_error = front_rocm == 5 ? hipErrorInvalidDevice : hipErrorNoDevice;
    if (chip.count > MOST_DEVICES)
        stand_in_forbid("there are at most %d devices", MOST_DEVICES);
}

const backend_chip *front_chip(void)
{
    return &chip;
}

const char *front_target(void)
{
    const char *chosen = getenv("STAND_IN_TARGET");
    return chosen && *chosen ? chosen : chip.lanes == 64 ? "gfx90a:sramecc+:xnack-" : "gfx1100";
}

int front_device(void)
{
    return current_device;
}

hipError_t front_enter(const char *function, bool is_release)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    const hipError_t injected = (hipError_t)stand_in_injected(function);
    if (injected != hipSuccess || start_error != hipSuccess)
        return injected != hipSuccess ? injected : start_error;
    return stand_in_is_lost() && !is_release ? hipErrorIllegalAddress : backend_enter();
}

/* Before ROCm 7, a success hides an earlier error. */
hipError_t front_leave(hipError_t error)
{
    if (front_rocm < 7 || (error != hipSuccess && error != hipErrorNotReady))
        last_error = error;
    return error;
}

static hipError_t give(int *out_value, int value)
{
    if (!out_value)
        return hipErrorInvalidValue;
    *out_value = value;
    return hipSuccess;
}

static bool exists(int device)
{
    return device >= 0 && device < chip.count;
}

hipError_t hipGetLastError(void)
{
    const hipError_t error = last_error;
    last_error = hipSuccess;
    return error;
}

const char *hipGetErrorName(hipError_t hip_error)
{
#define NAMED(error)                                                                               \
    case error:                                                                                    \
        return #error
    switch (hip_error) {
        NAMED(hipSuccess);
        NAMED(hipErrorIllegalAddress);
        NAMED(hipErrorInvalidImage);
        NAMED(hipErrorInvalidValue);
        NAMED(hipErrorOutOfMemory);
    default:
        return "hipErrorUnknown";
    }
}

const char *hipGetErrorString(hipError_t hipError)
{
    return front_rocm == 5 ? hipGetErrorName(hipError) : "an error of the stand-in";
}

hipError_t hipInit(unsigned int flags)
{
    FRONT_CALL(flags == 0 ? hipSuccess : hipErrorInvalidValue);
}

hipError_t hipRuntimeGetVersion(int *runtimeVersion)
{
    FRONT_CALL(give(runtimeVersion, front_rocm * 10000000 + 2 * 100000 + 21153));
}

hipError_t hipGetDeviceCount(int *count)
{
    FRONT_CALL(give(count, chip.count));
}

hipError_t hipGetDevice(int *deviceId)
{
    FRONT_RELEASE(give(deviceId, current_device));
}

hipError_t hipSetDevice(int deviceId)
{
    FRONT_RELEASE(exists(deviceId) ? give(&current_device, deviceId) : hipErrorInvalidDevice);
}

static hipError_t exchange(hipStreamCaptureMode *mode)
{
    if (!mode || *mode > hipStreamCaptureModeRelaxed)
        return hipErrorInvalidValue;
    const hipStreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode)
{
    FRONT_RELEASE(exchange(mode));
}

static hipError_t read_attribute(int *out_value, hipDeviceAttribute_t attribute)
{
    switch (attribute) {
    case hipDeviceAttributeMultiprocessorCount:
        return give(out_value, chip.compute_units);
    case hipDeviceAttributeWarpSize:
        return give(out_value, chip.lanes);
    case hipDeviceAttributeMaxGridDimX:
        return give(out_value, INT32_MAX);
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ:
        return give(out_value, 1 << 16);
    case hipDeviceAttributeMaxBlockDimX:
    case hipDeviceAttributeMaxBlockDimY:
    case hipDeviceAttributeMaxBlockDimZ:
        return give(out_value, MOST_THREADS);
    case hipDeviceAttributeMaxSharedMemoryPerBlock:
        return give(out_value, MOST_SHARED_BYTES);
    default:
        return hipErrorInvalidValue;
    }
}

hipError_t hipDeviceGetAttribute(int *pi, hipDeviceAttribute_t attr, int deviceId)
{
    FRONT_CALL(exists(deviceId) ? read_attribute(pi, attr) : hipErrorInvalidDevice);
}

static hipError_t write_bus_id(char *text, int bytes, int device)
{
    const int length = snprintf(text, (size_t)bytes, "0000:%02x:00.0", device + 1);
    return length < bytes ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
    FRONT_CALL(exists(device) ? write_bus_id(pciBusId, len, device) : hipErrorInvalidDevice);
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device)
{
    FRONT_CALL(exists(device) ? (*bytes = chip.memory_bytes, hipSuccess) : hipErrorInvalidDevice);
}
