/* The convolutions, as the sums of kernels/conv_args.h. A transposed one is taken apart by the
 * remainders that its places leave by the strides: each remainder is an ordinary convolution with
 * some of the taps, so nothing multiplies the gaps. */
#include "conv_call.h"
#include "conv_launch.h"
#include "operators.h"

#include <devplug/numeric.h>

enum { ABSENT = GPU_SCRATCH + 1 };

/* An ordinary convolution of views, whose dilations and paddings may be negative. */
typedef struct job {
    gpu_conv_shape conv; /* its weight is that of the first group */
    int64_t weight_group_stride;
    uint32_t image, weight, features, bias, residual; /* the arguments */
    int32_t activation;
} job;

static uint64_t bytes_along(const dp_tensor *view, int32_t axis)
{
    return view->shape[axis] > 1 ? (uint64_t)gpu_byte_stride(view, axis) : 0;
}

static gpu_conv_operand operand_of(const gpu_plan *plan, uint32_t source, const dp_tensor *view,
                                   int32_t axis)
{
    return (gpu_conv_operand){(uintptr_t)view->data - (uintptr_t)gpu_tensor(plan, source)->data,
                              bytes_along(view, axis), gpu_dtype(view->dtype), source};
}

static const dp_tensor *optional(const gpu_plan *plan, uint32_t source)
{
    return source == ABSENT ? NULL : gpu_tensor(plan, source);
}

/* A digit for each spatial axis of `own`, after one for the image's and own's axis `first`. */
static gpu_conv_index index_of(const dp_tensor *image, const dp_tensor *own, int32_t first,
                               const int64_t *steps)
{
    gpu_conv_index index = {.digits = {{.length = own->shape[first],
                                        .image_stride = bytes_along(image, first),
                                        .own_stride = bytes_along(own, first)}}};
    for (int32_t axis = 0; axis < GPU_CONV_AXES; axis++) {
        gpu_conv_digit *digit = &index.digits[1 + axis];
        digit->length = own->shape[2 + axis];
        digit->image_stride = bytes_along(image, 2 + axis) * (uint64_t)steps[axis];
        digit->own_stride = bytes_along(own, 2 + axis);
        digit->steps[axis] = (uint32_t)steps[axis];
    }
    return index;
}

/* Kernels test coordinates in 32 bits. An axis on which no window leaves the image needs no test,
 * and may be of any length. */
static dp_status set_limits(const gpu_conv_shape *conv, gpu_conv_args *sums)
{
    for (int32_t axis = 0; axis < GPU_CONV_AXES; axis++) {
        const int64_t length = conv->image.shape[2 + axis], origin = -conv->window.before[axis];
        const int64_t span = (conv->weight.shape[2 + axis] - 1) * conv->window.dilations[axis];
        const int64_t lowest = origin + (span < 0 ? span : 0);
        const int64_t highest = origin + (span > 0 ? span : 0) +
                                (conv->features.shape[2 + axis] - 1) * conv->window.strides[axis];
        const int is_tested = lowest < 0 || highest >= length;
        if (is_tested &&
            (length > UINT32_MAX || highest > UINT32_MAX || length - lowest > UINT32_MAX))
            return dp_fail(DP_ERROR_UNSUPPORTED, "an axis has 2^32 places with its padding");
        sums->image.address += (uint64_t)origin * bytes_along(&conv->image, 2 + axis);
        sums->origin[axis] = is_tested ? (uint32_t)origin : 0;
        sums->limits[axis] = is_tested ? (uint32_t)length : 1;
        if (!is_tested)
            sums->rows.digits[1 + axis].steps[axis] = sums->terms.digits[1 + axis].steps[axis] = 0;
    }
    return DP_OK;
}

/* Adds what all sums have in common, and launches them. */
static dp_status add_sums(gpu_plan *plan, const job *of, gpu_conv_args *sums)
{
    const gpu_conv_shape *conv = &of->conv;
    sums->image = operand_of(plan, of->image, &conv->image, 1);
    sums->image.stride *= (uint64_t)conv->weight.shape[1];
    sums->groups = conv->groups;
    sums->columns = conv->weight.shape[0];
    const dp_status status = set_limits(conv, sums);
    return status == DP_OK ? gpu_add_conv_sums(plan, *sums) : status;
}

static gpu_conv_index places_of(const gpu_conv_shape *conv)
{
    return index_of(&conv->image, &conv->features, 0, conv->window.strides);
}

