/* Operators that read by index, by a mask or by counts. */
#include "lookup.h"
#include "operators.h"

dp_status gpu_plan_embedding(gpu_plan *plan)
{
    return gpu_launch_gather(plan, &(gpu_lookup){.table = gpu_argument(plan, DP_EMBEDDING_WEIGHT),
                                                 .indices = gpu_argument(plan, DP_EMBEDDING_X),
                                                 .values = gpu_argument(plan, DP_EMBEDDING_OUT)});
}

/* index_select and take_along_axis have the same arguments. */
static dp_status plan_take(gpu_plan *plan, gpu_indexing indexing)
{
    return gpu_launch_gather(
        plan, &(gpu_lookup){.indexing = indexing,
                            .axis = plan->call->args[DP_INDEX_SELECT_AXIS].as.integer,
                            .from_end = 1,
                            .table = gpu_argument(plan, DP_INDEX_SELECT_X),
                            .indices = gpu_argument(plan, DP_INDEX_SELECT_INDICES),
                            .values = gpu_argument(plan, DP_INDEX_SELECT_OUT)});
}

dp_status gpu_plan_index_select(gpu_plan *plan)
{
    return plan_take(plan, GPU_SLICES);
}

dp_status gpu_plan_take_along_axis(gpu_plan *plan)
{
    return plan_take(plan, GPU_ALONG);
}

/* What the launches of kernels/compact.cl share. */
typedef struct scan {
    dp_tensor like; /* the shape that is counted through */
    uint32_t flags;
    int64_t limit;
    int64_t starts, marks; /* in scratch memory */
} scan;

static int64_t tiles_of(const scan *job)
{
    return gpu_divide_up(dp_tensor_count(&job->like), (int64_t)GPU_SCAN_TILE);
}

static scan start_scan(gpu_plan *plan, const dp_tensor *like, uint32_t flags, int64_t limit,
                       int64_t mark_bits)
{
    scan job = {.like = *like, .flags = flags, .limit = limit};
    job.starts = (int64_t)gpu_reserve(plan, 8 * (uint64_t)(tiles_of(&job) + 1));
    job.marks =
        (int64_t)gpu_reserve(plan, (uint64_t)(tiles_of(&job) * mark_bits * GPU_SCAN_TILE / 8));
    return job;
}

static gpu_scan_args *begin_scan(gpu_plan *plan, const scan *job)
{
    gpu_scan_args *args = GPU_BEGIN(plan, scan, &job->like, 0);
    args->elements = dp_tensor_count(&job->like);
    args->tiles = tiles_of(job);
    args->limit = job->limit;
    gpu_bind_address(plan, &args->starts, GPU_SCRATCH)->offset = job->starts;
    gpu_bind_address(plan, &args->marks, GPU_SCRATCH)->offset = job->marks;
    return args;
}

static dp_status launch_on_flags(gpu_plan *plan, const scan *job, const char *kernel)
{
    const dp_tensor *flags = gpu_tensor(plan, job->flags);
    gpu_scan_args *args = begin_scan(plan, job);
    gpu_bind(plan, &args->flags, job->flags);
    gpu_merge_all_axes(plan);
    args->is_dense = args->space.rank == 1 &&
                     args->flags.strides[0] == dp_dtype_bytes(flags->dtype) &&
                     (uintptr_t)flags->data % GPU_PACK_BYTES == 0;
    return gpu_end(plan, kernel, GPU_ANY, args->tiles);
}

/* Counts the flags into the argument `count`, and leaves the starts and the marks. */
static dp_status launch_count(gpu_plan *plan, const scan *job, uint32_t count)
{
    const dp_status status = launch_on_flags(plan, job, "compact/count_flags");
    if (status != DP_OK)
        return status;
    gpu_bind_address(plan, &begin_scan(plan, job)->count, count);
    return gpu_end(plan, "compact/find_starts", GPU_ANY, 1);
}

static dp_tensor broadcast_shape(const dp_tensor *a, const dp_tensor *b)
{
    const dp_tensor *shorter = a->rank < b->rank ? a : b;
    dp_tensor both = a->rank < b->rank ? *b : *a;
    for (int32_t axis = 0; axis < shorter->rank; axis++)
        if (shorter->shape[axis] != 1)
            both.shape[both.rank - shorter->rank + axis] = shorter->shape[axis];
    return both;
}

dp_status gpu_plan_masked_select(gpu_plan *plan)
{
    const dp_tensor *x = gpu_tensor(plan, DP_MASKED_SELECT_X);
    const dp_tensor both = broadcast_shape(x, gpu_tensor(plan, DP_MASKED_SELECT_MASK));
    const scan job = start_scan(plan, &both, DP_MASKED_SELECT_MASK, INT64_MAX, 1);
    const dp_status status = launch_count(plan, &job, DP_MASKED_SELECT_COUNT);
    if (status != DP_OK)
        return status;
    gpu_scan_args *args = begin_scan(plan, &job);
    args->space.item_bytes = (uint32_t)dp_dtype_bytes(x->dtype);
    gpu_bind(plan, &args->x, DP_MASKED_SELECT_X);
    gpu_bind_table(plan, &args->out, DP_MASKED_SELECT_OUT);
    gpu_merge_all_axes(plan);
    plan->binds_f64 = 0;
    return gpu_end(plan, "compact/write_selected", GPU_ANY, args->tiles);
}

