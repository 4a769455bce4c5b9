#include "kernels/kernels.h"
#include "vector/vector.h"

extern const dp_kernel PER_ISA(cpu_attention_kernels)[];
extern const dp_kernel PER_ISA(cpu_cast_kernels)[];
extern const dp_kernel PER_ISA(cpu_conv_kernels)[];
extern const dp_kernel PER_ISA(cpu_chain_kernels)[];
extern const dp_kernel PER_ISA(cpu_elementwise_kernels)[];
extern const dp_kernel PER_ISA(cpu_matmul_kernels)[];
extern const dp_kernel PER_ISA(cpu_multinomial_kernels)[];
extern const dp_kernel PER_ISA(cpu_norm_kernels)[];
extern const dp_kernel PER_ISA(cpu_random_kernels)[];
extern const dp_kernel PER_ISA(cpu_reduce_kernels)[];
extern const dp_kernel PER_ISA(cpu_cumsum_kernels)[];
extern const dp_kernel PER_ISA(cpu_sort_kernels)[];
extern const dp_kernel PER_ISA(cpu_rope_kernels)[];
extern const dp_kernel PER_ISA(cpu_adamw_kernels)[];
extern const dp_kernel PER_ISA(cpu_cross_entropy_kernels)[];
extern const dp_kernel PER_ISA(cpu_norm_bwd_kernels)[];
extern const dp_kernel PER_ISA(cpu_softmax_kernels)[];
extern const dp_kernel PER_ISA(cpu_swiglu_kernels)[];
extern const dp_kernel PER_ISA(cpu_scatter_kernels)[];
extern const dp_kernel PER_ISA(cpu_fp8_kernels)[];
extern const dp_kernel PER_ISA(cpu_grouped_kernels)[];
extern const dp_kernel PER_ISA(cpu_moe_route_kernels)[];
extern const dp_kernel PER_ISA(cpu_moe_unpermute_kernels)[];
extern const dp_kernel PER_ISA(cpu_weight_only_kernels)[];
extern const dp_kernel PER_ISA(cpu_top_p_kernels)[];
extern const dp_kernel PER_ISA(cpu_weight_quant_kernels)[];
extern const dp_kernel PER_ISA(cpu_quantize_kernels)[];
extern const dp_kernel cpu_moe_permute_kernels[];
extern const dp_kernel PER_ISA(cpu_batch_norm_kernels)[];
extern const dp_kernel PER_ISA(cpu_nms_kernels)[];
extern const dp_kernel PER_ISA(cpu_pooling_kernels)[];
extern const dp_kernel cpu_pad_kernels[];
extern const dp_kernel cpu_compact_kernels[];
extern const dp_kernel cpu_gather_kernels[];
extern const dp_kernel cpu_index_kernels[];
extern const dp_kernel PER_ISA(cpu_make_kernels)[];
extern const dp_kernel cpu_speculate_kernels[];

const dp_kernel *const PER_ISA(cpu_families)[] = {
    PER_ISA(cpu_attention_kernels),
    PER_ISA(cpu_cast_kernels),
    PER_ISA(cpu_conv_kernels),
    PER_ISA(cpu_chain_kernels),
    PER_ISA(cpu_elementwise_kernels),
    PER_ISA(cpu_matmul_kernels),
    PER_ISA(cpu_multinomial_kernels),
    PER_ISA(cpu_norm_kernels),
    PER_ISA(cpu_random_kernels),
    PER_ISA(cpu_reduce_kernels),
    PER_ISA(cpu_cumsum_kernels),
    PER_ISA(cpu_sort_kernels),
    PER_ISA(cpu_rope_kernels),
    PER_ISA(cpu_adamw_kernels),
    PER_ISA(cpu_cross_entropy_kernels),
    PER_ISA(cpu_norm_bwd_kernels),
    PER_ISA(cpu_softmax_kernels),
    PER_ISA(cpu_swiglu_kernels),
    PER_ISA(cpu_scatter_kernels),
    PER_ISA(cpu_fp8_kernels),
    PER_ISA(cpu_grouped_kernels),
    PER_ISA(cpu_moe_route_kernels),
    PER_ISA(cpu_moe_unpermute_kernels),
    PER_ISA(cpu_weight_only_kernels),
    PER_ISA(cpu_top_p_kernels),
    PER_ISA(cpu_weight_quant_kernels),
    PER_ISA(cpu_quantize_kernels),
    cpu_moe_permute_kernels,
    PER_ISA(cpu_batch_norm_kernels),
    PER_ISA(cpu_nms_kernels),
    PER_ISA(cpu_pooling_kernels),
    cpu_pad_kernels,
    cpu_compact_kernels,
    cpu_gather_kernels,
    cpu_index_kernels,
    PER_ISA(cpu_make_kernels),
    cpu_speculate_kernels,
    NULL,
};
