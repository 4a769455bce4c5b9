/* batch_norm and its gradient. kernels/batch_norm.cl describes the launches. */
#include "bundles.h"
#include "operators.h"
#include "view.h"

/* A thread's steps are few enough to sum in one f32, and a block reads 256 bytes of a pixel. */
enum { MOST_SUMMED = 32, MOST_APPLIED = 8, NEIGHBOURS_SHIFT = 4, PARTS_OF_A_MEMBER = 2 };

typedef struct batch {
    gpu_plan *plan;
    const dp_tensor *x;
    gpu_bundles bundles;
    int64_t count; /* of a channel's values */
    int64_t parts;
    int64_t terms, partials; /* offsets in scratch memory */
    int64_t term_bytes;
} batch;

static batch begin_batch(gpu_plan *plan, const uint32_t *sources, uint32_t count)
{
    batch job = {.plan = plan,
                 .x = plan->call->args[sources[0]].as.tensor,
                 .bundles = gpu_choose_bundles(plan, sources, count)};
    job.count = dp_tensor_count(job.x) / job.x->shape[1];
    job.term_bytes = gpu_divide_up(job.x->shape[1], job.bundles.width) * job.bundles.width * 4;
    job.terms = (int64_t)gpu_reserve(plan, (uint64_t)job.term_bytes * GPU_TERM_COUNT);
    return job;
}

static void bind_pixels(gpu_plan *plan, gpu_operand *operand, uint32_t source)
{
    const dp_tensor view = gpu_view_axis_last(gpu_tensor(plan, source), 1);
    gpu_bind_view(plan, operand, source, &view);
}

static gpu_batch_args *begin_pass(const batch *job, uint32_t x)
{
    const dp_tensor view = gpu_view_axis_last(job->x, 1);
    gpu_batch_args *args = GPU_BEGIN(job->plan, batch, &view, view.rank - 1);
    bind_pixels(job->plan, &args->x, x);
    gpu_bind_address(job->plan, &args->terms, GPU_SCRATCH)->offset = job->terms;
    args->term_bytes = job->term_bytes;
    return args;
}

static dp_status end_pass(const batch *job, gpu_batch_args *args, const char *kernel,
                          int64_t most_steps)
{
    gpu_space *space = &args->space;
    const int64_t bundles = gpu_divide_up(space->columns, job->bundles.width);
    const uint32_t all = gpu_team_shift(GPU_BLOCK), inner = gpu_team_shift(bundles);
    int64_t steps = GPU_GROUP;
    while (steps < most_steps && steps * gpu_wave_threads(job->plan) < job->count * bundles)
        steps += GPU_GROUP;
    gpu_merge_axes(job->plan);
    gpu_plan_walk(job->plan, &args->walk, steps);
    args->x_step = gpu_walk_step(space, &args->walk, &args->x);
    args->dout_step = gpu_walk_step(space, &args->walk, &args->dout);
    args->out_step = gpu_walk_step(space, &args->walk, &args->out);
    const uint32_t gap = inner < NEIGHBOURS_SHIFT ? inner : NEIGHBOURS_SHIFT;
    const uint32_t widest = job->bundles.are_inner ? all - gap : all;
    space->team_shift = gpu_team_shift(space->rows) < widest ? gpu_team_shift(space->rows) : widest;
    args->gap_shift = job->bundles.are_inner ? all - space->team_shift : 0;
    args->groups = gpu_divide_up(bundles, GPU_BLOCK >> space->team_shift);
    args->by_groups = gpu_divider_of(args->groups);
    args->parts = gpu_divide_up(space->rows, 1 << space->team_shift);
    return gpu_end_bundles(job->plan, kernel, &job->bundles, args->groups * args->parts);
}

static dp_status end_sums(batch *job, gpu_batch_args *args, const char *kernel)
{
    const dp_status status = end_pass(job, args, kernel, MOST_SUMMED);
    job->parts = args->parts;
    job->partials =
        (int64_t)gpu_reserve(job->plan, (uint64_t)(job->x->shape[1] * job->parts) * GPU_PACK_BYTES);
    gpu_bind_address(job->plan, &args->partials, GPU_SCRATCH)->offset = job->partials;
    return status;
}

static gpu_channel_args *begin_channels(const batch *job, uint32_t training, uint32_t eps)
{
    const dp_tensor channels = {.rank = 1, .shape = {job->x->shape[1]}};
    gpu_channel_args *args = GPU_BEGIN(job->plan, channel, &channels, 1);
    gpu_bind_address(job->plan, &args->terms, GPU_SCRATCH)->offset = job->terms;
    gpu_bind_address(job->plan, &args->partials, GPU_SCRATCH)->offset = job->partials;
    args->space.team_shift = gpu_team_shift(job->parts / PARTS_OF_A_MEMBER);
    args->term_bytes = job->term_bytes;
    args->parts = job->parts;
    args->count = (float)job->count;
    args->eps = (float)job->plan->call->args[eps].as.real;
    args->training = (uint32_t)job->plan->call->args[training].as.integer;
    return args;
}

static dp_status end_channels(gpu_plan *plan, const char *kernel)
{
    const gpu_space *space = gpu_current(plan)->space;
    return gpu_end(plan, kernel, GPU_ANY,
                   gpu_divide_up(space->rows, GPU_BLOCK >> space->team_shift));
}

