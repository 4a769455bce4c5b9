#include "device.h"

#include <stdlib.h>

#include "collectives.h"
#include "event.h"
#include "graph.h"
#include "launch.h"
#include "module.h"

enum { GRANULARITY = 2 << 20, ALIGNMENT = 256 };

static const gpu_driver launcher = {
    .find = hip_find_kernel,
    .launch = hip_launch_kernel,
    .events = &hip_event_calls,
};

dp_status hip_device_count(int32_t *out_count)
{
    const dp_status status = hip_driver_open();
    if (status != DP_OK)
        return status;
    return hip_check(hip.hipGetDeviceCount(out_count), "counting GPUs");
}

static hipError_t read_facts(hip_device *device)
{
    gpu_limits *limits = &device->limits;
    const struct {
        int *value;
        hipDeviceAttribute_t attribute;
    } facts[] = {
        {&device->gpu.compute_units, hipDeviceAttributeMultiprocessorCount},
        {&device->lanes, hipDeviceAttributeWarpSize},
        {(int *)&limits->grid[0], hipDeviceAttributeMaxGridDimX},
        {(int *)&limits->grid[1], hipDeviceAttributeMaxGridDimY},
        {(int *)&limits->grid[2], hipDeviceAttributeMaxGridDimZ},
        {(int *)&limits->block[0], hipDeviceAttributeMaxBlockDimX},
        {(int *)&limits->block[1], hipDeviceAttributeMaxBlockDimY},
        {(int *)&limits->block[2], hipDeviceAttributeMaxBlockDimZ},
        {(int *)&limits->shared_bytes, hipDeviceAttributeMaxSharedMemoryPerBlock},
    };
    hipError_t error = hip_read_names(device->index, &device->names);
    for (size_t i = 0; i < DP_COUNT_OF(facts) && error == hipSuccess; i++)
        error = hip.hipDeviceGetAttribute(facts[i].value, facts[i].attribute, device->index);
    if (error == hipSuccess)
        error = hip.hipDeviceTotalMem(&device->memory_bytes, device->index);
    if (error == hipSuccess)
        error = hip.hipDeviceGetPCIBusId(device->bus_id, sizeof device->bus_id, device->index);
    return error == hipSuccess ? hip.hipRuntimeGetVersion(&device->runtime_version) : error;
}

dp_status hip_device_open(int32_t index, void **out_context)
{
    hip_device *device = calloc(1, sizeof *device);
    if (!device)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for the device");
    device->gpu = (gpu_device){.driver = &launcher, .has_f64 = 1};
    device->index = index;
    hip_scope scope;
    const hipError_t error = HIP_WITHIN(device, scope, read_facts(device));
    if (error != hipSuccess) {
        free(device);
        return hip_check(error, "opening the GPU");
    }
    memcpy(device->chip, device->names.target, strcspn(device->names.target, ":"));
    device->modules = GPU_MODULES_INIT(&device->gpu, hip_load_image, hip_unload_image);
    *out_context = device;
    return DP_OK;
}

void hip_device_close(void *context)
{
    hip_device *device = context;
    gpu_modules_release(&device->modules);
    free(device);
}

/* The places of a runtime's version. */
enum { MAJOR = 10000000, MINOR = 100000 };

dp_status hip_device_describe(void *context, dp_properties *properties)
{
    const hip_device *device = context;
    /* Without libdrm's list of products, the runtime gives no name. */
    const char *name = device->names.product[0] ? device->names.product : device->chip;
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string(name));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int((int64_t)device->memory_bytes));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(ALIGNMENT));
    dp_set_property(properties, DP_PROPERTY_GRANULARITY, dp_int(GRANULARITY));
    dp_set_property(properties, DP_PROPERTY_DLPACK_DEVICE_TYPE, dp_int(10)); /* kDLROCM */
    dp_set_property(properties, DP_PROPERTY_MODULE_FORMATS, dp_string("co,hsaco"));
    dp_set_property(properties, "compute_units", dp_int(device->gpu.compute_units));
    dp_set_property(properties, "lanes", dp_int(device->lanes));
    dp_set_property(properties, "shared_bytes", dp_int(device->limits.shared_bytes));
    dp_set_property(properties, "target", dp_string(device->names.target));
    gpu_set_version(properties, "driver_version", device->runtime_version / MAJOR,
                    device->runtime_version % MAJOR / MINOR);
    dp_set_property(properties, "architectures", dp_string(HIP_ARCHITECTURES));
    return DP_OK;
}

/* An architecture may be named with features, as in gfx90a:xnack-. */
static int is_built_for(const char *chip)
{
    for (const char *word = HIP_ARCHITECTURES; *(word += strspn(word, " "));
         word += strcspn(word, " "))
        if (strcspn(word, " :") == strlen(chip) && strncmp(word, chip, strlen(chip)) == 0)
            return 1;
    return 0;
}

dp_status hip_device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    const hip_device *device = context;
    gpu_kernels(out_kernels, out_count);
    if (!is_built_for(device->chip)) {
        dp_log(DP_LOG_WARN,
               "hip: no kernels for %s, only for " HIP_ARCHITECTURES
               "; build the plugin with ./configure HIP_ARCHITECTURES=%s",
               device->chip, device->chip);
        *out_count = 0;
    }
    return DP_OK;
}

/* ROCm 5 marks its graphs as beta, so there the core replays. */
const void *hip_device_extension(void *context, const char *name)
{
    const hip_device *device = context;
    if (strcmp(name, DP_GRAPH_EXTENSION) == 0)
        return device->runtime_version / MAJOR >= 6 ? &hip_graph_calls : NULL;
    if (strcmp(name, DP_COLLECTIVES_EXTENSION) == 0)
        return &hip_collective_calls;
    return strcmp(name, DP_MODULE_EXTENSION) == 0 ? &hip_module_calls : NULL;
}
