#include "search.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#define SWITCH "DEVPLUG_CUDA_SEARCH"
#define MARGIN 0.98F /* by which a candidate must beat an earlier one, so that noise does not */

enum {
    FLUSH_BYTES = 256 << 20, /* written before each sample: more than any L2 holds */
    FILLER = 0x3c
};

dp_status cuda_search_read_switch(bool *is_wanted)
{
    const char *wish = getenv(SWITCH);
    if (!wish || !*wish)
        return DP_OK;
    *is_wanted = strcmp(wish, "on") == 0;
    if (*is_wanted || strcmp(wish, "off") == 0)
        return DP_OK;
    return dp_fail(DP_ERROR_INVALID_ARGUMENT, SWITCH " is '%s', but must be on or off", wish);
}

static void add_text(gpu_cache_key *key, const char *text)
{
    gpu_cache_key_add(key, text, strlen(text) + 1);
}

/* The driver's API version is the same across its releases; its file's name is not. */
static void add_driver_file(gpu_cache_key *key)
{
    Dl_info library;
    char path[PATH_MAX];
    if (dladdr((void *)cuda.cuInit, &library) && realpath(library.dli_fname, path))
        add_text(key, strrchr(path, '/'));
}

CUresult cuda_search_key(const cuda_device *device, const char *subject, gpu_cache_key *out_key)
{
    char chip[256] = "";
    int facts[] = {0, device->gpu.compute_units};
    CUresult result = cuda.cuDeviceGetName(chip, sizeof chip, device->handle);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDriverGetVersion(&facts[0]);
    *out_key = gpu_cache_key_of("cuda");
    add_text(out_key, subject);
    add_text(out_key, chip);
    add_driver_file(out_key);
    gpu_cache_key_add(out_key, facts, sizeof facts);
    return result;
}

int cuda_search_winner(const float *times, int count)
{
    int best = 0;
    for (int i = 1; i < count; i++)
        best = times[i] < MARGIN * times[best] ? i : best;
    return best;
}

CUresult cuda_bench_open(cuda_bench *bench, size_t bytes)
{
    CUresult result = cuda.cuStreamCreateWithPriority(&bench->stream, CU_STREAM_NON_BLOCKING, 0);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventCreate(&bench->start, CU_EVENT_DEFAULT);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventCreate(&bench->end, CU_EVENT_DEFAULT);
    if (result == CUDA_SUCCESS)
        result = cuda.cuMemAllocAsync(&bench->flushed, FLUSH_BYTES + bytes, bench->stream);
    if (result != CUDA_SUCCESS)
        return result;
    bench->memory = (char *)(uintptr_t)bench->flushed + FLUSH_BYTES;
    return cuda.cuMemsetD8Async(bench->flushed + FLUSH_BYTES, FILLER, bytes, bench->stream);
}

void cuda_bench_close(const cuda_bench *bench)
{
    const char *action = "ending a search";
    if (bench->flushed)
        cuda_warn(cuda.cuMemFreeAsync(bench->flushed, bench->stream), action);
    if (bench->start)
        cuda_warn(cuda.cuEventDestroy(bench->start), action);
    if (bench->end)
        cuda_warn(cuda.cuEventDestroy(bench->end), action);
    if (bench->stream) {
        cuda_warn(cuda.cuStreamSynchronize(bench->stream), action);
        cuda_warn(cuda.cuStreamDestroy(bench->stream), action);
    }
}

CUresult cuda_bench_start(const cuda_bench *bench)
{
    const CUresult result = cuda.cuMemsetD8Async(bench->flushed, 0, FLUSH_BYTES, bench->stream);
    return result == CUDA_SUCCESS ? cuda.cuEventRecord(bench->start, bench->stream) : result;
}

CUresult cuda_bench_stop(const cuda_bench *bench, float *out_milliseconds)
{
    CUresult result = cuda.cuEventRecord(bench->end, bench->stream);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventSynchronize(bench->end);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventElapsedTime(out_milliseconds, bench->start, bench->end);
    return result;
}
