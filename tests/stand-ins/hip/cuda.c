/* The backend that forwards to the CUDA driver, on the first GPU. A shared kernel's twin is its
 * module from the cuda plugin, and that of any other image is IMAGE.ptx. */
#include <cuda.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <host/library.h>

#include "backend.h"
#include "common/rules.h"

#define FUNCTIONS(X)                                                                               \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDeviceTotalMem)                                                                            \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuInit)                                                                                      \
    X(cuLaunchHostFunc)                                                                            \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemFreeHost)                                                                               \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemcpyAsync)                                                                               \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoad)                                                                                \
    X(cuModuleUnload)                                                                              \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)

static struct driver {
    FUNCTIONS(GPU_SYMBOL_FIELD)
} cuda;

static CUcontext context;

/* HIP took its numbers for errors from CUDA. */
static hipError_t as_hip(CUresult result)
{
    return (hipError_t)result;
}

hipError_t backend_start(backend_chip *out_chip)
{
#define SYMBOL(function) GPU_SYMBOL(struct driver, function)
    static const gpu_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    gpu_library library;
    if (!gpu_library_open(&library, "libcuda.so.1", symbols, DP_COUNT_OF(symbols), &cuda))
        stand_in_forbid("forwarding needs the NVIDIA driver: %s", library.problem);
    *out_chip = (backend_chip){.count = 1, .lanes = 32, .name = "stand-in on CUDA"};
    CUdevice device = 0;
    CUresult result = cuda.cuInit(0);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDeviceGet(&device, 0);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDeviceGetAttribute(&out_chip->compute_units,
                                           CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDeviceTotalMem(&out_chip->memory_bytes, device);
    return as_hip(result == CUDA_SUCCESS ? cuda.cuDevicePrimaryCtxRetain(&context, device)
                                         : result);
}

hipError_t backend_enter(void)
{
    return as_hip(cuda.cuCtxSetCurrent(context));
}

hipError_t backend_alloc(size_t bytes, bool pinned, void **out_memory)
{
    if (pinned)
        return as_hip(cuda.cuMemHostAlloc(out_memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
    CUdeviceptr address = 0;
    const CUresult result = cuda.cuMemAlloc(&address, bytes);
    *out_memory = (void *)address;
    return as_hip(result);
}

hipError_t backend_free(void *memory, size_t bytes, bool pinned)
{
    (void)bytes;
    const CUresult result = cuda.cuCtxSynchronize();
    if (result != CUDA_SUCCESS)
        return as_hip(result);
    return as_hip(pinned ? cuda.cuMemFreeHost(memory) : cuda.cuMemFree((CUdeviceptr)memory));
}

hipError_t backend_available(size_t *out_bytes)
{
    size_t total = 0;
    return as_hip(cuda.cuMemGetInfo(out_bytes, &total));
}

hipError_t backend_copy(void *stream, void *target, const void *source, size_t bytes)
{
    return as_hip(cuda.cuMemcpyAsync((CUdeviceptr)target, (CUdeviceptr)source, bytes, stream));
}

hipError_t backend_stream_create(int priority, void **out_stream)
{
    CUstream stream = NULL;
    const CUresult result =
        cuda.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, priority);
    *out_stream = stream;
    return as_hip(result);
}

hipError_t backend_stream_destroy(void *stream)
{
    return as_hip(cuda.cuStreamDestroy(stream));
}

hipError_t backend_stream_synchronize(void *stream)
{
    return as_hip(cuda.cuStreamSynchronize(stream));
}

hipError_t backend_callback(void *stream, void (*function)(void *), void *user)
{
    return as_hip(cuda.cuLaunchHostFunc(stream, function, user));
}

hipError_t backend_event_create(bool timed, void **out_event)
{
    CUevent event = NULL;
    const CUresult result =
        cuda.cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
    *out_event = event;
    return as_hip(result);
}

hipError_t backend_event_destroy(void *handle)
{
    return as_hip(cuda.cuEventDestroy(handle));
}

hipError_t backend_event_record(void *handle, void *stream)
{
    return as_hip(cuda.cuEventRecord(handle, stream));
}

hipError_t backend_event_wait(void *handle, void *stream)
{
    return as_hip(cuda.cuStreamWaitEvent(stream, handle, 0));
}

hipError_t backend_event_query(void *handle)
{
    return as_hip(cuda.cuEventQuery(handle));
}

hipError_t backend_event_synchronize(void *handle)
{
    return as_hip(cuda.cuEventSynchronize(handle));
}

hipError_t backend_event_elapsed(void *start, void *end, float *out_milliseconds)
{
    return as_hip(cuda.cuEventElapsedTime(out_milliseconds, start, end));
}

hipError_t backend_load(const char *image, const char *twins, void **out_module)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.ptx", image);
    if (access(path, F_OK) != 0)
        snprintf(path, sizeof path, "%s/%s", twins, basename(image));
    CUmodule module = NULL;
    const CUresult result = cuda.cuModuleLoad(&module, path);
    if (result != CUDA_SUCCESS)
        stand_in_forbid("%s, the twin of %s, does not load: CUDA error %d", path, image, result);
    *out_module = module;
    return hipSuccess;
}

hipError_t backend_unload(void *module)
{
    return as_hip(cuda.cuModuleUnload(module));
}

hipError_t backend_find(void *module, const char *name, void **out_function)
{
    CUfunction function = NULL;
    const CUresult result = cuda.cuModuleGetFunction(&function, module, name);
    *out_function = function;
    return as_hip(result);
}

hipError_t backend_launch(void *stream, void *module, void *function, const hip_kernel_facts *facts,
                          const dp_launch *launch, const char *args, size_t args_bytes)
{
    (void)module, (void)args_bytes;
    const uint32_t *grid = launch->grid;
    const uint32_t *block = launch->block;
    void *values[DP_MAX_ARGS];
    for (uint32_t i = 0; i < facts->parameters.count; i++)
        values[i] = (char *)args + facts->offsets[i];
    return as_hip(cuda.cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1],
                                      block[2], launch->shared_bytes, stream, values, NULL));
}
