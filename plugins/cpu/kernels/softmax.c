/* softmax, log_softmax and their gradients. Along an axis with gaps, a vector holds neighbouring
 * rows instead of neighbouring elements of one. */
#include "kernels/kernels.h"
#include "pool.h"
#include "vector/weights.h"
#include "views.h"

/* A gradient has dout as X, and the forward result as Y. */
enum { X, Y, OUT, OPERANDS };

enum {
    KEPT_WEIGHTS = 8192, /* the longest row whose exponentials are computed only once */
    STRIP = 1024,        /* the most rows that a task takes side by side */
    AHEAD = 1024,        /* the least distance at which elements are asked for */
    GRAIN = 16384        /* elements that are worth a task */
};

typedef struct {
    bool gradient, logarithm;
} variant;

typedef struct {
    cpu_row x, out;
    bool logarithm;
    const float *kept;
    float largest, last; /* the logarithm of the sum, or its inverse */
} forward_state;

INLINE void forward_step(stretch at, const forward_state *state)
{
    vfloat values[STRETCH_VECTORS];
    if (state->kept) {
        EACH_VECTOR (v, at)
            values[v] = vload(state->kept + at.index + v * LANES) * state->last;
    } else if (state->logarithm) {
        EACH_VECTOR (v, at)
            values[v] = load_at(at, state->x, v) - state->largest - state->last;
    } else {
        load_weights(at, state->x, vsplat(state->largest), values);
        EACH_VECTOR (v, at)
            values[v] *= state->last;
    }
    store_stretch(at, state->out, values);
}

INLINE void forward_row(dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row x = rows->row[X];
    const int64_t length = rows->length;
    const bool logarithm = ((const variant *)rows->user)->logarithm;
    _Alignas(vfloat) float room[KEPT_WEIGHTS];
    float *kept = !logarithm && length <= KEPT_WEIGHTS ? room : NULL;
    const float largest = row_largest(dense, x, length);
    const float sum = (float)row_weight(dense, x, length, largest, kept);
    forward_state state = {x,    rows->row[OUT], logarithm,
                           kept, largest,        .last = logarithm ? logf(sum) : 1 / sum};
    WALK_STRETCHES(dense, length, forward_step, &state);
}

INLINE vfloat gradient_of(bool logarithm, vfloat dout, vfloat out, vfloat sum)
{
    return logarithm ? dout - vexp(out) * sum : out * (dout - sum);
}

INLINE void gradient_row_as(bool logarithm, dp_dtype dense, const cpu_rows *rows)
{
    const cpu_row dout = rows->row[X], out = rows->row[Y], dx = rows->row[OUT];
    const int64_t length = rows->length;
    row_sum terms = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat term = load(dense, dout, i, length);
        sum_add(&terms, logarithm ? term : term * load(dense, out, i, length), i, length);
    }
    const vfloat sum = vsplat((float)sum_total(&terms));
    for (int64_t i = 0; i < length; i += LANES) {
        prefetch(dense, dout, cpu_max(length, AHEAD) + i);
        prefetch(dense, out, cpu_max(length, AHEAD) + i);
        store(
            dense, dx, i, length,
            gradient_of(logarithm, load(dense, dout, i, length), load(dense, out, i, length), sum));
    }
}

INLINE void gradient_row(dp_dtype dense, const cpu_rows *rows)
{
    if (((const variant *)rows->user)->logarithm)
        gradient_row_as(true, dense, rows);
    else
        gradient_row_as(false, dense, rows);
}

static void forward_rows(const cpu_rows *rows)
{
    specialize(forward_row, rows);
}

static void gradient_rows(const cpu_rows *rows)
{
    specialize(gradient_row, rows);
}

/* The operands have the axis last, and the one before it runs across the strips. */
typedef struct {
    variant kind;
    dp_tensor views[OPERANDS];
    int64_t length, across, width;
    int64_t strips, tasks;
} strip_job;

/* The strip's row at a place of the axis. */
INLINE cpu_row row_at(const cpu_rows *strip, int operand, int64_t place)
{
    const dp_tensor *view = &((const strip_job *)strip->user)->views[operand];
    cpu_row row = strip->row[operand];
    row.data += place * view->strides[view->rank - 1] * dp_dtype_bytes(row.dtype);
    return row;
}

