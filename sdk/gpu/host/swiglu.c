/* SwiGLU and its gradients. The halves of a tensor become two operands. */
#include "operators.h"
#include "view.h"

enum { GRADIENT_PACKS = 2, MOST_PLAIN_ELEMENTS = 1 << 30 };

static void bind_halves(gpu_plan *plan, gpu_operand *gate, gpu_operand *value, uint32_t source)
{
    const dp_tensor *tensor = gpu_tensor(plan, source);
    if (!tensor)
        return;
    const int64_t half = tensor->shape[tensor->rank - 1] / 2;
    const dp_tensor gates = gpu_view_columns(tensor, 0, half);
    const dp_tensor values = gpu_view_columns(tensor, half, half);
    gpu_bind_view(plan, gate, source, &gates);
    gpu_bind_view(plan, value, source, &values);
}

static dp_status end_forward(gpu_plan *plan, dp_dtype dtype, int has_bias)
{
    const gpu_space *space = gpu_current(plan)->space;
    gpu_merge_axes(plan);
    const int is_plain = !has_bias && gpu_form(plan, dtype, 0) != GPU_ANY && space->row_rank <= 1 &&
                         space->rows * space->columns <= MOST_PLAIN_ELEMENTS;
    return gpu_end_packs(plan, is_plain ? "swiglu/plain_swiglu" : "swiglu/swiglu", dtype, 0);
}

dp_status gpu_plan_swiglu(gpu_plan *plan)
{
    const dp_tensor *out = gpu_tensor(plan, DP_SWIGLU_OUT);
    gpu_swiglu_args *args = GPU_BEGIN(plan, swiglu, out, out->rank - 1);
    gpu_bind(plan, &args->out, DP_SWIGLU_OUT);
    if (gpu_tensor(plan, DP_SWIGLU_Y)) {
        gpu_bind(plan, &args->gate, DP_SWIGLU_X);
        gpu_bind(plan, &args->value, DP_SWIGLU_Y);
        gpu_bind(plan, &args->gate_bias, DP_SWIGLU_BIAS);
    } else {
        bind_halves(plan, &args->gate, &args->value, DP_SWIGLU_X);
        bind_halves(plan, &args->gate_bias, &args->value_bias, DP_SWIGLU_BIAS);
    }
    return end_forward(plan, out->dtype, gpu_tensor(plan, DP_SWIGLU_BIAS) != NULL);
}

dp_status gpu_plan_swiglu_scale(gpu_plan *plan)
{
    const dp_tensor *out = gpu_tensor(plan, DP_FUSED_SWIGLU_SCALE_OUT);
    gpu_swiglu_args *args = GPU_BEGIN(plan, swiglu, out, 1);
    bind_halves(plan, &args->gate, &args->value, DP_FUSED_SWIGLU_SCALE_X);
    gpu_bind_rows(plan, &args->scale, DP_FUSED_SWIGLU_SCALE_SCALE);
    gpu_bind(plan, &args->out, DP_FUSED_SWIGLU_SCALE_OUT);
    return end_forward(plan, out->dtype, 0);
}

static gpu_swiglu_bwd_args *begin_gradient(gpu_plan *plan, uint32_t x, uint32_t dout, uint32_t dx)
{
    const dp_tensor *like = gpu_tensor(plan, dout);
    gpu_swiglu_bwd_args *args = GPU_BEGIN(plan, swiglu_bwd, like, like->rank - 1);
    bind_halves(plan, &args->gate, &args->value, x);
    bind_halves(plan, &args->dgate, &args->dvalue, dx);
    gpu_bind(plan, &args->dout, dout);
    return args;
}

dp_status gpu_plan_swiglu_bwd(gpu_plan *plan)
{
    const dp_dtype dtype = gpu_tensor(plan, DP_FUSED_SWIGLU_BWD_X)->dtype;
    begin_gradient(plan, DP_FUSED_SWIGLU_BWD_X, DP_FUSED_SWIGLU_BWD_DOUT, DP_FUSED_SWIGLU_BWD_DX);
    return gpu_end_packs(plan, "swiglu/swiglu_bwd", dtype, 0);
}

dp_status gpu_plan_swiglu_scale_bwd(gpu_plan *plan)
{
    const dp_dtype dtype = gpu_tensor(plan, DP_FUSED_SWIGLU_SCALE_BWD_X)->dtype;
    gpu_swiglu_bwd_args *args =
        begin_gradient(plan, DP_FUSED_SWIGLU_SCALE_BWD_X, DP_FUSED_SWIGLU_SCALE_BWD_DOUT,
                       DP_FUSED_SWIGLU_SCALE_BWD_DX);
    gpu_bind_rows(plan, &args->scale, DP_FUSED_SWIGLU_SCALE_BWD_SCALE);
    gpu_bind_rows(plan, &args->dscale, DP_FUSED_SWIGLU_SCALE_BWD_DSCALE);
    return gpu_end_teams(plan, "swiglu/swiglu_scale_bwd", dtype, 0, GRADIENT_PACKS);
}
