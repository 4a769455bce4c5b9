/* The operators that follow moe_permute's `rows`: moe_unpermute and both gradients. One thread
 * takes all choices of a token, in their order. Memory bounds them. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "vector/access.h"

/* In elements: how many sums stay in the first-level cache, and how far ahead rows are fetched. */
enum { PIECE = 1024, AHEAD = 512 };

/* Those that an operator lacks are NULL. */
typedef struct {
    const dp_tensor *rows, *weights;
    const dp_tensor *source, *target;
    const dp_tensor *x, *dscale, *dweights;
    bool *named; /* for each row of the target */
} row_job;

static bool check_rows(const dp_call *call, const dp_tensor *rows, int64_t count)
{
    for (int64_t token = 0; token < rows->shape[0]; token++) {
        for (int64_t i = 0; i < rows->shape[1]; i++) {
            const int64_t row = cpu_index_in(rows, token, i);
            if (row < -1 || row >= count) {
                dp_call_fault(call, DP_FAULT_INDEX);
                return false;
            }
        }
    }
    return true;
}

static float weight_of(const row_job *job, int64_t token, int64_t choice)
{
    return job->weights ? *(const float *)cpu_element(job->weights, token, choice) : 1;
}

/* The rows that an inner loop gets. */
enum { SOURCE, OTHER, NUMBER };

INLINE cpu_rows rows_of(cpu_row source, cpu_row other, int64_t length, const float *number)
{
    cpu_rows rows = {.length = length,
                     .dense = source.stride == 1 && other.stride == 1 ? source.dtype : 0};
    rows.row[SOURCE] = source;
    rows.row[OTHER] = other;
    rows.row[NUMBER] = cpu_float_row(number);
    return rows;
}

/* OTHER is whole vectors of f32. */
INLINE void add_multiple(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row x = rows->row[SOURCE];
    const vfloat weight = vsplat(*(const float *)rows->row[NUMBER].data);
    const int64_t length = rows->length;
    vfloat *sum = (vfloat *)rows->row[OTHER].data;
    for (int64_t i = 0; i < length; i += LANES, sum++) {
        prefetch(dense, x, i + PIECE);
        *sum = vfma(load(dense, x, i, length), weight, *sum);
    }
}

static void sum_piece(const row_job *job, int64_t token, int64_t first, int64_t length)
{
    vfloat room[PIECE / LANES];
    const cpu_row sums = cpu_float_row((const float *)room);
    memset(room, 0, (size_t)cpu_round_up(length, LANES) * sizeof(float));
    for (int64_t choice = 0; choice < job->rows->shape[1]; choice++) {
        const int64_t row = cpu_index_in(job->rows, token, choice);
        if (row < 0)
            continue;
        const float weight = weight_of(job, token, choice);
        const cpu_rows rows =
            rows_of(cpu_row_from(cpu_row_at(job->source, row), first), sums, length, &weight);
        specialize(add_multiple, &rows);
    }
    const cpu_row target =
        cpu_output_row(job->target, cpu_row_from(cpu_row_at(job->target, token), first));
    PER_ISA(cpu_convert_row)(&target, &sums, length);
}

static void sum_token(const void *data, int64_t token, int thread)
{
    (void)thread;
    const row_job *job = data;
    const int64_t width = job->target->shape[1];
    for (int64_t first = 0; first < width; first += PIECE)
        sum_piece(job, token, first, cpu_min(width - first, PIECE));
    for (int64_t choice = 0; job->dweights && choice < job->rows->shape[1]; choice++) {
        const int64_t row = cpu_index_in(job->rows, token, choice);
        *(float *)cpu_element(job->dweights, token, choice) =
            row >= 0 && job->dscale ? *(const float *)cpu_element(job->dscale, row, 0) : 0;
    }
}

static void walk_tokens(cpu_number_function *function, const row_job *job)
{
    cpu_walk_numbers(function, job, job->rows->shape[0],
                     (job->rows->shape[1] + 1) * job->source->shape[1]);
}

static dp_status sum_rows(const dp_call *call, const row_job *job)
{
    if (check_rows(call, job->rows, job->source->shape[0]))
        walk_tokens(sum_token, job);
    return DP_OK;
}

static dp_status run_unpermute(const dp_call *call)
{
    return sum_rows(call, &(row_job){.rows = call->args[DP_MOE_UNPERMUTE_ROWS].as.tensor,
                                     .weights = dp_call_tensor(call, DP_MOE_UNPERMUTE_WEIGHTS),
                                     .source = call->args[DP_MOE_UNPERMUTE_X].as.tensor,
                                     .target = call->args[DP_MOE_UNPERMUTE_OUT].as.tensor});
}

