/* matmul: turns a call into the tasks of its plan, and packs constant weights. */
#include "kernels/kernels.h"
#include "matmul/block.h"
#include "matmul/bytes.h"
#include "matmul/matrices.h"
#include "matmul/panels.h"
#include "pool.h"

#include <stdatomic.h>
#include <stdlib.h>

static bool is_transposed(const dp_call *call, uint32_t index)
{
    const uint32_t flag = index == DP_MATMUL_A ? DP_MATMUL_TRANSPOSE_A : DP_MATMUL_TRANSPOSE_B;
    return index != DP_MATMUL_OUT && call->args[flag].as.integer;
}

/* a[M, K], b[K, N] or out[M, N] of the first product of the batch. */
static cpu_matrix first_matrix(const dp_call *call, uint32_t index)
{
    const cpu_matrix matrix = cpu_matrix_of(call->args[index].as.tensor, 0);
    return is_transposed(call, index) ? cpu_matrix_transposed(matrix) : matrix;
}

static cpu_matrix matrix_of(const dp_call *call, uint32_t index, int64_t batch)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    const dp_tensor *out = dp_call_tensor(call, DP_MATMUL_OUT);
    cpu_matrix matrix = first_matrix(call, index);
    for (int32_t axis = tensor->rank - 3; axis >= 0 && batch > 0; axis--) {
        const int64_t length = out->shape[axis + out->rank - tensor->rank];
        if (tensor->shape[axis] != 1)
            matrix.data += batch % length * tensor->strides[axis] * dp_dtype_bytes(tensor->dtype);
        batch /= length;
    }
    return matrix;
}

/* Whether the matrices of a batch follow each other as the rows of one taller matrix would. */
static bool is_stacked(const dp_call *call, uint32_t index)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    const cpu_matrix matrix = first_matrix(call, index);
    int64_t rows = matrix.rows;
    for (int32_t axis = tensor->rank - 3; axis >= 0; rows *= tensor->shape[axis--])
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != rows * matrix.row_stride)
            return false;
    return true;
}

static cpu_matmul_shape shape_of(const dp_call *call)
{
    const dp_tensor *b = dp_call_tensor(call, DP_MATMUL_B);
    const cpu_matrix out = first_matrix(call, DP_MATMUL_OUT);
    cpu_matmul_shape shape = {.batches = 1,
                              .rows = out.rows,
                              .columns = out.columns,
                              .depth = first_matrix(call, DP_MATMUL_A).columns,
                              .dtype = out.dtype,
                              .packed = b->layout != 0};
    const dp_tensor *whole = dp_call_tensor(call, DP_MATMUL_OUT);
    for (int32_t axis = 0; axis < whole->rank - 2; axis++)
        shape.batches *= whole->shape[axis];
    /* A batch that shares b reads it once. */
    if (b->rank == 2 && is_stacked(call, DP_MATMUL_A) && is_stacked(call, DP_MATMUL_OUT)) {
        shape.rows *= shape.batches;
        shape.batches = 1;
    }
    return shape;
}

static uint64_t layout_for(const dp_call *call)
{
    return is_transposed(call, DP_MATMUL_B) ? LAYOUT_ROW_PANELS : LAYOUT_COLUMN_PANELS;
}

static const char *accepts(const dp_call *call)
{
    const dp_tensor *b = dp_call_tensor(call, DP_MATMUL_B);
    return b->layout == 0 || (b->layout == layout_for(call) && b->rank == 2)
               ? NULL
               : "b was packed for another operator or another transpose_b";
}

/* oneDNN is the faster only where it can spread the cost of packing both operands. */
static const char *accepts_onednn(const dp_call *call)
{
    enum { LARGE = 512 };
    const cpu_matrix a = first_matrix(call, DP_MATMUL_A), b = first_matrix(call, DP_MATMUL_B);
    const cpu_matrix out = first_matrix(call, DP_MATMUL_OUT);
    if (!((const cpu_device *)call->context)->onednn.path[0])
        return "oneDNN is not in use";
    if (a.rows < LARGE || a.columns < LARGE || b.columns < LARGE)
        return "the product is too small";
    return cpu_onednn_takes(&a, &b, &out) ? NULL : "oneDNN does not take these strides";
}

static bool is_integer(const dp_call *call)
{
    return dp_call_tensor(call, DP_MATMUL_A)->dtype == DP_I8;
}

static dp_status prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const cpu_device *device = call->context;
    const bool onednn = call->kernel_data != NULL;
    if (dp_tensor_count(dp_call_tensor(call, DP_MATMUL_OUT)) == 0)
        return DP_OK;
    const dp_status status = onednn ? cpu_onednn_load(&device->onednn, is_integer(call)) : DP_OK;
    if (status != DP_OK)
        return status;
    cpu_matmul_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a plan");
    const cpu_matmul_shape shape = shape_of(call);
    if (onednn || is_integer(call))
        cpu_plan_matmul_shares(&shape, plan);
    else
        cpu_plan_matmul(device, &shape, plan);
    if (!onednn && is_integer(call))
        plan->thread_bytes = BYTE_SCRATCH;
    *out_plan = plan;
    *out_scratch_bytes =
        (uint64_t)(plan->thread_bytes * (plan->tasks > 1 ? cpu_pool_threads() : 1));
    return DP_OK;
}

