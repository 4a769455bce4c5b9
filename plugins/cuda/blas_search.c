/* Times cuBLASLt's candidates for a product, and keeps the winner in the disk cache. */
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include <host/cache.h>

#include "blas_plan.h"

#define SWITCH "DEVPLUG_CUDA_SEARCH"
#define MARGIN 0.98F /* by which a candidate must beat an earlier one, so that noise does not */

enum {
    SAMPLES = 5,
    FLUSH_BYTES = 256 << 20, /* written before each sample: more than any L2 holds */
    FILLER = 0x3c,           /* bytes of it are an ordinary number in every dtype */
    ALIGNMENT = 256
};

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

static CUresult make_key(const cuda_device *device, const gpu_product *product,
                         gpu_cache_key *out_key)
{
    char chip[256] = "";
    int driver = 0;
    CUresult result = cuda.cuDeviceGetName(chip, sizeof chip, device->handle);
    if (result == CUDA_SUCCESS)
        result = cuda.cuDriverGetVersion(&driver);
    const int64_t facts[] = {device->gpu.compute_units,
                             driver,
                             (int64_t)blas.cublasLtGetVersion(),
                             product->batch,
                             product->m,
                             product->n,
                             product->k,
                             product->dtype,
                             product->out_dtype};
    const gpu_matrix *matrices[] = {&product->a, &product->b, &product->out};
    *out_key = gpu_cache_key_of("cuda");
    add_text(out_key, "cuBLASLt algorithm");
    add_text(out_key, chip);
    add_driver_file(out_key);
    gpu_cache_key_add(out_key, facts, sizeof facts);
    for (size_t i = 0; i < DP_COUNT_OF(matrices); i++) {
        const int64_t layout[] = {matrices[i]->row_stride, matrices[i]->column_stride,
                                  matrices[i]->batch_stride, matrices[i]->alignment};
        gpu_cache_key_add(out_key, layout, sizeof layout);
    }
    return result;
}

/* False unless the entry is whole, and the library agrees to run it. */
static bool recall(const cuda_device *device, const gpu_cache_key *key, blas_plan *plan)
{
    cublasLtMatmulHeuristicResult_t checked = {0};
    void *algorithm = NULL;
    size_t bytes = 0;
    const bool usable =
        gpu_cache_read(key, &algorithm, &bytes) && bytes == sizeof checked.algo &&
        blas.cublasLtMatmulAlgoCheck(device->blas, plan->description, plan->left.layout,
                                     plan->right.layout, plan->out.layout, plan->out.layout,
                                     algorithm, &checked) == CUBLAS_STATUS_SUCCESS &&
        checked.workspaceSize <= BLAS_WORKSPACE_LIMIT;
    if (usable) {
        memcpy(&plan->choice.algo, algorithm, bytes);
        plan->choice.workspaceSize = checked.workspaceSize;
    }
    free(algorithm);
    return usable;
}

/* Made-up operands on a stream of its own, since planning may touch neither the caller's. */
typedef struct bench {
    const cuda_device *device;
    CUstream stream;
    CUevent start, end;
    CUdeviceptr memory; /* what is flushed, then the operands */
    gpu_product_data data;
} bench;

/* The matrix gets the alignment that the real one has, and no better. */
static size_t place(const blas_matrix *matrix, int64_t batch, dp_dtype dtype, size_t *bytes)
{
    const int64_t span = (batch - 1) * matrix->batch_stride + matrix->columns * matrix->leading;
    const size_t offset = *bytes + matrix->alignment % ALIGNMENT;
    *bytes = (offset + (size_t)(span * dp_dtype_bytes(dtype))) / ALIGNMENT * ALIGNMENT + ALIGNMENT;
    return offset;
}

static CUresult open_bench(bench *self, const gpu_product *product, const blas_plan *plan)
{
    size_t bytes = FLUSH_BYTES + BLAS_WORKSPACE_LIMIT;
    const size_t a = place(&plan->right, product->batch, product->dtype, &bytes);
    const size_t b = place(&plan->left, product->batch, product->dtype, &bytes);
    const size_t out = place(&plan->out, product->batch, product->out_dtype, &bytes);
    CUresult result = cuda.cuStreamCreateWithPriority(&self->stream, CU_STREAM_NON_BLOCKING, 0);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventCreate(&self->start, CU_EVENT_DEFAULT);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventCreate(&self->end, CU_EVENT_DEFAULT);
    if (result == CUDA_SUCCESS)
        result = cuda.cuMemAllocAsync(&self->memory, bytes, self->stream);
    if (result != CUDA_SUCCESS)
        return result;
    char *memory = (char *)(uintptr_t)self->memory;
    self->data = (gpu_product_data){memory + a, memory + b, memory + out, memory + FLUSH_BYTES};
    return cuda.cuMemsetD8Async(self->memory, FILLER, bytes, self->stream);
}

