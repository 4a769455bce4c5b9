/* Depthwise convolutions, and others whose groups are small. The lanes of a vector are filters.
 * Where each has a channel of its own, memory bounds the work; otherwise a vector of x is permuted
 * for each channel of a group. Weights and their gradients are held in f32, in a row for each
 * channel of a group and each tap. */
#include "conv/finish.h"
#include "conv/kernels.h"
#include "pool.h"
#include "vector/access.h"
#include "vector/permute.h"

enum { GRAIN = 64 << 10, SUM_WORDS = 4096, VECTORS = 4, LAST = SPACE_AXES - 1 };

typedef struct {
    vint order; /* where in a vector of x each lane's group begins */
    cpu_conv conv;
    float *taps, *sums;
    int64_t advance; /* the channels of x that a vector of filters reads */
    int64_t rows;    /* of the weight */
    int64_t pitch;   /* of the rows of `taps` and `sums` */
    int64_t pixels, tasks;
    int64_t part; /* the rows of `sums` that a thread has, or for the gradient a task */
} depthwise_job;

/* A line of x that a run reads, and the channel of each group that is read. */
typedef struct {
    const cpu_run *run;
    const char *data;
    vint order;
} source_line;

static depthwise_job make_job(const cpu_conv *conv)
{
    const int64_t pixels = conv->out.shape[IMAGE] * cpu_pixels(&conv->out);
    const int64_t work = dp_tensor_count(&conv->out) * cpu_min(cpu_conv_depth(conv), GRAIN);
    const int32_t filters = (int32_t)cpu_group_filters(conv),
                  channels = (int32_t)conv->weight.shape[CHANNEL];
    return (depthwise_job){.conv = *conv,
                           .order = vlanes() / filters * channels,
                           .advance = LANES / filters * channels,
                           .rows = cpu_conv_depth(conv),
                           .pitch = cpu_round_up(conv->out.shape[CHANNEL], 16),
                           .pixels = pixels,
                           .tasks = cpu_max(cpu_min(pixels, cpu_pool_split(work, GRAIN)), 1)};
}

/* One element of every filter. */
static cpu_row weight_row(const dp_tensor *weight, int64_t row)
{
    cpu_run run = cpu_first_run(weight, row % cpu_pixels(weight), 1);
    run.at[CHANNEL] = row / cpu_pixels(weight);
    return (cpu_row){cpu_element(weight, run.at), weight->strides[0], weight->dtype, false};
}

INLINE vfloat load_source(dp_dtype dtype, bool permuted, source_line line, int64_t index,
                          int64_t count)
{
    const vfloat value = load_dense(dtype, line.data, index, count);
    return permuted ? vpermute(value, line.order) : value;
}

/* The pixels of a run whose tap `tap` of a line falls within x: from *out_first to the result. */
static int64_t find_inside(const cpu_conv *conv, const cpu_run *run, int64_t tap,
                           int64_t *out_first)
{
    const int64_t place = cpu_tap_place(conv, LAST, run->at[WIDTH], tap);
    const int64_t stride = conv->stride[LAST], beyond = conv->x.shape[WIDTH] - place;
    *out_first = place >= 0 ? 0 : cpu_divide_up(-place, stride);
    return beyond > (run->count - 1) * stride ? run->count
                                              : cpu_divide_up(cpu_max(beyond, 0), stride);
}

