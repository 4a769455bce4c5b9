/* Operators that write or add by index. */
#include "kernels/kernels.h"
#include "kernels/sums.h"
#include "move.h"
#include "vector/access.h"
#include "views.h"

#include <devplug/numeric.h>

/* Runs of 16-bit floats that are shorter than LONG_RUN are summed in an f32 copy of the table, if
 * that has at most DENSE_SHARE elements for each run. */
enum { LONG_RUN = 32, DENSE_SHARE = 32 };

typedef struct scatter {
    const dp_call *call;
    /* The lookup into `table`, which is `out` or has its shape. */
    cpu_lookup (*describe)(const dp_call *call, const dp_tensor *table, const dp_tensor *values);
    const dp_tensor *start; /* what `out` is before; NULL for zeros */
    const dp_tensor *out, *values;
    bool accumulate;
    dp_value alpha;
} scatter;

static cpu_lookup merged_lookup(const scatter *job, const dp_tensor *table)
{
    cpu_lookup lookup = job->describe(job->call, table, job->values);
    cpu_lookup_merge(&lookup);
    return lookup;
}

static void clear_rows(const cpu_rows *rows)
{
    const cpu_row row = rows->row[0];
    const vfloat zero = vsplat(*(const float *)rows->user);
    const int64_t length = rows->length;
    if (row.stride == 1 && row.dtype == DP_F32)
        for (int64_t i = 0; i < length; i += LANES)
            store(DP_F32, row, i, length, zero);
    else
        for (int64_t i = 0; i < length; i += LANES)
            store(0, row, i, length, zero);
}

static void clear(const dp_tensor *tensor, float zero)
{
    cpu_walk_elements(
        &(cpu_walk){.user = &zero, .function = clear_rows, .operands = {tensor}, .outputs = 1});
}

static void write_start(const scatter *job)
{
    if (!job->start)
        clear(job->out, 0);
    else if (job->start->data != job->out->data)
        cpu_copy_tensor(job->out, job->start);
}

/* Row 1 holds the sums. Where one is still -0, row 0 keeps its bits. */
INLINE void merge_as(dp_dtype dtype, const cpu_rows *rows)
{
    const cpu_row out = rows->row[0], sums = rows->row[1];
    const int64_t length = rows->length;
    int64_t i = 0;
    for (; out.stride == 1 && sums.stride == 1 && i + LANES <= length; i += LANES) {
        const vfloat sum = load(DP_F32, sums, i, length);
        const vfloat total = load(dtype, out, i, length) + sum;
        const vshort kept = vupper_halves((vuint)((vint)sum == INT32_MIN));
        vshort bits;
        memcpy(&bits, out.data + 2 * i, sizeof bits);
        bits = (bits & kept) | ((dtype == DP_F16 ? vto_f16(total) : vto_bf16(total)) & ~kept);
        memcpy(out.data + 2 * i, &bits, sizeof bits);
    }
    for (; i < length; i++) {
        const cpu_row target = cpu_row_from(out, i);
        const vfloat sum = load(DP_F32, cpu_row_from(sums, i), 0, 1);
        if (((vint)sum)[0] != INT32_MIN)
            store(dtype, target, 0, 1, load(dtype, target, 0, 1) + sum);
    }
}

static void merge_rows(const cpu_rows *rows)
{
    if (rows->row[0].dtype == DP_F16)
        merge_as(DP_F16, rows);
    else
        merge_as(DP_BF16, rows);
}

static dp_status add_densely(const scatter *job)
{
    const dp_tensor *out = job->out;
    dp_tensor sums = dp_tensor_make(NULL, DP_F32, out->rank, out->shape);
    const dp_status status = dp_call_scratch(job->call, dp_tensor_bytes(&sums), &sums.data);
    if (status != DP_OK)
        return status;
    const cpu_lookup lookup = merged_lookup(job, &sums);
    clear(&sums, -0.0F);
    PER_ISA(cpu_add_runs)(&lookup, out->dtype, &job->alpha);
    cpu_walk_elements(&(cpu_walk){.function = merge_rows, .operands = {out, &sums}});
    return DP_OK;
}

static dp_status run_scatter(const scatter *job)
{
    const dp_dtype dtype = job->out->dtype;
    const cpu_lookup lookup = merged_lookup(job, job->out);
    write_start(job);
    if (!job->accumulate)
        cpu_lookup_scatter(&lookup, &cpu_writer, NULL);
    else if (dtype != DP_F16 && dtype != DP_BF16)
        PER_ISA(cpu_add_runs)(&lookup, dtype, &job->alpha);
    else if (lookup.run.length < LONG_RUN &&
             dp_tensor_count(job->out) / DENSE_SHARE < cpu_lookup_runs(&lookup))
        return add_densely(job);
    else
        return PER_ISA(cpu_add_groups)(&lookup, dtype, (float)job->alpha.as.real);
    return DP_OK;
}

