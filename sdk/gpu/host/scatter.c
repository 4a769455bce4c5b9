/* Operators that write or add by index. */
#include "lookup.h"
#include "operators.h"

/* Single elements are summed in an f32 copy of the table if it has at most this many for each. */
enum { DENSE_SHARE = 16 };
enum { NO_ARG = -1 };

typedef struct scatter {
    gpu_lookup lookup; /* its table is the output */
    int accumulate;
    int start, alpha, skipped; /* arguments, or NO_ARG; without `start` the output starts as 0 */
} scatter;

static dp_status launch_start(gpu_plan *plan, const scatter *job)
{
    const gpu_placed *out = &job->lookup.table;
    if (job->start == NO_ARG)
        return gpu_launch_move(plan, out, NULL, 0);
    const gpu_placed start = gpu_argument(plan, (uint32_t)job->start);
    const dp_status status = gpu_launch_move(plan, out, &start, 0);
    gpu_skip_if_same(plan, start.source, out->source);
    return status;
}

static int is_half(dp_dtype dtype)
{
    return dtype == DP_F16 || dtype == DP_BF16;
}

static gpu_lookup_args *begin_sum(gpu_plan *plan, const scatter *job)
{
    const dp_dtype own = job->lookup.values.view.dtype;
    const dp_dtype dtype = is_half(own) ? DP_F32 : own;
    gpu_lookup_args *args = gpu_begin_lookup(plan, &job->lookup);
    if (job->skipped != NO_ARG && plan->call->args[job->skipped].kind != DP_VALUE_NONE)
        args->keys.skipped = plan->call->args[job->skipped].as.integer;
    if (job->alpha != NO_ARG)
        gpu_bind_value(plan, &args->alpha, dtype, (uint32_t)job->alpha);
    else
        args->alpha = dtype == DP_F32 ? 0x3f800000 : dtype == DP_F64 ? 0x3ff0000000000000 : 1;
    return args;
}

static dp_status launch_atomics(gpu_plan *plan, const scatter *job)
{
    return gpu_end_lookup(plan, "scatter_add", begin_sum(plan, job)->space.item_bytes);
}

static dp_status plan_dense_sums(gpu_plan *plan, const scatter *job)
{
    const gpu_placed *out = &job->lookup.table;
    const gpu_placed sums = {gpu_reserve_tensor(plan, DP_F32, out->view.rank, out->view.shape),
                             GPU_SCRATCH};
    scatter wide = *job;
    wide.lookup.table = sums;
    dp_status status = gpu_launch_move(plan, &sums, NULL, GPU_NO_SUM);
    if (status == DP_OK)
        status = launch_atomics(plan, &wide);
    if (status != DP_OK)
        return status;
    gpu_map_args *args = GPU_BEGIN(plan, map, &out->view, 0);
    if (job->start != NO_ARG)
        gpu_bind(plan, &args->x, (uint32_t)job->start);
    gpu_bind_view(plan, &args->y, GPU_SCRATCH, &sums.view);
    gpu_bind(plan, &args->out, out->source);
    gpu_merge_all_axes(plan);
    return gpu_end_packs(plan, "index_sums/merge_sums", out->view.dtype, 0);
}

/* How index_sums.cl sees the values. */
typedef struct claims {
    int64_t rows, columns;
    uint32_t form;
} claims;

/* Begins a launch that is given no blocks, to learn how its axes merge. */
static claims survey_rows(gpu_plan *plan, const scatter *job)
{
    const gpu_lookup_args *args = gpu_begin_lookup(plan, &job->lookup);
    const gpu_space *space = &args->space;
    if (!gpu_moves_rows(args))
        return (claims){space->rows * space->columns, 1, GPU_ANY};
    return (claims){space->rows, space->columns,
                    gpu_widest_item(plan) == GPU_PACK_BYTES ? args->values.dtype : GPU_ANY};
}

static dp_status plan_claimed_sums(gpu_plan *plan, const scatter *job, claims seen)
{
    static const char *const steps[] = {"index_sums/claim_rows", "index_sums/start_sums",
                                        "index_sums/add_to_sums", "index_sums/round_sums"};
    const int64_t bucket_bits = 65 - __builtin_clzll((uint64_t)seen.rows | 1);
    const int64_t claim_bytes = seen.rows * (int64_t)sizeof(gpu_claim);
    const int64_t cleared_bytes = claim_bytes + (INT64_C(8) << bucket_bits);
    const gpu_placed cleared = {gpu_reserve_tensor(plan, DP_U8, 1, &cleared_bytes), GPU_SCRATCH};
    const int64_t first = (int64_t)(uintptr_t)cleared.view.data;
    const int64_t sums = (int64_t)gpu_reserve(plan, 4 * (uint64_t)(seen.rows * seen.columns));
    const int64_t packs = seen.rows * seen.columns / gpu_width(seen.form);
    dp_status status = gpu_launch_move(plan, &cleared, NULL, 0);
    for (uint32_t step = 0; step < DP_COUNT_OF(steps) && status == DP_OK; step++) {
        gpu_lookup_args *args = begin_sum(plan, job);
        if (!gpu_moves_rows(args))
            args->space.row_rank = args->space.rank;
        args->space.rows = seen.rows;
        args->space.columns = seen.columns;
        args->bucket_bits = bucket_bits;
        gpu_bind_address(plan, &args->claims, GPU_SCRATCH)->offset = first;
        gpu_bind_address(plan, &args->buckets, GPU_SCRATCH)->offset = first + claim_bytes;
        gpu_bind_address(plan, &args->sums, GPU_SCRATCH)->offset = sums;
        status = step == 0
                     ? gpu_end(plan, steps[step], GPU_ANY, gpu_divide_up(seen.rows, GPU_BLOCK))
                     : gpu_end(plan, steps[step], seen.form,
                               gpu_divide_up(packs, (int64_t)GPU_SUM_PACKS * GPU_BLOCK));
    }
    return status;
}