static dp_status run_permute_backward(const dp_call *call)
{
    return sum_rows(call,
                    &(row_job){.rows = call->args[DP_MOE_PERMUTE_BWD_ROWS].as.tensor,
                               .source = call->args[DP_MOE_PERMUTE_BWD_DOUT].as.tensor,
                               .target = call->args[DP_MOE_PERMUTE_BWD_DX].as.tensor,
                               .dscale = dp_call_tensor(call, DP_MOE_PERMUTE_BWD_DSCALE),
                               .dweights = dp_call_tensor(call, DP_MOE_PERMUTE_BWD_DWEIGHTS)});
}

INLINE void store_multiple(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row source = rows->row[SOURCE], target = rows->row[OTHER];
    const float factor = *(const float *)rows->row[NUMBER].data;
    const int64_t length = rows->length;
    for (int64_t i = 0; i < length; i += LANES)
        store(dense, target, i, length, load(dense, source, i, length) * factor);
}

INLINE void store_dot(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row dout = rows->row[SOURCE], x = rows->row[OTHER];
    const int64_t length = rows->length;
    row_sum sum = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        prefetch(dense, x, i + AHEAD);
        sum_add(&sum, load(dense, dout, i, length) * load(dense, x, i, length), i, length);
    }
    *(float *)rows->row[NUMBER].data = (float)sum_total(&sum);
}

static void spread_token(const void *data, int64_t token, int thread)
{
    (void)thread;
    const row_job *job = data;
    const cpu_row dout = cpu_row_at(job->source, token);
    const int64_t width = job->target->shape[1];
    for (int64_t choice = 0; choice < job->rows->shape[1]; choice++) {
        const int64_t row = cpu_index_in(job->rows, token, choice);
        float *dweight = job->dweights ? cpu_element(job->dweights, token, choice) : NULL;
        if (row < 0) {
            if (dweight)
                *dweight = 0;
            continue;
        }
        const float weight = weight_of(job, token, choice);
        const cpu_row dx = cpu_output_row(job->target, cpu_row_at(job->target, row));
        cpu_rows rows = rows_of(dout, dx, width, &weight);
        specialize(store_multiple, &rows);
        if (dweight) {
            rows = rows_of(dout, cpu_row_at(job->x, row), width, dweight);
            specialize(store_dot, &rows);
        }
    }
}

static void clear_unnamed(const void *data, int64_t row, int thread)
{
    (void)thread;
    const row_job *job = data;
    if (!job->named[row])
        cpu_zero_row(cpu_row_at(job->target, row), job->target->shape[1]);
}

/* Returns whether each is named at most once. */
static bool mark_rows(const dp_tensor *rows, bool *named)
{
    for (int64_t token = 0; token < rows->shape[0]; token++) {
        for (int64_t i = 0; i < rows->shape[1]; i++) {
            const int64_t row = cpu_index_in(rows, token, i);
            if (row < 0)
                continue;
            if (named[row])
                return false;
            named[row] = true;
        }
    }
    return true;
}

static dp_status run_unpermute_backward(const dp_call *call)
{
    row_job job = {.rows = call->args[DP_MOE_UNPERMUTE_BWD_ROWS].as.tensor,
                   .weights = dp_call_tensor(call, DP_MOE_UNPERMUTE_BWD_WEIGHTS),
                   .source = call->args[DP_MOE_UNPERMUTE_BWD_DOUT].as.tensor,
                   .target = call->args[DP_MOE_UNPERMUTE_BWD_DX].as.tensor,
                   .x = dp_call_tensor(call, DP_MOE_UNPERMUTE_BWD_X),
                   .dweights = dp_call_tensor(call, DP_MOE_UNPERMUTE_BWD_DWEIGHTS)};
    const int64_t count = job.target->shape[0];
    if (!check_rows(call, job.rows, count))
        return DP_OK;
    const size_t bytes = (size_t)cpu_max(count, 1) * sizeof *job.named;
    void *named = NULL;
    const dp_status status = dp_call_scratch(call, bytes, &named);
    if (status != DP_OK)
        return status;
    job.named = memset(named, 0, bytes);
    if (!mark_rows(job.rows, job.named)) {
        dp_call_fault(call, DP_FAULT_GROUPING);
        return DP_OK;
    }
    walk_tokens(spread_token, &job);
    cpu_walk_numbers(clear_unnamed, &job, count, job.target->shape[1]);
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_moe_unpermute_kernels)[] = {
    DP_KERNEL(MOE_UNPERMUTE, .dtypes = cpu_float_dtypes, .run = run_unpermute),
    DP_KERNEL(MOE_PERMUTE_BWD, .dtypes = cpu_float_dtypes, .run = run_permute_backward),
    DP_KERNEL(MOE_UNPERMUTE_BWD, .dtypes = cpu_float_dtypes, .run = run_unpermute_backward),
    {0},
};
