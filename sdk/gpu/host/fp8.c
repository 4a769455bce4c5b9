/* fp8_quant, alone or after SwiGLU, and fp8_dequant. */
#include "operators.h"
#include "stack.h"
#include "view.h"

#include <kernels/fp8_args.h>

/* The arguments that all three have. */
typedef struct fp8_call {
    uint32_t wide, q, scales;
    int64_t block_rows;
    int64_t pow2;
} fp8_call;

/* Begins a launch over bands of `height` rows. */
static gpu_fp8_args *begin_bands(gpu_plan *plan, fp8_call call, int64_t height)
{
    const dp_tensor *q = gpu_tensor(plan, call.q);
    const int64_t m = q->shape[q->rank - 2], k = q->shape[q->rank - 1];
    const dp_tensor *bands = GPU_SPACE(q->rank == 3 ? q->shape[0] : 1, gpu_divide_up(m, height),
                                       gpu_divide_up(k, GPU_FP8_SIDE));
    gpu_fp8_args *args = GPU_BEGIN(plan, fp8, bands, 2);
    args->m = m;
    args->k = k;
    args->row_shift = call.block_rows == 1 ? 0 : GPU_FP8_SHIFT;
    args->pow2 = call.pow2 != 0;
    gpu_bind_stack(plan, &args->wide, call.wide);
    gpu_bind_stack(plan, &args->q, call.q);
    gpu_bind_stack(plan, &args->scales, call.scales);
    return args;
}

static dp_status end_bands(gpu_plan *plan, const char *kernel, uint32_t form, int64_t team)
{
    const gpu_space *space = gpu_current(plan)->space;
    return gpu_end(plan, kernel, form,
                   gpu_divide_up(space->rows * space->columns, GPU_BLOCK / team));
}

/* The form of the wide side, if it has packs and q has as many codes in each item. */
static uint32_t form_of(const gpu_plan *plan, fp8_call call)
{
    const dp_tensor *wide = gpu_tensor(plan, call.wide);
    const uint32_t form = gpu_dtype(wide->dtype);
    const int64_t width = gpu_width(form);
    return gpu_has_items(wide, width) && gpu_has_items(gpu_tensor(plan, call.q), width) ? form
                                                                                        : GPU_ANY;
}

static int is_turned(const dp_tensor *x, const dp_tensor *q)
{
    const dp_tensor columns = gpu_view_axis_last(x, x->rank - 2);
    return gpu_has_items(&columns, gpu_width(gpu_dtype(x->dtype))) &&
           x->shape[x->rank - 2] % GPU_TURNED_PART == 0 && gpu_has_items(q, GPU_TURNED_PART);
}

dp_status gpu_plan_fp8_quant(gpu_plan *plan)
{
    const fp8_call call = {DP_FP8_QUANT_X, DP_FP8_QUANT_Q, DP_FP8_QUANT_SCALE,
                           plan->call->args[DP_FP8_QUANT_BLOCK_ROWS].as.integer,
                           plan->call->args[DP_FP8_QUANT_POW2].as.integer};
    const dp_tensor *x = gpu_tensor(plan, call.wide);
    const uint32_t form = form_of(plan, call);
    if (form == GPU_ANY && is_turned(x, gpu_tensor(plan, call.q))) {
        begin_bands(plan, call, GPU_FP8_SIDE);
        return end_bands(plan, "fp8_turned/quant_turned", gpu_dtype(x->dtype), GPU_BLOCK);
    }
    if (call.block_rows > 1) {
        begin_bands(plan, call, GPU_FP8_SIDE);
        return end_bands(plan, form == GPU_ANY ? "fp8_quant/quant" : "fp8_quant/quant_squares",
                         form, GPU_BLOCK);
    }
    begin_bands(plan, call, form == GPU_ANY ? 1 : GPU_QUANT_ROWS);
    return end_bands(plan, form == GPU_ANY ? "fp8_quant/quant" : "fp8_quant/quant_rows", form,
                     GPU_FP8_TEAM);
}

dp_status gpu_plan_swiglu_fp8_quant(gpu_plan *plan)
{
    const fp8_call call = {DP_FUSED_SWIGLU_SCALE_FP8_QUANT_X, DP_FUSED_SWIGLU_SCALE_FP8_QUANT_Q,
                           DP_FUSED_SWIGLU_SCALE_FP8_QUANT_Q_SCALE, 1,
                           plan->call->args[DP_FUSED_SWIGLU_SCALE_FP8_QUANT_POW2].as.integer};
    const uint32_t form = form_of(plan, call);
    gpu_fp8_args *args = begin_bands(plan, call, form == GPU_ANY ? 1 : GPU_QUANT_ROWS);
    args->to_values = args->k * args->wide.column_stride;
    gpu_bind_stack(plan, &args->factors, DP_FUSED_SWIGLU_SCALE_FP8_QUANT_SCALE);
    return end_bands(plan, form == GPU_ANY ? "fp8_quant/quant" : "fp8_quant/swiglu_quant", form,
                     GPU_FP8_TEAM);
}

dp_status gpu_plan_fp8_dequant(gpu_plan *plan)
{
    const fp8_call call = {DP_FP8_DEQUANT_OUT, DP_FP8_DEQUANT_Q, DP_FP8_DEQUANT_SCALE,
                           plan->call->args[DP_FP8_DEQUANT_BLOCK_ROWS].as.integer, 0};
    const uint32_t form = form_of(plan, call);
    begin_bands(plan, call, form == GPU_ANY ? 1 : GPU_DEQUANT_ROWS);
    return end_bands(plan, "fp8_dequant/dequant", form, GPU_FP8_TEAM);
}
