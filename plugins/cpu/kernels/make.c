/* full, eye, concat, tril and triu, which only move elements. */
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"
#include "views.h"

#include <devplug/numeric.h>

enum { GRAIN_BYTES = 64 << 10 };

static const int64_t zero = 0;

static dp_status run_full(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, DP_FULL_OUT);
    const dp_value *value = &call->args[DP_FULL_VALUE];
    _Alignas(8) char element[8];
    if (value->kind == DP_VALUE_FLOAT)
        dp_store(out->dtype, element, 0, value->as.real);
    else
        dp_store_int(out->dtype, element, 0, value->as.integer);
    cpu_fill_tensor(out, element);
    return DP_OK;
}

static dp_status run_eye(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, DP_EYE_OUT);
    const int64_t k = dp_clamp_int(call->args[DP_EYE_K].as.integer, -out->shape[0], out->shape[1]);
    const int64_t row = cpu_max(-k, 0), column = cpu_max(k, 0);
    const int64_t length = cpu_min(out->shape[0] - row, out->shape[1] - column);
    _Alignas(8) char one[8];
    dp_store(out->dtype, one, 0, 1);
    cpu_fill_tensor(out, &zero);
    if (length > 0) {
        cpu_row diagonal = cpu_row_from(cpu_tensor_row(out, 2, &row), column);
        diagonal.stride += out->strides[0];
        cpu_copy_row(&diagonal, &(cpu_row){one, 0, out->dtype, false}, length);
    }
    return DP_OK;
}

static dp_status run_concat(const dp_call *call)
{
    dp_tensor rest = *dp_call_tensor(call, DP_CONCAT_OUT);
    const int32_t axis = cpu_axis(call, DP_CONCAT_AXIS, &rest);
    for (uint32_t index = DP_CONCAT_X; index <= DP_CONCAT_X7; index++) {
        const dp_tensor *part = dp_call_tensor(call, index);
        if (!part)
            continue;
        rest.shape[axis] = part->shape[axis];
        cpu_copy_tensor(&rest, part);
        rest.data =
            (char *)rest.data + part->shape[axis] * rest.strides[axis] * dp_dtype_bytes(rest.dtype);
    }
    return DP_OK;
}

/* Row r of each matrix changes between kept and zeroed at column r + `edge`. */
typedef struct {
    dp_tensor x, out;
    bool keeps_left;
    int64_t edge, rows, tasks;
} triangle_job;

static cpu_row row_of(const dp_tensor *tensor, int64_t row)
{
    const int32_t last = tensor->rank - 1;
    const int64_t offset = dp_tensor_offset(tensor, row * tensor->shape[last]);
    return (cpu_row){(char *)tensor->data + offset * dp_dtype_bytes(tensor->dtype),
                     tensor->strides[last], tensor->dtype, false};
}

static void triangle_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const triangle_job *job = data;
    const int32_t down = job->out.rank - 2;
    const int64_t height = job->out.shape[down], columns = job->out.shape[down + 1];
    const int64_t width = dp_dtype_bytes(job->out.dtype);
    const int64_t end = cpu_share(job->rows, job->tasks, task + 1);
    const cpu_row zeros = {(char *)&zero, 0, job->out.dtype, false};
    for (int64_t index = cpu_share(job->rows, job->tasks, task); index < end;) {
        const cpu_row x = row_of(&job->x, index), out = row_of(&job->out, index);
        const int64_t top = index % height, count = cpu_min(height - top, end - index);
        for (int64_t row = 0; row < count; row++) {
            const int64_t edge = dp_clamp_int(top + row + job->edge, 0, columns);
            cpu_row from = x, left = out;
            from.data += row * job->x.strides[down] * width;
            left.data += row * job->out.strides[down] * width;
            const cpu_row right = cpu_row_from(left, edge), rest = cpu_row_from(from, edge);
            cpu_copy_row(&left, job->keeps_left ? &from : &zeros, edge);
            cpu_copy_row(&right, job->keeps_left ? &zeros : &rest, columns - edge);
        }
        index += count;
    }
}

/* tril and triu have the same arguments. Matrices that lie by columns are taken transposed. */
static dp_status run_triangle(const dp_call *call)
{
    triangle_job job = {*dp_call_tensor(call, DP_TRIL_X), *dp_call_tensor(call, DP_TRIL_OUT),
                        .keeps_left = call->op == DP_OP_TRIL};
    const int32_t down = job.out.rank - 2;
    int64_t k = dp_clamp_int(call->args[DP_TRIL_K].as.integer, -job.out.shape[down],
                             job.out.shape[down + 1]);
    if (job.out.strides[down] == 1 && job.out.strides[down + 1] != 1) {
        job.x = cpu_view_axis_last(&job.x, down);
        job.out = cpu_view_axis_last(&job.out, down);
        job.keeps_left = !job.keeps_left;
        k = -k;
    }
    job.edge = k + job.keeps_left;
    job.rows = dp_tensor_count(&job.out) / job.out.shape[down + 1];
    job.tasks = cpu_min(job.rows, cpu_pool_split((int64_t)dp_tensor_bytes(&job.out), GRAIN_BYTES));
    cpu_pool_run(triangle_task, &job, job.tasks);
    return DP_OK;
}

const dp_kernel cpu_make_kernels[] = {
    DP_KERNEL(FULL, .dtypes = cpu_all_dtypes, .run = run_full),
    DP_KERNEL(EYE, .dtypes = cpu_all_dtypes, .run = run_eye),
    DP_KERNEL(CONCAT, .dtypes = cpu_all_dtypes, .run = run_concat),
    DP_KERNEL(TRIL, .dtypes = cpu_all_dtypes, .run = run_triangle),
    DP_KERNEL(TRIU, .dtypes = cpu_all_dtypes, .run = run_triangle),
    {0},
};
