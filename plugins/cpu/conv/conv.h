/* A convolution as the kernels of this folder see it. Every tensor has three spatial axes, and the
 * kernels want its channels side by side. A pixel is one place of one image. */
#ifndef CPU_CONV_CONV_H
#define CPU_CONV_CONV_H

#include "rows.h"

enum { IMAGE, CHANNEL, SPACE, SPACE_AXES = 3, CONV_RANK = SPACE + SPACE_AXES };
enum { WIDTH = CONV_RANK - 1 };

/* out = activation(x * weight + bias + residual). For a gradient or a transposed convolution the
 * tensors keep these names, though `x` or `weight` is then the result. */
typedef struct {
    const dp_call *call;
    dp_tensor x, weight, out;
    dp_tensor residual; /* without data if there is none */
    cpu_row bias;
    /* The padding is that before the first element, and may be negative. */
    int64_t stride[SPACE_AXES], padding[SPACE_AXES], dilation[SPACE_AXES];
    int64_t groups, activation;
} cpu_conv;

typedef enum { WRITES_OUT, WRITES_X, WRITES_WEIGHT, CONV_PASSES } cpu_conv_pass;

/* The call's scratch memory, for steps that follow each other. It starts as {call}. */
typedef struct {
    const dp_call *call;
    char *data;
    int64_t bytes;
} cpu_room;

/* What it held is lost. */
dp_status cpu_room_reserve(cpu_room *room, int64_t bytes);

/* A tensor of rank 4 or 5 with rank 5. NULL gives one without data. */
dp_tensor cpu_view_volume(const dp_tensor *tensor);

/* The tensor's shape at `data`, channels last and without gaps. */
dp_tensor cpu_view_channels_last(const dp_tensor *tensor, void *data);

/* At most `count` elements of the first axis. */
dp_tensor cpu_view_images(const dp_tensor *tensor, int64_t first, int64_t count);

/* Whether the channels are side by side, and the pixels of an image, or with `axis` IMAGE of all,
 * follow each other at one distance, which is stored. */
bool cpu_has_even_pixels(const dp_tensor *tensor, int32_t axis, int64_t *out_stride);

bool cpu_is_channels_last(const dp_tensor *tensor);

/* Replaces the tensor with one in the call's scratch memory, channels last and without gaps, which
 * holds a copy if `read` is set. */
dp_status cpu_make_channels_last(const dp_call *call, bool read, dp_tensor *tensor);

/* The same in `room`, unless its channels are side by side already. */
dp_status cpu_join_channels(cpu_room *room, bool read, dp_tensor *tensor);

/* Completes the writing of `tensor` through what one of those made of it. */
void cpu_write_back(const dp_tensor *tensor, const dp_tensor *written);

/* Of one image, or the taps of a weight. */
static inline int64_t cpu_pixels(const dp_tensor *tensor)
{
    return tensor->shape[SPACE] * tensor->shape[SPACE + 1] * tensor->shape[WIDTH];
}

/* How many products make one output. */
static inline int64_t cpu_conv_depth(const cpu_conv *conv)
{
    return conv->weight.shape[CHANNEL] * cpu_pixels(&conv->weight);
}

static inline int64_t cpu_group_filters(const cpu_conv *conv)
{
    return conv->weight.shape[0] / conv->groups;
}

static inline bool cpu_is_depthwise(const cpu_conv *conv)
{
    return conv->groups > 1 && conv->weight.shape[CHANNEL] == 1 && cpu_group_filters(conv) == 1;
}

/* Where on a spatial axis of x tap `tap` of output `place` falls. */
static inline int64_t cpu_tap_place(const cpu_conv *conv, int axis, int64_t place, int64_t tap)
{
    return place * conv->stride[axis] - conv->padding[axis] + tap * conv->dilation[axis];
}

/* Some pixels of one line of a tensor, on a walk through `left` more in row-major order. */
typedef struct {
    int64_t at[CONV_RANK]; /* the indices of the first; the channel's is the caller's */
    int64_t count, done, left;
} cpu_run;

static inline cpu_run cpu_first_run(const dp_tensor *tensor, int64_t pixel, int64_t count)
{
    cpu_run run = {0};
    for (int axis = WIDTH; axis >= SPACE; pixel /= tensor->shape[axis--])
        run.at[axis] = pixel % tensor->shape[axis];
    run.at[IMAGE] = pixel;
    run.count = cpu_min(count, tensor->shape[WIDTH] - run.at[WIDTH]);
    run.left = count - run.count;
    return run;
}

/* After the last one, `count` is 0. */
static inline void cpu_next_run(const dp_tensor *tensor, cpu_run *run)
{
    int axis = WIDTH - 1;
    for (; axis >= SPACE && ++run->at[axis] == tensor->shape[axis]; axis--)
        run->at[axis] = 0;
    run->at[IMAGE] += axis < SPACE;
    run->at[WIDTH] = 0;
    run->done += run->count;
    run->count = cpu_min(run->left, tensor->shape[WIDTH]);
    run->left -= run->count;
}

static inline char *cpu_element(const dp_tensor *tensor, const int64_t at[CONV_RANK])
{
    int64_t offset = 0;
    for (int axis = 0; axis < CONV_RANK; axis++)
        offset += at[axis] * tensor->strides[axis];
    return cpu_moved(tensor->data, offset * dp_dtype_bytes(tensor->dtype));
}

/* The start of the line of x that a run of outputs reads with one line of taps, at the run's
 * channel, or NULL in the padding. */
static inline const char *cpu_tap_line(const cpu_conv *conv, const cpu_run *run, int64_t plane,
                                       int64_t line)
{
    const int64_t at[CONV_RANK] = {run->at[IMAGE], run->at[CHANNEL],
                                   cpu_tap_place(conv, 0, run->at[SPACE], plane),
                                   cpu_tap_place(conv, 1, run->at[SPACE + 1], line)};
    const bool inside = (uint64_t)at[SPACE] < (uint64_t)conv->x.shape[SPACE] &&
                        (uint64_t)at[SPACE + 1] < (uint64_t)conv->x.shape[SPACE + 1];
    return inside ? cpu_element(&conv->x, at) : NULL;
}

#endif
