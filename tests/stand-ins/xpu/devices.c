/* Devices and their properties. The first is no GPU, and the first group of queues only copies. */
#include "common/blocks.h"
#include "driver.h"

enum { MOST_DEVICES = 9, INTEL = 0x8086 };

static const char devices[MOST_DEVICES];

void driver_check_device(ze_device_handle_t device)
{
    if ((uintptr_t)device - (uintptr_t)devices - 1 >= MOST_DEVICES - 1)
        stand_in_forbid("%p is no GPU", (void *)device);
}

uint64_t driver_largest_allocation(void)
{
    return (uint64_t)stand_in_number("MAX_ALLOCATION", INT64_C(1) << 30);
}

/* How many of `offered` entries to write, by the rule of every call that lists. */
static uint32_t settle(uint32_t *count, uint32_t offered, const void *entries)
{
    const bool asks_count = *count == 0;
    if (asks_count || *count > offered)
        *count = offered;
    return entries && !asks_count ? *count : 0;
}

static ze_result_t list(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *handles)
{
    (void)driver;
    DRIVER_CALL(zeDeviceGet);
    const int64_t gpus = stand_in_number("DEVICES", 2);
    if (gpus >= MOST_DEVICES)
        stand_in_forbid("there are at most %d devices", MOST_DEVICES - 1);
    if (*count > 1 + gpus)
        stand_in_forbid("Intel's older drivers do not lower zeDeviceGet's count");
    for (uint32_t i = settle(count, 1 + (uint32_t)gpus, handles); i-- > 0;)
        handles[i] = (ze_device_handle_t)&devices[i];
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe(ze_device_handle_t device, ze_device_properties_t *out)
{
    DRIVER_CALL(zeDeviceGetProperties);
    const bool in_ticks = out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    if (!in_ticks)
        driver_expect(out, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    *out = (ze_device_properties_t){
        .stype = out->stype,
        .pNext = out->pNext,
        .type = (const char *)device == devices ? ZE_DEVICE_TYPE_VPU : ZE_DEVICE_TYPE_GPU,
        .vendorId = INTEL,
        .maxMemAllocSize = driver_largest_allocation(),
        .numSlices = 2,
        .numSubslicesPerSlice = 2,
        .timerResolution = in_ticks ? TICKS_PER_SECOND : 1000000000 / TICKS_PER_SECOND,
        .timestampValidBits = (uint32_t)stand_in_number("CLOCK_BITS", 36),
        .name = "stand-in on PoCL"};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_compute(ze_device_handle_t device, ze_device_compute_properties_t *out)
{
    DRIVER_CALL(zeDeviceGetComputeProperties);
    driver_check_device(device);
    driver_expect(out, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
    out->maxTotalGroupSize = MOST_THREADS;
    out->maxGroupSizeX = out->maxGroupSizeY = out->maxGroupSizeZ = MOST_THREADS;
    out->maxGroupCountX = out->maxGroupCountY = out->maxGroupCountZ = UINT32_MAX;
    out->maxSharedLocalMemory = MOST_SHARED_BYTES;
    out->numSubGroupSizes = 2;
    out->subGroupSizes[0] = 8;
    out->subGroupSizes[1] = (uint32_t)stand_in_number("SUB_GROUP", 16);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_modules(ze_device_handle_t device, ze_device_module_properties_t *out)
{
    DRIVER_CALL(zeDeviceGetModuleProperties);
    driver_check_device(device);
    driver_expect(out, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
    out->spirvVersionSupported = ZE_MAKE_VERSION(1, 2);
    out->flags = ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS |
                 (stand_in_number("NO_F64", 0) ? 0 : ZE_DEVICE_MODULE_FLAG_FP64);
    out->maxArgumentsSize = MOST_ARGS_BYTES;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t list_queue_groups(ze_device_handle_t device, uint32_t *count,
                                     ze_command_queue_group_properties_t *groups)
{
    DRIVER_CALL(zeDeviceGetCommandQueueGroupProperties);
    driver_check_device(device);
    for (uint32_t i = settle(count, COMPUTE_GROUP + 1, groups); i-- > 0;) {
        driver_expect(&groups[i], ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
        groups[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                          (i == COMPUTE_GROUP ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
        groups[i].numQueues = QUEUES;
    }
    return ZE_RESULT_SUCCESS;
}

static ze_result_t list_memories(ze_device_handle_t device, uint32_t *count,
                                 ze_device_memory_properties_t *memories)
{
    DRIVER_CALL(zeDeviceGetMemoryProperties);
    driver_check_device(device);
    if (settle(count, 1, memories)) {
        driver_expect(memories, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
        memories->totalSize = stand_in_capacity();
    }
    return ZE_RESULT_SUCCESS;
}

DRIVER_TABLE(Device, device, .pfnGet = list, .pfnGetProperties = describe,
             .pfnGetComputeProperties = describe_compute,
             .pfnGetModuleProperties = describe_modules,
             .pfnGetCommandQueueGroupProperties = list_queue_groups,
             .pfnGetMemoryProperties = list_memories)