static gpu_conv_index taps_of(const gpu_conv_shape *conv)
{
    return index_of(&conv->image, &conv->weight, 1, conv->window.dilations);
}

static dp_status add_features(gpu_plan *plan, const job *of)
{
    const dp_tensor *bias = optional(plan, of->bias), *residual = optional(plan, of->residual);
    gpu_conv_args sums = {.factor = operand_of(plan, of->weight, &of->conv.weight, 0),
                          .out = operand_of(plan, of->features, &of->conv.features, 1),
                          .rows = places_of(&of->conv),
                          .terms = taps_of(&of->conv),
                          .factor_group_stride = (uint64_t)of->weight_group_stride,
                          .activation = of->activation};
    if (bias)
        sums.bias = operand_of(plan, of->bias, bias, 0);
    if (residual) {
        const dp_tensor view = gpu_view_with_depth(residual);
        sums.residual = operand_of(plan, of->residual, &view, 1);
        for (int32_t i = 0; i < GPU_CONV_DIGITS; i++)
            sums.rows.digits[i].residual_stride = bytes_along(&view, i ? 1 + i : 0);
    }
    return add_sums(plan, of, &sums);
}

static job job_of(gpu_conv_shape conv, uint32_t image, uint32_t weight, uint32_t features)
{
    const uint64_t row_stride = bytes_along(&conv.weight, 0);
    conv.weight.shape[0] /= conv.groups;
    return (job){.conv = conv,
                 .weight_group_stride = (int64_t)(row_stride * (uint64_t)conv.weight.shape[0]),
                 .image = image,
                 .weight = weight,
                 .features = features,
                 .bias = ABSENT,
                 .residual = ABSENT};
}

static dp_status add_weight(gpu_plan *plan, gpu_conv_shape conv)
{
    const job of = job_of(conv, DP_CONV2D_BWD_X, DP_CONV2D_BWD_DWEIGHT, DP_CONV2D_BWD_DOUT);
    gpu_conv_args sums = {.factor = operand_of(plan, of.features, &conv.features, 1),
                          .out = operand_of(plan, of.weight, &conv.weight, 0),
                          .rows = taps_of(&conv),
                          .terms = places_of(&conv)};
    sums.factor_group_stride = sums.factor.stride * (uint64_t)of.conv.weight.shape[0];
    return add_sums(plan, &of, &sums);
}

static dp_status add_bias(gpu_plan *plan, const dp_tensor *dout)
{
    const dp_tensor *dbias = gpu_tensor(plan, DP_CONV2D_BWD_DBIAS);
    gpu_conv_args sums = {.image = operand_of(plan, DP_CONV2D_BWD_DOUT, dout, 1),
                          .out = operand_of(plan, DP_CONV2D_BWD_DBIAS, dbias, 0),
                          .rows.digits = {{1}, {1}, {1}, {1}},
                          .limits = {1, 1, 1},
                          .groups = dbias->shape[0],
                          .columns = 1};
    for (int32_t i = 0; i < GPU_CONV_DIGITS; i++) {
        sums.terms.digits[i].length = dout->shape[i ? 1 + i : 0];
        sums.terms.digits[i].image_stride = bytes_along(dout, i ? 1 + i : 0);
    }
    return gpu_add_conv_sums(plan, sums);
}

/* Keeps every `step`th place of an axis, from `first` on. */
static void thin_out(dp_tensor *view, int32_t axis, int64_t first, int64_t step)
{
    const int64_t left = view->shape[axis] - first;
    view->data = (void *)((uintptr_t)view->data + (uint64_t)first * bytes_along(view, axis));
    view->shape[axis] = left > 0 ? (left - 1) / step + 1 : 0;
    view->strides[axis] *= view->shape[axis] > 1 ? step : 1;
}

