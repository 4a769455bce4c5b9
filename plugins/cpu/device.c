/* The plugin's entry point. Work is done when its call returns, so the core emulates streams and
 * events. */
#include "device.h"
#include "kernels/kernels.h"
#include "modules/module.h"
#include "pool.h"

#include <stdlib.h>

const dp_dtype cpu_float_dtypes[] = {DP_F32, DP_F16, DP_BF16, 0};
const dp_dtype cpu_all_dtypes[] = {DP_BOOL, DP_U8,  DP_I8,  DP_I16,    DP_I32,    DP_I64, DP_F16,
                                   DP_BF16, DP_F32, DP_F64, DP_F8E4M3, DP_F8E5M2, 0};

static dp_status count_devices(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

/* Fills in the device's products, and returns its kernels. */
static const dp_kernel *const *choose_code(cpu_device *device)
{
#if defined(__x86_64__) && !defined(CPU_WITHOUT_AVX)
    if (device->isa >= CPU_ISA_AMX)
        device->multiply_tiles = cpu_multiply_tiles;
    if (device->isa >= CPU_ISA_AVX512 && cpu_has_avx512_bf16())
        device->multiply_pairs = cpu_multiply_pairs;
    if (device->isa >= CPU_ISA_AVX512)
        return cpu_families_avx512;
    if (device->isa >= CPU_ISA_AVX2)
        return cpu_families_avx2;
#else
    (void)device;
#endif
    return cpu_families_generic;
}

/* Only counts if `kernels` is NULL. */
static uint32_t collect_kernels(const dp_kernel *const *families, dp_kernel *kernels)
{
    uint32_t count = 0;
    for (; *families; families++)
        for (const dp_kernel *kernel = *families; kernel->op; kernel++, count++)
            if (kernels)
                kernels[count] = *kernel;
    return count;
}

/* AVX512-BF16 and AMX take subnormal numbers for 0. oneDNN's product, which has `data`, gets no
 * bf16. */
static void declare_deviations(cpu_device *device)
{
    for (uint32_t i = 0; i < device->kernel_count; i++) {
        dp_kernel *kernel = &device->kernels[i];
        const bool multiplies =
            (strncmp(kernel->op, DP_MATMUL_NAME, strlen(DP_MATMUL_NAME)) == 0 && !kernel->data &&
             kernel->dtypes[0] != DP_I8) ||
            strncmp(kernel->op, DP_ATTENTION_NAME, strlen(DP_ATTENTION_NAME)) == 0 ||
            strstr(kernel->op, DP_CONV2D_NAME) || strcmp(kernel->op, DP_CONV_TRANSPOSE_NAME) == 0;
        const bool on_tiles = multiplies || strcmp(kernel->op, DP_WEIGHT_ONLY_LINEAR_NAME) == 0;
        if ((multiplies && device->multiply_pairs) || (on_tiles && device->multiply_tiles))
            kernel->deviations |= DP_DEVIATION_FLUSHED_DENORMALS;
    }
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    cpu_device chosen = {0};
    bool forced = false;
    int threads = 1;
    dp_status status = cpu_choose_isa(&chosen.isa, &forced);
    if (status == DP_OK)
        status = cpu_choose_threads(&threads);
    /* oneDNN would use the processor's best instructions, whichever set was forced. */
    if (status == DP_OK)
        status = cpu_onednn_find(chosen.isa != CPU_ISA_GENERIC && !forced, &chosen.onednn);
    if (status != DP_OK)
        return status;

    const dp_kernel *const *families = choose_code(&chosen);
    cpu_device *device =
        malloc(sizeof *device + collect_kernels(families, NULL) * sizeof(dp_kernel));
    if (!device)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for the table of kernels");
    *device = chosen;
    pthread_mutex_init(&device->arena.lock, NULL);
    device->kernel_count = collect_kernels(families, device->kernels);
    declare_deviations(device);
    cpu_pool_open(threads);
    *out_context = device;
    return DP_OK;
}

static void close_device(void *context)
{
    cpu_device *device = context;
    cpu_pool_close();
    cpu_arena_drop(&device->arena);
    pthread_mutex_destroy(&device->arena.lock);
    free(device);
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    return cpu_arena_take(&((cpu_device *)context)->arena, bytes, out_memory);
}

static dp_status describe(void *context, dp_properties *properties)
{
    const cpu_device *device = context;
    char name[CPU_NAME_BYTES];
    cpu_processor_name(name);
    dp_set_property(properties, DP_PROPERTY_NAME, dp_string(name));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int((int64_t)cpu_memory_total()));
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(CPU_CACHE_LINE));
    dp_set_property(properties, DP_PROPERTY_HOST_ADDRESSABLE, dp_bool(true));
    dp_set_property(properties, "isa", dp_string(cpu_isa_name(device->isa)));
    dp_set_property(properties, "onednn", dp_string(device->onednn.version));
    dp_set_property(properties, "threads", dp_int(cpu_pool_threads()));
#ifdef CPU_MODULES
    dp_set_property(properties, DP_PROPERTY_MODULE_FORMATS, dp_string("so"));
#endif
    return DP_OK;
}

static dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    const cpu_device *device = context;
    *out_kernels = device->kernels;
    *out_count = device->kernel_count;
    return DP_OK;
}

static dp_status memory_available(void *context, uint64_t *out_bytes)
{
    (void)context;
    *out_bytes = cpu_memory_available();
    return DP_OK;
}

static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context;
    (void)stream;
    (void)direction;
    cpu_copy_bytes(target, source, bytes);
    return DP_OK;
}

static const void *get_extension(void *context, const char *name)
{
    (void)context;
    if (strcmp(name, DP_MODULE_EXTENSION) != 0)
        return NULL;
#ifdef CPU_MODULES
    return &cpu_module_calls;
#else
    dp_log(DP_LOG_INFO, "cpu: no modules, because the plugin was built without libffi");
    return NULL;
#endif
}

DP_PLUGIN(.device_count = count_devices, .device_open = open_device, .device_close = close_device,
          .alloc = allocate, .free = cpu_free, .copy = copy, .device_describe = describe,
          .device_kernels = list_kernels, .memory_available = memory_available,
          .get_extension = get_extension)
