#include "stack.h"

static int64_t stride_of(const dp_tensor *view, int32_t axis)
{
    return view->shape[axis] > 1 ? gpu_byte_stride(view, axis) : 0;
}

void gpu_bind_stack_view(gpu_plan *plan, gpu_matrices *stack, uint32_t source,
                         const dp_tensor *view)
{
    if (!view)
        return;
    const int32_t row_axis = view->rank == 3;
    gpu_binding *binding = gpu_bind_address(plan, &stack->first.address, source);
    binding->offset = source == GPU_SCRATCH ? (int64_t)(uintptr_t)view->data : 0;
    stack->first.dtype = gpu_dtype(view->dtype);
    stack->first.strides[0] = view->rank == 3 ? stride_of(view, 0) : 0;
    stack->row_stride = stride_of(view, row_axis);
    stack->column_stride = view->rank > 1 ? stride_of(view, row_axis + 1) : 0;
}

void gpu_bind_stack(gpu_plan *plan, gpu_matrices *stack, uint32_t source)
{
    gpu_bind_stack_view(plan, stack, source, gpu_tensor(plan, source));
}

int gpu_has_items(const dp_tensor *view, int64_t width)
{
    const int32_t last = view->rank - 1;
    uint64_t starts = (uintptr_t)view->data;
    for (int32_t axis = 0; axis < last; axis++)
        starts |= (uint64_t)stride_of(view, axis);
    return view->strides[last] == 1 && view->shape[last] % width == 0 &&
           gpu_alignment(starts) >= width * dp_dtype_bytes(view->dtype);
}
