#include "plan.h"

#include <stdlib.h>

/* Some drivers count a grid's threads in 32 bits. */
enum { MAX_GRID_BLOCKS = 1 << 23 };

_Static_assert(sizeof(gpu_args) <= 1024, "OpenCL promises no larger parameter");
_Static_assert(GPU_MAX_RANK == DP_MAX_RANK, "kernels hold every axis");
_Static_assert((int)GPU_FAULT_INDEX == DP_FAULT_INDEX && (int)GPU_FAULT_LENGTH == DP_FAULT_LENGTH,
               "kernels report the core's faults");

dp_status gpu_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const gpu_operator *planner = call->kernel_data;
    gpu_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    plan->call = call;
    const dp_status status = planner->plan(plan);
    plan->call = NULL;
    if (status != DP_OK) {
        gpu_release(call->context, plan);
        return status;
    }
    *out_plan = plan;
    *out_scratch_bytes = plan->scratch_bytes;
    return DP_OK;
}

void gpu_release(void *context, void *plan)
{
    const gpu_device *device = context;
    gpu_plan *self = plan;
    if (self->product)
        device->driver->product_release(self->product);
    free(self);
}

static dp_status run_launch(const dp_call *call, const gpu_launch *launch)
{
    gpu_device *device = call->context;
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const gpu_binding *binding = &launch->bindings[i];
        const void *start = binding->source == GPU_SCRATCH
                                ? call->scratch
                                : dp_call_tensor(call, binding->source)->data;
        *binding->address = (uintptr_t)start + (uint64_t)binding->offset;
    }
    launch->space->status = (uintptr_t)call->status;
    launch->space->ticket = call->ticket;

    dp_status status = DP_OK;
    for (int64_t first = 0; first < launch->blocks && status == DP_OK; first += MAX_GRID_BLOCKS) {
        const int64_t left = launch->blocks - first;
        launch->space->first_block = first;
        status = device->driver->launch(device, call->stream, &launch->function,
                                        (uint32_t)(left < MAX_GRID_BLOCKS ? left : MAX_GRID_BLOCKS),
                                        launch->space, launch->args_bytes);
    }
    return status;
}

dp_status gpu_run(const dp_call *call)
{
    const gpu_plan *plan = call->plan;
    dp_status status = DP_OK;
    for (uint32_t i = 0; i < plan->launch_count && status == DP_OK; i++)
        status = run_launch(call, &plan->launches[i]);
    return status;
}

gpu_args *gpu_begin(gpu_plan *plan, uint32_t args_bytes, const dp_tensor *like, int32_t row_rank)
{
    gpu_args *args = memset(&plan->args[plan->launch_count], 0, sizeof *args);
    gpu_space *space = &args->space;
    plan->launches[plan->launch_count++] = (gpu_launch){.space = space, .args_bytes = args_bytes};
    space->rank = like->rank;
    space->row_rank = row_rank;
    space->rows = space->columns = 1;
    for (int32_t axis = 0; axis < like->rank; axis++) {
        space->shape[axis] = like->shape[axis];
        *(axis < row_rank ? &space->rows : &space->columns) *= like->shape[axis];
    }
    return args;
}

uint32_t gpu_dtype(dp_dtype dtype)
{
    static const dp_dtype dtypes[] = {
        [GPU_F32] = DP_F32,   [GPU_F16] = DP_F16,       [GPU_BF16] = DP_BF16,
        [GPU_F64] = DP_F64,   [GPU_F8E4M3] = DP_F8E4M3, [GPU_F8E5M2] = DP_F8E5M2,
        [GPU_BOOL] = DP_BOOL, [GPU_U8] = DP_U8,         [GPU_I8] = DP_I8,
        [GPU_I16] = DP_I16,   [GPU_I32] = DP_I32,       [GPU_I64] = DP_I64};
    uint32_t code = DP_COUNT_OF(dtypes) - 1;
    while (code != GPU_ANY && dtypes[code] != dtype)
        code--;
    return code;
}

gpu_binding *gpu_bind_address(gpu_plan *plan, uint64_t *address, uint32_t source)
{
    gpu_launch *launch = gpu_current(plan);
    gpu_binding *binding = &launch->bindings[launch->binding_count++];
    *binding = (gpu_binding){.address = address, .source = source};
    return binding;
}

/* The view's axis 0 becomes the space's axis `first`. */
static gpu_binding *bind_axes(gpu_plan *plan, gpu_operand *operand, uint32_t source,
                              const dp_tensor *view, int32_t first, int32_t count)
{
    const void *start = source == GPU_SCRATCH ? NULL : gpu_tensor(plan, source)->data;
    gpu_binding *binding = gpu_bind_address(plan, &operand->address, source);
    binding->operand = operand;
    binding->offset = (int64_t)((uintptr_t)view->data - (uintptr_t)start);
    binding->item_bytes = (uint32_t)dp_dtype_bytes(view->dtype);
    operand->dtype = gpu_dtype(view->dtype);
    for (int32_t axis = 0; axis < count; axis++)
        operand->strides[first + axis] = view->shape[axis] == 1 ? 0 : gpu_byte_stride(view, axis);
    return binding;
}

void gpu_bind_view(gpu_plan *plan, gpu_operand *operand, uint32_t source, const dp_tensor *view)
{
    if (!view)
        return;
    const int32_t first = gpu_current(plan)->space->rank - view->rank;
    bind_axes(plan, operand, source, view, first, view->rank)->alignment =
        gpu_alignment((uintptr_t)view->data);
}

void gpu_bind(gpu_plan *plan, gpu_operand *operand, uint32_t source)
{
    gpu_bind_view(plan, operand, source, gpu_tensor(plan, source));
}

void gpu_bind_rows_view(gpu_plan *plan, gpu_operand *operand, uint32_t source,
                        const dp_tensor *view)
{
    const int32_t row_rank = gpu_current(plan)->space->row_rank;
    if (view)
        bind_axes(plan, operand, source, view, 0, view->rank < row_rank ? view->rank : row_rank);
}

void gpu_bind_rows(gpu_plan *plan, gpu_operand *operand, uint32_t source)
{
    gpu_bind_rows_view(plan, operand, source, gpu_tensor(plan, source));
}

void gpu_bind_table(gpu_plan *plan, gpu_table *table, uint32_t source)
{
    const dp_tensor *tensor = gpu_tensor(plan, source);
    gpu_bind_address(plan, &table->address, source);
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        table->strides[axis] = gpu_byte_stride(tensor, axis);
}
