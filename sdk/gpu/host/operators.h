/* The planner of each operator, and what else kernels.c puts in its table. */
#ifndef GPU_OPERATORS_H
#define GPU_OPERATORS_H

#include "grid.h"

/* swiglu.c */
dp_status gpu_plan_swiglu(gpu_plan *plan);
dp_status gpu_plan_swiglu_scale(gpu_plan *plan);
dp_status gpu_plan_swiglu_bwd(gpu_plan *plan);
dp_status gpu_plan_swiglu_scale_bwd(gpu_plan *plan);

/* rows.c */
dp_status gpu_plan_layer_norm(gpu_plan *plan);
dp_status gpu_plan_rms_norm(gpu_plan *plan);
dp_status gpu_plan_add_rms_norm(gpu_plan *plan);

/* reduce.c, scan.c and sort.c */
dp_status gpu_plan_reduction(gpu_plan *plan);
dp_status gpu_plan_cumsum(gpu_plan *plan);
dp_status gpu_plan_sort(gpu_plan *plan);
const char *gpu_accepts_sort(const dp_call *call);

/* pool.c, batch_norm.c, interpolate.c, pad.c and nms.c */
dp_status gpu_plan_pooling(gpu_plan *plan);
dp_status gpu_plan_pooling_bwd(gpu_plan *plan);
const char *gpu_accepts_pooling(const dp_call *call);
dp_status gpu_plan_batch_norm(gpu_plan *plan);
dp_status gpu_plan_batch_norm_bwd(gpu_plan *plan);
dp_status gpu_plan_interpolate(gpu_plan *plan);
const char *gpu_accepts_interpolate(const dp_call *call);
dp_status gpu_plan_pad(gpu_plan *plan);
dp_status gpu_plan_nms(gpu_plan *plan);
const char *gpu_accepts_nms(const dp_call *call);

/* copy.c */
dp_status gpu_plan_copy(gpu_plan *plan);
dp_status gpu_plan_cast(gpu_plan *plan);
dp_status gpu_plan_concat(gpu_plan *plan);

/* band.c */
dp_status gpu_plan_full(gpu_plan *plan);
dp_status gpu_plan_eye(gpu_plan *plan);
dp_status gpu_plan_tril(gpu_plan *plan);
dp_status gpu_plan_triu(gpu_plan *plan);

/* random.c */
dp_status gpu_plan_arange(gpu_plan *plan);
dp_status gpu_plan_uniform(gpu_plan *plan);
dp_status gpu_plan_normal(gpu_plan *plan);
dp_status gpu_plan_dropout(gpu_plan *plan);
dp_status gpu_plan_multinomial(gpu_plan *plan);
/* softmax.c */
dp_status gpu_plan_softmax(gpu_plan *plan);
dp_status gpu_plan_log_softmax(gpu_plan *plan);
dp_status gpu_plan_softmax_bwd(gpu_plan *plan);
dp_status gpu_plan_log_softmax_bwd(gpu_plan *plan);

/* norm_bwd.c, cross_entropy.c and adamw.c */
dp_status gpu_plan_layer_norm_bwd(gpu_plan *plan);
dp_status gpu_plan_rms_norm_bwd(gpu_plan *plan);
dp_status gpu_plan_cross_entropy(gpu_plan *plan);
dp_status gpu_plan_cross_entropy_bwd(gpu_plan *plan);
dp_status gpu_plan_adamw(gpu_plan *plan);

/* tokens.c */
/* gather.c */
dp_status gpu_plan_embedding(gpu_plan *plan);
dp_status gpu_plan_index_select(gpu_plan *plan);
dp_status gpu_plan_take_along_axis(gpu_plan *plan);
dp_status gpu_plan_masked_select(gpu_plan *plan);
dp_status gpu_plan_nonzero(gpu_plan *plan);
dp_status gpu_plan_repeat_interleave(gpu_plan *plan);

/* scatter.c */
dp_status gpu_plan_index_add(gpu_plan *plan);
dp_status gpu_plan_index_put(gpu_plan *plan);
dp_status gpu_plan_put_along_axis(gpu_plan *plan);
dp_status gpu_plan_embedding_bwd(gpu_plan *plan);

/* tokens.c */
dp_status gpu_plan_rope(gpu_plan *plan);
dp_status gpu_plan_rope_bwd(gpu_plan *plan);
dp_status gpu_plan_kv_cache_write(gpu_plan *plan);
dp_status gpu_plan_speculate_pre_process(gpu_plan *plan);

/* sampling.c */
dp_status gpu_plan_top_p_sampling(gpu_plan *plan);
dp_status gpu_plan_speculate_verify(gpu_plan *plan);

/* quantize.c */
dp_status gpu_plan_quantize_linear(gpu_plan *plan);
dp_status gpu_plan_dequantize_linear(gpu_plan *plan);

/* matmul.c */
dp_status gpu_plan_matmul(gpu_plan *plan);
dp_status gpu_plan_byte_matmul(gpu_plan *plan);
dp_status gpu_run_matmul(const dp_call *call);
uint64_t gpu_matmul_pack_size(const dp_call *call, uint32_t index, dp_tensor *packed);

/* fp8.c */
dp_status gpu_plan_fp8_quant(gpu_plan *plan);
dp_status gpu_plan_fp8_dequant(gpu_plan *plan);
dp_status gpu_plan_swiglu_fp8_quant(gpu_plan *plan);

/* grouped.c */
dp_status gpu_plan_fp8_gemm(gpu_plan *plan);
dp_status gpu_plan_fp8_gemm_grouped(gpu_plan *plan);
dp_status gpu_plan_fp8_gemm_masked(gpu_plan *plan);
dp_status gpu_plan_matmul_grouped(gpu_plan *plan);
dp_status gpu_plan_matmul_grouped_wgrad(gpu_plan *plan);

/* conv.c */
dp_status gpu_plan_conv2d(gpu_plan *plan);
dp_status gpu_plan_fused_conv2d(gpu_plan *plan);
dp_status gpu_plan_conv2d_bwd(gpu_plan *plan);
dp_status gpu_plan_conv_transpose(gpu_plan *plan);

/* weights.c */
dp_status gpu_plan_weight_quant(gpu_plan *plan);
dp_status gpu_plan_weight_only_linear(gpu_plan *plan);

/* moe_route.c and moe_rows.c */
dp_status gpu_plan_moe_route(gpu_plan *plan);
dp_status gpu_plan_moe_route_bwd(gpu_plan *plan);
dp_status gpu_plan_moe_permute(gpu_plan *plan);
dp_status gpu_plan_moe_permute_bwd(gpu_plan *plan);
dp_status gpu_plan_moe_unpermute(gpu_plan *plan);
dp_status gpu_plan_moe_unpermute_bwd(gpu_plan *plan);

/* sweep.c */
dp_status gpu_plan_attention(gpu_plan *plan);
dp_status gpu_plan_attention_bwd(gpu_plan *plan);
dp_status gpu_plan_attention_varlen(gpu_plan *plan);
dp_status gpu_plan_attention_varlen_bwd(gpu_plan *plan);
const char *gpu_accepts_attention(const dp_call *call);

/* attention.c */
dp_status gpu_plan_paged_attention(gpu_plan *plan);
const char *gpu_accepts_paged_attention(const dp_call *call);

#endif