INLINE void find_largest(dp_dtype dense, const cpu_rows *strip, vfloat *largest)
{
    const int64_t length = ((const strip_job *)strip->user)->length, width = strip->length;
    for (int64_t i = 0; i < width; i += LANES)
        largest[i / LANES] = vsplat(-INFINITY);
    for (int64_t place = 0; place < length; place++) {
        const cpu_row x = row_at(strip, X, place), ahead = row_at(strip, X, place + 2);
        for (int64_t i = 0; i < width; i += LANES) {
            prefetch(dense, ahead, i);
            largest[i / LANES] = vmax(load(dense, x, i, width), largest[i / LANES]);
        }
    }
}

/* Each column's sum of exponentials, or the sum that its gradient needs. It is made in runs, each
 * of which starts from what adding the last one rounded away, so that the error does not grow with
 * the length. */
INLINE void sum_strip(dp_dtype dense, const cpu_rows *strip, const vfloat *largest, vfloat *sum)
{
    enum { RUN = 32 };
    const strip_job *job = strip->user;
    const variant kind = job->kind;
    const int64_t width = strip->length;
    vfloat run[STRIP / LANES];
    for (int64_t i = 0; i < width; i += LANES)
        sum[i / LANES] = run[i / LANES] = vsplat(0);
    for (int64_t place = 0; place < job->length; place++) {
        const cpu_row x = row_at(strip, X, place), y = row_at(strip, Y, place);
        const cpu_row ahead = row_at(strip, X, place + 2);
        for (int64_t i = 0; i < width; i += LANES) {
            const vfloat value = load(dense, x, i, width);
            prefetch(dense, ahead, i);
            if (!kind.gradient)
                run[i / LANES] += vexp(value - largest[i / LANES]);
            else
                run[i / LANES] += kind.logarithm ? value : value * load(dense, y, i, width);
        }
        if (place % RUN != RUN - 1 && place != job->length - 1)
            continue;
        for (int64_t i = 0; i < cpu_divide_up(width, LANES); i++) {
            const vfloat total = sum[i] + run[i];
            run[i] = vselect(vabs(total) < INFINITY, run[i] - (total - sum[i]), vsplat(0));
            sum[i] = total;
        }
    }
}

INLINE void do_strip(dp_dtype dense, const cpu_rows *strip)
{
    const strip_job *job = strip->user;
    const variant kind = job->kind;
    const int64_t width = strip->length;
    vfloat largest[STRIP / LANES], sum[STRIP / LANES];
    if (!kind.gradient)
        find_largest(dense, strip, largest);
    sum_strip(dense, strip, largest, sum);
    for (int64_t i = 0; i < width && !kind.gradient; i++) {
        const float total = sum[i / LANES][i % LANES];
        sum[i / LANES][i % LANES] = kind.logarithm ? logf(total) : 1 / total;
    }
    for (int64_t place = 0; place < job->length; place++) {
        const cpu_row x = row_at(strip, X, place), y = row_at(strip, Y, place);
        const cpu_row out = row_at(strip, OUT, place), ahead = row_at(strip, X, place + 2);
        for (int64_t i = 0; i < width; i += LANES) {
            vfloat value = load(dense, x, i, width);
            prefetch(dense, ahead, i);
            if (kind.gradient)
                value =
                    gradient_of(kind.logarithm, value, load(dense, y, i, width), sum[i / LANES]);
            else if (kind.logarithm)
                value = value - largest[i / LANES] - sum[i / LANES];
            else
                value = vexp(value - largest[i / LANES]) * sum[i / LANES];
            store(dense, out, i, width, value);
        }
    }
}

