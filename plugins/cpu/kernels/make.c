/* full, eye, concat, tril and triu, which only move elements. */
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"
#include "vector/vector.h"
#include "views.h"

#include <devplug/numeric.h>

enum { GRAIN_BYTES = 64 << 10 };

enum { MAX_PARTS = DP_CONCAT_X7 + 1, SHORTEST_RUN = 16, LONG_RUN = 128, LONGEST_PERIOD = 4096 };

static const int64_t zero = 0;

/* `user` is one vector of the element. */
static void fill_rows(const cpu_rows *rows)
{
    const cpu_row out = rows->row[0], element = {(char *)rows->user, 0, out.dtype, false};
    const vfloat value = vload(rows->user);
    const int64_t width = dp_dtype_bytes(out.dtype), step = sizeof value;
    const int64_t bytes = out.stride == 1 ? rows->length * width / step * step : 0;
    for (int64_t done = 0; done < bytes; done += step) {
        if (out.streamed)
            vstream(out.data + done, value);
        else
            vstore(out.data + done, value);
    }
    const cpu_row rest = cpu_row_from(out, bytes / width);
    cpu_copy_row(&rest, &element, rows->length - bytes / width);
}

static dp_status run_full(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, DP_FULL_OUT);
    const dp_value *value = &call->args[DP_FULL_VALUE];
    const int64_t width = dp_dtype_bytes(out->dtype);
    _Alignas(8) char element[sizeof(vfloat)];
    if (value->kind == DP_VALUE_FLOAT)
        dp_store(out->dtype, element, 0, value->as.real);
    else
        dp_store_int(out->dtype, element, 0, value->as.integer);
    for (int64_t done = width; done < (int64_t)sizeof element; done *= 2)
        memcpy(element + done, element, (size_t)done);
    cpu_walk_elements(
        &(cpu_walk){.user = element, .function = fill_rows, .operands = {out}, .outputs = 1});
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

/* Contiguous parts, whose runs take turns in a contiguous result. */
typedef struct {
    char *out;
    int count;
    const char *parts[MAX_PARTS];
    int64_t bytes[MAX_PARTS]; /* of a run */
    int64_t period, turns, tasks;
} weave_job;

static void weave_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const weave_job *job = data;
    const int64_t begin = cpu_share(job->turns, job->tasks, task);
    const int64_t end = cpu_share(job->turns, job->tasks, task + 1);
    char *target = job->out + begin * job->period;
    int64_t turn = begin;
    /* Short runs go as whole vectors, while later turns of this task mend what those overwrite. */
    for (; job->period < (int64_t)job->count * LONG_RUN && turn + (int64_t)sizeof(vfloat) < end;
         turn++) {
        for (int part = 0; part < job->count; part++) {
            const int64_t bytes = job->bytes[part];
            const char *source = job->parts[part] + turn * bytes;
            for (int64_t done = 0; done < bytes; done += sizeof(vfloat))
                vstore(target + done, vload(source + done));
            target += bytes;
        }
    }
    for (; turn < end; turn++)
        for (int part = 0; part < job->count; target += job->bytes[part++])
            memcpy(target, job->parts[part] + turn * job->bytes[part], (size_t)job->bytes[part]);
}

/* Writes the result in one pass, where a pass for each part would drag all of it through the cache.
 * False, with nothing done, if that does not pay. */
static bool weave(const dp_call *call, const dp_tensor *out, int32_t axis)
{
    weave_job job = {.out = out->data, .turns = 1};
    for (int32_t outer = 0; outer < axis; outer++)
        job.turns *= out->shape[outer];
    for (uint32_t index = DP_CONCAT_X; index <= DP_CONCAT_X7; index++) {
        const dp_tensor *part = dp_call_tensor(call, index);
        if (!part || part->shape[axis] == 0)
            continue;
        if (!dp_tensor_is_contiguous(part))
            return false;
        job.parts[job.count] = part->data;
        job.bytes[job.count] = (int64_t)dp_tensor_bytes(part) / job.turns;
        job.period += job.bytes[job.count++];
    }
    if (!dp_tensor_is_contiguous(out) || job.period > LONGEST_PERIOD ||
        job.period < (int64_t)job.count * SHORTEST_RUN)
        return false;
    job.tasks = cpu_min(job.turns, cpu_pool_split(job.turns * job.period, GRAIN_BYTES));
    cpu_pool_run(weave_task, &job, job.tasks);
    return true;
}

static dp_status run_concat(const dp_call *call)
{
    dp_tensor rest = *dp_call_tensor(call, DP_CONCAT_OUT);
    const int32_t axis = cpu_axis(call, DP_CONCAT_AXIS, &rest);
    if (weave(call, &rest, axis))
        return DP_OK;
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

const dp_kernel PER_ISA(cpu_make_kernels)[] = {
    DP_KERNEL(FULL, .dtypes = cpu_all_dtypes, .run = run_full),
    DP_KERNEL(EYE, .dtypes = cpu_all_dtypes, .run = run_eye),
    DP_KERNEL(CONCAT, .dtypes = cpu_all_dtypes, .run = run_concat),
    DP_KERNEL(TRIL, .dtypes = cpu_all_dtypes, .run = run_triangle),
    DP_KERNEL(TRIU, .dtypes = cpu_all_dtypes, .run = run_triangle),
    {0},
};
