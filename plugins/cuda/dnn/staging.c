#include "staging.h"

#include <stdlib.h>

#include <host/runs.h>
#include <host/view.h>

#include "staging_args.h"

/* The tensor cores' kernels read channels in whole packs, and do best with whole steps. */
enum { PACK = 8, STEP = 32 };

typedef struct stager {
    gpu_operator planner; /* first: gpu_prepare reads the kernel's data as one */
    gpu_plan *plan;
    dp_status status;
    const dnn_conv *given;
    dnn_ending ending;
    int is_planar;
    dnn_conv *staged;
    /* The result in its own dtype, and what is left to add to it. */
    dnn_operand finished, bias, residual;
} stager;

static void note(stager *self, dp_status status)
{
    self->status = self->status == DP_OK ? status : self->status;
}

static dnn_operand reserve(const stager *self, const dp_tensor *like, dp_dtype dtype)
{
    const dp_tensor room = gpu_reserve_tensor(self->plan, dtype, like->rank, like->shape);
    return (dnn_operand){dnn_conv_dense(&room, self->is_planar), GPU_SCRATCH};
}

/* The operand itself if cuDNN can use it where it lies, or else room for it. */
static dnn_operand place(const stager *self, const dnn_operand *operand)
{
    const dp_tensor *view = &operand->view;
    if (!dnn_conv_is_dense(view, self->is_planar) || (uintptr_t)view->data % DNN_ALIGNMENT)
        return reserve(self, view, view->dtype);
    return (dnn_operand){dnn_conv_dense(view, self->is_planar), operand->source};
}

static void move(stager *self, const dnn_operand *from, const dnn_operand *to)
{
    if (from->source != to->source)
        note(self, gpu_add_copy(self->plan,
                                (gpu_pair){from->view, to->view, from->source, to->source, 1}));
}

static void gather(stager *self, dnn_operand *operand)
{
    const dnn_operand given = *operand;
    if (!given.view.rank)
        return;
    *operand = place(self, &given);
    move(self, &given, operand);
}

/* With its axes in the order of memory. */
static dp_tensor in_order(const stager *self, const dnn_operand *operand)
{
    return self->is_planar ? operand->view : gpu_view_axis_last(&operand->view, 1);
}

static void bind(const stager *self, gpu_operand *field, const dnn_operand *operand)
{
    if (!operand->view.rank)
        return;
    const dp_tensor view = in_order(self, operand);
    gpu_bind_view(self->plan, field, operand->source, &view);
}

/* The caller binds the inputs. */
static gpu_dnn_finish_args *begin_finish(const stager *self, const dnn_operand *out)
{
    const dp_tensor like = in_order(self, out);
    gpu_dnn_finish_args *args = GPU_BEGIN(self->plan, dnn_finish, &like, like.rank - 1);
    bind(self, &args->out, out);
    return args;
}

static void end_finish(stager *self)
{
    gpu_merge_all_axes(self->plan);
    note(self, gpu_end_packs(self->plan, "dnn_staging/finish", dnn_conv_dtype(self->given), 0));
}

static void widen(stager *self, dnn_operand *operand)
{
    const dnn_operand wide = reserve(self, &operand->view, DP_F32);
    bind(self, &begin_finish(self, &wide)->sums, operand);
    end_finish(self);
    *operand = wide;
}

static dnn_operand make_zero_bias(stager *self)
{
    const dp_tensor *out = &self->finished.view;
    const dp_tensor like = dp_tensor_make(NULL, out->dtype, 4, (int64_t[]){1, out->shape[1], 1, 1});
    const dnn_operand zeros = reserve(self, &like, like.dtype);
    begin_finish(self, &zeros);
    end_finish(self);
    return zeros;
}

static int64_t folded_depth(const dnn_conv *conv)
{
    const dp_tensor *weight = &conv->parts[DNN_WEIGHT].view;
    const int64_t depth = weight->shape[1] * weight->shape[3];
    const int64_t unit = depth > STEP / 2 && depth < STEP ? STEP : PACK;
    return gpu_divide_up(depth, unit) * unit;
}

