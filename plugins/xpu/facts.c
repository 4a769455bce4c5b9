#include "facts.h"

#include <stdlib.h>

#include <host/plan.h>

enum { MOST_ENTRIES = 16, LANES = 16, SHARED_BYTES = 48 << 10 };

static ze_result_t read_memory(xpu_gpu gpu, xpu_facts *facts)
{
    ze_device_memory_properties_t memories[MOST_ENTRIES];
    uint32_t count = MOST_ENTRIES;
    for (uint32_t i = 0; i < count; i++)
        memories[i] =
            (ze_device_memory_properties_t){.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES};
    const ze_result_t result = ze.zeDeviceGetMemoryProperties(gpu.handle, &count, memories);
    /* Allocations come from the first. */
    facts->memory_bytes = result == ZE_RESULT_SUCCESS && count > 0 ? memories[0].totalSize : 0;
    return result;
}

static ze_result_t choose_queue_group(xpu_gpu gpu, xpu_facts *facts)
{
    const ze_command_queue_group_property_flags_t both =
        ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    ze_command_queue_group_properties_t groups[MOST_ENTRIES];
    uint32_t count = MOST_ENTRIES;
    for (uint32_t i = 0; i < count; i++)
        groups[i] = (ze_command_queue_group_properties_t){
            .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES};
    const ze_result_t result =
        ze.zeDeviceGetCommandQueueGroupProperties(gpu.handle, &count, groups);
    if (result != ZE_RESULT_SUCCESS)
        return result;
    for (facts->queue_group = 0; facts->queue_group < count; facts->queue_group++) {
        facts->queue_count = groups[facts->queue_group].numQueues;
        if ((groups[facts->queue_group].flags & both) == both && facts->queue_count > 0)
            return ZE_RESULT_SUCCESS;
    }
    return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
}

static ze_result_t read_extensions(xpu_gpu gpu, xpu_facts *facts)
{
    uint32_t count = 0;
    ze_result_t result = ze.zeDriverGetExtensionProperties(gpu.driver, &count, NULL);
    if (result != ZE_RESULT_SUCCESS || count == 0)
        return result;
    ze_driver_extension_properties_t *list = calloc(count, sizeof *list);
    if (!list)
        return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    result = ze.zeDriverGetExtensionProperties(gpu.driver, &count, list);
    for (uint32_t i = 0; result == ZE_RESULT_SUCCESS && i < count; i++)
        facts->relaxes_limits |= strcmp(list[i].name, ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME) == 0;
    free(list);
    return result;
}

static ze_result_t read_properties(xpu_gpu gpu, xpu_facts *facts)
{
    ze_result_t result = ze.zeDriverGetProperties(gpu.driver, &facts->driver);
    if (result == ZE_RESULT_SUCCESS)
        result = ze.zeDeviceGetProperties(gpu.handle, &facts->device);
    if (result == ZE_RESULT_SUCCESS)
        result = ze.zeDeviceGetComputeProperties(gpu.handle, &facts->compute);
    if (result == ZE_RESULT_SUCCESS)
        result = ze.zeDeviceGetModuleProperties(gpu.handle, &facts->modules);
    if (result == ZE_RESULT_SUCCESS)
        result = read_memory(gpu, facts);
    return result == ZE_RESULT_SUCCESS ? read_extensions(gpu, facts) : result;
}

dp_status xpu_read_facts(xpu_gpu gpu, xpu_facts *out_facts)
{
    *out_facts = (xpu_facts){.driver.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES,
                             .device.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
                             .compute.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES,
                             .modules.stype = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES};
    ze_result_t result = ze.zeDriverGetApiVersion(gpu.driver, &out_facts->api_version);
    if (result == ZE_RESULT_SUCCESS && out_facts->api_version < ZE_API_VERSION_1_2)
        return dp_fail(DP_ERROR_NO_DEVICE,
                       "the GPU's driver is for Level Zero %d.%d; install one for 1.2 or later",
                       ZE_MAJOR_VERSION(out_facts->api_version),
                       ZE_MINOR_VERSION(out_facts->api_version));
    if (result == ZE_RESULT_SUCCESS)
        result = read_properties(gpu, out_facts);
    if (result != ZE_RESULT_SUCCESS)
        return xpu_check(result, "reading the GPU's properties");
    return xpu_check(choose_queue_group(gpu, out_facts),
                     "finding a queue that computes and copies");
}

const char *xpu_kernels_lack(const xpu_facts *facts)
{
    const ze_device_compute_properties_t *compute = &facts->compute;
    bool has_lanes = false;
    for (uint32_t i = 0; i < compute->numSubGroupSizes && i < ZE_SUBGROUPSIZE_COUNT; i++)
        has_lanes |= compute->subGroupSizes[i] == LANES;
    if (!has_lanes)
        return "sub-groups of 16";
    if (compute->maxTotalGroupSize < GPU_BLOCK || compute->maxGroupSizeX < GPU_BLOCK)
        return "groups of 256";
    if (compute->maxSharedLocalMemory < SHARED_BYTES)
        return "48 KiB of shared local memory";
    if (facts->modules.spirvVersionSupported < ZE_MAKE_VERSION(1, 2))
        return "SPIR-V 1.2";
    if (!(facts->modules.flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS))
        return "64-bit atomics";
    return facts->modules.maxArgumentsSize < GPU_MAX_ARGS_BYTES ? "2 KiB of arguments" : NULL;
}
