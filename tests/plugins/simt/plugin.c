/* A GPU plugin whose GPU is the executor, and whose modules are shared objects.
 *
 *     SIMT_LANES    16, 32 (the default) or 64
 *     SIMT_NO_F64   1 for a device without f64
 *     SIMT_UNITS    the compute units that planners size their grids for (4)
 *     SIMT_SEED     of the order in which blocks and threads run
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <host/gpu.h>

#include "executor.h"

enum { ALIGNMENT = 256 };

_Static_assert(SIMT_THREADS == GPU_BLOCK, "the executor runs the kernels' blocks");

typedef struct simt_device {
    gpu_device gpu;
    simt_executor *executor;
    uint32_t lanes;
    atomic_uint_fast64_t seed; /* each launch takes the next */
} simt_device;

/* Modules stay loaded until the process ends. */
static dp_status find(gpu_device *gpu, const char *module, const char *name,
                      gpu_function *out_function)
{
    const simt_device *device = (simt_device *)gpu;
    char path[PATH_MAX];
    snprintf(path, sizeof path, SIMT_MODULES "/%u%s/%s.so", device->lanes,
             gpu->has_f64 ? "" : "-no-f64", module);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return dp_fail(DP_ERROR_PLUGIN, "%s; run make check with the same SIMT_ variables",
                       dlerror());
    *out_function = (gpu_function){.handle = dlsym(library, name)};
    if (!out_function->handle)
        return dp_fail(DP_ERROR_PLUGIN, "the module %s has no kernel %s", module, name);
    return DP_OK;
}

static dp_status launch(gpu_device *gpu, void *stream, const gpu_function *function,
                        uint32_t blocks, void *args, uint32_t args_bytes)
{
    (void)stream, (void)args_bytes;
    simt_device *device = (simt_device *)gpu;
    const simt_launch grid = {.kernel = (simt_kernel *)function->handle,
                              .args = args,
                              .blocks = blocks,
                              .lanes = device->lanes,
                              .seed = simt_mix(atomic_fetch_add(&device->seed, 1))};
    char complaint[SIMT_COMPLAINT_BYTES];
    if (simt_executor_run(device->executor, &grid, complaint))
        return DP_OK;
    Dl_info symbol;
    return dp_fail(DP_ERROR_PLUGIN, "%s: %s",
                   dladdr(function->handle, &symbol) ? symbol.dli_sname : "a kernel", complaint);
}

/* -1 if the variable holds no number from 0 to INT_MAX. */
static int setting(const char *name, int fallback)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    char *end;
    const long value = strtol(text, &end, 10);
    return *end || value < 0 || value > INT_MAX ? -1 : (int)value;
}

static dp_status count_devices(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    static const gpu_driver driver = {.find = find, .launch = launch};
    const int lanes = setting("SIMT_LANES", 32);
    const int lacks_f64 = setting("SIMT_NO_F64", 0);
    const int units = setting("SIMT_UNITS", 4);
    const int seed = setting("SIMT_SEED", 0);
    if (lanes != 16 && lanes != 32 && lanes != 64)
        return dp_fail(DP_ERROR_PLUGIN, "SIMT_LANES must be 16, 32 or 64");
    if (lacks_f64 != 0 && lacks_f64 != 1)
        return dp_fail(DP_ERROR_PLUGIN, "SIMT_NO_F64 must be 0 or 1");
    if (units < 1)
        return dp_fail(DP_ERROR_PLUGIN, "SIMT_UNITS must be a positive number");
    if (seed < 0)
        return dp_fail(DP_ERROR_PLUGIN, "SIMT_SEED must be a number from 0 to %d", INT_MAX);
    simt_device *device = calloc(1, sizeof *device);
    if (device)
        device->executor = simt_executor_create();
    if (!device || !device->executor) {
        free(device);
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for the device");
    }
    device->gpu = (gpu_device){.driver = &driver, .compute_units = units, .has_f64 = !lacks_f64};
    device->lanes = (uint32_t)lanes;
    device->seed = (uint64_t)seed << 32;
    *out_context = device;
    return DP_OK;
}

static void close_device(void *context)
{
    simt_device *device = context;
    simt_executor_destroy(device->executor);
    free(device);
}

static dp_status describe(void *context, dp_properties *properties)
{
    const simt_device *device = context;
    dp_set_property(properties, DP_PROPERTY_ALIGNMENT, dp_int(ALIGNMENT));
    dp_set_property(properties, "compute_units", dp_int(device->gpu.compute_units));
    dp_set_property(properties, "lanes", dp_int(device->lanes));
    return DP_OK;
}

static dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    (void)context;
    gpu_kernels(out_kernels, out_count);
    return DP_OK;
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    if (posix_memalign(out_memory, ALIGNMENT, bytes) != 0)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "the host cannot give %" PRIu64 " bytes", bytes);
    return DP_OK;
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

DP_PLUGIN(.device_count = count_devices, .device_open = open_device, .device_close = close_device,
          .alloc = allocate, .free = release, .copy = copy, .device_describe = describe,
          .device_kernels = list_kernels, .pinned_alloc = allocate, .pinned_free = release)