/* After how many taps their remainders by the stride repeat. */
static int64_t period_of(const gpu_window *window, int32_t axis)
{
    int64_t divisor = window->strides[axis];
    for (int64_t rest = window->dilations[axis]; rest > 0;) {
        const int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return window->strides[axis] / divisor;
}

/* Narrows an axis of a turned convolution to `tap` and those that meet the same places. */
static void choose_phase(gpu_conv_shape *conv, int32_t axis, int64_t tap)
{
    gpu_window *window = &conv->window;
    const int64_t stride = window->strides[axis], period = period_of(window, axis);
    const int64_t shift = tap * window->dilations[axis] - window->before[axis];
    const int64_t first = (shift % stride + stride) % stride;
    thin_out(&conv->features, 2 + axis, first, stride);
    thin_out(&conv->weight, 2 + axis, tap, period);
    window->strides[axis] = 1;
    window->dilations[axis] /= -(stride / period);
    window->before[axis] = (shift - first) / stride;
}

/* The image and the features change roles, and so do the weight's first two axes. */
static job turned(job of)
{
    job turn = of;
    turn.image = of.features;
    turn.features = of.image;
    turn.conv.image = of.conv.features;
    turn.conv.features = of.conv.image;
    for (int32_t axis = 0; axis < 2; axis++) {
        turn.conv.weight.shape[axis] = of.conv.weight.shape[1 - axis];
        turn.conv.weight.strides[axis] = of.conv.weight.strides[1 - axis];
    }
    return turn;
}

/* Places that no tap meets get their bias from a first convolution without terms. */
static dp_status add_image(gpu_plan *plan, job of)
{
    const job turn = turned(of);
    int64_t phases[GPU_CONV_AXES];
    int has_gaps = 0;
    for (int32_t axis = 0; axis < GPU_CONV_AXES; axis++) {
        phases[axis] =
            dp_clamp_int(period_of(&of.conv.window, axis), 1, of.conv.weight.shape[2 + axis]);
        has_gaps |= phases[axis] < of.conv.window.strides[axis];
    }
    job gaps = turn;
    gaps.conv.weight.shape[1] = 0;
    gaps.conv.window = (gpu_window){{0}, {0}, {0}, {0}};
    dp_status status = has_gaps ? add_features(plan, &gaps) : DP_OK;
    for (int64_t i = 0; status == DP_OK && i < phases[0] * phases[1] * phases[2]; i++) {
        job phase = turn;
        choose_phase(&phase.conv, 0, i / phases[2] / phases[1]);
        choose_phase(&phase.conv, 1, i / phases[2] % phases[1]);
        choose_phase(&phase.conv, 2, i % phases[2]);
        if (dp_tensor_count(&phase.conv.features) > 0)
            status = add_features(plan, &phase);
    }
    return status;
}

dp_status gpu_plan_conv2d(gpu_plan *plan)
{
    job of =
        job_of(gpu_conv_shape_of_call(plan->call), DP_CONV2D_X, DP_CONV2D_WEIGHT, DP_CONV2D_OUT);
    of.bias = DP_CONV2D_BIAS;
    return add_features(plan, &of);
}

dp_status gpu_plan_fused_conv2d(gpu_plan *plan)
{
    job of = job_of(gpu_conv_shape_of_call(plan->call), DP_FUSED_CONV2D_ADD_ACT_X,
                    DP_FUSED_CONV2D_ADD_ACT_WEIGHT, DP_FUSED_CONV2D_ADD_ACT_OUT);
    of.bias = DP_FUSED_CONV2D_ADD_ACT_BIAS;
    of.residual = DP_FUSED_CONV2D_ADD_ACT_RESIDUAL;
    of.activation = (int32_t)plan->call->args[DP_FUSED_CONV2D_ADD_ACT_ACTIVATION].as.integer;
    return add_features(plan, &of);
}

dp_status gpu_plan_conv2d_bwd(gpu_plan *plan)
{
    const dp_tensor *dx = gpu_tensor(plan, DP_CONV2D_BWD_DX);
    const dp_tensor *dweight = gpu_tensor(plan, DP_CONV2D_BWD_DWEIGHT);
    const gpu_conv_shape given = gpu_conv_shape_of_call(plan->call);
    dp_status status = DP_OK;
    if (dx) {
        gpu_conv_shape conv = given;
        conv.image = gpu_view_with_depth(dx);
        status = add_image(
            plan, job_of(conv, DP_CONV2D_BWD_DX, DP_CONV2D_BWD_WEIGHT, DP_CONV2D_BWD_DOUT));
    }
    if (dweight && status == DP_OK) {
        gpu_conv_shape conv = given;
        conv.weight = gpu_view_with_depth(dweight);
        status = add_weight(plan, conv);
    }
    if (gpu_tensor(plan, DP_CONV2D_BWD_DBIAS) && status == DP_OK)
        status = add_bias(plan, &given.features);
    return status;
}

dp_status gpu_plan_conv_transpose(gpu_plan *plan)
{
    job of = job_of(gpu_conv_shape_of_call(plan->call), DP_CONV_TRANSPOSE_OUT,
                    DP_CONV_TRANSPOSE_WEIGHT, DP_CONV_TRANSPOSE_X);
    of.bias = DP_CONV_TRANSPOSE_BIAS;
    return add_image(plan, of);
}
