/* The gradients of layer_norm and rms_norm. A task takes a run of rows, each from memory once, and
 * keeps sums of its own for dweight and dbias. These are then added in the order of the tasks. */
#include "blocks.h"
#include "kernels/kernels.h"
#include "pool.h"
#include "vector/stretch.h"
#include "views.h"

#include <math.h>

enum { DOUT, X, DX, MEAN, VARIANCE, WEIGHT, DWEIGHT, DBIAS, OPERANDS };
enum { ABSENT = DP_MAX_ARGS };
enum { GRAIN = 16384, RUN_ROWS = 128, TASKS_PER_THREAD = 2, SUMMED_AT_ONCE = 1024 };

typedef struct {
    dp_tensor views[OPERANDS]; /* with the normalised axes joined; dtype 0 if left out */
    double eps;
    int64_t rows, length, tasks;
    int64_t pitch;  /* the length in whole vectors */
    float *weights; /* [pitch], then for each task [2, pitch] of sums and as much for a run */
} gradient_job;

/* What a task gives with each row. */
typedef struct {
    const gradient_job *job;
    float *sums; /* NULL if neither dweight nor dbias is wanted */
    float mean, variance;
} row_state;

static float *sums_of(const gradient_job *job, int64_t task)
{
    return job->weights + (1 + 4 * task) * job->pitch;
}

INLINE void add_to(float *sums, vfloat terms)
{
    vstore(sums, vload(sums) + terms);
}

typedef struct {
    cpu_rows rows;
    const float *weights;
    float *dweight, *dbias; /* NULL if not wanted */
    bool centred;
    float mean, scale, shift, slope;
    row_sum firsts, projection;
} row_passes;

INLINE void measure_step(stretch at, row_passes *state)
{
    const cpu_row *row = state->rows.row;
    vfloat distance[STRETCH_VECTORS], weighted[STRETCH_VECTORS], terms[STRETCH_VECTORS];
    EACH_VECTOR (v, at) {
        distance[v] = load_at(at, row[X], v) - state->mean;
        weighted[v] = load_at(at, row[DOUT], v) * vload(state->weights + at.index + v * LANES);
        terms[v] = weighted[v] * distance[v];
    }
    prefetch_stretch(at, row[X], state->rows.length);
    sum_add_stretch(&state->projection, at, terms);
    if (!state->centred)
        EACH_VECTOR (v, at)
            weighted[v] = distance[v] * distance[v];
    sum_add_stretch(&state->firsts, at, weighted);
}

INLINE void gradient_step(stretch at, const row_passes *state)
{
    const cpu_row *row = state->rows.row;
    vfloat normal[STRETCH_VECTORS], given[STRETCH_VECTORS], dx[STRETCH_VECTORS];
    load_stretch(at, row[DOUT], given);
    prefetch_stretch(at, row[DOUT], state->rows.length);
    EACH_VECTOR (v, at)
        normal[v] = (load_at(at, row[X], v) - state->mean) * state->scale;
    if (state->dweight)
        EACH_VECTOR (v, at)
            add_to(state->dweight + at.index + v * LANES, given[v] * normal[v]);
    if (state->dbias)
        EACH_VECTOR (v, at)
            add_to(state->dbias + at.index + v * LANES, given[v]);
    EACH_VECTOR (v, at) {
        const vfloat weighted = given[v] * vload(state->weights + at.index + v * LANES);
        dx[v] = (weighted - state->shift - normal[v] * state->slope) * state->scale;
    }
    store_stretch(at, row[DX], dx);
}