static void close_bench(const bench *self)
{
    const char *action = "ending a search";
    if (self->memory)
        cuda_warn(cuda.cuMemFreeAsync(self->memory, self->stream), action);
    if (self->start)
        cuda_warn(cuda.cuEventDestroy(self->start), action);
    if (self->end)
        cuda_warn(cuda.cuEventDestroy(self->end), action);
    if (self->stream) {
        cuda_warn(cuda.cuStreamSynchronize(self->stream), action);
        cuda_warn(cuda.cuStreamDestroy(self->stream), action);
    }
}

/* The heuristic lists some algorithms that the library then declines to run. */
static dp_status time_once(const bench *self, const blas_plan *plan, float *out_milliseconds)
{
    CUresult result = cuda.cuMemsetD8Async(self->memory, 0, FLUSH_BYTES, self->stream);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventRecord(self->start, self->stream);
    if (result != CUDA_SUCCESS)
        return cuda_check(result, "timing an algorithm");
    const cublasStatus_t queued = blas_multiply(self->device, self->stream, plan, &self->data);
    *out_milliseconds = INFINITY;
    if (queued == CUBLAS_STATUS_NOT_SUPPORTED)
        return DP_OK;
    if (queued != CUBLAS_STATUS_SUCCESS)
        return blas_check(queued, "trying an algorithm of cuBLASLt");
    result = cuda.cuEventRecord(self->end, self->stream);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventSynchronize(self->end);
    if (result == CUDA_SUCCESS)
        result = cuda.cuEventElapsedTime(out_milliseconds, self->start, self->end);
    return cuda_check(result, "timing an algorithm");
}

/* Candidates take turns, so that a change of clock speed meets them all. */
static dp_status race(const bench *self, const gpu_product *product, blas_plan *plan)
{
    cublasLtMatmulHeuristicResult_t candidates[BLAS_MOST_CANDIDATES];
    float times[BLAS_MOST_CANDIDATES] = {0};
    int count = 0;
    int best = 0;
    dp_status status = blas_check(
        blas_list_candidates(self->device, plan, BLAS_MOST_CANDIDATES, candidates, &count),
        "listing cuBLASLt's algorithms");
    for (int turn = 0; status == DP_OK && turn < SAMPLES * count; turn++) {
        float time = 0;
        plan->choice = candidates[turn % count];
        status = time_once(self, plan, &time);
        if (turn < count || time < times[turn % count])
            times[turn % count] = time;
    }
    if (status != DP_OK)
        return status;
    for (int i = 1; i < count; i++)
        best = times[i] < MARGIN * times[best] ? i : best;
    plan->choice = candidates[best];
    dp_log(DP_LOG_INFO,
           "cuda: searched %d algorithms for %" PRId64 "x%" PRId64 "x%" PRId64
           ": %.1f us, where cuBLASLt's choice took %.1f",
           count, product->m, product->n, product->k, times[best] * 1e3, times[0] * 1e3);
    return DP_OK;
}

static dp_status search(const cuda_device *device, const gpu_product *product,
                        const gpu_cache_key *key, blas_plan *plan)
{
    bench self = {.device = device};
    const CUresult opened = open_bench(&self, product, plan);
    dp_status status = DP_OK;
    if (opened == CUDA_ERROR_OUT_OF_MEMORY)
        dp_log(DP_LOG_WARN, "cuda: no GPU memory to search algorithms; taking cuBLASLt's choice");
    else if (opened != CUDA_SUCCESS)
        status = cuda_check(opened, "starting a search of algorithms");
    else
        status = race(&self, product, plan);
    if (opened == CUDA_SUCCESS && status == DP_OK)
        gpu_cache_write(key, &plan->choice.algo, sizeof plan->choice.algo);
    close_bench(&self);
    return status;
}

dp_status blas_search(const cuda_device *device, const gpu_product *product, blas_plan *plan)
{
    const char *wish = getenv(SWITCH);
    if (!wish || !*wish || strcmp(wish, "off") == 0)
        return DP_OK;
    if (strcmp(wish, "on") != 0)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, SWITCH " is '%s', but must be on or off", wish);
    gpu_cache_key key;
    const dp_status status = cuda_check(make_key(device, product, &key), "naming the GPU");
    if (status != DP_OK || recall(device, &key, plan))
        return status;
    return search(device, product, &key, plan);
}