/* The kernel moves within a row by 32-bit offsets. */
static int has_near_rows(const dp_tensor *view)
{
    const int64_t span = llabs(gpu_byte_stride(view, 1)) * (view->shape[1] - 1) +
                         llabs(gpu_byte_stride(view, 3)) * (view->shape[3] - 1);
    return span <= INT32_MAX;
}

/* An image of a few channels would leave the tensor cores mostly multiplying padding. So each row
 * of a window becomes one place of many channels, and the window one place wide. */
static int should_fold(const dnn_conv *conv)
{
    const dp_tensor *image = &conv->parts[DNN_IMAGE].view, *weight = &conv->parts[DNN_WEIGHT].view;
    if (conv->result != DNN_FEATURES || image->dtype == DP_F32 || image->shape[1] >= PACK ||
        image->shape[1] != weight->shape[1] || !has_near_rows(image) || !has_near_rows(weight))
        return 0;
    const double windows = (double)(image->shape[0] * image->shape[2]) *
                           (double)conv->parts[DNN_FEATURES].view.shape[3];
    return (windows + (double)(weight->shape[0] * weight->shape[2])) * (double)folded_depth(conv) <=
           INT32_MAX;
}

static void fold(stager *self, dnn_operand *operand, int64_t windows, const gpu_window *window)
{
    const dp_tensor *x = &operand->view;
    const dp_tensor like =
        dp_tensor_make(NULL, x->dtype, 4,
                       (int64_t[]){x->shape[0], folded_depth(self->given), x->shape[2], windows});
    const dnn_operand out = reserve(self, &like, x->dtype);
    const dp_tensor space = in_order(self, &out), last = gpu_view_axis_last(x, 1);
    const dp_tensor lines = gpu_view_fixed(&last, 2);
    gpu_dnn_fold_args *args = GPU_BEGIN(self->plan, dnn_fold, &space, 3);
    gpu_bind_rows_view(self->plan, &args->x, operand->source, &lines);
    gpu_bind_address(self->plan, &args->out, GPU_SCRATCH)->offset = (intptr_t)out.view.data;
    args->channel_stride = (uint32_t)gpu_byte_stride(x, 1);
    args->column_stride = (uint32_t)gpu_byte_stride(x, 3);
    args->by_channels = gpu_divider_of(x->shape[1]);
    args->channels = (int32_t)x->shape[1];
    args->width = (int32_t)x->shape[3];
    args->taps = (int32_t)self->given->parts[DNN_WEIGHT].view.shape[3];
    args->stride = (int32_t)window->strides[1];
    args->dilation = (int32_t)window->dilations[1];
    args->before = (int32_t)window->before[1];
    note(self, gpu_end(self->plan, "dnn_staging/fold", GPU_ANY,
                       gpu_divide_up(dp_tensor_count(&space) / PACK, GPU_BLOCK)));
    *operand = out;
}

static void fold_both(stager *self)
{
    dnn_conv *conv = self->staged;
    const gpu_window plain = gpu_window_read(0, NULL, NULL, NULL);
    fold(self, &conv->parts[DNN_IMAGE], conv->parts[DNN_FEATURES].view.shape[3], &conv->window);
    fold(self, &conv->parts[DNN_WEIGHT], 1, &plain);
    conv->window.strides[1] = conv->window.dilations[1] = 1;
    conv->window.before[1] = conv->window.after[1] = 0;
}

