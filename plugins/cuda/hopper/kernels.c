#include "kernels.h"

#include "../call.h"
#include "plan.h"

static const dp_dtype floats[] = {DP_F32, DP_F16, DP_BF16, 0};
static const dp_dtype halves[] = {DP_F16, DP_BF16, 0};
static const dp_dtype narrow[] = {DP_F16, DP_BF16, DP_F8E4M3, 0};

#define ON_HOPPER(types)                                                                           \
    .name = "hopper", .dtypes = (types), .accepts = hopper_accepts, .prepare = hopper_prepare,     \
    .run = hopper_run, .release = cuda_free_plan

static const dp_kernel kernels[] = {
    DP_KERNEL(FP8_GEMM, ON_HOPPER(floats)),
    DP_KERNEL(FP8_GEMM_GROUPED, ON_HOPPER(floats)),
    DP_KERNEL(FP8_GEMM_MASKED, ON_HOPPER(floats)),
    DP_KERNEL(MATMUL_GROUPED, ON_HOPPER(halves)),
    DP_KERNEL(MATMUL_GROUPED_WGRAD, ON_HOPPER(narrow)),
};

void hopper_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
