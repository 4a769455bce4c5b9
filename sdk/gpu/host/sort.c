/* sort and topk. kernels/sort.cl describes the steps. */
#include "lines.h"
#include "operators.h"
#include "view.h"

/* Below this length, sorting a row costs no more than sifting a tile for it. */
enum { SHORTEST_SIFTED = 1024, ABSENT = -1 };

/* Each operator has its axis, its direction and its two outputs in this order. */
enum { AXIS, DESCENDING, OUT, INDICES };

typedef struct sorting {
    gpu_plan *plan;
    dp_tensor x, out, indices; /* with the axis last; `indices` has no dtype if it was left out */
    uint32_t x_source, out_source, indices_source;
    uint32_t descending;
    int64_t rows, kept;
    int64_t length; /* the candidates that are left in a row */
    int64_t places; /* their offset in scratch memory, or ABSENT */
    int is_split;   /* as in gpu_sort_args */
} sorting;

static uint32_t axis_argument(const dp_call *call)
{
    return call->op == DP_OP_SORT ? DP_SORT_AXIS : DP_TOPK_AXIS;
}

static dp_tensor view_of(const dp_call *call, uint32_t index)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    const int64_t axis = call->args[axis_argument(call)].as.integer;
    return gpu_view_axis_last(tensor, (int32_t)(axis + tensor->rank) % tensor->rank);
}

static void bind_scratch(gpu_plan *plan, uint64_t *address, int64_t offset)
{
    if (offset != ABSENT)
        gpu_bind_address(plan, address, GPU_SCRATCH)->offset = offset;
}

static int64_t reserve_words(const sorting *job, int64_t length)
{
    return (int64_t)gpu_reserve(job->plan, (uint64_t)(job->rows * length) * sizeof(uint32_t));
}

static gpu_sort_args *begin(const sorting *job)
{
    gpu_plan *plan = job->plan;
    gpu_sort_args *args = GPU_BEGIN(plan, sort, &job->x, job->x.rank - 1);
    gpu_bind_view(plan, &args->x, job->x_source, &job->x);
    gpu_bind_view(plan, &args->out, job->out_source, &job->out);
    if (job->indices.dtype)
        gpu_bind_view(plan, &args->indices, job->indices_source, &job->indices);
    gpu_merge_axes(plan);
    bind_scratch(plan, &args->places, job->places);
    args->length = job->length;
    args->by_length = gpu_divider_of(args->length);
    args->tiles = gpu_divide_up(args->length, GPU_SORT_TILE);
    args->by_tiles = gpu_divider_of(args->tiles);
    args->kept = job->kept;
    args->descending = job->descending;
    return args;
}

static int is_worth_sifting(const sorting *job)
{
    if (job->length > GPU_SORT_TILE)
        return 2 * job->kept <= GPU_SORT_TILE;
    return job->length >= SHORTEST_SIFTED && 4 * job->kept <= job->length;
}

static dp_status plan_sifting(sorting *job)
{
    gpu_sort_args *args = begin(job);
    const int64_t rest = job->length % GPU_SORT_TILE;
    job->length = job->length / GPU_SORT_TILE * job->kept + (rest < job->kept ? rest : job->kept);
    job->places = reserve_words(job, job->length);
    args->next_length = job->length;
    bind_scratch(job->plan, &args->next_places, job->places);
    return gpu_end(job->plan, "sort/sift", GPU_ANY, job->rows * args->tiles);
}

static gpu_sort_args *begin_byte(const sorting *job, uint32_t byte, int64_t keys,
                                 const dp_tensor *counts)
{
    gpu_sort_args *args = begin(job);
    args->byte = byte;
    args->is_split = (uint32_t)job->is_split;
    bind_scratch(job->plan, &args->keys, keys);
    bind_scratch(job->plan, &args->counts, (int64_t)(uintptr_t)counts->data);
    return args;
}

/* Keys and places go back and forth between two buffers each. Where only the values of
 * an i64 are wanted, a key's two words travel together, and change roles half way. */