dp_status gpu_plan_nonzero(gpu_plan *plan)
{
    const dp_tensor *x = gpu_tensor(plan, DP_NONZERO_X);
    const dp_tensor *out = gpu_tensor(plan, DP_NONZERO_OUT);
    const scan job = start_scan(plan, x, DP_NONZERO_X, INT64_MAX, 1);
    const dp_status status = launch_count(plan, &job, DP_NONZERO_COUNT);
    if (status != DP_OK)
        return status;
    gpu_scan_args *args = begin_scan(plan, &job);
    args->rank = x->rank;
    args->in_pairs = x->rank % 2 == 0 && out->strides[1] == 1 && out->strides[0] % 2 == 0 &&
                     (uintptr_t)out->data % GPU_PACK_BYTES == 0;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        args->shape[axis] = x->shape[axis];
        args->by_shape[axis] = gpu_divider_of(x->shape[axis]);
    }
    gpu_bind_table(plan, &args->out, DP_NONZERO_OUT);
    plan->binds_f64 = 0;
    return gpu_end(plan, "compact/write_places", GPU_ANY, args->tiles);
}

static dp_status end_slices(gpu_plan *plan, gpu_scan_args *args, const dp_tensor *slices,
                            const char *kernel)
{
    gpu_bind_address(plan, &args->out.address, GPU_SCRATCH)->offset =
        (int64_t)(uintptr_t)slices->data;
    return gpu_end(plan, kernel, GPU_ANY, gpu_divide_up(slices->shape[0], GPU_BLOCK));
}

/* These two fill `slices` with the slice of x that each place of the result repeats. */

static dp_status launch_counted_slices(gpu_plan *plan, const dp_tensor *slices)
{
    const scan job = start_scan(plan, gpu_tensor(plan, DP_REPEAT_INTERLEAVE_COUNTS),
                                DP_REPEAT_INTERLEAVE_COUNTS, slices->shape[0] + 1, 64);
    dp_status status = launch_on_flags(plan, &job, "compact/sum_counts");
    if (status != DP_OK)
        return status;
    begin_scan(plan, &job);
    status = gpu_end(plan, "compact/find_starts", GPU_ANY, 1);
    if (status == DP_OK)
        status = launch_on_flags(plan, &job, "compact/write_ends");
    return status == DP_OK ? end_slices(plan, begin_scan(plan, &job), slices, "compact/find_slices")
                           : status;
}

static dp_status launch_even_slices(gpu_plan *plan, const dp_tensor *slices, int64_t repeats)
{
    gpu_scan_args *args = GPU_BEGIN(plan, scan, slices, 0);
    args->by_shape[0] = gpu_divider_of(repeats);
    return end_slices(plan, args, slices, "compact/divide_places");
}

static void insert_axis(dp_tensor *view, int32_t axis, int64_t length, int64_t stride)
{
    for (int32_t own = view->rank++; own > axis; own--) {
        view->shape[own] = view->shape[own - 1];
        view->strides[own] = view->strides[own - 1];
    }
    view->shape[axis] = length;
    view->strides[axis] = stride;
}

/* x broadcasts to `out` once the repeats have an axis of their own. */
static dp_status launch_repeats(gpu_plan *plan, gpu_placed out, gpu_placed x, int32_t axis,
                                int64_t repeats)
{
    out.view.shape[axis] = repeats;
    insert_axis(&out.view, axis, x.view.shape[axis], repeats * out.view.strides[axis]);
    insert_axis(&x.view, axis + 1, 1, 0);
    return gpu_launch_move(plan, &out, &x, 0);
}

/* Makes x one vector, in scratch memory if it is not contiguous. */
static dp_status flatten(gpu_plan *plan, gpu_placed *x)
{
    const gpu_placed given = *x;
    const int64_t count = dp_tensor_count(&given.view);
    dp_status status = DP_OK;
    if (given.view.rank == 1)
        return DP_OK;
    if (!dp_tensor_is_contiguous(&given.view)) {
        *x = (gpu_placed){gpu_reserve_tensor(plan, x->view.dtype, x->view.rank, x->view.shape),
                          GPU_SCRATCH};
        status = gpu_launch_move(plan, x, &given, 0);
    }
    x->view = dp_tensor_make(x->view.data, x->view.dtype, 1, &count);
    return status;
}

dp_status gpu_plan_repeat_interleave(gpu_plan *plan)
{
    const dp_value *given = &plan->call->args[DP_REPEAT_INTERLEAVE_AXIS];
    const int counted = gpu_tensor(plan, DP_REPEAT_INTERLEAVE_COUNTS) != NULL;
    const int64_t repeats = plan->call->args[DP_REPEAT_INTERLEAVE_REPEATS].as.integer;
    const gpu_placed out = gpu_argument(plan, DP_REPEAT_INTERLEAVE_OUT);
    const int32_t axis = given->kind == DP_VALUE_NONE
                             ? 0
                             : (int32_t)(given->as.integer + out.view.rank) % out.view.rank;
    gpu_lookup lookup = {
        .axis = axis, .table = gpu_argument(plan, DP_REPEAT_INTERLEAVE_X), .values = out};
    dp_status status = given->kind == DP_VALUE_NONE ? flatten(plan, &lookup.table) : DP_OK;
    if (status != DP_OK)
        return status;
    if (!counted && out.view.rank < DP_MAX_RANK)
        return launch_repeats(plan, out, lookup.table, axis, repeats);
    lookup.indices =
        (gpu_placed){gpu_reserve_tensor(plan, DP_I64, 1, &out.view.shape[axis]), GPU_SCRATCH};
    status = counted ? launch_counted_slices(plan, &lookup.indices.view)
                     : launch_even_slices(plan, &lookup.indices.view, repeats);
    return status == DP_OK ? gpu_launch_gather(plan, &lookup) : status;
}
