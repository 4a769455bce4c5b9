/* masked_select and nonzero. Tasks first count their shares of the flags, and then each writes its
 * own results and as much of the filling as it passed over. No branch depends on a flag. */
#include "kernels/kernels.h"
#include "move.h"
#include "pool.h"
#include "vector/vector.h"
#include "views.h"

#include <devplug/numeric.h>

enum { GRAIN = 32768, CHUNK = 1024, GROUP = 64 };

typedef struct compaction compaction;

/* Writes the results for `count` elements, from row `row` of the output on. */
typedef void result_writer(const compaction *job, int64_t row, int64_t first,
                           const uint16_t *offsets, int64_t count);

struct compaction {
    dp_tensor flags; /* a vector */
    const dp_tensor *x, *out;
    result_writer *write;
    int filler; /* each byte of the rows behind the results */
    int64_t tasks;
    int64_t *starts; /* of each task's results, and then their number */
};

INLINE bool is_set(int width, const char *at, uint64_t magnitude)
{
    if (width == 1)
        return *(const uint8_t *)at & (uint8_t)magnitude;
    if (width == 2)
        return *(const uint16_t *)at & (uint16_t)magnitude;
    return width == 4 ? (*(const uint32_t *)at & (uint32_t)magnitude) != 0
                      : (*(const uint64_t *)at & magnitude) != 0;
}

/* Counts the set flags among `count` from `first` on, and lists them if `offsets` is given. Whole
 * groups are counted in vectors, which also passes quickly over those with none. */
INLINE int64_t scan_as(int width, const dp_tensor *flags, int64_t first, int64_t count,
                       uint16_t *offsets)
{
    const uint64_t magnitude = UINT64_MAX >> (64 - 8 * width + dp_dtype_is_float(flags->dtype));
    const int64_t step = flags->strides[0] * width;
    const char *start = (const char *)flags->data + first * step;
    int64_t found = 0;
    for (int64_t group = 0; group < count; group += GROUP) {
        const int64_t end = cpu_min(group + GROUP, count);
        if (step == width && end - group == GROUP) {
            uint8_t set = 0;
            for (int64_t i = 0; i < GROUP; i++)
                set += is_set(width, start + (group + i) * width, magnitude);
            found += offsets ? 0 : set;
            if (!offsets || set == 0)
                continue;
        }
        for (int64_t i = group; i < end; i++) {
            if (offsets)
                offsets[found] = (uint16_t)i;
            found += is_set(width, start + i * step, magnitude);
        }
    }
    return found;
}

INLINE int64_t scan(const dp_tensor *flags, int64_t first, int64_t count, uint16_t *offsets)
{
    switch (dp_dtype_bytes(flags->dtype)) {
    case 1:
        return scan_as(1, flags, first, count, offsets);
    case 2:
        return scan_as(2, flags, first, count, offsets);
    case 4:
        return scan_as(4, flags, first, count, offsets);
    default:
        return scan_as(8, flags, first, count, offsets);
    }
}

static int64_t share(const compaction *job, int64_t task)
{
    return cpu_share(job->flags.shape[0], job->tasks, task);
}

static void count_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const compaction *job = data;
    job->starts[task + 1] =
        scan(&job->flags, share(job, task), share(job, task + 1) - share(job, task), NULL);
}

static void fill(const compaction *job, int64_t row, int64_t rows)
{
    const dp_tensor *out = job->out;
    const int64_t width = dp_dtype_bytes(out->dtype), columns = out->rank == 2 ? out->shape[1] : 1;
    char *start = (char *)out->data + row * out->strides[0] * width;
    if (dp_tensor_is_contiguous(out)) {
        memset(start, job->filler, (size_t)(rows * columns * width));
        return;
    }
    int64_t bits = job->filler;
    for (int64_t column = 0; column < columns; column++) {
        const cpu_row target = {start + column * out->strides[out->rank - 1] * width,
                                out->strides[0], out->dtype, false};
        cpu_copy_row(&target, &(cpu_row){(char *)&bits, 0, out->dtype, false}, rows);
    }
}

static void write_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const compaction *job = data;
    const int64_t begin = share(job, task), end = share(job, task + 1);
    int64_t row = job->starts[task];
    for (int64_t first = begin; first < end; first += CHUNK) {
        uint16_t offsets[CHUNK];
        const int64_t found = scan(&job->flags, first, cpu_min(end - first, CHUNK), offsets);
        job->write(job, row, first, offsets, found);
        row += found;
    }
    fill(job, job->starts[job->tasks] + begin - job->starts[task],
         end - begin - (row - job->starts[task]));
}