INLINE void differentiate(dp_dtype dense, const cpu_rows *rows)
{
    const row_state *given = rows->user;
    const gradient_job *job = given->job;
    const double length = (double)rows->length;
    row_passes state = {*rows,
                        job->weights,
                        .dweight = given->sums,
                        .dbias = job->views[DBIAS].dtype ? given->sums + job->pitch : NULL,
                        .centred = job->views[MEAN].dtype,
                        .mean = given->mean};
    WALK_STRETCHES(dense, rows->length, measure_step, &state);
    const double average = sum_total(&state.firsts) / length;
    state.scale = (float)(1 / sqrt((state.centred ? given->variance : average) + job->eps));
    state.shift = state.centred ? (float)average : 0;
    state.slope = (float)(sum_total(&state.projection) / length * state.scale);
    WALK_STRETCHES(dense, rows->length, gradient_step, &state);
}

/* The run of the last axis that starts at element `index`. */
static cpu_row run_at(const dp_tensor *view, int64_t index)
{
    return (cpu_row){(char *)view->data +
                         dp_tensor_offset(view, index) * dp_dtype_bytes(view->dtype),
                     view->strides[view->rank - 1], view->dtype, false};
}

static bool wants_sums(const gradient_job *job)
{
    return job->views[DWEIGHT].dtype || job->views[DBIAS].dtype;
}

static void do_rows(const gradient_job *job, int64_t begin, int64_t end, float *sums)
{
    const bool streams = dp_tensor_bytes(&job->views[DX]) >= CPU_STREAMING_BYTES;
    row_state state = {.job = job, .sums = sums};
    cpu_rows rows = {.user = &state, .length = job->length};
    if (state.sums)
        memset(state.sums, 0, 2 * (size_t)job->pitch * sizeof(float));
    for (int64_t row = begin; row < end; row++) {
        rows.dense = job->views[X].dtype;
        for (int operand = DOUT; operand <= DX; operand++) {
            rows.row[operand] = run_at(&job->views[operand], row * job->length);
            rows.dense = rows.row[operand].stride == 1 ? rows.dense : 0;
        }
        rows.row[DX].streamed = streams && (uintptr_t)rows.row[DX].data % CPU_CACHE_LINE == 0;
        if (job->views[MEAN].dtype) {
            state.mean = *(const float *)run_at(&job->views[MEAN], row).data;
            state.variance = *(const float *)run_at(&job->views[VARIANCE], row).data;
        }
        specialize(differentiate, &rows);
    }
}

/* Rows are summed in runs, which keeps the chains of additions short. */
static void rows_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const gradient_job *job = data;
    const int64_t begin = cpu_share(job->rows, job->tasks, task);
    const int64_t end = cpu_share(job->rows, job->tasks, task + 1);
    float *sums = wants_sums(job) ? sums_of(job, task) : NULL;
    const int64_t run = sums ? RUN_ROWS : job->rows;
    do_rows(job, begin, cpu_min(begin + run, end), sums);
    for (int64_t row = begin + run; sums && row < end; row += run) {
        float *later = sums + 2 * job->pitch;
        do_rows(job, row, cpu_min(row + run, end), later);
        for (int64_t i = 0; i < 2 * job->pitch; i += LANES)
            add_to(sums + i, vload(later + i));
    }
    cpu_finish_streaming();
}

static void sums_task(const void *data, int64_t part, int thread)
{
    (void)thread;
    const gradient_job *job = data;
    const int64_t end = cpu_min((part + 1) * SUMMED_AT_ONCE, job->length);
    for (int64_t side = 0; side < 2; side++) {
        const dp_tensor *view = &job->views[DWEIGHT + side];
        for (int64_t i = part * SUMMED_AT_ONCE; i < end && view->dtype; i += LANES) {
            vfloat sum = vsplat(0);
            for (int64_t task = 0; task < job->tasks; task++)
                sum += vload(sums_of(job, task) + side * job->pitch + i);
            store(0, cpu_tensor_row(view, 1, NULL), i, end, sum);
        }
    }
}

