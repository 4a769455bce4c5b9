#include "device.h"

#include <stdlib.h>

#include "blas.h"
#include "chain/functions.h"
#include "chain/kernels.h"
#include "collectives.h"
#include "dnn/kernels.h"
#include "graph.h"
#include "hopper/kernels.h"
#include "launch.h"
#include "module.h"
#include "paged/kernels.h"
#include "rows/kernels.h"
#include "weights/kernels.h"

enum { OLDEST_MAJOR = 8, GRANULARITY = 2 << 20, ALIGNMENT = 256 };

static const gpu_driver launcher = {
    .find = cuda_find_kernel,
    .launch = cuda_launch_kernel,
    .product_prepare = cuda_blas_prepare,
    .product_run = cuda_blas_run,
    .product_release = cuda_blas_release,
};

dp_status cuda_device_count(int32_t *out_count)
{
    const dp_status status = cuda_driver_open();
    if (status != DP_OK)
        return status;
    return cuda_check(cuda.cuDeviceGetCount(out_count), "counting GPUs");
}

/* The second version of the call tells the slices of a partitioned GPU apart. */
static CUresult read_uuid(cuda_device *device)
{
    CUuuid uuid = {0};
    const CUresult result = cuda.cuDeviceGetUuid_v2(&uuid, device->handle);
    for (size_t i = 0; i < sizeof uuid.bytes; i++)
        snprintf(device->uuid + 2 * i, sizeof "ff", "%02x", (unsigned char)uuid.bytes[i]);
    return result;
}

static CUresult attach(cuda_device *device, int32_t index)
{
    const struct {
        int *value;
        CUdevice_attribute attribute;
    } facts[] = {
        {&device->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&device->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&device->gpu.compute_units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
    };
    device->gpu.has_f64 = 1;
    CUresult result = cuda.cuDeviceGet(&device->handle, index);
    for (size_t i = 0; i < DP_COUNT_OF(facts) && result == CUDA_SUCCESS; i++)
        result = cuda.cuDeviceGetAttribute(facts[i].value, facts[i].attribute, device->handle);
    if (result == CUDA_SUCCESS)
        result = read_uuid(device);
    if (result != CUDA_SUCCESS)
        return result;
    return cuda.cuDevicePrimaryCtxRetain(&device->context, device->handle);
}

static int list_kernels(cuda_device *device)
{
    static void (*const families[])(const dp_kernel **, uint32_t *) = {
        chain_kernels, dnn_kernels,     hopper_kernels, paged_kernels,
        rows_kernels,  weights_kernels, gpu_kernels,
    };
    const dp_kernel *tables[DP_COUNT_OF(families)] = {NULL};
    uint32_t counts[DP_COUNT_OF(families)] = {0};
    size_t total = 0;
    for (size_t table = 0; table < DP_COUNT_OF(tables); table++) {
        families[table](&tables[table], &counts[table]);
        total += counts[table];
    }
    device->kernels = calloc(total, sizeof *device->kernels);
    for (size_t table = 0; device->kernels && table < DP_COUNT_OF(tables); table++)
        for (uint32_t i = 0; i < counts[table]; i++)
            device->kernels[device->kernel_count++] = tables[table][i];
    return device->kernels != NULL;
}

dp_status cuda_device_open(int32_t index, void **out_context)
{
    cuda_device *device = calloc(1, sizeof *device);
    if (!device || !list_kernels(device)) {
        free(device);
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for the device");
    }
    const CUresult result = attach(device, index);
    if (result != CUDA_SUCCESS) {
        free(device->kernels);
        free(device);
        return cuda_check(result, "opening the GPU");
    }
    device->gpu.driver = &launcher;
    device->modules = GPU_MODULES_INIT(&device->gpu, cuda_load_image, cuda_unload_image);
    pthread_mutex_init(&device->lock, NULL);
    *out_context = device;
    return DP_OK;
}

void cuda_device_close(void *context)
{
    cuda_device *device = context;
    chain_functions_close(device);
    dnn_close(device);
    cuda_blas_close(device);
    gpu_modules_release(&device->modules);
    cuda_warn(cuda.cuDevicePrimaryCtxRelease(device->handle), "releasing the context");
    pthread_mutex_destroy(&device->lock);
    free(device->kernels);
    free(device);
}

dp_status cuda_device_describe(void *context, dp_properties *properties)
{
    const cuda_device *device = context;
    char name[256];
    size_t bytes = 0;
    int driver = 0;
    CUresult result = cuda.cuDeviceGetName(name, sizeof name, device->handle);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDeviceTotalMem(&bytes, device->handle);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDriverGetVersion(&driver);
    if (result != CUDA_SUCCESS)
        return cuda_check(result, "reading the GPU's properties");

    dp_set_property(properties, DP_PROPERTY_NAME, dp_string(name));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int((int64_t)bytes));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(ALIGNMENT));
    dp_set_property(properties, DP_PROPERTY_GRANULARITY, dp_int(GRANULARITY));
    dp_set_property(properties, DP_PROPERTY_DLPACK_DEVICE_TYPE, dp_int(2)); /* kDLCUDA */
    dp_set_property(properties, DP_PROPERTY_MODULE_FORMATS, dp_string("cubin,fatbin,ptx"));
    dp_set_property(properties, "compute_units", dp_int(device->gpu.compute_units));
    gpu_set_version(properties, "compute_capability", device->major, device->minor);
    gpu_set_version(properties, "driver_version", driver / 1000, driver % 1000 / 10);
    gpu_set_version(properties, "toolkit_version", CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    dp_set_property(properties, "architectures", dp_string(CUDA_ARCHITECTURES));
    return DP_OK;
}

dp_status cuda_device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    const cuda_device *device = context;
    *out_kernels = device->kernels;
    *out_count = device->kernel_count;
    if (device->major < OLDEST_MAJOR) {
        dp_log(DP_LOG_WARN, "cuda: no kernels for compute capability %d.%d; they need %d.0",
               device->major, device->minor, OLDEST_MAJOR);
        *out_count = 0;
    }
    return DP_OK;
}

const void *cuda_device_extension(void *context, const char *name)
{
    (void)context;
    if (strcmp(name, DP_GRAPH_EXTENSION) == 0)
        return &cuda_graph_calls;
    if (strcmp(name, DP_COLLECTIVES_EXTENSION) == 0)
        return &cuda_collective_calls;
    return strcmp(name, DP_MODULE_EXTENSION) == 0 ? &cuda_module_calls : NULL;
}
