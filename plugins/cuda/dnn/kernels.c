#include "kernels.h"

#include "attention_plan.h"
#include "conv.h"

static const dp_dtype floats[] = {DP_F32, DP_F16, DP_BF16, 0};
static const dp_dtype halves[] = {DP_F16, DP_BF16, 0};

#define SHARED(OP) .lse = DP_##OP##_LSE, .causal = DP_##OP##_CAUSAL, .scale = DP_##OP##_SCALE
#define FORWARD(OP) SHARED(OP), .tensors = {DP_##OP##_Q, DP_##OP##_K, DP_##OP##_V, DP_##OP##_OUT}
#define BACKWARD(OP)                                                                               \
    SHARED(OP), .is_backward = 1,                                                                  \
                .tensors = {DP_##OP##_Q,    DP_##OP##_K,  DP_##OP##_V,  DP_##OP##_OUT,             \
                            DP_##OP##_DOUT, DP_##OP##_DQ, DP_##OP##_DK, DP_##OP##_DV}
#define SUMS(OP)                                                                                   \
    .is_packed = 1, .sums = {DP_##OP##_CU_SEQLENS_Q, DP_##OP##_CU_SEQLENS_K},                      \
    .bounds = {DP_##OP##_MAX_SEQLEN_Q, DP_##OP##_MAX_SEQLEN_K}

static const dnn_attention_schema dense = {FORWARD(ATTENTION), .mask = DP_ATTENTION_MASK};
static const dnn_attention_schema dense_bwd = {BACKWARD(ATTENTION_BWD),
                                               .mask = DP_ATTENTION_BWD_MASK};
static const dnn_attention_schema packed = {FORWARD(ATTENTION_VARLEN), SUMS(ATTENTION_VARLEN)};
static const dnn_attention_schema packed_bwd = {BACKWARD(ATTENTION_VARLEN_BWD),
                                                SUMS(ATTENTION_VARLEN_BWD)};

#define ON_CUDNN(schema)                                                                           \
    .name = "cudnn", .dtypes = halves, .data = &(schema), .accepts = dnn_attention_accepts,        \
    .prepare = dnn_attention_prepare, .run = dnn_attention_run, .release = dnn_attention_release

#define CONV_ON_CUDNN                                                                              \
    .name = "cudnn", .dtypes = floats, .accepts = dnn_conv_accepts, .prepare = dnn_conv_prepare,   \
    .run = dnn_conv_run, .release = dnn_conv_release

static const dp_kernel kernels[] = {
    DP_KERNEL(ATTENTION, ON_CUDNN(dense)),
    DP_KERNEL(ATTENTION_BWD, ON_CUDNN(dense_bwd)),
    DP_KERNEL(ATTENTION_VARLEN, ON_CUDNN(packed)),
    DP_KERNEL(ATTENTION_VARLEN_BWD, ON_CUDNN(packed_bwd)),
    DP_KERNEL(ATTENTION_VARLEN_BWD, .name = "cudnn on copies", .dtypes = halves,
              .data = &packed_bwd, .accepts = dnn_gathered_accepts, .run = dnn_gathered_run),
    DP_KERNEL(CONV2D, CONV_ON_CUDNN, .pack_size = dnn_conv_pack_size),
    DP_KERNEL(FUSED_CONV2D_ADD_ACT, CONV_ON_CUDNN, .pack_size = dnn_conv_pack_size),
    DP_KERNEL(CONV2D_BWD, CONV_ON_CUDNN),
    DP_KERNEL(CONV_TRANSPOSE, CONV_ON_CUDNN, .pack_size = dnn_conv_pack_size),
};

void dnn_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
