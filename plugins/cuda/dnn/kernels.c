#include "kernels.h"

#include "attention.h"
#include "plan.h"

static const dp_dtype halves[] = {DP_F16, DP_BF16, 0};

#define ON_CUDNN(op)                                                                               \
    .name = "cudnn", .dtypes = halves, .accepts = dnn_accepts_##op, .prepare = dnn_prepare_##op,   \
    .run = dnn_run

static const dp_kernel kernels[] = {
    DP_KERNEL(ATTENTION, ON_CUDNN(attention)),
    DP_KERNEL(ATTENTION_BWD, ON_CUDNN(attention_bwd)),
};

void dnn_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
