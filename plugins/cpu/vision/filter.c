/* One row of the result at a time: the source rows that it needs are combined into a line of f32
 * that stays in the cache, and the line is then combined along the width. Lanes hold channels if
 * those are adjacent in memory, and else places of the width. Memory bounds large calls. */
#include "vision/filter.h"
#include "blocks.h"
#include "pool.h"
#include "vector/access.h"
#include "vector/lookup.h"

#include <stdlib.h>

enum { DEPTH = 2, HEIGHT, WIDTH, RANK };
enum { GRAIN = 32768, LINE_FLOATS = 8192, FEW_PLACES = 4 };

typedef struct {
    int64_t offset; /* in elements */
    float weight;
} source_row;

typedef struct {
    dp_tensor x, out; /* both [N, C, D, H, W] */
    cpu_taps taps[RANK];
    bool maximum;
    int64_t block; /* how many channels a line holds; 1 where lanes hold places */
    int64_t blocks, units, tasks;
    char *scratch;
    int64_t line_bytes, thread_bytes;
} filter_job;

INLINE vfloat combine(bool maximum, vfloat total, vfloat value, vfloat weight)
{
    return maximum ? vunless_nan(value, vmax(value, total), value) : vfma(value, weight, total);
}

INLINE vfloat neutral(bool maximum)
{
    return vsplat(maximum ? -INFINITY : 0);
}

/* Combines `length` elements of each row. It may write to the end of the last vector. */
INLINE void combine_run(dp_dtype dense, bool maximum, cpu_row first, const source_row *rows,
                        int64_t count, int64_t length, float *line)
{
    enum { WAYS = 4 };
    int64_t i = 0;
    for (; dense && i + (int64_t)WAYS * LANES <= length; i += (int64_t)WAYS * LANES) {
        vfloat totals[WAYS];
        UNROLLED
        for (int64_t way = 0; way < WAYS; way++)
            totals[way] = neutral(maximum);
        for (const source_row *row = rows; row < rows + count; row++) {
            UNROLLED
            for (int64_t way = 0; way < WAYS; way++)
                totals[way] =
                    combine(maximum, totals[way],
                            load_dense(dense, first.data, row->offset + i + way * LANES, LANES),
                            vsplat(row->weight));
        }
        UNROLLED
        for (int64_t way = 0; way < WAYS; way++)
            vstore(line + i + way * LANES, totals[way]);
    }
    const int64_t width = dp_dtype_bytes(dense ? dense : first.dtype);
    for (; i < length; i += LANES) {
        vfloat total = neutral(maximum);
        for (const source_row *row = rows; row < rows + count; row++) {
            const cpu_row moved = {first.data + row->offset * width, first.stride, first.dtype,
                                   false};
            total = combine(maximum, total, load(dense, moved, i, length), vsplat(row->weight));
        }
        vstore(line + i, total);
    }
}

/* Fills the line with [W, channels], and a last place for the taps that are missing. */
INLINE void combine_rows(dp_dtype dense, bool maximum, const filter_job *job, cpu_row first,
                         const source_row *rows, int64_t count, int64_t channels, float *line)
{
    const int64_t places = job->x.shape[WIDTH], step = job->x.strides[WIDTH];
    const bool joined = job->block == 1 || step == channels * first.stride;
    for (int64_t run = 0; run < (joined ? 1 : places); run++) {
        combine_run(dense, maximum, first, rows, count, joined ? places * channels : channels,
                    line + run * channels);
        first.data += step * dp_dtype_bytes(first.dtype);
    }
    for (int64_t i = 0; i < channels; i += LANES)
        vstore(line + places * channels + i, neutral(maximum));
}

INLINE void across_channels(dp_dtype dense, bool maximum, const cpu_taps *taps, const float *line,
                            int64_t channels, cpu_row out, int64_t step)
{
    const int64_t length = taps->length, entries = taps->taps * length;
    const int32_t *places = taps->places;
    const float *weights = taps->weights;
    for (int64_t place = 0; place < length; place++, out.data += step * dp_dtype_bytes(out.dtype)) {
        for (int64_t i = 0; i < channels; i += LANES) {
            vfloat total = neutral(maximum);
            for (int64_t tap = place; tap < entries; tap += length)
                total = combine(maximum, total, vload(line + places[tap] * channels + i),
                                vsplat(weights[tap]));
            store(dense, out, i, channels, total);
        }
    }
}

INLINE void across_places(dp_dtype dense, bool maximum, const cpu_taps *taps, const float *line,
                          cpu_row out)
{
    const int64_t length = taps->length, entries = taps->taps * length;
    const int32_t *places = taps->places;
    const float *weights = taps->weights;
    for (int64_t i = 0; i < length; i += LANES) {
        vfloat total = neutral(maximum);
        for (int64_t tap = i; tap < entries; tap += length)
            total = combine(maximum, total, vlookup(line, (vint)vload(places + tap)),
                            vload(weights + tap));
        store(dense, out, i, length, total);
    }
}

/* Returns how many there are. `at` indexes the result. */
static int64_t list_rows(const filter_job *job, const int64_t *at, source_row *rows)
{
    const cpu_taps *deep = &job->taps[DEPTH], *down = &job->taps[HEIGHT];
    int64_t count = 0;
    for (int64_t d = at[DEPTH]; d < deep->taps * deep->length; d += deep->length)
        for (int64_t h = at[HEIGHT]; h < down->taps * down->length; h += down->length)
            if (down->places[h] != down->source)
                rows[count++] = (source_row){deep->places[d] * job->x.strides[DEPTH] +
                                                 down->places[h] * job->x.strides[HEIGHT],
                                             deep->weights[d] * down->weights[h]};
    return count;
}

