/* The `compose` of each definition. composer.h says how one is written. */
#ifndef DP_OPS_COMPOSITIONS_H
#define DP_OPS_COMPOSITIONS_H

#include <devplug/plugin.h>

/* attention.c */
dp_status dp_compose_attention(const dp_call *call);
dp_status dp_compose_attention_bwd(const dp_call *call);
dp_status dp_compose_attention_varlen(const dp_call *call);
dp_status dp_compose_attention_varlen_bwd(const dp_call *call);

/* chain.c */
dp_status dp_compose_elementwise_chain(const dp_call *call);

/* conv.c */
dp_status dp_compose_conv2d(const dp_call *call);
dp_status dp_compose_fused_conv2d_add_act(const dp_call *call);
dp_status dp_compose_conv2d_bwd(const dp_call *call);
dp_status dp_compose_conv_transpose(const dp_call *call);

/* elementwise.c */
dp_status dp_compose_elementwise(const dp_call *call);

/* fp8.c */
dp_status dp_compose_fp8_quant(const dp_call *call);
dp_status dp_compose_fp8_dequant(const dp_call *call);
dp_status dp_compose_fused_swiglu_scale_fp8_quant(const dp_call *call);

/* fp8_gemm.c */
dp_status dp_compose_fp8_gemm(const dp_call *call);
dp_status dp_compose_fp8_gemm_masked(const dp_call *call);

/* grouped.c */
dp_status dp_compose_fp8_gemm_grouped(const dp_call *call);
dp_status dp_compose_matmul_grouped(const dp_call *call);
dp_status dp_compose_matmul_grouped_wgrad(const dp_call *call);

/* index.c */
dp_status dp_compose_index_select(const dp_call *call);
dp_status dp_compose_embedding(const dp_call *call);
dp_status dp_compose_embedding_bwd(const dp_call *call);
dp_status dp_compose_index_add(const dp_call *call);
dp_status dp_compose_put_along_axis(const dp_call *call);
dp_status dp_compose_masked_select(const dp_call *call);
dp_status dp_compose_nonzero(const dp_call *call);
dp_status dp_compose_repeat_interleave(const dp_call *call);

/* make.c */
dp_status dp_compose_fill(const dp_call *call);
dp_status dp_compose_arange(const dp_call *call);
dp_status dp_compose_eye(const dp_call *call);
dp_status dp_compose_triangle(const dp_call *call);
dp_status dp_compose_concat(const dp_call *call);

/* moe_permute.c */
dp_status dp_compose_moe_permute(const dp_call *call);
dp_status dp_compose_moe_permute_bwd(const dp_call *call);
dp_status dp_compose_moe_unpermute(const dp_call *call);
dp_status dp_compose_moe_unpermute_bwd(const dp_call *call);

/* moe_route.c */
dp_status dp_compose_moe_route(const dp_call *call);
dp_status dp_compose_moe_route_bwd(const dp_call *call);
dp_status dp_compose_fused_moe(const dp_call *call);

/* norm.c */
dp_status dp_compose_layer_norm(const dp_call *call);
dp_status dp_compose_rms_norm(const dp_call *call);
dp_status dp_compose_add_rms_norm(const dp_call *call);
dp_status dp_compose_layer_norm_bwd(const dp_call *call);
dp_status dp_compose_rms_norm_bwd(const dp_call *call);

/* quantize.c */
dp_status dp_compose_weight_quant(const dp_call *call);
dp_status dp_compose_weight_only_linear(const dp_call *call);
dp_status dp_compose_quantize_linear(const dp_call *call);
dp_status dp_compose_dequantize_linear(const dp_call *call);

/* pooling.c */
dp_status dp_compose_max_pool2d(const dp_call *call);
dp_status dp_compose_max_pool2d_bwd(const dp_call *call);
dp_status dp_compose_avg_pool2d(const dp_call *call);
dp_status dp_compose_avg_pool2d_bwd(const dp_call *call);
dp_status dp_compose_adaptive_avg_pool2d(const dp_call *call);
dp_status dp_compose_adaptive_max_pool2d(const dp_call *call);
dp_status dp_compose_adaptive_avg_pool2d_bwd(const dp_call *call);
dp_status dp_compose_adaptive_max_pool2d_bwd(const dp_call *call);

/* batch_norm.c */
dp_status dp_compose_batch_norm(const dp_call *call);
dp_status dp_compose_batch_norm_bwd(const dp_call *call);

/* resize.c */
dp_status dp_compose_interpolate(const dp_call *call);
dp_status dp_compose_pad(const dp_call *call);

/* nms.c */
dp_status dp_compose_nms(const dp_call *call);

/* reduce.c */
dp_status dp_compose_reduction(const dp_call *call);
dp_status dp_compose_search(const dp_call *call);
dp_status dp_compose_topk(const dp_call *call);

/* sampling.c */
dp_status dp_compose_speculate_verify(const dp_call *call);
dp_status dp_compose_top_p_sampling(const dp_call *call);

/* serving.c */
dp_status dp_compose_kv_cache_write(const dp_call *call);
dp_status dp_compose_paged_attention(const dp_call *call);
dp_status dp_compose_speculate_pre_process(const dp_call *call);

/* softmax.c */
dp_status dp_compose_softmax(const dp_call *call);
dp_status dp_compose_softmax_bwd(const dp_call *call);
dp_status dp_compose_cross_entropy(const dp_call *call);
dp_status dp_compose_cross_entropy_bwd(const dp_call *call);

/* train.c */
dp_status dp_compose_dropout(const dp_call *call);
dp_status dp_compose_adamw(const dp_call *call);

/* transformer.c */
dp_status dp_compose_swiglu(const dp_call *call);
dp_status dp_compose_fused_swiglu_scale(const dp_call *call);
dp_status dp_compose_fused_swiglu_bwd(const dp_call *call);
dp_status dp_compose_fused_swiglu_scale_bwd(const dp_call *call);
dp_status dp_compose_rope(const dp_call *call);
dp_status dp_compose_matmul(const dp_call *call);

/* update.c */
dp_status dp_compose_addcmul(const dp_call *call);
dp_status dp_compose_addcdiv(const dp_call *call);
dp_status dp_compose_lerp(const dp_call *call);

#endif
