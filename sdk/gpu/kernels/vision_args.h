/* The parameters of pooling, interpolate, batch_norm, pad and nms. */
#ifndef GPU_VISION_ARGS_H
#define GPU_VISION_ARGS_H

#include "args.h"

#define GPU_BUNDLE 4 /* channels that a thread takes together where they are no pack */

/* The axes of an image's strides. Those of the space count threads: it has the bundles of channels
 * as an outer or an inner axis, to follow the layout, and the other of the two has length 1. */
enum { GPU_IMAGES, GPU_CHANNELS, GPU_DEPTH, GPU_ROWS, GPU_COLUMNS, GPU_IMAGE_RANK };
enum { GPU_OUTER_BUNDLES = GPU_CHANNELS, GPU_INNER_BUNDLES = GPU_IMAGE_RANK };

/* A thread writes one bundle of one pixel, in each of `repeats` images. */
typedef struct gpu_pixels {
    gpu_space space;
    int64_t images, channels, repeats;
} gpu_pixels;

/* Place p of one axis reaches the places of another from (p * scale + low) / by - back up to the
 * same with `high`, so far as they are from 0 up to `length`. */
typedef struct gpu_reach {
    uint32_t scale, low, high;
    int32_t back, length;
    int32_t step; /* the dilation */
    gpu_divider by;
} gpu_reach;

typedef struct gpu_pool_axis {
    gpu_reach window;                  /* from a result to its inputs */
    gpu_reach users;                   /* from an input to the results whose windows span it */
    int32_t counted_from, counted_end; /* the places that an average's divisor counts */
} gpu_pool_axis;

#define GPU_POOL_TILE 3 /* rows and columns of a window that a thread has in flight */

/* `image` is x or dx, and `pooled` is out or dout. The place of a maximum is row * pitch + column.
 * `indices` has it as an i64; `winners` has a pack for each bundle, with as many of the low bits
 * of each place as fit. A crew of 1 << space.team_shift threads shares a window. */
typedef struct gpu_pool_args {
    gpu_pixels pixels;
    gpu_operand image, pooled, indices, winners;
    gpu_pool_axis down, across;
    int64_t down_step, across_step; /* in x, between the places of one member */
    uint32_t pitch;
    uint32_t gap_shift;    /* as in gpu_crew */
    uint32_t column_shift; /* 1 << column_shift members share a row of the window */
    float divisor;         /* 0 if it differs between windows */
} gpu_pool_args;

/* Place p of out lies at max((p + shift) * ratio - back, lowest) in x. */
typedef struct gpu_resize_axis {
    float shift, ratio, back, lowest;
    int32_t last;   /* place of x */
    int32_t blends; /* false for an axis that the call does not have */
} gpu_resize_axis;

typedef struct gpu_resize_args {
    gpu_pixels pixels;
    gpu_operand x, out;
    gpu_resize_axis deep, down, across;
} gpu_resize_args;

/* A thread starts at one row of the space, and walks on along `axis` to its true `length`. The
 * space has only the first few places of that axis, and their number is the thread's step. */
typedef struct gpu_walk {
    int64_t length;
    int64_t inner; /* the rows of the space for each place of the axis */
    gpu_divider by_inner;
    int64_t axis;
} gpu_walk;

/* The arrays of batch_norm's `terms`, with a float for each channel, and padded to whole bundles.
 * The result is (x - centre) * slope + shift, or in a training gradient (that + dout) * gain. */
enum { GPU_CENTRE, GPU_SLOPE, GPU_SHIFT, GPU_GAIN, GPU_TERM_COUNT };

/* The space's rows are pixels, and its one other axis the channels. A block has a group of bundles
 * with a crew for each, and one of `parts` of the rows. `partials` has a pack for each channel and
 * part: a mean, a sum of squared deviations and a count, or the two sums of a gradient. */
typedef struct gpu_batch_args {
    gpu_space space;
    gpu_operand x, dout, out;
    gpu_table mean;
    int64_t x_step, dout_step, out_step; /* of the walk */
    gpu_walk walk;
    uint64_t terms, partials;
    int64_t term_bytes; /* of one array */
    int64_t groups, parts;
    gpu_divider by_groups;
    uint32_t gap_shift; /* as in gpu_crew */
    uint32_t reserved;
} gpu_batch_args;

/* The space's rows are the channels. A gradient has the batch's statistics in `old_mean` and
 * `old_variance`. */
typedef struct gpu_channel_args {
    gpu_space space;
    gpu_operand weight, bias, old_mean, old_variance;
    gpu_operand mean, variance, new_mean, new_variance, dweight, dbias;
    uint64_t terms, partials;
    int64_t term_bytes, parts;
    float count; /* of a channel's values */
    float eps;
    float old_share, mean_share, variance_share; /* in the new running values */
    uint32_t training;
} gpu_channel_args;

#define GPU_PAD_STEPS(item_bytes) ((item_bytes) < 8 ? 8 : 4) /* of a thread's walk */

/* Place p of out is place i = p - before of x. Below 0 it becomes low + i * turn instead, and from
 * `length` on high + i * turn. */
typedef struct gpu_border {
    int64_t before, length, low, high;
} gpu_border;

/* The space's rows are out's items. */
typedef struct gpu_pad_args {
    gpu_space space;
    gpu_operand x, out;
    gpu_walk walk;
    int64_t x_step, out_step; /* of the walk */
    gpu_border borders[GPU_MAX_RANK];
    uint64_t value;
    uint64_t repeat; /* times `value`, fills 64 bits with it */
    int32_t turn;
    int32_t fills; /* places outside x get `value` */
} gpu_pad_args;

#define GPU_NMS_ROUND 2048 /* boxes that are settled by one pair of launches */
#define GPU_NMS_SHARES 64  /* into which the kept boxes are dealt */

/* A round settles the boxes from `first` up to `end` of `order`, which has all by falling score.
 * `indices` and `count` hold what earlier rounds kept. */
typedef struct gpu_nms_args {
    gpu_space space;
    gpu_operand boxes, categories, indices;
    uint64_t count, order;
    uint64_t clashes; /* words of 32 bits: [rival / 32][box], for the round's boxes */
    uint64_t beaten;  /* a word for each box, not 0 if an earlier round kept one that clashes */
    int64_t first, end, total;
    uint32_t tiles; /* of GPU_BLOCK boxes, in the round */
    float threshold;
} gpu_nms_args;

#endif
