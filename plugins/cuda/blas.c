/* cuBLASLt is column-major, so it is asked for the transpose: out' = b' a'. */
#include "blas.h"

#include <stdlib.h>

#include "blas_plan.h"
#include "stream.h"

#define BLAS_FILE "libcublasLt.so." GPU_QUOTE(CUBLAS_VER_MAJOR)

#define BLAS_SYMBOL(function) GPU_SYMBOL(blas_library, function)

blas_library blas;
static int blas_is_open;

static void open_library(void)
{
    static const gpu_symbol symbols[] = {BLAS_FUNCTIONS(BLAS_SYMBOL)};
    gpu_library library;
    blas_is_open = gpu_library_open(&library, BLAS_FILE, symbols, DP_COUNT_OF(symbols), &blas);
    if (!blas_is_open)
        dp_log(DP_LOG_WARN, "cuda: %s; install cuBLAS for much faster large matrix products",
               library.problem);
}

dp_status blas_check(cublasStatus_t result, const char *action)
{
    if (result == CUBLAS_STATUS_SUCCESS)
        return DP_OK;
    return dp_fail(result == CUBLAS_STATUS_ALLOC_FAILED ? DP_ERROR_OUT_OF_MEMORY : DP_ERROR_DEVICE,
                   "%s: %s", action, blas.cublasLtGetStatusName(result));
}

static cudaDataType_t type_of(dp_dtype dtype)
{
    if (dtype == DP_I8 || dtype == DP_I32)
        return dtype == DP_I8 ? CUDA_R_8I : CUDA_R_32I;
    return dtype == DP_F32 ? CUDA_R_32F : dtype == DP_F16 ? CUDA_R_16F : CUDA_R_16BF;
}

/* Whether cuBLASLt can read `height` lines of `width` adjacent elements at these strides. */
static int take_lines(int64_t height, int64_t line_stride, int64_t width, int64_t element_stride,
                      blas_matrix *matrix)
{
    matrix->rows = width;
    matrix->columns = height;
    matrix->leading = height == 1 ? width : line_stride;
    return (element_stride == 1 || width == 1) && matrix->leading >= width &&
           matrix->leading <= INT32_MAX && height <= INT32_MAX;
}

static int take_matrix(const gpu_matrix *from, int64_t rows, int64_t columns, dp_dtype dtype,
                       blas_matrix *matrix)
{
    const uint64_t reach = from->alignment | (uint64_t)(from->batch_stride * dp_dtype_bytes(dtype));
    matrix->alignment = (uint32_t)(reach & -reach);
    matrix->batch_stride = from->batch_stride;
    matrix->operation = CUBLAS_OP_N;
    if (from->batch_stride < 0)
        return 0;
    if (take_lines(rows, from->row_stride, columns, from->column_stride, matrix))
        return 1;
    matrix->operation = CUBLAS_OP_T;
    return take_lines(columns, from->column_stride, rows, from->row_stride, matrix);
}

static int is_in_fours(const blas_matrix *matrix, dp_dtype dtype)
{
    return matrix->alignment >= 4 * dp_dtype_bytes(dtype) && matrix->rows % 4 == 0 &&
           matrix->leading % 4 == 0;
}

/* NVIDIA documents int8 only for a transposed left and a plain right matrix, with addresses, lines
 * and their strides in fours. The heuristic accepts more, which then fails to run. */
static int suits_integers(const blas_plan *plan)
{
    return plan->left.operation == CUBLAS_OP_T && plan->right.operation == CUBLAS_OP_N &&
           is_in_fours(&plan->left, DP_I8) && is_in_fours(&plan->right, DP_I8) &&
           is_in_fours(&plan->out, DP_I32);
}