static dp_status plan_half_sums(gpu_plan *plan, const scatter *job)
{
    const claims seen = survey_rows(plan, job);
    if (seen.form == GPU_ANY &&
        dp_tensor_count(&job->lookup.table.view) / DENSE_SHARE < seen.rows * seen.columns)
        return plan_dense_sums(plan, job);
    const dp_status status = launch_start(plan, job);
    return status == DP_OK ? plan_claimed_sums(plan, job, seen) : status;
}

static dp_status plan_scatter(gpu_plan *plan, const scatter *job)
{
    if (job->accumulate && is_half(job->lookup.values.view.dtype))
        return plan_half_sums(plan, job);
    const dp_status status = launch_start(plan, job);
    if (status != DP_OK)
        return status;
    if (job->accumulate)
        return launch_atomics(plan, job);
    gpu_begin_lookup(plan, &job->lookup);
    plan->binds_f64 = 0;
    return gpu_end_lookup(plan, "scatter", gpu_widest_item(plan));
}

/* The three operators that start from x have the same first arguments. */
static scatter into_x(const gpu_plan *plan, gpu_indexing indexing, int64_t axis, uint32_t out)
{
    return (scatter){.lookup = {.indexing = indexing,
                                .axis = axis,
                                .from_end = 1,
                                .table = gpu_argument(plan, out),
                                .indices = gpu_argument(plan, DP_INDEX_PUT_INDICES)},
                     .start = DP_INDEX_PUT_X,
                     .alpha = NO_ARG,
                     .skipped = NO_ARG};
}

dp_status gpu_plan_index_add(gpu_plan *plan)
{
    scatter job =
        into_x(plan, GPU_SLICES, plan->call->args[DP_INDEX_ADD_AXIS].as.integer, DP_INDEX_ADD_OUT);
    job.accumulate = 1;
    job.alpha = DP_INDEX_ADD_ALPHA;
    job.lookup.values = gpu_argument(plan, DP_INDEX_ADD_SOURCE);
    return plan_scatter(plan, &job);
}

/* A number is first written to scratch memory. */
static dp_status plan_put(gpu_plan *plan, scatter *job)
{
    gpu_placed *values = &job->lookup.values;
    const dp_dtype dtype = job->lookup.table.view.dtype;
    if (gpu_tensor(plan, DP_INDEX_PUT_VALUES)) {
        *values = gpu_argument(plan, DP_INDEX_PUT_VALUES);
        return plan_scatter(plan, job);
    }
    *values = (gpu_placed){gpu_reserve_tensor(plan, dtype, 0, NULL), GPU_SCRATCH};
    const dp_status status = gpu_launch_move(plan, values, NULL, 0);
    gpu_lookup_args *args = (gpu_lookup_args *)gpu_current(plan)->space;
    gpu_bind_value(plan, &args->filler, dtype, DP_INDEX_PUT_VALUES);
    return status == DP_OK ? plan_scatter(plan, job) : status;
}

dp_status gpu_plan_index_put(gpu_plan *plan)
{
    scatter job = into_x(plan, GPU_LEADING, 0, DP_INDEX_PUT_OUT);
    job.accumulate = plan->call->args[DP_INDEX_PUT_ACCUMULATE].as.integer != 0;
    return plan_put(plan, &job);
}

dp_status gpu_plan_put_along_axis(gpu_plan *plan)
{
    const dp_value *args = plan->call->args;
    scatter job =
        into_x(plan, GPU_ALONG, args[DP_PUT_ALONG_AXIS_AXIS].as.integer, DP_PUT_ALONG_AXIS_OUT);
    job.accumulate = args[DP_PUT_ALONG_AXIS_ACCUMULATE].as.integer != 0;
    return plan_put(plan, &job);
}

dp_status gpu_plan_embedding_bwd(gpu_plan *plan)
{
    return plan_scatter(plan,
                        &(scatter){.lookup = {.table = gpu_argument(plan, DP_EMBEDDING_BWD_DWEIGHT),
                                              .indices = gpu_argument(plan, DP_EMBEDDING_BWD_X),
                                              .values = gpu_argument(plan, DP_EMBEDDING_BWD_DOUT)},
                                   .accumulate = 1,
                                   .start = NO_ARG,
                                   .alpha = NO_ARG,
                                   .skipped = DP_EMBEDDING_BWD_PADDING_INDEX});
}