/* The axis along which the lanes lie. */
static int32_t lane_axis(const filter_job *job)
{
    return job->block > 1 ? 1 : WIDTH;
}

INLINE void filter_row(dp_dtype dense, bool maximum, const filter_job *job, const int64_t *at,
                       char *scratch)
{
    float *line = (float *)scratch;
    source_row *rows = (source_row *)(scratch + job->line_bytes);
    const cpu_taps *taps = &job->taps[WIDTH];
    const int64_t channels = cpu_min(job->block, job->x.shape[1] - at[1]);
    cpu_row x = cpu_tensor_row(&job->x, DEPTH + 1, at), out = cpu_tensor_row(&job->out, RANK, at);
    x.stride = job->x.strides[lane_axis(job)];
    out.stride = job->out.strides[lane_axis(job)];
    combine_rows(dense, maximum, job, x, rows, list_rows(job, at, rows), channels, line);
    if (job->block > 1 || taps->length < FEW_PLACES)
        across_channels(dense, maximum, taps, line, channels, out, job->out.strides[WIDTH]);
    else
        across_places(dense, maximum, taps, line, out);
}

INLINE void filter_units(dp_dtype dense, const filter_job *job, int64_t task, int thread)
{
    const int64_t *shape = job->out.shape;
    const int64_t begin = cpu_share(job->units, job->tasks, task);
    const int64_t planes = begin / shape[HEIGHT] / shape[DEPTH];
    int64_t at[] = {planes / job->blocks, planes % job->blocks * job->block,
                    begin / shape[HEIGHT] % shape[DEPTH], begin % shape[HEIGHT]};
    char *scratch = job->scratch + thread * job->thread_bytes;
    for (int64_t left = cpu_share(job->units, job->tasks, task + 1) - begin; left > 0; left--) {
        if (job->maximum)
            filter_row(dense, true, job, at, scratch);
        else
            filter_row(dense, false, job, at, scratch);
        for (int axis = HEIGHT; (at[axis] += axis == 1 ? job->block : 1) >= shape[axis] && axis;)
            at[axis--] = 0;
    }
}

static bool is_dense(const filter_job *job, const dp_tensor *tensor)
{
    return tensor->strides[lane_axis(job)] == 1 || tensor->shape[lane_axis(job)] == 1;
}

static void filter_task(const void *data, int64_t task, int thread)
{
    const filter_job *job = data;
    if (!is_dense(job, &job->x) || !is_dense(job, &job->out))
        filter_units(0, job, task, thread);
    else if (job->x.dtype == DP_F32)
        filter_units(DP_F32, job, task, thread);
    else if (job->x.dtype == DP_F16)
        filter_units(DP_F16, job, task, thread);
    else
        filter_units(DP_BF16, job, task, thread);
}

/* With spatial axes of length 1 in front of its own. */
static dp_tensor as_volume(const dp_tensor *tensor)
{
    dp_tensor view = *tensor;
    view.rank = RANK;
    for (int32_t axis = DEPTH; axis < RANK; axis++) {
        const int32_t own = axis - (RANK - tensor->rank);
        view.shape[axis] = own < DEPTH ? 1 : tensor->shape[own];
        view.strides[axis] = own < DEPTH ? 0 : tensor->strides[own];
    }
    return view;
}

/* The larger tensor's layout decides. */
static int64_t choose_block(const dp_tensor *x, const dp_tensor *out)
{
    const dp_tensor *larger = dp_tensor_count(x) >= dp_tensor_count(out) ? x : out;
    if (larger->shape[WIDTH] > 1 && llabs(larger->strides[1]) >= llabs(larger->strides[WIDTH]))
        return 1;
    return cpu_min(x->shape[1], cpu_max(LINE_FLOATS / x->shape[WIDTH] / 64, 1) * 64);
}

dp_status PER_ISA(cpu_filter)(const dp_call *call, const dp_tensor *x, const dp_tensor *out,
                              const cpu_taps *taps, bool maximum)
{
    int32_t first = 0;
    float whole = 1;
    const cpu_taps unchanged = {1, 1, 1, &first, &whole};
    filter_job job = {.x = as_volume(x), .out = as_volume(out), .maximum = maximum};
    for (int32_t axis = DEPTH; axis < RANK; axis++) {
        const int32_t own = axis - (RANK - x->rank);
        job.taps[axis] = own < DEPTH ? unchanged : taps[own - DEPTH];
    }
    const int64_t rows = job.taps[DEPTH].taps * job.taps[HEIGHT].taps;
    job.block = choose_block(&job.x, &job.out);
    job.blocks = cpu_divide_up(x->shape[1], job.block);
    job.units = x->shape[0] * job.blocks * job.out.shape[DEPTH] * job.out.shape[HEIGHT];
    job.tasks =
        cpu_min(job.units, cpu_pool_split(dp_tensor_count(x) + dp_tensor_count(out), GRAIN));
    const int64_t line = (job.x.shape[WIDTH] + 1) * job.block + LANES;
    job.line_bytes = cpu_round_up(line * (int64_t)sizeof(float), CPU_CACHE_LINE);
    job.thread_bytes =
        job.line_bytes + cpu_round_up(rows * (int64_t)sizeof(source_row), CPU_CACHE_LINE);
    const dp_status status = dp_call_scratch(
        call, (uint64_t)(job.thread_bytes * cpu_pool_threads()), (void **)&job.scratch);
    if (status == DP_OK)
        cpu_pool_run(filter_task, &job, job.tasks);
    return status;
}