static void release(void *context, void *plan)
{
    (void)context;
    free(plan);
}

static cpu_block block_of(const dp_call *call, int64_t task)
{
    const cpu_matmul_plan *plan = call->plan;
    const cpu_matmul_shape *shape = &plan->shape;
    const cpu_matmul_place place = cpu_place_task(plan, task);
    const int64_t batch = place.batch, column = place.column, columns = place.columns;

    cpu_block block = {matrix_of(call, DP_MATMUL_A, batch), matrix_of(call, DP_MATMUL_B, batch),
                       matrix_of(call, DP_MATMUL_OUT, batch),
                       .activation = call->args[DP_MATMUL_ACTIVATION].as.integer};
    block.a.rows = block.out.rows = shape->rows;
    block.a = cpu_matrix_block(block.a, place.row, place.rows, 0, shape->depth);
    block.out = cpu_matrix_block(block.out, place.row, place.rows, column, columns);
    if (shape->packed)
        block.b.data += column / PANEL * cpu_panel_bytes(shape->dtype, shape->depth);
    else
        block.b = cpu_matrix_block(block.b, 0, shape->depth, column, columns);
    const dp_tensor *bias = dp_call_tensor(call, DP_MATMUL_BIAS);
    if (bias)
        block.bias = cpu_row_from(cpu_tensor_row(bias, 1, NULL), column);
    return block;
}

static void multiply_task(const void *job, int64_t task, int thread)
{
    const dp_call *call = job;
    const cpu_matmul_plan *plan = call->plan;
    const cpu_block block = block_of(call, task);
    char *scratch = (char *)call->scratch + thread * plan->thread_bytes;
    if (block.a.dtype == DP_I8)
        PER_ISA(cpu_multiply_bytes)(&block, scratch);
    else
        PER_ISA(cpu_multiply_block)(plan, &block, scratch);
}

static dp_status run(const dp_call *call)
{
    cpu_pool_run(multiply_task, call, ((const cpu_matmul_plan *)call->plan)->tasks);
    return DP_OK;
}

typedef struct {
    const dp_call *call;
    atomic_int *failure;
} onednn_job;

static void onednn_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const onednn_job *job = data;
    const cpu_block block = block_of(job->call, task);
    const int status = cpu_onednn_multiply(&block.a, &block.b, &block.out);
    if (status != 0)
        *job->failure = status;
    for (int64_t row = 0; row < block.out.rows; row++) {
        void *sums = cpu_matrix_row(&block.out, row).data;
        if (block.a.dtype != DP_I8)
            PER_ISA(cpu_finish_row)(&block, sums, row);
        else if (block.bias.data || block.activation != DP_ACTIVATION_IDENTITY)
            PER_ISA(cpu_finish_integers)(&block, sums, row);
    }
}

static dp_status run_onednn(const dp_call *call)
{
    atomic_int failure = 0;
    const onednn_job job = {call, &failure};
    cpu_pool_run(onednn_task, &job, ((const cpu_matmul_plan *)call->plan)->tasks);
    if (failure == 0)
        return DP_OK;
    return dp_fail(DP_ERROR_DEVICE,
                   "oneDNN's product failed with status %d; DEVPLUG_CPU_ONEDNN=off does without it",
                   (int)failure);
}

static uint64_t pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    if (index != DP_MATMUL_B || tensor->rank != 2 || tensor->layout != 0)
        return 0;
    const cpu_matrix b = first_matrix(call, index);
    const uint64_t bytes =
        (uint64_t)(cpu_divide_up(b.columns, PANEL) * cpu_panel_bytes(b.dtype, b.rows));
    if (!cpu_is_worth_packing(tensor, bytes))
        return 0;
    packed->layout = layout_for(call);
    return bytes;
}

typedef struct {
    cpu_matrix b;
    char *panels;
} pack_job;

static void pack_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const pack_job *job = data;
    const int64_t first = task * PACKED_PANELS;
    const cpu_matrix strip =
        cpu_matrix_block(job->b, 0, job->b.rows, first * PANEL, PACKED_PANELS * PANEL);
    char *panels = job->panels + first * cpu_panel_bytes(strip.dtype, strip.rows);
    PER_ISA(cpu_pack_panels)(panels, &strip);
}

static dp_status pack(const dp_call *call, uint32_t index, const dp_tensor *packed)
{
    const pack_job job = {first_matrix(call, index), packed->data};
    cpu_pool_run(pack_task, &job, cpu_divide_up(job.b.columns, PACKED_PANELS * PANEL));
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_matmul_kernels)[] = {
    DP_KERNEL(MATMUL, .name = "oneDNN", .dtypes = (const dp_dtype[]){DP_F32, DP_I8, 0},
              .data = "oneDNN", .accepts = accepts_onednn, .run = run_onednn, .prepare = prepare,
              .release = release),
    DP_KERNEL(MATMUL, .dtypes = cpu_float_dtypes, .accepts = accepts, .run = run,
              .prepare = prepare, .release = release, .packed_args = 1 << DP_MATMUL_B,
              .pack_size = pack_size, .pack = pack),
    DP_KERNEL(MATMUL, .dtypes = (const dp_dtype[]){DP_I8, 0}, .run = run, .prepare = prepare,
              .release = release),
    {0},
};
