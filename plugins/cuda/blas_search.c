/* Times cuBLASLt's candidates for a product, and keeps the winner in the disk cache. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "blas_plan.h"
#include "search.h"

enum { SAMPLES = 5, ALIGNMENT = 256 };

static CUresult make_key(const cuda_device *device, const gpu_product *product,
                         gpu_cache_key *out_key)
{
    const CUresult result = cuda_search_key(device, "cuBLASLt algorithm", out_key);
    const int64_t facts[] = {(int64_t)blas.cublasLtGetVersion(),
                             product->batch,
                             product->m,
                             product->n,
                             product->k,
                             product->dtype,
                             product->out_dtype};
    const gpu_matrix *matrices[] = {&product->a, &product->b, &product->out};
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

typedef struct bench {
    const cuda_device *device;
    cuda_bench timer;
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
    size_t bytes = BLAS_WORKSPACE_LIMIT;
    const size_t a = place(&plan->right, product->batch, product->dtype, &bytes);
    const size_t b = place(&plan->left, product->batch, product->dtype, &bytes);
    const size_t out = place(&plan->out, product->batch, product->out_dtype, &bytes);
    const CUresult result = cuda_bench_open(&self->timer, bytes);
    char *memory = self->timer.memory;
    if (result == CUDA_SUCCESS)
        self->data = (gpu_product_data){memory + a, memory + b, memory + out, memory};
    return result;
}

/* The heuristic lists some algorithms that the library then declines to run. */
static dp_status time_once(const bench *self, const blas_plan *plan, float *out_milliseconds)
{
    const CUresult result = cuda_bench_start(&self->timer);
    if (result != CUDA_SUCCESS)
        return cuda_check(result, "timing an algorithm");
    const cublasStatus_t queued =
        blas_multiply(self->device, self->timer.stream, plan, &self->data);
    *out_milliseconds = INFINITY;
    if (queued == CUBLAS_STATUS_NOT_SUPPORTED)
        return DP_OK;
    if (queued != CUBLAS_STATUS_SUCCESS)
        return blas_check(queued, "trying an algorithm of cuBLASLt");
    return cuda_check(cuda_bench_stop(&self->timer, out_milliseconds), "timing an algorithm");
}

/* Candidates take turns, so that a change of clock speed meets them all. */
static dp_status race(const bench *self, const gpu_product *product, blas_plan *plan)
{
    cublasLtMatmulHeuristicResult_t candidates[BLAS_MOST_CANDIDATES];
    float times[BLAS_MOST_CANDIDATES] = {0};
    int count = 0;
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
    const int best = cuda_search_winner(times, count);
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
    cuda_bench_close(&self.timer);
    return status;
}

dp_status blas_search(const cuda_device *device, const gpu_product *product, blas_plan *plan)
{
    bool is_wanted = false;
    dp_status status = cuda_search_read_switch(&is_wanted);
    if (status != DP_OK || !is_wanted)
        return status;
    gpu_cache_key key;
    status = cuda_check(make_key(device, product, &key), "naming the GPU");
    if (status != DP_OK || recall(device, &key, plan))
        return status;
    return search(device, product, &key, plan);
}