static dp_status compute(const dp_call *call, gradient_job *job)
{
    const dp_tensor *x = &job->views[X];
    job->length = x->shape[x->rank - 1];
    job->rows = dp_tensor_count(x) / job->length;
    job->pitch = cpu_round_up(job->length, CPU_CACHE_LINE / sizeof(float));
    job->tasks = cpu_min(cpu_min(job->rows, (int64_t)TASKS_PER_THREAD * cpu_pool_threads()),
                         cpu_pool_split(dp_tensor_count(x), GRAIN));
    const int64_t floats = (1 + (wants_sums(job) ? 4 * job->tasks : 0)) * job->pitch;
    void *scratch;
    const dp_status status = dp_call_scratch(call, (uint64_t)floats * sizeof(float), &scratch);
    if (status != DP_OK)
        return status;
    job->weights = scratch;
    const dp_tensor *weight = &job->views[WEIGHT];
    for (int64_t i = 0; i < job->length; i += LANES)
        vstore(job->weights + i, weight->dtype
                                     ? load(0, cpu_tensor_row(weight, 1, NULL), i, job->length)
                                     : vsplat(1));
    cpu_pool_run(rows_task, job, job->tasks);
    if (wants_sums(job))
        cpu_pool_run(sums_task, job, cpu_divide_up(job->length, SUMMED_AT_ONCE));
    return DP_OK;
}

static dp_status run_gradient(const dp_call *call, const uint32_t *sources, int32_t axis,
                              uint32_t eps)
{
    gradient_job job = {.eps = call->args[eps].as.real};
    const uint32_t written = 1 << DX | 1 << DWEIGHT | 1 << DBIAS;
    dp_status status = DP_OK;
    for (int operand = 0; operand < OPERANDS && status == DP_OK; operand++)
        if (sources[operand] != ABSENT && dp_call_tensor(call, sources[operand]))
            status = cpu_flatten(call, dp_call_tensor(call, sources[operand]),
                                 operand < WEIGHT ? axis : 0, !(written >> operand & 1),
                                 &job.views[operand]);
    if (status == DP_OK)
        status = compute(call, &job);
    for (int operand = 0; operand < OPERANDS && status == DP_OK; operand++)
        if (written >> operand & 1 && job.views[operand].dtype)
            cpu_unflatten(dp_call_tensor(call, sources[operand]), &job.views[operand]);
    return status;
}

static dp_status run_layer_norm_bwd(const dp_call *call)
{
    static const uint32_t sources[] = {DP_LAYER_NORM_BWD_DOUT,     DP_LAYER_NORM_BWD_X,
                                       DP_LAYER_NORM_BWD_DX,       DP_LAYER_NORM_BWD_MEAN,
                                       DP_LAYER_NORM_BWD_VARIANCE, DP_LAYER_NORM_BWD_WEIGHT,
                                       DP_LAYER_NORM_BWD_DWEIGHT,  DP_LAYER_NORM_BWD_DBIAS};
    return run_gradient(call, sources, dp_call_tensor(call, DP_LAYER_NORM_BWD_MEAN)->rank,
                        DP_LAYER_NORM_BWD_EPS);
}

static dp_status run_rms_norm_bwd(const dp_call *call)
{
    static const uint32_t sources[] = {DP_RMS_NORM_BWD_DOUT,
                                       DP_RMS_NORM_BWD_X,
                                       DP_RMS_NORM_BWD_DX,
                                       ABSENT,
                                       ABSENT,
                                       DP_RMS_NORM_BWD_WEIGHT,
                                       DP_RMS_NORM_BWD_DWEIGHT,
                                       ABSENT};
    return run_gradient(call, sources, dp_call_tensor(call, DP_RMS_NORM_BWD_X)->rank - 1,
                        DP_RMS_NORM_BWD_EPS);
}

const dp_kernel PER_ISA(cpu_norm_bwd_kernels)[] = {
    DP_KERNEL(LAYER_NORM_BWD, .dtypes = cpu_float_dtypes, .run = run_layer_norm_bwd),
    DP_KERNEL(RMS_NORM_BWD, .dtypes = cpu_float_dtypes, .run = run_rms_norm_bwd),
    {0},
};