static void take_over_ending(stager *self)
{
    dnn_conv *conv = self->staged;
    const int widens = dnn_conv_dtype(conv) != DP_F32;
    self->bias = conv->parts[DNN_BIAS];
    self->residual = conv->parts[DNN_RESIDUAL];
    conv->parts[DNN_BIAS] = conv->parts[DNN_RESIDUAL] = (dnn_operand){0};
    for (dnn_part part = DNN_IMAGE; widens && part <= DNN_FEATURES; part++)
        if (part != conv->result)
            widen(self, &conv->parts[part]);
    /* The residual may lie where the result goes. */
    if (widens || self->residual.view.rank)
        conv->parts[conv->result] = reserve(self, &self->finished.view, DP_F32);
}

/* The kernels that cuDNN compiles start early, and read the bias and the residual before they wait.
 * An empty launch that does not start early keeps them from overtaking what writes those. */
static void add_fence(stager *self)
{
    const dp_tensor nothing = {.rank = 1};
    GPU_BEGIN(self->plan, dnn_finish, &nothing, 1);
    note(self, gpu_end(self->plan, "dnn_staging/finish", GPU_ANY, 1));
    gpu_current(self->plan)->function.flags = 0;
}

static stager *stager_of(gpu_plan *plan)
{
    stager *self = (stager *)plan->call->kernel_data;
    self->plan = plan;
    return self;
}

static dp_status plan_before(gpu_plan *plan)
{
    stager *self = stager_of(plan);
    dnn_conv *conv = self->staged;
    if (should_fold(conv))
        fold_both(self);
    for (dnn_part part = 0; part < DNN_PARTS; part++)
        if (part != conv->result)
            gather(self, &conv->parts[part]);
    self->finished = conv->parts[conv->result] = place(self, &conv->parts[conv->result]);
    if (self->ending != DNN_LEAVES_NOTHING)
        conv->activation = DP_ACTIVATION_IDENTITY;
    if (self->ending == DNN_LEAVES_ALL)
        take_over_ending(self);
    /* See conv_graph.c. */
    if (!dnn_conv_has(conv, DNN_BIAS) &&
        (dnn_conv_has(conv, DNN_RESIDUAL) || conv->activation != DP_ACTIVATION_IDENTITY))
        conv->parts[DNN_BIAS] = make_zero_bias(self);
    if (dnn_conv_is_compiled(conv))
        add_fence(self);
    return self->status;
}

static dp_status plan_after(gpu_plan *plan)
{
    stager *self = stager_of(plan);
    const dnn_part result = self->given->result;
    if (self->ending != DNN_LEAVES_NOTHING) {
        gpu_dnn_finish_args *args = begin_finish(self, &self->finished);
        bind(self, &args->sums, &self->staged->parts[result]);
        bind(self, &args->residual, &self->residual);
        bind(self, &args->bias, &self->bias);
        args->activation = self->given->activation;
        end_finish(self);
    }
    move(self, &self->finished, &self->given->parts[result]);
    return self->status;
}

/* Without tensor cores, cuDNN does as well on a planar image. */
static int stays_planar(const dnn_conv *conv)
{
    return dnn_conv_dtype(conv) == DP_F32 && !dnn_conv_is_dense(&conv->parts[DNN_IMAGE].view, 0);
}

dp_status dnn_staging_make(const dp_call *call, const dnn_conv *given, dnn_ending ending,
                           dnn_staging *out_staging)
{
    *out_staging = (dnn_staging){.conv = *given};
    stager self = {.planner = {plan_before},
                   .given = given,
                   .ending = ending,
                   .is_planar = stays_planar(given),
                   .staged = &out_staging->conv};
    dp_call planning = *call;
    planning.kernel_data = &self;
    const dp_status status =
        gpu_prepare(&planning, &out_staging->before, &out_staging->scratch_bytes);
    uint64_t no_bytes = 0;
    self.planner.plan = plan_after;
    return status == DP_OK ? gpu_prepare(&planning, &out_staging->after, &no_bytes) : status;
}

void dnn_staging_release(void *context, dnn_staging *staging)
{
    if (staging->before)
        gpu_release(context, staging->before);
    if (staging->after)
        gpu_release(context, staging->after);
    staging->before = staging->after = NULL;
}
