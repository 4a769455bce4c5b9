#include "sweep_operands.h"

/* `axes` says which of the last `rank` axes of a tensor of any rank each of the four is. */
static gpu_heads arrange(const gpu_plan *plan, uint32_t source, int32_t rank, const int32_t *axes)
{
    const dp_tensor *tensor = gpu_tensor(plan, source);
    if (!tensor)
        return (gpu_heads){0};
    gpu_heads heads = {{.data = tensor->data, .dtype = tensor->dtype, .rank = 4}, source};
    for (int32_t axis = 0; axis < 4; axis++) {
        const int32_t own = axes[axis] + tensor->rank - rank;
        const int exists = own >= 0 && own < tensor->rank;
        heads.view.shape[axis] = exists ? tensor->shape[own] : 1;
        heads.view.strides[axis] = exists ? tensor->strides[own] : 0;
    }
    return heads;
}

gpu_heads gpu_heads_of(const gpu_plan *plan, uint32_t source)
{
    return arrange(plan, source, 4, (const int32_t[]){0, 1, 2, 3});
}

gpu_heads gpu_heads_of_transposed(const gpu_plan *plan, uint32_t source, int32_t rank)
{
    return arrange(plan, source, rank, (const int32_t[]){0, 2, 1, 3});
}

static gpu_heads reserve(gpu_plan *plan, const gpu_heads *model, dp_dtype dtype, int64_t splits,
                         int64_t columns)
{
    const int64_t *rows = model->view.shape;
    const int64_t shape[] = {splits * rows[0], rows[1], rows[2], columns};
    return (gpu_heads){gpu_reserve_tensor(plan, dtype, 4, shape), GPU_SCRATCH};
}

gpu_heads gpu_reserve_heads(gpu_plan *plan, const gpu_heads *model, int64_t splits, int64_t columns)
{
    return reserve(plan, model, DP_F32, splits, columns);
}

void gpu_bind_heads(gpu_plan *plan, gpu_operand *operand, const gpu_heads *heads)
{
    if (heads->view.rank > 0)
        gpu_bind_view(plan, operand, heads->source, &heads->view);
}

int64_t gpu_padded_columns(const gpu_heads *heads)
{
    const int64_t width = gpu_width(gpu_dtype(heads->view.dtype));
    return gpu_divide_up(heads->view.shape[3], width) * width;
}

static int is_made_of_packs(const gpu_heads *heads)
{
    const dp_tensor *view = &heads->view;
    uint64_t steps = (uintptr_t)view->data;
    for (int32_t axis = 0; axis < 3; axis++)
        steps |= view->shape[axis] > 1 ? (uint64_t)gpu_byte_stride(view, axis) : 0;
    return steps % GPU_PACK_BYTES == 0 && view->strides[3] == 1 &&
           gpu_padded_columns(heads) == view->shape[3];
}

static dp_status end_elements(gpu_plan *plan, const char *kernel)
{
    const gpu_space *space = gpu_current(plan)->space;
    gpu_merge_axes(plan);
    return gpu_end(plan, kernel, GPU_ANY, gpu_divide_up(space->rows * space->columns, GPU_BLOCK));
}

dp_status gpu_pad_heads(gpu_plan *plan, gpu_heads *input)
{
    if (input->view.rank == 0 || dp_tensor_count(&input->view) == 0 || is_made_of_packs(input))
        return DP_OK;
    const gpu_heads padded = reserve(plan, input, input->view.dtype, 1, gpu_padded_columns(input));
    gpu_sweep_pad_args *args = GPU_BEGIN(plan, sweep_pad, &padded.view, 3);
    gpu_bind_heads(plan, &args->x, input);
    gpu_bind_heads(plan, &args->out, &padded);
    args->length = input->view.shape[3];
    *input = padded;
    return end_elements(plan, "attention/pad_rows");
}

gpu_heads gpu_place_result(gpu_plan *plan, const gpu_heads *result, int64_t splits)
{
    if (dp_tensor_count(&result->view) == 0 || (splits == 1 && is_made_of_packs(result)))
        return *result;
    return gpu_reserve_heads(plan, result, splits, gpu_padded_columns(result));
}

dp_status gpu_start_sums(gpu_plan *plan, const gpu_heads *result, gpu_heads *out_sums)
{
    *out_sums = *result;
    if (dp_tensor_count(&result->view) == 0)
        return DP_OK;
    if (result->view.dtype != DP_F32 || !is_made_of_packs(result))
        *out_sums = gpu_reserve_heads(plan, result, 1, gpu_padded_columns(result));
    gpu_sweep_pad_args *args = GPU_BEGIN(plan, sweep_pad, &out_sums->view, 3);
    gpu_bind_heads(plan, &args->out, out_sums);
    return end_elements(plan, "attention/pad_rows");
}

dp_status gpu_join_result(gpu_plan *plan, const gpu_heads *result, const gpu_heads *parts,
                          const gpu_heads *statistics, const gpu_heads *lse)
{
    if (parts->source != GPU_SCRATCH)
        return DP_OK;
    const int64_t batches = result->view.shape[0];
    gpu_sweep_join_args *args = GPU_BEGIN(plan, sweep_join, &result->view, 3);
    gpu_bind_heads(plan, &args->out, result);
    gpu_bind_heads(plan, &args->parts, parts);
    gpu_bind_heads(plan, &args->statistics, statistics);
    gpu_bind_heads(plan, &args->lse, lse);
    args->splits = parts->view.shape[0] / batches;
    args->part_bytes = batches * gpu_byte_stride(&parts->view, 0);
    args->statistics_bytes = batches * statistics->view.strides[0] * (int64_t)sizeof(float);
    return end_elements(plan, "attention/join_splits");
}
