#include "device.h"

#include <stdlib.h>

#include "event.h"
#include "launch.h"
#include "module.h"

enum { GRANULARITY = 64 << 10 };

static const gpu_driver launcher = {
    .find = xpu_find_kernel,
    .launch = xpu_launch_kernel,
    .events = &xpu_event_calls,
};

dp_status xpu_device_count(int32_t *out_count)
{
    xpu_gpu gpus[XPU_MOST_GPUS];
    return xpu_list_gpus(gpus, out_count);
}

static dp_status attach(xpu_device *device, int32_t index)
{
    xpu_gpu gpus[XPU_MOST_GPUS];
    int32_t count = 0;
    dp_status status = xpu_list_gpus(gpus, &count);
    if (status != DP_OK)
        return status;
    if (index >= count)
        return dp_fail(DP_ERROR_NO_DEVICE, "Level Zero now has only %d GPUs", count);
    status = xpu_read_facts(gpus[index], &device->facts);
    if (status != DP_OK)
        return status;
    device->handle = gpus[index].handle;
    const ze_context_desc_t wish = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    return xpu_check(ze.zeContextCreate(gpus[index].driver, &wish, &device->context),
                     "creating a context");
}

dp_status xpu_device_open(int32_t index, void **out_context)
{
    xpu_device *device = calloc(1, sizeof *device);
    if (!device)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for the device");
    const dp_status status = attach(device, index);
    if (status != DP_OK) {
        free(device);
        return status;
    }
    /* A sub-slice, or Xe core, is what runs a whole group. */
    const ze_device_properties_t *chip = &device->facts.device;
    const int cores = (int)(chip->numSlices * chip->numSubslicesPerSlice);
    device->gpu =
        (gpu_device){.driver = &launcher,
                     .compute_units = cores > 0 ? cores : 1,
                     .has_f64 = (device->facts.modules.flags & ZE_DEVICE_MODULE_FLAG_FP64) != 0};
    device->signals = XPU_SIGNALS_INIT(device->context, device->handle);
    device->modules = GPU_MODULES_INIT(&device->gpu, xpu_load_image, xpu_unload_image);
    *out_context = device;
    return DP_OK;
}

void xpu_device_close(void *context)
{
    xpu_device *device = context;
    gpu_modules_release(&device->modules);
    xpu_signals_release(&device->signals);
    xpu_warn(ze.zeContextDestroy(device->context), "destroying the context");
    free(device);
}

/* An allocation must be less than maxMemAllocSize, which is 4 GiB on many cards. */
static uint64_t largest_allocation(const xpu_facts *facts)
{
    const uint64_t plain = facts->device.maxMemAllocSize - 1;
    return facts->relaxes_limits && facts->memory_bytes > plain ? facts->memory_bytes : plain;
}

dp_status xpu_device_describe(void *context, dp_properties *properties)
{
    const xpu_device *device = context;
    const xpu_facts *facts = &device->facts;
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string(facts->device.name));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int((int64_t)facts->memory_bytes));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(XPU_ALIGNMENT));
    dp_set_property(properties, DP_PROPERTY_GRANULARITY, dp_int(GRANULARITY));
    dp_set_property(properties, DP_PROPERTY_MAX_ALLOCATION,
                    dp_int((int64_t)largest_allocation(facts)));
    dp_set_property(properties, DP_PROPERTY_MODULE_FORMATS, dp_string("spv"));
    dp_set_property(properties, "compute_units", dp_int(device->gpu.compute_units));
    dp_set_property(properties, "shared_bytes", dp_int(facts->compute.maxSharedLocalMemory));
    dp_set_property(properties, "has_f64", dp_bool(device->gpu.has_f64));
    dp_set_property(properties, "pci_device", dp_int(facts->device.deviceId));
    dp_set_property(properties, "driver_build", dp_int(facts->driver.driverVersion));
    gpu_set_version(properties, "driver_version", ZE_MAJOR_VERSION((int)facts->api_version),
                    ZE_MINOR_VERSION((int)facts->api_version));
    return DP_OK;
}

dp_status xpu_device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    const xpu_device *device = context;
    const char *lack = xpu_kernels_lack(&device->facts);
    gpu_kernels(out_kernels, out_count);
    if (lack) {
        dp_log(DP_LOG_WARN, "xpu: no kernels for %s; they need %s", device->facts.device.name,
               lack);
        *out_count = 0;
    }
    return DP_OK;
}

const void *xpu_device_extension(void *context, const char *name)
{
    (void)context;
    return strcmp(name, DP_MODULE_EXTENSION) == 0 ? &xpu_module_calls : NULL;
}
