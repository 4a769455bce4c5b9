/* The parameter of the convolutions' kernels, which all compute
 *
 *     out[row, channel] = Σ over terms of image[row + term, group] · factor[term, channel]
 *
 * For a convolution rows are places and terms are channels and taps; for the gradient of its weight
 * they are the other way round. Strides are in bytes, and they and coordinates wrap round. */
#ifndef GPU_CONV_ARGS_H
#define GPU_CONV_ARGS_H

#include "args.h"

#define GPU_CONV_AXES 3     /* spatial */
#define GPU_CONV_DIGITS 4   /* those, and the samples or the channels of a group */
#define GPU_CONV_STEP 32    /* terms that the tiled kernel takes at once */
#define GPU_CONV_CHANNELS 4 /* of a thread of the direct kernel */

typedef struct gpu_conv_digit {
    int64_t length;
    gpu_divider by_length;
    uint64_t image_stride;
    uint64_t own_stride;           /* of out for rows, and of factor for terms */
    uint64_t residual_stride;      /* for rows */
    uint32_t steps[GPU_CONV_AXES]; /* of the image's coordinates */
    uint32_t reserved;
} gpu_conv_digit;

/* Counts rows or terms. The last digit is the fastest. */
typedef struct gpu_conv_index {
    int64_t count;
    gpu_conv_digit digits[GPU_CONV_DIGITS];
} gpu_conv_index;

typedef struct gpu_conv_operand {
    uint64_t address;
    uint64_t stride; /* between channels; of the image, between groups */
    uint32_t dtype;  /* 0 if it is left out, which makes a factor 1 */
    uint32_t source; /* the host's own */
} gpu_conv_operand;

/* The terms are cut into parts, and each part has a result of its own. The tiled kernel's space is
 * the parts, the groups, the tiles of rows and those of columns. The direct one's is the parts by
 * the rows and a share of the channels, in either order. */
typedef struct gpu_conv_args {
    gpu_space space;
    gpu_conv_operand image, factor, bias, residual, out;
    gpu_conv_index rows, terms;
    uint32_t origin[GPU_CONV_AXES]; /* the coordinates of the first term of the first row */
    uint32_t limits[GPU_CONV_AXES]; /* at these and beyond, the image is 0 */
    int64_t groups;
    int64_t columns; /* the channels of a group */
    gpu_divider by_columns;
    uint64_t factor_group_stride;
    /* For the direct kernel these count lines: runs of terms along the last digit. */
    int64_t length, part_length;
    uint64_t part_stride; /* of out */
    int32_t activation;
    /* Which way neighbouring threads go. Otherwise the image is read along rows, and the other two
     * along channels. */
    int32_t image_along_terms, factor_along_terms, out_along_rows;
} gpu_conv_args;

#endif
