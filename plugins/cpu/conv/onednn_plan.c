#include "conv/onednn_plan.h"
#include "device.h"
#include "pool.h"

/* The f32 result of a task should stay in the second-level cache until it is finished. */
enum { RESULT_WORDS = 256 << 10 };
enum { MAX_TAPS = 49 };

/* Each task of a weight's gradient has sums of its own, so those tasks are few. */
static int64_t images_of_task(const cpu_conv *conv, cpu_conv_pass pass)
{
    const int64_t images = conv->x.shape[IMAGE], threads = cpu_pool_threads();
    const int64_t words = dp_tensor_count(pass == WRITES_X ? &conv->x : &conv->out) / images;
    int64_t most = cpu_divide_up(images, threads);
    if (pass != WRITES_WEIGHT)
        most = cpu_min(most, cpu_max(RESULT_WORDS / words, 1));
    for (int64_t count = most; count > 0 && (pass != WRITES_WEIGHT || 4 * count >= most); count--)
        if (images % count == 0 && 8 * images >= 7 * count * cpu_round_up(images / count, threads))
            return count;
    return 0;
}

/* Enough to pay for generating code, and for the reorder of the weight, which one thread does. */
static bool is_large(const cpu_conv *conv)
{
    const int64_t pixels = conv->out.shape[IMAGE] * cpu_pixels(&conv->out);
    return dp_tensor_count(&conv->x) > 0 &&
           pixels / cpu_pool_threads() >= (conv->x.dtype == DP_F32 ? 256 : 1024) &&
           (double)pixels * (double)dp_tensor_count(&conv->weight) >= 0x1p22;
}

/* These two rules were measured against version 2.6, which reads windows where they lie, which pays
 * where few filters share each one. */
static bool is_faster_in_f32(const cpu_conv *conv, cpu_conv_pass pass)
{
    const int64_t taps = cpu_pixels(&conv->weight), filters = cpu_group_filters(conv);
    const int64_t channels = conv->weight.shape[CHANNEL];
    if (taps > MAX_TAPS)
        return false;
    if (cpu_is_depthwise(conv))
        return pass != WRITES_WEIGHT;
    if (conv->groups > 1 && channels < 8)
        return pass == WRITES_X && channels < filters;
    return pass != WRITES_OUT || (taps > 1 && filters <= 64);
}

static bool is_faster_in_bf16(const cpu_conv *conv)
{
    const int64_t taps = cpu_pixels(&conv->weight);
    return taps > 1 && taps <= MAX_TAPS && conv->stride[0] == 1 && conv->stride[1] == 1 &&
           conv->stride[2] == 1 && conv->weight.shape[CHANNEL] >= 8 &&
           cpu_group_filters(conv) <= 128;
}

/* Version 3 fills up a tile of bf16 with the next pixel's channels and multiplies those by zero,
 * which carries NaN and infinity beyond their windows. */
static bool fills_tiles(const cpu_conv *conv, const cpu_onednn *library)
{
    const int64_t unit = strncmp(library->version, "2.", 2) == 0 ? 8 : PAIR_DEPTH;
    return conv->weight.shape[CHANNEL] % unit == 0 && cpu_group_filters(conv) % unit == 0;
}

static bool is_usual(const cpu_conv *conv)
{
    for (int axis = 0; axis < SPACE_AXES; axis++) {
        const int64_t taps = conv->weight.shape[SPACE + axis], length = conv->x.shape[SPACE + axis];
        const int64_t last = (conv->out.shape[SPACE + axis] - 1) * conv->stride[axis];
        if (conv->dilation[axis] != 1 || conv->stride[axis] > cpu_max(taps, 2) || taps > length ||
            conv->padding[axis] >= taps || last - conv->padding[axis] >= length)
            return false;
    }
    return true;
}

const char *cpu_onednn_declines(const cpu_conv *conv, cpu_conv_pass pass)
{
    const cpu_device *device = conv->call->context;
    if (!device->onednn.path[0])
        return "oneDNN is not in use";
    if (!is_large(conv))
        return "the convolution is too small";
    const bool faster =
        conv->x.dtype == DP_F32
            ? is_faster_in_f32(conv, pass)
            : conv->x.dtype == DP_BF16 && device->multiply_pairs && is_faster_in_bf16(conv);
    if (!faster)
        return "the plugin's own kernel is the faster for this shape";
    if (conv->x.dtype == DP_BF16 && !fills_tiles(conv, &device->onednn))
        return "oneDNN gets bf16 only in whole tiles of channels";
    if (!is_usual(conv))
        return "oneDNN gets no dilated windows, and none that are far apart or all padding";
    if (!dp_tensor_is_contiguous(&conv->weight) && !cpu_is_channels_last(&conv->weight))
        return "oneDNN gets no weight with gaps";
    const int64_t images = images_of_task(conv, pass);
    if (images == 0)
        return "the images cannot be shared evenly among the threads";
    const int64_t largest = cpu_max(dp_tensor_count(&conv->x), dp_tensor_count(&conv->out));
    return cpu_max(largest / conv->x.shape[IMAGE] * images, dp_tensor_count(&conv->weight)) >
                   INT32_MAX / 4
               ? "the tensors are too large for oneDNN"
               : NULL;
}

/* Its plain loops and its unfolding into a product are slower than the plugin's own kernels. */
static bool is_tuned(const char *method)
{
    return !strstr(method, "ref") && !strstr(method, "gemm:");
}

dp_status cpu_plan_onednn(const cpu_conv *conv, cpu_conv_pass pass, cpu_onednn_plan *out_plan)
{
    *out_plan = (cpu_onednn_plan){0};
    const cpu_device *device = conv->call->context;
    dp_status status = cpu_onednn_load(&device->onednn, false);
    if (status != DP_OK)
        return status;
    cpu_onednn_plan plan = {.images = images_of_task(conv, pass)};
    cpu_conv part = *conv;
    part.x.shape[IMAGE] = part.out.shape[IMAGE] = plan.images;
    /* An axis of length 1 may have any stride, which oneDNN would misread. */
    part.weight = dp_tensor_is_contiguous(&conv->weight)
                      ? dp_tensor_make(NULL, conv->weight.dtype, CONV_RANK, conv->weight.shape)
                      : cpu_view_channels_last(&conv->weight, NULL);
    const int failure = cpu_onednn_make_steps(&part, pass, &plan.steps);
    if (failure != 0)
        status = dp_fail(DP_ERROR_UNSUPPORTED, "oneDNN refuses it with status %d", failure);
    else if (!is_tuned(plan.steps.method))
        status = dp_fail(DP_ERROR_UNSUPPORTED, "oneDNN has only %s for it", plan.steps.method);
    if (status != DP_OK) {
        cpu_onednn_drop_steps(&plan.steps);
        return status;
    }
    dp_log(DP_LOG_DEBUG, "cpu: oneDNN convolves by %s", plan.steps.method);
    *out_plan = plan;
    return DP_OK;
}
