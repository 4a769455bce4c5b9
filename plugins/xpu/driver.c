#include "driver.h"

#include <glob.h>
#include <pthread.h>
#include <unistd.h>

#define LOADER_FILE "libze_loader.so.1"
#define GPU_DRIVER "libze-intel-gpu1 (intel-opencl-icd on Debian 12)"
#define DRIVER_SYMBOL(function) GPU_SYMBOL(xpu_driver, function)

enum { MOST_DRIVERS = 16 };

xpu_driver ze;

static gpu_library library;

static void open_loader(void)
{
    static const gpu_symbol symbols[] = {XPU_FUNCTIONS(DRIVER_SYMBOL)};
    gpu_library_open(&library, LOADER_FILE, symbols, DP_COUNT_OF(symbols), &ze);
}

static const char *name_of(ze_result_t result)
{
#define NAMED(name)                                                                                \
    case ZE_RESULT_ERROR_##name:                                                                   \
        return "ZE_RESULT_ERROR_" #name
    switch (result) {
        NAMED(DEPENDENCY_UNAVAILABLE);
        NAMED(DEVICE_LOST);
        NAMED(HANDLE_OBJECT_IN_USE);
        NAMED(INSUFFICIENT_PERMISSIONS);
        NAMED(INVALID_ARGUMENT);
        NAMED(INVALID_ENUMERATION);
        NAMED(INVALID_GLOBAL_WIDTH_DIMENSION);
        NAMED(INVALID_GROUP_SIZE_DIMENSION);
        NAMED(INVALID_KERNEL_ARGUMENT_INDEX);
        NAMED(INVALID_KERNEL_ARGUMENT_SIZE);
        NAMED(INVALID_KERNEL_NAME);
        NAMED(INVALID_MODULE_UNLINKED);
        NAMED(INVALID_NATIVE_BINARY);
        NAMED(INVALID_NULL_HANDLE);
        NAMED(INVALID_NULL_POINTER);
        NAMED(INVALID_SIZE);
        NAMED(INVALID_SYNCHRONIZATION_OBJECT);
        NAMED(MODULE_BUILD_FAILURE);
        NAMED(MODULE_LINK_FAILURE);
        NAMED(NOT_AVAILABLE);
        NAMED(OUT_OF_DEVICE_MEMORY);
        NAMED(OUT_OF_HOST_MEMORY);
        NAMED(UNINITIALIZED);
        NAMED(UNKNOWN);
        NAMED(UNSUPPORTED_FEATURE);
        NAMED(UNSUPPORTED_SIZE);
        NAMED(UNSUPPORTED_VERSION);
    default:
        return "a Level Zero error";
    }
#undef NAMED
}

static dp_status status_of(ze_result_t result)
{
    enum { DEVICE_REQUIRES_RESET = 0x70000006 }; /* older headers lack it */
    switch ((uint32_t)result) {
    case ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY:
    case ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY:
    case ZE_RESULT_ERROR_UNSUPPORTED_SIZE: /* of an allocation */
        return DP_ERROR_OUT_OF_MEMORY;
    case ZE_RESULT_ERROR_DEVICE_LOST:
    case DEVICE_REQUIRES_RESET:
    case ZE_RESULT_ERROR_UNINITIALIZED: /* the loader has gone, at exit */
        return DP_ERROR_DEVICE_LOST;
    default:
        return DP_ERROR_DEVICE;
    }
}

static dp_status fail_with(dp_status status, ze_result_t result, const char *action)
{
    return dp_fail(status, "%s: %s (%#x)", action, name_of(result), (unsigned)result);
}

dp_status xpu_check(ze_result_t result, const char *action)
{
    return result == ZE_RESULT_SUCCESS ? DP_OK : fail_with(status_of(result), result, action);
}

void xpu_warn(ze_result_t result, const char *action)
{
    if (result != ZE_RESULT_SUCCESS && status_of(result) != DP_ERROR_DEVICE_LOST)
        dp_log(DP_LOG_WARN, "xpu: %s: %s (%#x)", action, name_of(result), (unsigned)result);
}

/* The loader gives one error for no driver, no card and no permission. */
static dp_status explain_no_device(void)
{
    glob_t nodes = {0};
    size_t usable = 0;
    const size_t count = glob("/dev/dri/renderD*", 0, NULL, &nodes) == 0 ? nodes.gl_pathc : 0;
    for (size_t i = 0; i < count; i++)
        usable += access(nodes.gl_pathv[i], R_OK | W_OK) == 0;
    globfree(&nodes);
    return dp_fail(DP_ERROR_NO_DEVICE, "Level Zero finds no GPU%s",
                   count == 0    ? ": /dev/dri has no render node; check that there is an Intel "
                                   "card and that the i915 or xe driver is loaded"
                   : usable == 0 ? ": you may not use /dev/dri/renderD*; join the group render"
                                 : "; if there is an Intel card, install " GPU_DRIVER
                                   " and check ZE_AFFINITY_MASK");
}

static ze_result_t add_gpus(ze_driver_handle_t driver, xpu_gpu *gpus, int32_t *count)
{
    ze_device_handle_t handles[XPU_MOST_GPUS];
    /* Intel's drivers before 24.35 do not lower a count that is too large. */
    uint32_t found = 0;
    ze_result_t result = ze.zeDeviceGet(driver, &found, NULL);
    found = found < XPU_MOST_GPUS ? found : XPU_MOST_GPUS;
    if (result == ZE_RESULT_SUCCESS && found > 0)
        result = ze.zeDeviceGet(driver, &found, handles);
    for (uint32_t i = 0; result == ZE_RESULT_SUCCESS && i < found && *count < XPU_MOST_GPUS; i++) {
        ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
        result = ze.zeDeviceGetProperties(handles[i], &properties);
        if (result == ZE_RESULT_SUCCESS && properties.type == ZE_DEVICE_TYPE_GPU)
            gpus[(*count)++] = (xpu_gpu){driver, handles[i]};
    }
    return result;
}

/* Nothing is remembered, since a forked child must call zeInit again. */
dp_status xpu_list_gpus(xpu_gpu gpus[XPU_MOST_GPUS], int32_t *out_count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_loader);
    if (library.problem[0])
        return dp_fail(DP_ERROR_NO_DEVICE, "%s; install libze1 and " GPU_DRIVER, library.problem);
    ze_result_t result = ze.zeInit(ZE_INIT_FLAG_GPU_ONLY);
    if (result == ZE_RESULT_ERROR_UNINITIALIZED)
        return explain_no_device();
    if (result != ZE_RESULT_SUCCESS)
        return fail_with(DP_ERROR_NO_DEVICE, result, "Level Zero does not start");

    ze_driver_handle_t drivers[MOST_DRIVERS];
    uint32_t count = 0;
    result = ze.zeDriverGet(&count, NULL);
    count = count < MOST_DRIVERS ? count : MOST_DRIVERS;
    if (result == ZE_RESULT_SUCCESS && count > 0)
        result = ze.zeDriverGet(&count, drivers);
    *out_count = 0;
    for (uint32_t i = 0; result == ZE_RESULT_SUCCESS && i < count; i++)
        result = add_gpus(drivers[i], gpus, out_count);
    if (result != ZE_RESULT_SUCCESS)
        return xpu_check(result, "listing GPUs");
    return *out_count > 0 ? DP_OK : explain_no_device();
}
