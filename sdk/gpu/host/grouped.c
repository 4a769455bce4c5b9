/* Block-scaled and grouped matrix products, which share one tiled kernel. */
#include "operators.h"
#include "stack.h"
#include "view.h"

#include <kernels/fp8_args.h>

/* Adds the launch that checks `group` and sums it up at the start of scratch memory. */
static dp_status add_groups(gpu_plan *plan, uint32_t source, int64_t groups)
{
    const dp_tensor *group = gpu_tensor(plan, source);
    const int64_t tiles = gpu_divide_up(group->shape[0], GPU_FP8_SIDE);
    gpu_group_args *args = GPU_BEGIN(plan, group, group, 1);
    args->groups = groups;
    gpu_reserve(plan, (uint64_t)tiles * sizeof(gpu_group_tile));
    gpu_bind_address(plan, &args->tiles, GPU_SCRATCH);
    gpu_bind_stack(plan, &args->group, source);
    return gpu_end(plan, "grouped/find_groups", GPU_ANY,
                   gpu_divide_up(tiles, GPU_BLOCK / GPU_GROUP_TEAM));
}

static gpu_grouped_args *begin_product(gpu_plan *plan, uint32_t target, int64_t k)
{
    const dp_tensor *out = gpu_tensor(plan, target);
    const int64_t m = out->shape[out->rank - 2], n = out->shape[out->rank - 1];
    const dp_tensor *tiles = GPU_SPACE(out->rank == 3 ? out->shape[0] : 1,
                                       gpu_divide_up(n, GPU_TILE), gpu_divide_up(m, GPU_TILE));
    gpu_grouped_args *args = GPU_BEGIN(plan, grouped, tiles, 2);
    args->m = m;
    args->n = n;
    args->k = k;
    gpu_bind_stack(plan, &args->out, target);
    return args;
}

static dp_status end_product(gpu_plan *plan, const gpu_grouped_args *args)
{
    const int64_t blocks = args->space.rows * args->space.columns;
    if (args->a.first.dtype == GPU_F8E4M3)
        return gpu_end(plan, "grouped/product_e4m3", GPU_ANY, blocks);
    return gpu_end(plan, "grouped/product", args->a.first.dtype, blocks);
}

#define IS_SHARED(name)                                                                            \
    ((int)DP_FP8_GEMM_##name == DP_FP8_GEMM_GROUPED_##name &&                                      \
     (int)DP_FP8_GEMM_##name == DP_FP8_GEMM_MASKED_##name)
_Static_assert(IS_SHARED(A) && IS_SHARED(A_SCALE) && IS_SHARED(B) && IS_SHARED(B_SCALE) &&
                   IS_SHARED(OUT),
               "the three forms of fp8_gemm have these arguments in the same places");

static gpu_grouped_args *begin_fp8(gpu_plan *plan)
{
    const dp_tensor *a = gpu_tensor(plan, DP_FP8_GEMM_A);
    gpu_grouped_args *args = begin_product(plan, DP_FP8_GEMM_OUT, a->shape[a->rank - 1]);
    args->b_shift = GPU_FP8_SHIFT;
    gpu_bind_stack(plan, &args->a, DP_FP8_GEMM_A);
    gpu_bind_stack(plan, &args->a_scale, DP_FP8_GEMM_A_SCALE);
    gpu_bind_stack(plan, &args->b, DP_FP8_GEMM_B);
    gpu_bind_stack(plan, &args->b_scale, DP_FP8_GEMM_B_SCALE);
    return args;
}

dp_status gpu_plan_fp8_gemm(gpu_plan *plan)
{
    gpu_grouped_args *args = begin_fp8(plan);
    if (gpu_tensor(plan, DP_FP8_GEMM_B_SCALE)->shape[0] == args->n)
        args->b_shift = 0;
    gpu_bind_stack(plan, &args->c, DP_FP8_GEMM_C);
    return end_product(plan, args);
}

dp_status gpu_plan_fp8_gemm_masked(gpu_plan *plan)
{
    gpu_grouped_args *args = begin_fp8(plan);
    gpu_bind_stack(plan, &args->counts, DP_FP8_GEMM_MASKED_ROWS);
    return end_product(plan, args);
}

dp_status gpu_plan_fp8_gemm_grouped(gpu_plan *plan)
{
    const dp_status status = add_groups(plan, DP_FP8_GEMM_GROUPED_GROUP,
                                        gpu_tensor(plan, DP_FP8_GEMM_GROUPED_B)->shape[0]);
    if (status != DP_OK)
        return status;
    gpu_grouped_args *args = begin_fp8(plan);
    gpu_bind_address(plan, &args->row_tiles, GPU_SCRATCH);
    return end_product(plan, args);
}

dp_status gpu_plan_matmul_grouped(gpu_plan *plan)
{
    const dp_tensor *b = gpu_tensor(plan, DP_MATMUL_GROUPED_B);
    const dp_status status = add_groups(plan, DP_MATMUL_GROUPED_GROUP, b->shape[0]);
    if (status != DP_OK)
        return status;
    gpu_grouped_args *args = begin_product(plan, DP_MATMUL_GROUPED_OUT, b->shape[2]);
    gpu_bind_stack(plan, &args->a, DP_MATMUL_GROUPED_A);
    gpu_bind_stack(plan, &args->b, DP_MATMUL_GROUPED_B);
    gpu_bind_address(plan, &args->row_tiles, GPU_SCRATCH);
    return end_product(plan, args);
}

static void bind_transposed(gpu_plan *plan, gpu_matrices *matrix, uint32_t source)
{
    const dp_tensor *tensor = gpu_tensor(plan, source);
    if (!tensor)
        return;
    const dp_tensor view = gpu_view_axis_last(tensor, 0);
    gpu_bind_stack_view(plan, matrix, source, &view);
}

dp_status gpu_plan_matmul_grouped_wgrad(gpu_plan *plan)
{
    const dp_status status = add_groups(plan, DP_MATMUL_GROUPED_WGRAD_GROUP,
                                        gpu_tensor(plan, DP_MATMUL_GROUPED_WGRAD_DB)->shape[0]);
    if (status != DP_OK)
        return status;
    gpu_grouped_args *args = begin_product(plan, DP_MATMUL_GROUPED_WGRAD_DB,
                                           gpu_tensor(plan, DP_MATMUL_GROUPED_WGRAD_A)->shape[0]);
    bind_transposed(plan, &args->a, DP_MATMUL_GROUPED_WGRAD_DOUT);
    bind_transposed(plan, &args->a_scale, DP_MATMUL_GROUPED_WGRAD_DOUT_SCALE);
    bind_transposed(plan, &args->b, DP_MATMUL_GROUPED_WGRAD_A);
    bind_transposed(plan, &args->b_scale, DP_MATMUL_GROUPED_WGRAD_A_SCALE);
    gpu_bind_address(plan, &args->term_tiles, GPU_SCRATCH);
    return end_product(plan, args);
}