static int take_product(const gpu_product *product, blas_plan *plan)
{
    return product->batch <= UINT16_MAX &&
           take_matrix(&product->b, product->k, product->n, product->dtype, &plan->left) &&
           take_matrix(&product->a, product->m, product->k, product->dtype, &plan->right) &&
           take_matrix(&product->out, product->m, product->n, product->out_dtype, &plan->out) &&
           plan->out.operation == CUBLAS_OP_N && (product->dtype != DP_I8 || suits_integers(plan));
}

static cublasStatus_t create_layout(blas_matrix *matrix, dp_dtype dtype, int32_t batch)
{
    cublasStatus_t result =
        blas.cublasLtMatrixLayoutCreate(&matrix->layout, type_of(dtype), (uint64_t)matrix->rows,
                                        (uint64_t)matrix->columns, matrix->leading);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = blas.cublasLtMatrixLayoutSetAttribute(
            matrix->layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = blas.cublasLtMatrixLayoutSetAttribute(
            matrix->layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix->batch_stride,
            sizeof matrix->batch_stride);
    return result;
}

static cublasStatus_t describe(const gpu_product *product, blas_plan *plan)
{
    const int32_t batch = (int32_t)product->batch;
    plan->is_integer = product->dtype == DP_I8;
    cublasStatus_t result = blas.cublasLtMatmulDescCreate(
        &plan->description, plan->is_integer ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
        plan->is_integer ? CUDA_R_32I : CUDA_R_32F);
    if (result == CUBLAS_STATUS_SUCCESS)
        result =
            blas.cublasLtMatmulDescSetAttribute(plan->description, CUBLASLT_MATMUL_DESC_TRANSA,
                                                &plan->left.operation, sizeof plan->left.operation);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = blas.cublasLtMatmulDescSetAttribute(plan->description, CUBLASLT_MATMUL_DESC_TRANSB,
                                                     &plan->right.operation,
                                                     sizeof plan->right.operation);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = create_layout(&plan->left, product->dtype, batch);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = create_layout(&plan->right, product->dtype, batch);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = create_layout(&plan->out, product->out_dtype, batch);
    return result;
}

/* Partial sums may meet only in f32 and in a fixed order, which rules out the in-place scheme. */
static cublasStatus_t set_preferences(cublasLtMatmulPreference_t preference, const blas_plan *plan)
{
    const uint64_t workspace = BLAS_WORKSPACE_LIMIT;
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } settings[] = {
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, plan->left.alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, plan->right.alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, plan->out.alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, plan->out.alignment},
    };
    cublasStatus_t result = blas.cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
    for (size_t i = 0; i < DP_COUNT_OF(settings) && result == CUBLAS_STATUS_SUCCESS; i++)
        result = blas.cublasLtMatmulPreferenceSetAttribute(
            preference, settings[i].name, &settings[i].value, sizeof settings[i].value);
    return result;
}

cublasStatus_t blas_list_candidates(const cuda_device *device, const blas_plan *plan, int most,
                                    cublasLtMatmulHeuristicResult_t *out_candidates, int *out_count)
{
    cublasLtMatmulPreference_t preference = NULL;
    cublasStatus_t result = blas.cublasLtMatmulPreferenceCreate(&preference);
    if (result != CUBLAS_STATUS_SUCCESS)
        return result;
    result = set_preferences(preference, plan);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = blas.cublasLtMatmulAlgoGetHeuristic(
            device->blas, plan->description, plan->left.layout, plan->right.layout,
            plan->out.layout, plan->out.layout, preference, most, out_candidates, out_count);
    blas.cublasLtMatmulPreferenceDestroy(preference);
    return result == CUBLAS_STATUS_SUCCESS && *out_count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED
                                                              : result;
}