static void strip_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const strip_job *job = data;
    const int64_t per_matrix = cpu_divide_up(job->across, job->width);
    const int64_t end = cpu_share(job->strips, job->tasks, task + 1);
    for (int64_t index = cpu_share(job->strips, job->tasks, task); index < end; index++) {
        const int64_t column = index % per_matrix * job->width;
        const int64_t first = (index / per_matrix * job->across + column) * job->length;
        cpu_rows strip = {.user = job,
                          .length = cpu_min(job->width, job->across - column),
                          .dense = job->views[X].dtype};
        for (int operand = X; operand < OPERANDS; operand++) {
            const dp_tensor *view = &job->views[operand];
            strip.row[operand] = (cpu_row){(char *)view->data + dp_tensor_offset(view, first) *
                                                                    dp_dtype_bytes(view->dtype),
                                           view->strides[view->rank - 2], view->dtype, false};
            strip.dense = strip.row[operand].stride == 1 ? strip.dense : 0;
        }
        specialize(do_strip, &strip);
    }
}

/* Joins the axes before the last two to the one across, as far as all strides allow. */
static void widen_across(strip_job *job)
{
    const int32_t across = job->views[X].rank - 2;
    for (int32_t axis = across - 1; axis >= 0; axis--) {
        for (const dp_tensor *view = job->views; view < job->views + OPERANDS; view++)
            if (view->shape[axis] != 1 && view->shape[across] != 1 &&
                view->strides[axis] != view->strides[across] * view->shape[across])
                return;
        for (dp_tensor *view = job->views; view < job->views + OPERANDS; view++) {
            if (view->shape[across] == 1)
                view->strides[across] = view->strides[axis];
            view->shape[across] *= view->shape[axis];
            view->shape[axis] = 1;
        }
    }
}

/* False, having done nothing, unless neighbours in memory lie across the axis. */
static bool run_strips(strip_job *job)
{
    const dp_tensor *x = &job->views[X];
    if (x->rank < 2 || x->strides[x->rank - 1] == 1)
        return false;
    widen_across(job);
    job->length = x->shape[x->rank - 1];
    job->across = x->shape[x->rank - 2];
    if (x->strides[x->rank - 2] != 1 || job->across == 1)
        return false;
    const int64_t matrices = dp_tensor_count(x) / (job->length * job->across);
    const int64_t share = cpu_divide_up(job->across, cpu_divide_up(cpu_pool_threads(), matrices));
    job->width = cpu_min(STRIP, cpu_round_up(share, 32));
    job->strips = matrices * cpu_divide_up(job->across, job->width);
    job->tasks = cpu_min(job->strips, cpu_pool_split(dp_tensor_count(x), GRAIN));
    cpu_pool_run(strip_task, job, job->tasks);
    return true;
}

/* In all four operators the inputs come first, then the axis, then the result. */
static dp_status run(const dp_call *call)
{
    strip_job job = {.kind = *(const variant *)call->kernel_data};
    const uint32_t inputs = job.kind.gradient ? 2 : 1;
    const uint32_t sources[] = {[X] = 0, [Y] = inputs - 1, [OUT] = inputs + 1};
    const int32_t axis = cpu_axis(call, inputs, dp_call_tensor(call, 0));
    for (int operand = X; operand < OPERANDS; operand++)
        job.views[operand] = cpu_view_axis_last(dp_call_tensor(call, sources[operand]), axis);
    if (!run_strips(&job))
        cpu_walk_rows(&(cpu_walk){.user = &job.kind,
                                  .function = job.kind.gradient ? gradient_rows : forward_rows,
                                  .operands = {&job.views[X], &job.views[Y], &job.views[OUT]},
                                  .outputs = 1 << OUT});
    return DP_OK;
}

#define VARIANT(gradient, logarithm)                                                               \
    .dtypes = cpu_float_dtypes, .run = run, .data = &(const variant)                               \
    {                                                                                              \
        gradient, logarithm                                                                        \
    }

const dp_kernel PER_ISA(cpu_softmax_kernels)[] = {
    DP_KERNEL(SOFTMAX, VARIANT(false, false)),
    DP_KERNEL(LOG_SOFTMAX, VARIANT(false, true)),
    DP_KERNEL(SOFTMAX_BWD, VARIANT(true, false)),
    DP_KERNEL(LOG_SOFTMAX_BWD, VARIANT(true, true)),
    {0},
};