/* Adds one line of taps for `vectors` vectors of filters, from vector `first` on. */
INLINE void add_line(dp_dtype dtype, bool permuted, int vectors, const depthwise_job *job,
                     source_line line, int64_t first, const float *taps, float *sums)
{
    const cpu_conv *conv = &job->conv;
    const int64_t width = conv->x.shape[WIDTH], x_stride = conv->x.strides[WIDTH];
    const int64_t length = conv->weight.shape[WIDTH], dilation = conv->dilation[LAST];
    const int64_t pitch = job->pitch, stride = conv->stride[LAST];
    const int64_t advance = permuted ? job->advance : LANES;
    const int64_t count = vectors > 1 ? LANES : conv->x.shape[CHANNEL] - first * advance;
    int64_t start = cpu_tap_place(conv, LAST, line.run->at[WIDTH], 0);
    line.data += first * advance * dp_dtype_bytes(dtype);
    taps += first * LANES;
    sums += first * LANES;
    for (int64_t left = line.run->count; left > 0; left--, start += stride, sums += pitch) {
        vfloat sum[VECTORS];
        UNROLLED
        for (int64_t vector = 0; vector < vectors; vector++)
            sum[vector] = vload(sums + vector * LANES);
        for (int64_t tap = 0, place = start; tap < length; tap++, place += dilation) {
            if ((uint64_t)place >= (uint64_t)width)
                continue;
            UNROLLED
            for (int64_t vector = 0; vector < vectors; vector++)
                sum[vector] = vfma(
                    load_source(dtype, permuted, line, place * x_stride + vector * advance, count),
                    vload(taps + tap * pitch + vector * LANES), sum[vector]);
        }
        UNROLLED
        for (int64_t vector = 0; vector < vectors; vector++)
            vstore(sums + vector * LANES, sum[vector]);
    }
}

INLINE void add_filters(dp_dtype dtype, bool permuted, const depthwise_job *job, source_line line,
                        const float *taps, float *sums)
{
    const int64_t channels = job->conv.x.shape[CHANNEL];
    int64_t first = 0;
    UNROLLED
    for (int vectors = VECTORS; vectors > 1; vectors /= permuted ? VECTORS : 2)
        for (; (first + vectors - 1) * job->advance + LANES <= channels; first += vectors)
            add_line(dtype, permuted, vectors, job, line, first, taps, sums);
    for (; first * job->advance < channels; first++)
        add_line(dtype, permuted, 1, job, line, first, taps, sums);
}

/* Adds the products of a run's gradients and of what one line of taps read for them. */
INLINE void add_gradients(dp_dtype dtype, const depthwise_job *job, source_line line, float *sums)
{
    const cpu_conv *conv = &job->conv;
    const char *out = cpu_element(&conv->out, line.run->at);
    const int64_t x_stride = conv->x.strides[WIDTH], out_stride = conv->out.strides[WIDTH];
    const int64_t channels = conv->x.shape[CHANNEL], filters = conv->out.shape[CHANNEL];
    for (int64_t tap = 0, first; tap < conv->weight.shape[WIDTH]; tap++, sums += job->pitch) {
        const int64_t end = find_inside(conv, line.run, tap, &first), stride = conv->stride[LAST];
        for (int64_t filter = 0, channel = 0; filter < filters;
             filter += LANES, channel += job->advance) {
            int64_t place = cpu_tap_place(conv, LAST, line.run->at[WIDTH] + first, tap);
            vfloat sum = vsplat(0);
            for (int64_t pixel = first; pixel < end; pixel++, place += stride)
                sum = vfma(
                    load_source(dtype, true, line, place * x_stride + channel, channels - channel),
                    load_dense(dtype, out, pixel * out_stride + filter, filters - filter), sum);
            vstore(sums + filter, vload(sums + filter) + sum);
        }
    }
}

/* The job of a gradient has no `taps`. */
INLINE void add_run(dp_dtype dtype, const depthwise_job *job, const cpu_run *run, float *sums)
{
    const cpu_conv *conv = &job->conv;
    const int64_t *taps = conv->weight.shape + SPACE;
    const bool permuted = !cpu_is_depthwise(conv);
    int64_t offset = 0;
    if (job->taps)
        sums += run->done * job->pitch;
    for (int32_t channel = 0; channel < conv->weight.shape[CHANNEL]; channel++) {
        for (int64_t plane = 0; plane < taps[0]; plane++) {
            for (int64_t number = 0; number < taps[1]; number++, offset += taps[2] * job->pitch) {
                const source_line line = {run, cpu_tap_line(conv, run, plane, number),
                                          job->order + channel};
                if (!line.data)
                    continue;
                if (!job->taps)
                    add_gradients(dtype, job, line, sums + offset);
                else if (permuted)
                    add_filters(dtype, true, job, line, job->taps + offset, sums);
                else
                    add_filters(dtype, false, job, line, job->taps + offset, sums);
            }
        }
    }
}