static dp_status add_forward_terms(const batch *job)
{
    gpu_plan *plan = job->plan;
    const double momentum = plan->call->args[DP_BATCH_NORM_MOMENTUM].as.real;
    const int unbiased = plan->call->args[DP_BATCH_NORM_UNBIASED].as.integer && job->count > 1;
    gpu_channel_args *args = begin_channels(job, DP_BATCH_NORM_TRAINING, DP_BATCH_NORM_EPS);
    gpu_bind(plan, &args->weight, DP_BATCH_NORM_WEIGHT);
    gpu_bind(plan, &args->bias, DP_BATCH_NORM_BIAS);
    gpu_bind(plan, &args->old_mean, DP_BATCH_NORM_RUNNING_MEAN);
    gpu_bind(plan, &args->old_variance, DP_BATCH_NORM_RUNNING_VARIANCE);
    gpu_bind(plan, &args->mean, DP_BATCH_NORM_MEAN);
    gpu_bind(plan, &args->variance, DP_BATCH_NORM_VARIANCE);
    gpu_bind(plan, &args->new_mean, DP_BATCH_NORM_NEW_RUNNING_MEAN);
    gpu_bind(plan, &args->new_variance, DP_BATCH_NORM_NEW_RUNNING_VARIANCE);
    args->old_share = (float)(1 - momentum);
    args->mean_share = (float)momentum;
    args->variance_share =
        (float)(unbiased ? momentum * (double)job->count / (double)(job->count - 1) : momentum);
    return end_channels(plan, "batch_terms/forward");
}

dp_status gpu_plan_batch_norm(gpu_plan *plan)
{
    const uint32_t sources[] = {DP_BATCH_NORM_X, DP_BATCH_NORM_OUT};
    batch job = begin_batch(plan, sources, DP_COUNT_OF(sources));
    dp_status status = DP_OK;
    if (job.count > 0 && plan->call->args[DP_BATCH_NORM_TRAINING].as.integer)
        status = end_sums(&job, begin_pass(&job, DP_BATCH_NORM_X), "batch_norm/measure");
    if (status == DP_OK)
        status = add_forward_terms(&job);
    if (status != DP_OK || job.count == 0)
        return status;
    gpu_batch_args *args = begin_pass(&job, DP_BATCH_NORM_X);
    bind_pixels(plan, &args->out, DP_BATCH_NORM_OUT);
    return end_pass(&job, args, "batch_norm/normalise", MOST_APPLIED);
}

static dp_status add_projection(batch *job)
{
    gpu_batch_args *args = begin_pass(job, DP_BATCH_NORM_BWD_X);
    bind_pixels(job->plan, &args->dout, DP_BATCH_NORM_BWD_DOUT);
    gpu_bind_table(job->plan, &args->mean, DP_BATCH_NORM_BWD_MEAN);
    return end_sums(job, args, "batch_norm/project");
}

static dp_status add_backward_terms(const batch *job)
{
    gpu_plan *plan = job->plan;
    gpu_channel_args *args = begin_channels(job, DP_BATCH_NORM_BWD_TRAINING, DP_BATCH_NORM_BWD_EPS);
    gpu_bind(plan, &args->weight, DP_BATCH_NORM_BWD_WEIGHT);
    gpu_bind(plan, &args->old_mean, DP_BATCH_NORM_BWD_MEAN);
    gpu_bind(plan, &args->old_variance, DP_BATCH_NORM_BWD_VARIANCE);
    gpu_bind(plan, &args->dweight, DP_BATCH_NORM_BWD_DWEIGHT);
    gpu_bind(plan, &args->dbias, DP_BATCH_NORM_BWD_DBIAS);
    return end_channels(plan, "batch_terms/backward");
}

dp_status gpu_plan_batch_norm_bwd(gpu_plan *plan)
{
    const uint32_t sources[] = {DP_BATCH_NORM_BWD_DOUT, DP_BATCH_NORM_BWD_X, DP_BATCH_NORM_BWD_DX};
    const int training = plan->call->args[DP_BATCH_NORM_BWD_TRAINING].as.integer != 0;
    const int needs_sums = training || gpu_tensor(plan, DP_BATCH_NORM_BWD_DWEIGHT) ||
                           gpu_tensor(plan, DP_BATCH_NORM_BWD_DBIAS);
    batch job = begin_batch(plan, sources, DP_COUNT_OF(sources));
    dp_status status = job.count > 0 && needs_sums ? add_projection(&job) : DP_OK;
    if (status == DP_OK)
        status = add_backward_terms(&job);
    if (status != DP_OK || job.count == 0 || !gpu_tensor(plan, DP_BATCH_NORM_BWD_DX))
        return status;
    gpu_batch_args *args =
        begin_pass(&job, training ? DP_BATCH_NORM_BWD_X : DP_BATCH_NORM_BWD_DOUT);
    if (training)
        bind_pixels(plan, &args->dout, DP_BATCH_NORM_BWD_DOUT);
    bind_pixels(plan, &args->out, DP_BATCH_NORM_BWD_DX);
    return end_pass(&job, args, training ? "batch_norm/differentiate" : "batch_norm/normalise",
                    MOST_APPLIED);
}