/* Leaves *out_possible 0 if the library cannot do the product. */
static dp_status fill_plan(cuda_device *device, const gpu_product *product, blas_plan *plan,
                           int *out_possible)
{
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    pthread_mutex_lock(&device->lock);
    cublasLtHandle_t handle = device->blas;
    if (!handle)
        result = blas.cublasLtCreate(&handle);
    if (result == CUBLAS_STATUS_SUCCESS && !device->blas)
        device->blas = handle;
    pthread_mutex_unlock(&device->lock);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = describe(product, plan);
    if (result == CUBLAS_STATUS_SUCCESS)
        result = blas_list_candidates(device, plan, 1, &plan->choice, out_possible);
    if (result == CUBLAS_STATUS_SUCCESS)
        return blas_search(device, product, plan);
    *out_possible = 0;
    return result == CUBLAS_STATUS_NOT_SUPPORTED ? DP_OK
                                                 : blas_check(result, "planning on cuBLASLt");
}

dp_status cuda_blas_prepare(gpu_device *gpu, const gpu_product *product, void **out_plan,
                            uint64_t *out_workspace_bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cuda_device *device = (cuda_device *)gpu;
    blas_plan outline = {0};
    if (!take_product(product, &outline))
        return DP_OK;
    pthread_once(&once, open_library);
    if (!blas_is_open)
        return DP_OK;
    blas_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    *plan = outline;

    cuda_scope scope;
    dp_status status = DP_OK;
    int possible = 0;
    const CUresult entered = CUDA_WITHIN(
        device, scope, (status = fill_plan(device, product, plan, &possible), CUDA_SUCCESS));
    if (entered == CUDA_SUCCESS && status == DP_OK && possible) {
        *out_plan = plan;
        *out_workspace_bytes = plan->choice.workspaceSize;
        return DP_OK;
    }
    cuda_blas_release(plan);
    return status == DP_OK ? cuda_check(entered, "planning a matrix product") : status;
}

cublasStatus_t blas_multiply(const cuda_device *device, CUstream stream, const blas_plan *plan,
                             const gpu_product_data *data)
{
    static const float real_one = 1;
    static const int32_t integer_one = 1;
    static const int32_t zero = 0; /* as a float too */
    const void *one = plan->is_integer ? (const void *)&integer_one : &real_one;
    return blas.cublasLtMatmul(device->blas, plan->description, one, data->b, plan->left.layout,
                               data->a, plan->right.layout, &zero, data->out, plan->out.layout,
                               data->out, plan->out.layout, &plan->choice.algo, data->workspace,
                               plan->choice.workspaceSize, stream);
}

dp_status cuda_blas_run(gpu_device *gpu, void *stream, void *plan, const gpu_product_data *data)
{
    const cuda_device *device = (const cuda_device *)gpu;
    cuda_scope scope;
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    const CUresult entered = CUDA_WITHIN(
        device, scope,
        (result = blas_multiply(device, gpu_stream_handle(stream), plan, data), CUDA_SUCCESS));
    if (entered != CUDA_SUCCESS)
        return cuda_check(entered, "queueing a matrix product");
    return blas_check(result, "multiplying on cuBLASLt");
}

/* Descriptors are host memory, and destroying one cannot fail. */
void cuda_blas_release(void *plan)
{
    blas_plan *self = plan;
    const cublasLtMatrixLayout_t layouts[] = {self->left.layout, self->right.layout,
                                              self->out.layout};
    for (size_t i = 0; i < DP_COUNT_OF(layouts); i++)
        if (layouts[i])
            blas.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (self->description)
        blas.cublasLtMatmulDescDestroy(self->description);
    free(self);
}

void cuda_blas_close(cuda_device *device)
{
    cuda_scope scope;
    if (!device->blas || !cuda_enter(device->context, &scope))
        return;
    const cublasStatus_t result = blas.cublasLtDestroy(device->blas);
    if (result != CUBLAS_STATUS_SUCCESS)
        dp_log(DP_LOG_WARN, "cuda: closing cuBLASLt: %s", blas.cublasLtGetStatusName(result));
    cuda_warn(cuda_leave(&scope, CUDA_SUCCESS), "closing cuBLASLt");
}