/* Fills a part of the sums from some pixels. */
static void sum_pixels(const depthwise_job *job, int64_t pixel, int64_t count, float *sums)
{
    const dp_tensor *out = &job->conv.out;
    memset(sums, 0, (size_t)(job->part * job->pitch) * sizeof *sums);
    if (count == 0)
        return;
    for (cpu_run run = cpu_first_run(out, pixel, count); run.count > 0; cpu_next_run(out, &run)) {
        if (out->dtype == DP_F32)
            add_run(DP_F32, job, &run, sums);
        else if (out->dtype == DP_F16)
            add_run(DP_F16, job, &run, sums);
        else
            add_run(DP_BF16, job, &run, sums);
    }
}

static void forward_task(const void *data, int64_t task, int thread)
{
    const depthwise_job *job = data;
    const int64_t end = cpu_share(job->pixels, job->tasks, task + 1);
    cpu_conv_sums sums = {.data = job->sums + thread * job->part * job->pitch,
                          .pitch = job->pitch,
                          .pixel = cpu_share(job->pixels, job->tasks, task),
                          .channels = job->conv.out.shape[CHANNEL]};
    for (; sums.pixel < end; sums.pixel += sums.pixels) {
        sums.pixels = cpu_min(job->part, end - sums.pixel);
        sum_pixels(job, sums.pixel, sums.pixels, sums.data);
        PER_ISA(cpu_finish_pixels)(&job->conv, &sums);
    }
}

dp_status PER_ISA(cpu_convolve_depthwise)(const cpu_conv *conv, cpu_room *room)
{
    depthwise_job job = make_job(conv);
    job.part = cpu_divide_up(SUM_WORDS, job.pitch);
    const int64_t rows = 1 + job.rows + job.part * cpu_pool_threads();
    const dp_status status = cpu_room_reserve(room, rows * job.pitch * 4);
    if (status != DP_OK)
        return status;
    PER_ISA(cpu_widen_bias)(&job.conv, (float *)room->data);
    job.taps = (float *)room->data + job.pitch;
    job.sums = job.taps + job.rows * job.pitch;
    memset(job.taps, 0, (size_t)(job.rows * job.pitch) * sizeof *job.taps);
    for (int64_t row = 0; row < job.rows; row++) {
        const cpu_row wide = cpu_float_row(job.taps + row * job.pitch);
        const cpu_row source = weight_row(&conv->weight, row);
        PER_ISA(cpu_convert_row)(&wide, &source, conv->out.shape[CHANNEL]);
    }
    cpu_pool_run(forward_task, &job, job.tasks);
    return DP_OK;
}

static void gradient_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const depthwise_job *job = data;
    const int64_t first = cpu_share(job->pixels, job->tasks, task);
    sum_pixels(job, first, cpu_share(job->pixels, job->tasks, task + 1) - first,
               job->sums + task * job->part * job->pitch);
}

/* Each task sums its own pixels, and the tasks' sums are added in order. */
dp_status PER_ISA(cpu_depthwise_gradient)(const cpu_conv *conv, cpu_room *room)
{
    depthwise_job job = make_job(conv);
    job.part = job.rows;
    const int64_t words = job.part * job.pitch;
    const dp_status status = cpu_room_reserve(room, job.tasks * words * 4);
    if (status != DP_OK)
        return status;
    job.sums = (float *)room->data;
    cpu_pool_run(gradient_task, &job, job.tasks);
    for (int64_t task = 1; task < job.tasks; task++)
        for (int64_t i = 0; i < words; i += LANES)
            vstore(job.sums + i, vload(job.sums + i) + vload(job.sums + task * words + i));
    for (int64_t row = 0; row < job.part; row++) {
        const cpu_row target = weight_row(&conv->weight, row);
        const cpu_row sums = cpu_float_row(job.sums + row * job.pitch);
        PER_ISA(cpu_convert_row)(&target, &sums, conv->out.shape[CHANNEL]);
    }
    return DP_OK;
}
