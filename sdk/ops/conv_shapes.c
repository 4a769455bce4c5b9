/* The shape rules of the convolutions. */
#include "conv.h"

#include <inttypes.h>

enum { STRIDES, PADDINGS, OUTPUT_PADDINGS };

/* `last` are dilations and groups. */
static bool expect_window(const dp_tensor *x, const dp_tensor *weight, const dp_value *attributes,
                          const dp_value *last, gpu_window *out_window)
{
    const int32_t axes = x->rank - 2;
    if (!dp_expect_rank("weight", weight, x->rank, x->rank) ||
        !dp_expect_same_dtype("weight", weight, "x", x) ||
        !dp_expect_list("strides", &attributes[STRIDES], axes, false, 1) ||
        !dp_expect_list("paddings", &attributes[PADDINGS], axes, true, 0) ||
        !dp_expect_list("dilations", &last[0], axes, false, 1))
        return false;
    for (int32_t axis = 2; axis < weight->rank; axis++)
        if (weight->shape[axis] == 0)
            return dp_refuse("weight has shape %s, but a kernel may not be empty",
                             dp_shape_format(weight->rank, weight->shape).text);
    *out_window = gpu_window_read(axes, &attributes[STRIDES], &attributes[PADDINGS], &last[0]);
    return true;
}

static bool expect_groups(int64_t groups, const dp_tensor *x, const dp_tensor *weight)
{
    if (groups < 1)
        return dp_refuse("groups is %" PRId64 ", but must be at least 1", groups);
    return (x->shape[1] % groups == 0 && weight->shape[0] % groups == 0) ||
           dp_refuse("groups is %" PRId64 ", but must divide x's %" PRId64
                     " channels and the %" PRId64 " rows of weight",
                     groups, x->shape[1], weight->shape[0]);
}

static bool expect_channels(const dp_tensor *x, const dp_tensor *weight, int32_t axis,
                            int64_t wanted, const char *why)
{
    return weight->shape[axis] == wanted ||
           dp_refuse("x has shape %s and weight has %s, but weight's axis %d must have %" PRId64
                     " elements, %s",
                     dp_shape_format(x->rank, x->shape).text,
                     dp_shape_format(weight->rank, weight->shape).text, axis, wanted, why);
}

static bool expect_bias(const dp_tensor *bias, const dp_tensor *out)
{
    return dp_expect_same_dtype("bias", bias, "x", out) &&
           dp_expect_shape("bias", bias, SHAPE(out->shape[1]),
                           "one value for each channel of the result");
}

/* (count - 1) * step + extra, or false if that overflows. */
static bool reach(int64_t count, int64_t step, int64_t extra, int64_t *out_length)
{
    return !__builtin_mul_overflow(count - 1, step, out_length) &&
           !__builtin_add_overflow(*out_length, extra, out_length);
}

static bool too_long(int32_t axis)
{
    return dp_refuse("the lengths along axis %d do not fit in 64 bits", axis);
}

static bool count_windows(const dp_tensor *weight, const gpu_window *window, int32_t axis,
                          int64_t *length)
{
    const int32_t own = axis - 2;
    int64_t span = 0;
    int64_t padded = 0;
    if (!reach(weight->shape[axis], window->dilations[own], 1, &span) ||
        __builtin_add_overflow(*length, window->before[own] + window->after[own], &padded))
        return too_long(axis);
    if (span > padded)
        return dp_refuse("the kernel spans %" PRId64 " places of axis %d, but x has only %" PRId64
                         " with its padding",
                         span, axis, padded);
    *length = (padded - span) / window->strides[own] + 1;
    return true;
}

bool dp_expect_conv(const dp_tensor *x, const dp_tensor *weight, const dp_tensor *bias,
                    const dp_value *attributes, dp_tensor *out)
{
    const dp_value *last = &attributes[PADDINGS + 1];
    const int64_t groups = last[1].as.integer;
    gpu_window window;
    if (!dp_expect_rank("x", x, 4, 4) || !expect_window(x, weight, attributes, last, &window) ||
        !expect_groups(groups, x, weight) ||
        !expect_channels(x, weight, 1, x->shape[1] / groups, "x's channels divided by groups"))
        return false;
    *out = dp_shaped_like(x, x->dtype);
    out->shape[1] = weight->shape[0];
    return count_windows(weight, &window, 2, &out->shape[2]) &&
           count_windows(weight, &window, 3, &out->shape[3]) && expect_bias(bias, out);
}

static bool spread_windows(const dp_tensor *weight, const gpu_window *window, int32_t axis,
                           int64_t extra, int64_t *length)
{
    const int32_t own = axis - 2;
    const int64_t cut = window->before[own] + window->after[own];
    int64_t span = 0;
    if (extra >= window->strides[own] && extra >= window->dilations[own])
        return dp_refuse("output_paddings holds %" PRId64
                         ", but must be below the stride or the dilation of axis %d",
                         extra, axis);
    if (*length == 0)
        return dp_refuse("x's axis %d is empty, but only its first two may be", axis);
    if (!reach(weight->shape[axis], window->dilations[own], 1 + extra, &span) ||
        !reach(*length, window->strides[own], span, length))
        return too_long(axis);
    if (*length <= cut)
        return dp_refuse("paddings take %" PRId64 " places from axis %d of the result, which has "
                         "only %" PRId64,
                         cut, axis, *length);
    *length -= cut;
    return true;
}

bool dp_expect_conv_transpose(const dp_tensor *x, const dp_tensor *weight, const dp_tensor *bias,
                              const dp_value *attributes, dp_tensor *out)
{
    const dp_value *extras = &attributes[OUTPUT_PADDINGS];
    const dp_value *last = extras + 1;
    const int64_t groups = last[1].as.integer;
    gpu_window window;
    if (!dp_expect_rank("x", x, 4, 5) || !expect_window(x, weight, attributes, last, &window) ||
        !dp_expect_list("output_paddings", extras, x->rank - 2, false, 0) ||
        !expect_channels(x, weight, 0, x->shape[1], "one for each channel of x") ||
        !expect_groups(groups, x, weight))
        return false;
    *out = dp_shaped_like(x, x->dtype);
    if (__builtin_mul_overflow(weight->shape[1], groups, &out->shape[1]))
        return too_long(1);
    for (int32_t axis = 2; axis < x->rank; axis++)
        if (!spread_windows(weight, &window, axis, gpu_list_at(extras, axis - 2, 0),
                            &out->shape[axis]))
            return false;
    return expect_bias(bias, out);
}
