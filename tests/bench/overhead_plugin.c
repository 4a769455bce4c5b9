/* A plugin whose one kernel does nothing, so that all the time of a call is the core's. */
#include <devplug/plugin.h>

#include <stdlib.h>

/* Exported, so that the benchmark can also call it directly. */
DP_API dp_status null_kernel(const dp_call *call);

dp_status null_kernel(const dp_call *call)
{
    (void)call;
    return DP_OK;
}

static dp_status count_devices(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    *out_context = NULL;
    return DP_OK;
}

static void close_device(void *context)
{
    (void)context;
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    *out_memory = malloc(bytes);
    return *out_memory ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "malloc failed");
}

static dp_status release(void *context, void *memory)
{
    (void)context;
    free(memory);
    return DP_OK;
}

static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)stream, (void)direction;
    memcpy(target, source, bytes);
    return DP_OK;
}

static dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    static const dp_dtype dtypes[] = {DP_BF16, 0};
    static const dp_kernel kernel = DP_KERNEL(ADD_RMS_NORM, .dtypes = dtypes, .run = null_kernel);
    (void)context;
    *out_kernels = &kernel;
    *out_count = 1;
    return DP_OK;
}

DP_PLUGIN(.device_count = count_devices, .device_open = open_device, .device_close = close_device,
          .alloc = allocate, .free = release, .copy = copy, .device_kernels = list_kernels)
