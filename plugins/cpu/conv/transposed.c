/* The pixels of x that leave the same remainders by the strides are reached by the same taps. Each
 * such phase is an ordinary convolution of `out`, with stride 1 and those taps in reverse, so no
 * product is spent on inserted zeros and every element is written once. */
#include "conv/kernels.h"
#include "move.h"

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Keeps `count` elements of an axis, `step` apart. */
static void thin_out(dp_tensor *tensor, int axis, int64_t first, int64_t step, int64_t count)
{
    const int64_t stride = tensor->strides[axis];
    tensor->data = cpu_moved(tensor->data, first * stride * dp_dtype_bytes(tensor->dtype));
    tensor->shape[axis] = count;
    tensor->strides[axis] = count > 1 ? step * stride : stride;
}

static void choose_phase(const cpu_conv *conv, int axis, int64_t remainder, cpu_conv *phase)
{
    const int64_t stride = conv->stride[axis], dilation = conv->dilation[axis];
    const int64_t shared = common_divisor(stride, dilation), step = stride / shared;
    const int64_t reach = remainder + conv->padding[axis];
    int64_t last = conv->weight.shape[SPACE + axis] - 1;
    while (last >= 0 && (reach - last * dilation) % stride != 0)
        last--;
    thin_out(&phase->weight, SPACE + axis, cpu_max(last, 0), -step, last < 0 ? 0 : last / step + 1);
    thin_out(&phase->out, SPACE + axis, remainder, stride,
             cpu_divide_up(conv->x.shape[SPACE + axis] - remainder, stride));
    phase->stride[axis] = 1;
    phase->dilation[axis] = dilation / shared;
    phase->padding[axis] = (last * dilation - reach) / stride;
}

/* `reverse` has the tensors that the phases take parts of. */
static dp_status convolve_phases(const cpu_conv *conv, const cpu_conv *reverse,
                                 cpu_conv_rooms *rooms)
{
    int64_t counts[SPACE_AXES], total = 1;
    for (int axis = 0; axis < SPACE_AXES; total *= counts[axis++])
        counts[axis] = cpu_min(conv->stride[axis], conv->x.shape[SPACE + axis]);
    dp_status status = DP_OK;
    for (int64_t number = 0; number < total && status == DP_OK; number++) {
        cpu_conv phase = *reverse;
        int64_t rest = number;
        for (int axis = 0; axis < SPACE_AXES; rest /= counts[axis++])
            choose_phase(conv, axis, rest % counts[axis], &phase);
        status = PER_ISA(cpu_convolve)(&phase, rooms);
    }
    return status;
}

/* Within each group, filters and channels change places. With several groups, that takes a copy. */
static dp_status swap_weight(const cpu_conv *conv, dp_tensor *out_weight)
{
    const dp_tensor *weight = &conv->weight;
    const int64_t filters = cpu_group_filters(conv), channels = weight->shape[CHANNEL];
    *out_weight = *weight;
    if (cpu_is_depthwise(conv))
        return DP_OK;
    out_weight->shape[0] = conv->groups * channels;
    out_weight->shape[CHANNEL] = filters;
    out_weight->strides[0] = weight->strides[CHANNEL];
    out_weight->strides[CHANNEL] = weight->strides[0];
    if (conv->groups == 1 || filters == 0)
        return DP_OK;
    dp_tensor source = *out_weight;
    const dp_status status = cpu_make_channels_last(conv->call, false, out_weight);
    if (status != DP_OK)
        return status;
    dp_tensor target = *out_weight;
    source.rank = target.rank = CONV_RANK + 1;
    source.shape[0] = target.shape[0] = channels;
    source.shape[CONV_RANK] = target.shape[CONV_RANK] = conv->groups;
    source.strides[CONV_RANK] = filters * weight->strides[0];
    target.strides[CONV_RANK] = channels * target.strides[0];
    cpu_copy_tensor(&target, &source);
    return DP_OK;
}

dp_status PER_ISA(cpu_convolve_transposed)(const cpu_conv *conv, cpu_conv_rooms *rooms)
{
    cpu_conv reverse = *conv;
    reverse.x = conv->out;
    reverse.out = conv->x;
    const dp_status status = swap_weight(conv, &reverse.weight);
    return status == DP_OK ? convolve_phases(conv, &reverse, rooms) : status;
}