/* Completes a job of index_put or put_along_axis, whose first arguments are the same. */
static dp_status run_put(scatter job)
{
    const dp_value *values = &job.call->args[DP_INDEX_PUT_VALUES];
    const dp_dtype dtype = job.out->dtype;
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        uint16_t small;
    } bits;
    const dp_tensor number = {.data = &bits, .dtype = dtype};
    if (values->kind == DP_VALUE_FLOAT)
        dp_store(dtype, &bits, 0, values->as.real);
    else if (values->kind != DP_VALUE_TENSOR)
        dp_store_int(dtype, &bits, 0, values->as.integer);
    job.values = values->kind == DP_VALUE_TENSOR ? values->as.tensor : &number;
    job.start = dp_call_tensor(job.call, DP_INDEX_PUT_X);
    job.alpha = dp_dtype_is_float(dtype) ? dp_float(1) : dp_int(1);
    return run_scatter(&job);
}

static cpu_lookup describe_index_add(const dp_call *call, const dp_tensor *table,
                                     const dp_tensor *values)
{
    return cpu_lookup_slices(call, table, dp_call_tensor(call, DP_INDEX_ADD_INDICES),
                             cpu_axis(call, DP_INDEX_ADD_AXIS, table), values);
}

static dp_status run_index_add(const dp_call *call)
{
    return run_scatter(&(scatter){call, describe_index_add, dp_call_tensor(call, DP_INDEX_ADD_X),
                                  call->args[DP_INDEX_ADD_OUT].as.tensor,
                                  dp_call_tensor(call, DP_INDEX_ADD_SOURCE), true,
                                  call->args[DP_INDEX_ADD_ALPHA]});
}

static cpu_lookup describe_index_put(const dp_call *call, const dp_tensor *table,
                                     const dp_tensor *values)
{
    return cpu_lookup_leading(call, table, dp_call_tensor(call, DP_INDEX_PUT_INDICES), values);
}

static dp_status run_index_put(const dp_call *call)
{
    return run_put((scatter){call, describe_index_put,
                             .out = call->args[DP_INDEX_PUT_OUT].as.tensor,
                             .accumulate = call->args[DP_INDEX_PUT_ACCUMULATE].as.integer});
}

static cpu_lookup describe_put_along_axis(const dp_call *call, const dp_tensor *table,
                                          const dp_tensor *values)
{
    return cpu_lookup_along(call, table, dp_call_tensor(call, DP_PUT_ALONG_AXIS_INDICES),
                            cpu_axis(call, DP_PUT_ALONG_AXIS_AXIS, table), values);
}

static dp_status run_put_along_axis(const dp_call *call)
{
    return run_put((scatter){call, describe_put_along_axis,
                             .out = call->args[DP_PUT_ALONG_AXIS_OUT].as.tensor,
                             .accumulate = call->args[DP_PUT_ALONG_AXIS_ACCUMULATE].as.integer});
}

static cpu_lookup describe_embedding_bwd(const dp_call *call, const dp_tensor *table,
                                         const dp_tensor *values)
{
    const dp_value *padding = &call->args[DP_EMBEDDING_BWD_PADDING_INDEX];
    cpu_lookup lookup =
        cpu_lookup_slices(call, table, dp_call_tensor(call, DP_EMBEDDING_BWD_X), 0, values);
    lookup.from_end = false;
    if (padding->kind != DP_VALUE_NONE)
        lookup.skipped = padding->as.integer;
    return lookup;
}

static dp_status run_embedding_bwd(const dp_call *call)
{
    return run_scatter(&(scatter){call, describe_embedding_bwd, NULL,
                                  call->args[DP_EMBEDDING_BWD_DWEIGHT].as.tensor,
                                  dp_call_tensor(call, DP_EMBEDDING_BWD_DOUT), true, dp_float(1)});
}

const dp_kernel PER_ISA(cpu_scatter_kernels)[] = {
    DP_KERNEL(INDEX_ADD, .dtypes = cpu_all_dtypes, .run = run_index_add),
    DP_KERNEL(INDEX_PUT, .dtypes = cpu_all_dtypes, .run = run_index_put,
              .scalar_args = 1 << DP_INDEX_PUT_VALUES),
    DP_KERNEL(PUT_ALONG_AXIS, .dtypes = cpu_all_dtypes, .run = run_put_along_axis,
              .scalar_args = 1 << DP_PUT_ALONG_AXIS_VALUES),
    DP_KERNEL(EMBEDDING_BWD, .dtypes = cpu_float_dtypes, .run = run_embedding_bwd),
    {0},
};
