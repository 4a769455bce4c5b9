#include "plan.h"

#include <stdlib.h>

#include <devplug/numeric.h>

/* Some drivers count a grid's threads in 32 bits. */
enum { MAX_GRID_BLOCKS = 1 << 23 };
enum { SCRATCH_ALIGNMENT = 256 };

_Static_assert(GPU_MAX_RANK == DP_MAX_RANK, "kernels hold every axis");
_Static_assert((int)GPU_FAULT_INDEX == DP_FAULT_INDEX && (int)GPU_FAULT_LENGTH == DP_FAULT_LENGTH &&
                   (int)GPU_FAULT_DIVISION == DP_FAULT_DIVISION &&
                   (int)GPU_FAULT_GROUPING == DP_FAULT_GROUPING,
               "kernels report the core's faults");

static void set_dividers(gpu_space *space)
{
    space->by_columns = gpu_divider_of(space->columns);
    for (int32_t axis = 0; axis < space->rank; axis++)
        space->by_shape[axis] = gpu_divider_of(space->shape[axis]);
}

static gpu_launch *first_launch(gpu_plan *plan)
{
    return plan->last ? &plan->first : NULL;
}

/* copy and cast handle an f64 as bits. */
static int needs_f64(const dp_call *call, const gpu_plan *plan)
{
    return call->op != DP_OP_COPY && call->op != DP_OP_CAST && plan->binds_f64;
}

dp_status gpu_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const gpu_operator *planner = call->kernel_data;
    gpu_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    plan->call = call;
    dp_status status = planner->plan(plan);
    if (plan->lacks_memory)
        status = dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    else if (needs_f64(call, plan) && !gpu_device_of(plan)->has_f64)
        status = dp_fail(DP_ERROR_UNSUPPORTED, "the device has no f64 arithmetic");
    plan->call = NULL;
    if (status != DP_OK) {
        gpu_release(call->context, plan);
        return status;
    }
    for (gpu_launch *launch = first_launch(plan); launch; launch = launch->next)
        set_dividers(launch->space);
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
    while (self->first.next) {
        gpu_launch *launch = self->first.next;
        self->first.next = launch->next;
        free(launch->bindings);
        free(launch);
    }
    free(self->first.bindings);
    free(self);
}

static void fill_value(const gpu_binding *binding, const dp_value *value)
{
    if (value->kind == DP_VALUE_FLOAT)
        dp_store(binding->value_dtype, binding->field, 0, value->as.real);
    else if (dp_dtype_is_float(binding->value_dtype))
        dp_store(binding->value_dtype, binding->field, 0, (double)value->as.integer);
    else
        dp_store_int(binding->value_dtype, binding->field, 0, value->as.integer);
}

static void fill_address(const gpu_binding *binding, const dp_call *call)
{
    const void *start = binding->source == GPU_SCRATCH
                            ? call->scratch
                            : dp_call_tensor(call, binding->source)->data;
    *(uint64_t *)binding->field = (uintptr_t)start + (uint64_t)binding->offset;
}

static int is_skipped(const dp_call *call, const gpu_launch *launch)
{
    const uint32_t *twins = launch->twins;
    return twins[0] != twins[1] &&
           dp_call_tensor(call, twins[0])->data == dp_call_tensor(call, twins[1])->data;
}

static dp_status run_launch(const dp_call *call, const gpu_launch *launch)
{
    gpu_device *device = call->context;
    if (is_skipped(call, launch))
        return DP_OK;
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const gpu_binding *binding = &launch->bindings[i];
        if (binding->value_dtype)
            fill_value(binding, &call->args[binding->source]);
        else
            fill_address(binding, call);
    }
    if (launch->update)
        launch->update(call, launch->space);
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
    dp_status status = DP_OK;
    for (const gpu_launch *launch = first_launch(call->plan); launch && status == DP_OK;
         launch = launch->next)
        status = run_launch(call, launch);
    return status;
}

static gpu_launch *add_launch(gpu_plan *plan)
{
    gpu_launch *launch = plan->last ? calloc(1, sizeof *launch) : &plan->first;
    if (!launch) {
        plan->lacks_memory = 1;
        plan->last->binding_count = 0;
        return plan->last;
    }
    if (plan->last)
        plan->last->next = launch;
    return plan->last = launch;
}

void *gpu_begin(gpu_plan *plan, uint32_t args_bytes, const dp_tensor *like, int32_t row_rank)
{
    gpu_launch *launch = add_launch(plan);
    gpu_space *space = launch->space = memset(launch->args, 0, args_bytes);
    launch->args_bytes = args_bytes;
    space->rank = like->rank;
    space->row_rank = row_rank;
    space->rows = space->columns = 1;
    for (int32_t axis = 0; axis < like->rank; axis++) {
        space->shape[axis] = like->shape[axis];
        *(axis < row_rank ? &space->rows : &space->columns) *= like->shape[axis];
    }
    return space;
}

uint64_t gpu_reserve(gpu_plan *plan, uint64_t bytes)
{
    const uint64_t offset =
        (plan->scratch_bytes + SCRATCH_ALIGNMENT - 1) & -(uint64_t)SCRATCH_ALIGNMENT;
    plan->scratch_bytes = offset + bytes;
    return offset;
}

dp_tensor gpu_reserve_tensor(gpu_plan *plan, dp_dtype dtype, int32_t rank, const int64_t *shape)
{
    dp_tensor view = dp_tensor_make(NULL, dtype, rank, shape);
    view.data = (void *)(uintptr_t)gpu_reserve(plan, dp_tensor_bytes(&view));
    return view;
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

static gpu_binding *add_binding(gpu_plan *plan, gpu_binding binding)
{
    gpu_launch *launch = gpu_current(plan);
    gpu_binding *grown = realloc(launch->bindings, (launch->binding_count + 1) * sizeof *grown);
    if (!grown) {
        plan->lacks_memory = 1;
        return &plan->spare_binding;
    }
    launch->bindings = grown;
    grown[launch->binding_count] = binding;
    return &grown[launch->binding_count++];
}

gpu_binding *gpu_bind_address(gpu_plan *plan, uint64_t *address, uint32_t source)
{
    if (source != GPU_SCRATCH && gpu_tensor(plan, source)->dtype == DP_F64)
        plan->binds_f64 = 1;
    return add_binding(plan, (gpu_binding){.field = address, .source = source});
}

void gpu_bind_value(gpu_plan *plan, void *field, dp_dtype dtype, uint32_t source)
{
    const uint32_t kind = plan->call->args[source].kind;
    if (kind != DP_VALUE_NONE && kind != DP_VALUE_TENSOR)
        add_binding(plan, (gpu_binding){.field = field, .source = source, .value_dtype = dtype});
}

void gpu_update_with(gpu_plan *plan, void (*update)(const dp_call *call, void *args))
{
    gpu_current(plan)->update = update;
}

void gpu_skip_if_same(gpu_plan *plan, uint32_t source, uint32_t other)
{
    gpu_current(plan)->twins[0] = source;
    gpu_current(plan)->twins[1] = other;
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
