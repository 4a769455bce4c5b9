/* What planning a product on cuBLASLt and searching its algorithms share. */
#ifndef CUDA_BLAS_PLAN_H
#define CUDA_BLAS_PLAN_H

#include <cublasLt.h>

#include "device.h"

#define BLAS_FUNCTIONS(X)                                                                          \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetStatusName)                                                                       \
    X(cublasLtGetVersion)                                                                          \
    X(cublasLtMatmul)                                                                              \
    X(cublasLtMatmulAlgoCheck)                                                                     \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatrixLayoutSetAttribute)

enum { BLAS_WORKSPACE_LIMIT = 32 << 20, BLAS_MOST_CANDIDATES = 16 };

typedef struct blas_library {
    BLAS_FUNCTIONS(GPU_SYMBOL_FIELD)
} blas_library;

/* A matrix of the transposed product, in cuBLASLt's terms. */
typedef struct blas_matrix {
    cublasOperation_t operation;
    int64_t rows, columns, leading, batch_stride;
    uint32_t alignment;
    cublasLtMatrixLayout_t layout;
} blas_matrix;

typedef struct blas_plan {
    blas_matrix left, right, out;
    int is_integer;
    cublasLtMatmulDesc_t description;
    cublasLtMatmulHeuristicResult_t choice;
} blas_plan;

extern blas_library blas;

/* These run in the device's context. */

dp_status blas_check(cublasStatus_t result, const char *action);

/* Up to `most` algorithms, the one that the library expects to be fastest first. */
cublasStatus_t blas_list_candidates(const cuda_device *device, const blas_plan *plan, int most,
                                    cublasLtMatmulHeuristicResult_t *out_candidates,
                                    int *out_count);

cublasStatus_t blas_multiply(const cuda_device *device, CUstream stream, const blas_plan *plan,
                             const gpu_product_data *data);

/* If DEVPLUG_CUDA_SEARCH asks for it, makes plan->choice the algorithm that proves fastest. */
dp_status blas_search(const cuda_device *device, const gpu_product *product, blas_plan *plan);

#endif
