#include "map.h"
#include "operators.h"

static const dp_dtype floats[] = {DP_F32, DP_F16, DP_BF16, 0};
static const dp_dtype floats_and_e4m3[] = {DP_F32, DP_F16, DP_BF16, DP_F8E4M3, 0};
static const dp_dtype token_ids[] = {DP_I64, 0};
static const dp_dtype ordered[] = {DP_F32, DP_F16, DP_BF16, DP_F64,  DP_U8, DP_I8,
                                   DP_I16, DP_I32, DP_I64,  DP_BOOL, 0};
static const dp_dtype ordered_reals[] = {DP_F32, DP_F16, DP_BF16, DP_F64, 0};
static const dp_dtype all[] = {DP_BOOL, DP_U8,  DP_I8,  DP_I16,    DP_I32,    DP_I64, DP_F16,
                               DP_BF16, DP_F32, DP_F64, DP_F8E4M3, DP_F8E5M2, 0};

#define PLANNED(planner)                                                                           \
    .data = &(const gpu_operator){planner}, .prepare = gpu_prepare, .release = gpu_release
#define LAUNCHED(planner) PLANNED(planner), .run = gpu_run

static const dp_kernel kernels[] = {
    DP_KERNEL(COPY, .dtypes = all, LAUNCHED(gpu_plan_copy)),
    DP_KERNEL(CONCAT, .dtypes = all, LAUNCHED(gpu_plan_concat)),
    DP_KERNEL(FULL, .dtypes = all, LAUNCHED(gpu_plan_full)),
    DP_KERNEL(EYE, .dtypes = all, LAUNCHED(gpu_plan_eye)),
    DP_KERNEL(TRIL, .dtypes = all, LAUNCHED(gpu_plan_tril)),
    DP_KERNEL(TRIU, .dtypes = all, LAUNCHED(gpu_plan_triu)),
    DP_KERNEL(ARANGE, .dtypes = all, LAUNCHED(gpu_plan_arange)),
    DP_KERNEL(UNIFORM, .dtypes = all, LAUNCHED(gpu_plan_uniform)),
    DP_KERNEL(NORMAL, .dtypes = all, LAUNCHED(gpu_plan_normal)),
    DP_KERNEL(DROPOUT, .dtypes = all, LAUNCHED(gpu_plan_dropout)),
    DP_KERNEL(MULTINOMIAL, .dtypes = all, LAUNCHED(gpu_plan_multinomial)),
    DP_KERNEL(CAST, .dtypes = all, LAUNCHED(gpu_plan_cast)),
#define FORMULA(name, form, taken, ...)                                                            \
    FORMULA_KERNEL(name, form, taken,                                                              \
                   .data = &(const gpu_formula){{gpu_plan_formula}, ROW_##name},                   \
                   .prepare = gpu_prepare, .release = gpu_release, .run = gpu_run_formula),
#define VARIANT(...)
#include "../formulas/list.h"
    DP_KERNEL(SWIGLU, .dtypes = floats, LAUNCHED(gpu_plan_swiglu)),
    DP_KERNEL(FUSED_SWIGLU_BWD, .dtypes = floats, LAUNCHED(gpu_plan_swiglu_bwd)),
    DP_KERNEL(FUSED_SWIGLU_SCALE, .dtypes = floats, LAUNCHED(gpu_plan_swiglu_scale)),
    DP_KERNEL(FUSED_SWIGLU_SCALE_BWD, .dtypes = floats, LAUNCHED(gpu_plan_swiglu_scale_bwd)),
    DP_KERNEL(LAYER_NORM, .dtypes = floats, LAUNCHED(gpu_plan_layer_norm)),
    DP_KERNEL(RMS_NORM, .dtypes = floats, LAUNCHED(gpu_plan_rms_norm)),
    DP_KERNEL(ADD_RMS_NORM, .dtypes = floats, LAUNCHED(gpu_plan_add_rms_norm)),
    DP_KERNEL(SOFTMAX, .dtypes = floats, LAUNCHED(gpu_plan_softmax)),
    DP_KERNEL(ROPE, .dtypes = floats, LAUNCHED(gpu_plan_rope)),
    DP_KERNEL(ROPE_BWD, .dtypes = floats, LAUNCHED(gpu_plan_rope_bwd)),
    DP_KERNEL(LOG_SOFTMAX, .dtypes = floats, LAUNCHED(gpu_plan_log_softmax)),
    DP_KERNEL(SOFTMAX_BWD, .dtypes = floats, LAUNCHED(gpu_plan_softmax_bwd)),
    DP_KERNEL(LOG_SOFTMAX_BWD, .dtypes = floats, LAUNCHED(gpu_plan_log_softmax_bwd)),
    DP_KERNEL(LAYER_NORM_BWD, .dtypes = floats, LAUNCHED(gpu_plan_layer_norm_bwd)),
    DP_KERNEL(RMS_NORM_BWD, .dtypes = floats, LAUNCHED(gpu_plan_rms_norm_bwd)),
    DP_KERNEL(CROSS_ENTROPY, .dtypes = floats, LAUNCHED(gpu_plan_cross_entropy)),
    DP_KERNEL(CROSS_ENTROPY_BWD, .dtypes = floats, LAUNCHED(gpu_plan_cross_entropy_bwd)),
    DP_KERNEL(ADAMW, .dtypes = floats, LAUNCHED(gpu_plan_adamw)),
    DP_KERNEL(MATMUL, .dtypes = (const dp_dtype[]){DP_I8, 0}, PLANNED(gpu_plan_byte_matmul),
              .run = gpu_run_matmul, .pack_size = gpu_matmul_pack_size),
    DP_KERNEL(MATMUL, .dtypes = floats, PLANNED(gpu_plan_matmul), .run = gpu_run_matmul,
              .pack_size = gpu_matmul_pack_size),
    DP_KERNEL(EMBEDDING, .dtypes = all, LAUNCHED(gpu_plan_embedding)),
    DP_KERNEL(INDEX_SELECT, .dtypes = all, LAUNCHED(gpu_plan_index_select)),
    DP_KERNEL(TAKE_ALONG_AXIS, .dtypes = all, LAUNCHED(gpu_plan_take_along_axis)),
    DP_KERNEL(MASKED_SELECT, .dtypes = all, LAUNCHED(gpu_plan_masked_select)),
    DP_KERNEL(NONZERO, .dtypes = all, LAUNCHED(gpu_plan_nonzero)),
    DP_KERNEL(REPEAT_INTERLEAVE, .dtypes = all, LAUNCHED(gpu_plan_repeat_interleave)),
    DP_KERNEL(INDEX_ADD, .dtypes = all, LAUNCHED(gpu_plan_index_add)),
    DP_KERNEL(INDEX_PUT, .dtypes = all, LAUNCHED(gpu_plan_index_put),
              .scalar_args = 1 << DP_INDEX_PUT_VALUES),
    DP_KERNEL(PUT_ALONG_AXIS, .dtypes = all, LAUNCHED(gpu_plan_put_along_axis),
              .scalar_args = 1 << DP_PUT_ALONG_AXIS_VALUES),
    DP_KERNEL(EMBEDDING_BWD, .dtypes = floats, LAUNCHED(gpu_plan_embedding_bwd)),
    DP_KERNEL(SUM, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(MEAN, .dtypes = ordered_reals, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(PROD, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(MAX, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(MIN, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(ANY, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(ALL, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(LOGSUMEXP, .dtypes = ordered_reals, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(ARGMAX, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(ARGMIN, .dtypes = ordered, LAUNCHED(gpu_plan_reduction)),
    DP_KERNEL(CUMSUM, .dtypes = ordered, LAUNCHED(gpu_plan_cumsum)),
    DP_KERNEL(SORT, .dtypes = ordered, LAUNCHED(gpu_plan_sort), .accepts = gpu_accepts_sort),
    DP_KERNEL(TOPK, .dtypes = ordered, LAUNCHED(gpu_plan_sort), .accepts = gpu_accepts_sort),
    DP_KERNEL(TOP_P_SAMPLING, .dtypes = floats, LAUNCHED(gpu_plan_top_p_sampling)),
    DP_KERNEL(SPECULATE_VERIFY, .dtypes = token_ids, LAUNCHED(gpu_plan_speculate_verify)),
    DP_KERNEL(QUANTIZE_LINEAR, .dtypes = floats, LAUNCHED(gpu_plan_quantize_linear)),
    DP_KERNEL(DEQUANTIZE_LINEAR, .dtypes = floats, LAUNCHED(gpu_plan_dequantize_linear)),
    DP_KERNEL(KV_CACHE_WRITE, .dtypes = floats, LAUNCHED(gpu_plan_kv_cache_write)),
    DP_KERNEL(PAGED_ATTENTION, .dtypes = floats, LAUNCHED(gpu_plan_paged_attention),
              .accepts = gpu_accepts_paged_attention),
    DP_KERNEL(ATTENTION, .dtypes = floats, LAUNCHED(gpu_plan_attention),
              .accepts = gpu_accepts_attention),
    DP_KERNEL(ATTENTION_BWD, .dtypes = floats, LAUNCHED(gpu_plan_attention_bwd),
              .accepts = gpu_accepts_attention),
    DP_KERNEL(ATTENTION_VARLEN, .dtypes = floats, LAUNCHED(gpu_plan_attention_varlen),
              .accepts = gpu_accepts_attention),
    DP_KERNEL(ATTENTION_VARLEN_BWD, .dtypes = floats, LAUNCHED(gpu_plan_attention_varlen_bwd),
              .accepts = gpu_accepts_attention),
    DP_KERNEL(FP8_QUANT, .dtypes = floats, LAUNCHED(gpu_plan_fp8_quant)),
    DP_KERNEL(FP8_DEQUANT, .dtypes = floats, LAUNCHED(gpu_plan_fp8_dequant)),
    DP_KERNEL(FUSED_SWIGLU_SCALE_FP8_QUANT, .dtypes = floats, LAUNCHED(gpu_plan_swiglu_fp8_quant)),
    DP_KERNEL(FP8_GEMM, .dtypes = floats, LAUNCHED(gpu_plan_fp8_gemm)),
    DP_KERNEL(FP8_GEMM_GROUPED, .dtypes = floats, LAUNCHED(gpu_plan_fp8_gemm_grouped)),
    DP_KERNEL(FP8_GEMM_MASKED, .dtypes = floats, LAUNCHED(gpu_plan_fp8_gemm_masked)),
    DP_KERNEL(MATMUL_GROUPED, .dtypes = floats, LAUNCHED(gpu_plan_matmul_grouped)),
    DP_KERNEL(MATMUL_GROUPED_WGRAD, .dtypes = floats_and_e4m3,
              LAUNCHED(gpu_plan_matmul_grouped_wgrad)),
    DP_KERNEL(WEIGHT_QUANT, .dtypes = floats, LAUNCHED(gpu_plan_weight_quant)),
    DP_KERNEL(WEIGHT_ONLY_LINEAR, .dtypes = floats, LAUNCHED(gpu_plan_weight_only_linear)),
    DP_KERNEL(MOE_ROUTE, .dtypes = floats, LAUNCHED(gpu_plan_moe_route)),
    DP_KERNEL(MOE_ROUTE_BWD, .dtypes = floats, LAUNCHED(gpu_plan_moe_route_bwd)),
    DP_KERNEL(MOE_PERMUTE, .dtypes = floats_and_e4m3, LAUNCHED(gpu_plan_moe_permute)),
    DP_KERNEL(MOE_PERMUTE_BWD, .dtypes = floats, LAUNCHED(gpu_plan_moe_permute_bwd)),
    DP_KERNEL(MOE_UNPERMUTE, .dtypes = floats, LAUNCHED(gpu_plan_moe_unpermute)),
    DP_KERNEL(MOE_UNPERMUTE_BWD, .dtypes = floats, LAUNCHED(gpu_plan_moe_unpermute_bwd)),
    DP_KERNEL(SPECULATE_PRE_PROCESS, .dtypes = token_ids, LAUNCHED(gpu_plan_speculate_pre_process)),
};

void gpu_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