static dp_status compact(const dp_call *call, compaction *job, const dp_tensor *flags,
                         const dp_tensor *count)
{
    job->tasks = cpu_pool_split(job->out->shape[0], GRAIN);
    void *starts = NULL;
    dp_status status = cpu_flatten(call, flags, 0, true, &job->flags);
    if (status == DP_OK)
        status = dp_call_scratch(call, (uint64_t)(job->tasks + 1) * sizeof(int64_t), &starts);
    if (status != DP_OK)
        return status;
    job->starts = starts;
    job->starts[0] = 0;
    cpu_pool_run(count_task, job, job->tasks);
    for (int64_t task = 0; task < job->tasks; task++)
        job->starts[task + 1] += job->starts[task];
    *(int64_t *)count->data = job->starts[job->tasks];
    if (dp_tensor_count(job->out) > 0)
        cpu_pool_run(write_task, job, job->tasks);
    return DP_OK;
}

INLINE void select_as(int64_t width, const compaction *job, int64_t row, int64_t first,
                      const uint16_t *offsets, int64_t count)
{
    const int64_t from_step = job->x->strides[0] * width, to_step = job->out->strides[0] * width;
    const char *from = (const char *)job->x->data + first * from_step;
    char *to = (char *)job->out->data + row * to_step;
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + offsets[i] * from_step, (size_t)width);
}

static void write_selected(const compaction *job, int64_t row, int64_t first,
                           const uint16_t *offsets, int64_t count)
{
    const int64_t width = dp_dtype_bytes(job->x->dtype);
    if (width == 1)
        select_as(1, job, row, first, offsets, count);
    else if (width == 2)
        select_as(2, job, row, first, offsets, count);
    else if (width == 4)
        select_as(4, job, row, first, offsets, count);
    else
        select_as(8, job, row, first, offsets, count);
}

/* `tensor` in the shape that it shares with `other`. */
static dp_tensor view_beside(const dp_tensor *tensor, const dp_tensor *other)
{
    dp_tensor view = *tensor;
    view.rank = (int32_t)cpu_max(tensor->rank, other->rank);
    for (int32_t back = 1; back <= view.rank; back++) {
        const bool own = back <= tensor->rank && tensor->shape[tensor->rank - back] != 1;
        const int64_t others = back <= other->rank ? other->shape[other->rank - back] : 1;
        view.shape[view.rank - back] = own ? tensor->shape[tensor->rank - back] : others;
        view.strides[view.rank - back] = own ? tensor->strides[tensor->rank - back] : 0;
    }
    return view;
}

static dp_status run_masked_select(const dp_call *call)
{
    const dp_tensor *given = dp_call_tensor(call, DP_MASKED_SELECT_X);
    const dp_tensor mask = view_beside(dp_call_tensor(call, DP_MASKED_SELECT_MASK), given);
    const dp_tensor x = view_beside(given, &mask);
    dp_tensor flat;
    compaction job = {
        .x = &flat, .out = call->args[DP_MASKED_SELECT_OUT].as.tensor, .write = write_selected};
    const dp_status status = cpu_flatten(call, &x, 0, true, &flat);
    return status == DP_OK
               ? compact(call, &job, &mask, dp_call_tensor(call, DP_MASKED_SELECT_COUNT))
               : status;
}

/* Divides only where an element lies in another row of x than the one before it. */
static void write_places(const compaction *job, int64_t row, int64_t first, const uint16_t *offsets,
                         int64_t count)
{
    const int32_t last = job->x->rank - 1;
    const int64_t *shape = job->x->shape;
    const int64_t row_step = job->out->strides[0], column_step = job->out->strides[1];
    int64_t *target = (int64_t *)job->out->data + row * row_step;
    int64_t place[DP_MAX_RANK] = {0}, row_start = 0, row_end = shape[last];
    for (int64_t i = 0; i < count; i++, target += row_step) {
        const int64_t index = first + offsets[i];
        if (index >= row_end) {
            int64_t rest = index / shape[last];
            row_start = rest * shape[last];
            row_end = row_start + shape[last];
            for (int32_t axis = last - 1; axis > 0; rest /= shape[axis--])
                place[axis] = rest % shape[axis];
            place[0] = rest;
        }
        for (int32_t axis = 0; axis < last; axis++)
            target[axis * column_step] = place[axis];
        target[last * column_step] = index - row_start;
    }
}

static dp_status run_nonzero(const dp_call *call)
{
    compaction job = {.x = dp_call_tensor(call, DP_NONZERO_X),
                      .out = call->args[DP_NONZERO_OUT].as.tensor,
                      .write = write_places,
                      .filler = -1};
    return compact(call, &job, job.x, dp_call_tensor(call, DP_NONZERO_COUNT));
}

const dp_kernel cpu_compact_kernels[] = {
    DP_KERNEL(MASKED_SELECT, .dtypes = cpu_all_dtypes, .run = run_masked_select),
    DP_KERNEL(NONZERO, .dtypes = cpu_all_dtypes, .run = run_nonzero),
    {0},
};
