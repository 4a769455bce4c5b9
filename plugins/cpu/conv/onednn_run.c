/* oneDNN only sums the products, in f32. Bias, residual, activation and rounding are the plugin's,
 * so NaN and the one rounding are as in its own kernels. */
#include "blocks.h"
#include "conv/finish.h"
#include "conv/kernels.h"
#include "pool.h"

#include <stdatomic.h>

enum { SUM_GRAIN = 32 << 10 };

typedef struct {
    const cpu_onednn_plan *plan;
    cpu_conv conv;
    cpu_conv ending; /* its `out` is the result, unless that is the weight */
    bool in_place;   /* the sums go straight to the result */
    char *weights;   /* in oneDNN's form: the weight, or each task's sums of its gradient */
    char *scratch;
    int64_t tasks, weight_bytes, sum_bytes, thread_bytes;
    atomic_int *failure;
} onednn_job;

static void convolve_task(const void *data, int64_t task, int thread)
{
    const onednn_job *job = data;
    const cpu_conv_pass pass = job->plan->steps.pass;
    const int64_t images = job->plan->images, first = task * images;
    char *scratch = job->scratch + thread * job->thread_bytes;
    void *tensors[] = {[WRITES_X] = cpu_view_images(&job->conv.x, first, images).data,
                       [WRITES_WEIGHT] = job->weights,
                       [WRITES_OUT] = cpu_view_images(&job->conv.out, first, images).data};
    if (pass == WRITES_WEIGHT)
        tensors[pass] = job->weights + task * job->weight_bytes;
    else if (!job->in_place)
        tensors[pass] = scratch;
    const int status =
        cpu_onednn_convolve(&job->plan->steps, tensors[WRITES_X], tensors[WRITES_WEIGHT],
                            tensors[WRITES_OUT], scratch + job->sum_bytes);
    if (status != 0) {
        *job->failure = status;
    } else if (pass != WRITES_WEIGHT && (!job->in_place || job->conv.bias.data ||
                                         job->conv.activation != DP_ACTIVATION_IDENTITY)) {
        const int64_t pixels = cpu_pixels(&job->ending.out),
                      channels = job->ending.out.shape[CHANNEL];
        const cpu_conv_sums sums = {tensors[pass],   channels, first * pixels,
                                    images * pixels, 0,        channels};
        PER_ISA(cpu_finish_pixels)(&job->ending, &sums);
    }
}

/* Adds the other tasks' sums to the first's, in order. */
static void add_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const onednn_job *job = data;
    const int64_t end = cpu_min((task + 1) * SUM_GRAIN, job->weight_bytes);
    for (int64_t part = 1; part < job->tasks; part++)
        for (char *sum = job->weights + task * SUM_GRAIN; sum < job->weights + end;
             sum += sizeof(vfloat))
            vstore(sum, vload(sum) + vload(sum + part * job->weight_bytes));
}

static dp_status reserve(onednn_job *job, cpu_room *room)
{
    const cpu_onednn_steps *steps = &job->plan->steps;
    const bool gradient = steps->pass == WRITES_WEIGHT;
    const int64_t channels = job->ending.out.shape[CHANNEL];
    const int64_t sums = job->plan->images * cpu_pixels(&job->ending.out) * channels;
    const int64_t own = cpu_max(steps->convolution.scratch_bytes, steps->reorder.scratch_bytes);
    job->weight_bytes = cpu_round_up(steps->weight_bytes, CPU_CACHE_LINE);
    job->sum_bytes = gradient || job->in_place ? 0 : cpu_round_up(4 * sums, CPU_CACHE_LINE);
    job->thread_bytes = job->sum_bytes + cpu_round_up(own, CPU_CACHE_LINE);
    const int64_t weights = job->weight_bytes * (gradient ? job->tasks : 1);
    const int64_t threads = job->thread_bytes * cpu_pool_threads();
    const dp_status status = cpu_room_reserve(room, weights + threads + 4 * channels);
    if (status == DP_OK) {
        job->weights = room->data;
        job->scratch = room->data + weights;
        PER_ISA(cpu_widen_bias)(&job->ending, (float *)(job->scratch + threads));
    }
    return status;
}

static int run_steps(const onednn_job *job)
{
    const cpu_onednn_steps *steps = &job->plan->steps;
    void *weight = job->conv.weight.data;
    if (steps->pass != WRITES_WEIGHT)
        *job->failure = cpu_onednn_reorder(steps, job->weights, weight, job->scratch);
    if (*job->failure == 0)
        cpu_pool_run(convolve_task, job, job->tasks);
    if (*job->failure != 0 || steps->pass != WRITES_WEIGHT)
        return *job->failure;
    cpu_pool_run(add_task, job, cpu_divide_up(job->weight_bytes, SUM_GRAIN));
    return cpu_onednn_reorder(steps, weight, job->weights, job->scratch);
}

static dp_status close_gaps(const dp_call *call, dp_tensor *tensor)
{
    return cpu_is_channels_last(tensor) ? DP_OK : cpu_make_channels_last(call, true, tensor);
}

dp_status PER_ISA(cpu_convolve_onednn)(const cpu_conv *conv, const cpu_onednn_plan *plan,
                                       cpu_room *room)
{
    const cpu_conv_pass pass = plan->steps.pass;
    atomic_int failure = 0;
    onednn_job job = {plan, *conv, *conv, .tasks = conv->x.shape[IMAGE] / plan->images,
                      .failure = &failure};
    if (pass == WRITES_X)
        job.ending.out = conv->x;
    job.in_place =
        conv->x.dtype == DP_F32 && cpu_is_channels_last(&job.ending.out) && !conv->residual.data;
    dp_status status = pass == WRITES_X ? DP_OK : close_gaps(conv->call, &job.conv.x);
    if (status == DP_OK && pass != WRITES_OUT)
        status = close_gaps(conv->call, &job.conv.out);
    if (status == DP_OK)
        status = reserve(&job, room);
    const int result = status == DP_OK ? run_steps(&job) : 0;
    if (result == 0)
        return status;
    return dp_fail(
        DP_ERROR_DEVICE,
        "oneDNN's convolution failed with status %d; DEVPLUG_CPU_ONEDNN=off does without it",
        result);
}