static dp_status plan_long_rows(sorting *job)
{
    gpu_plan *plan = job->plan;
    const uint32_t bytes = (uint32_t)dp_dtype_bytes(job->x.dtype);
    const int64_t shape[] = {job->rows, gpu_divide_up(job->length, GPU_SORT_TILE), GPU_DIGITS};
    const dp_tensor counts = gpu_reserve_tensor(plan, DP_I32, DP_COUNT_OF(shape), shape);
    const gpu_lines lines = {counts, counts, GPU_SCRATCH, GPU_SCRATCH, 0};
    int64_t keys[2] = {ABSENT, ABSENT}, places[2] = {ABSENT, ABSENT};
    for (uint32_t i = 0; i < 2 && i + 1 < bytes; i++) {
        keys[i] = reserve_words(job, job->length);
        places[i] = reserve_words(job, job->length);
    }
    job->is_split = job->x.dtype == DP_I64 && !job->indices.dtype;
    dp_status status = DP_OK;
    for (uint32_t byte = 0; byte < bytes && status == DP_OK; byte++) {
        int64_t source = byte ? keys[1 - byte % 2] : ABSENT;
        const int gathers = byte == 4 && !job->is_split;
        if (byte == 4 && job->is_split) {
            source = places[1];
            job->places = keys[1];
        }
        gpu_sort_args *args = begin_byte(job, byte, gathers ? ABSENT : source, &counts);
        bind_scratch(plan, &args->next_keys, gathers ? source : ABSENT);
        status = gpu_end(plan, "sort/count", GPU_ANY, shape[0] * shape[1]);
        if (status == DP_OK)
            status = gpu_plan_running_sums(plan, lines, 1);
        if (status != DP_OK)
            break;
        args = begin_byte(job, byte, source, &counts);
        job->places = byte + 1 < bytes ? places[byte % 2] : ABSENT;
        bind_scratch(plan, &args->next_keys, keys[byte % 2]);
        bind_scratch(plan, &args->next_places, job->places);
        status = gpu_end(plan, "sort/scatter", GPU_ANY, shape[0] * shape[1]);
    }
    return status;
}

static dp_status add_sort(sorting job)
{
    job.places = ABSENT;
    job.length = job.x.shape[job.x.rank - 1];
    job.kept = job.out.shape[job.x.rank - 1];
    job.rows = dp_tensor_count(&job.x) / job.length;
    while (is_worth_sifting(&job)) {
        const dp_status status = plan_sifting(&job);
        if (status != DP_OK)
            return status;
    }
    if (job.length > GPU_SORT_TILE)
        return plan_long_rows(&job);
    const int is_short = job.length <= GPU_SORT_SHORT;
    gpu_sort_args *args = begin(&job);
    args->tile_rows = (is_short ? GPU_BLOCK : GPU_SORT_TILE) / job.length;
    return gpu_end(job.plan, is_short ? "sort/short_rows" : "sort/whole_rows", GPU_ANY,
                   gpu_divide_up(job.rows, args->tile_rows));
}

dp_status gpu_plan_sort(gpu_plan *plan)
{
    const uint32_t first = axis_argument(plan->call);
    sorting job = {.plan = plan,
                   .x = view_of(plan->call, 0),
                   .out = view_of(plan->call, first + OUT),
                   .out_source = first + OUT,
                   .indices_source = first + INDICES,
                   .descending = (uint32_t)plan->call->args[first + DESCENDING].as.integer};
    if (gpu_tensor(plan, job.indices_source))
        job.indices = view_of(plan->call, job.indices_source);
    return dp_tensor_count(&job.out) ? add_sort(job) : DP_OK;
}

dp_status gpu_add_falling_order(gpu_plan *plan, uint32_t source, const dp_tensor *order)
{
    const dp_tensor *x = gpu_tensor(plan, source);
    return add_sort((sorting){.plan = plan,
                              .x = *x,
                              .out = gpu_reserve_tensor(plan, x->dtype, 1, x->shape),
                              .indices = *order,
                              .x_source = source,
                              .out_source = GPU_SCRATCH,
                              .indices_source = GPU_SCRATCH,
                              .descending = 1});
}

const char *gpu_accepts_sort(const dp_call *call)
{
    const dp_tensor x = view_of(call, 0);
    return x.shape[x.rank - 1] <= UINT32_MAX - GPU_SORT_TILE
               ? NULL
               : "places along the axis do not fit 32 bits";
}
