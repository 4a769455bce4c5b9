/* Numbers the devices, opens them, and turns devplug's failures into Paddle's. */
#include "device.h"

#include <pthread.h>

#include <atomic>
#include <cstdio>

namespace paddle_devplug
{
namespace
{

using phi::DataType;

constexpr std::pair<DataType, dp_dtype> DTYPES[] = {{DataType::FLOAT32, DP_F32},
                                                    {DataType::BFLOAT16, DP_BF16},
                                                    {DataType::FLOAT16, DP_F16},
                                                    {DataType::INT64, DP_I64},
                                                    {DataType::BOOL, DP_BOOL},
                                                    {DataType::INT32, DP_I32},
                                                    {DataType::FLOAT64, DP_F64},
                                                    {DataType::UINT8, DP_U8},
                                                    {DataType::INT8, DP_I8},
                                                    {DataType::INT16, DP_I16},
                                                    {DataType::FLOAT8_E4M3FN, DP_F8E4M3},
                                                    {DataType::FLOAT8_E5M2, DP_F8E5M2}};

/* Paddle keeps a device's number in an int8_t. */
constexpr uint32_t MOST_DEVICES = 128;

const char *const *device_names;
uint32_t device_count;
std::atomic<dp_device *> devices[MOST_DEVICES];
std::atomic<bool> gone;
thread_local int current_index;

common::ErrorCode error_code(dp_status status)
{
    switch (status) {
    case DP_ERROR_INVALID_ARGUMENT:
        return common::INVALID_ARGUMENT;
    case DP_ERROR_NOT_FOUND:
        return common::NOT_FOUND;
    case DP_ERROR_UNSUPPORTED:
        return common::UNIMPLEMENTED;
    case DP_ERROR_OUT_OF_MEMORY:
        return common::RESOURCE_EXHAUSTED;
    case DP_ERROR_NO_DEVICE:
    case DP_ERROR_PLUGIN:
        return common::UNAVAILABLE;
    case DP_ERROR_BAD_DATA:
        return common::OUT_OF_RANGE;
    default:
        return common::EXTERNAL;
    }
}

void check_index(int index)
{
    if (index < 0 || static_cast<uint32_t>(index) >= device_count)
        PADDLE_THROW(common::errors::InvalidArgument(
            "there is no devplug:%d, for the devices end at devplug:%d", index, device_count - 1));
}

void note_fork()
{
    for (int index = 0; index < static_cast<int>(device_count); index++)
        if (is_open(index))
            gone = true;
}

C_Status finalize()
{
    gone = true;
    return C_SUCCESS;
}

C_Status get_device_count(size_t *out_count)
{
    *out_count = device_count;
    return C_SUCCESS;
}

C_Status get_device_list(size_t *out_indices)
{
    std::iota(out_indices, out_indices + device_count, 0);
    return C_SUCCESS;
}

C_Status set_device(C_Device device)
{
    check_index(device->id);
    current_index = device->id;
    return C_SUCCESS;
}

C_Status get_device(C_Device out_device)
{
    out_device->id = current_index;
    return C_SUCCESS;
}

C_Status get_device_properties(C_Device device, void *out_properties)
{
    auto &properties = *static_cast<phi::DeviceProp *>(out_properties);
    properties.name = property(device->id, DP_PROPERTY_NAME).as.string;
    properties.totalGlobalMem = property(device->id, DP_PROPERTY_MEMORY_BYTES).as.integer;
    return C_SUCCESS;
}

/* devplug computes in every dtype on every device, if need be between casts. */
C_Status is_supported(C_Device /*device*/, bool *out_supported)
{
    *out_supported = true;
    return C_SUCCESS;
}

} // namespace

void check(dp_status status)
{
    if (status != DP_OK)
        PADDLE_THROW(error_code(status), std::string(dp_last_error()));
}

dp_dtype devplug_dtype(DataType type)
{
    for (const auto &[paddles, ours] : DTYPES)
        if (paddles == type)
            return ours;
    return 0;
}

DataType paddle_dtype(dp_dtype dtype)
{
    for (const auto &[paddles, ours] : DTYPES)
        if (ours == dtype)
            return paddles;
    return DataType::UNDEFINED;
}

void report(dp_status status)
{
    if (status != DP_OK)
        std::fprintf(stderr, "paddle-devplug: %s\n", dp_last_error());
}

void number_devices()
{
    check(dp_device_numbering(&device_names, &device_count));
    if (device_count == 0)
        PADDLE_THROW(common::errors::Unavailable("no plugin works; `devctl list` says why"));
    if (device_count > MOST_DEVICES)
        PADDLE_THROW(common::errors::InvalidArgument(
            "Paddle takes %d devices at most, not %d: choose some with DEVPLUG_DEVICES",
            MOST_DEVICES, device_count));
    pthread_atfork(nullptr, nullptr, note_fork);
}

bool devices_are_gone()
{
    return gone;
}

bool is_open(int index)
{
    return devices[index] != nullptr;
}

dp_device *device_at(int index)
{
    check_index(index);
    dp_device *device = devices[index];
    if (device)
        return device;
    check(dp_device_open(device_names[index], &device));
    dp_device_close(devices[index].exchange(device));
    return device;
}

dp_value property(int index, const char *name)
{
    dp_value value;
    check(dp_device_property(device_at(index), name, &value));
    return value;
}

void add_device_functions(C_DeviceInterface &table)
{
    table.finalize = finalize;
    table.get_device_count = get_device_count;
    table.get_device_list = get_device_list;
    table.set_device = set_device;
    table.get_device = get_device;
    table.get_device_properties = get_device_properties;
    table.is_float16_supported = is_supported;
    table.is_bfloat16_supported = is_supported;
}

} // namespace paddle_devplug
