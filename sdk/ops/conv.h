/* What the convolutions share. */
#ifndef DP_OPS_CONV_H
#define DP_OPS_CONV_H

#include "../gpu/host/conv_shape.h"
#include "define.h"

#define CONV_LIST(name, doc) ARG(DP_VALUE_INTS, DP_ARG_OPTIONAL, name, doc)
#define CONV_STRIDES CONV_LIST("strides", "one for each spatial axis, or one for all; 1 by default")
#define CONV_PADDINGS                                                                              \
    CONV_LIST("paddings", "as strides, or two for each axis: top, bottom, left, right; 0 by "      \
                          "default")
#define CONV_DILATIONS CONV_LIST("dilations", "as strides; 1 by default")
#define CONV_GROUPS INT_OPTION("groups", 1, "divides C and O")

/* Shape rules, which give the result's dtype and shape. `attributes` are strides, paddings,
 * output_paddings if transposed, dilations and groups. */
bool dp_expect_conv(const dp_tensor *x, const dp_tensor *weight, const dp_tensor *bias,
                    const dp_value *attributes, dp_tensor *out);
bool dp_expect_conv_transpose(const dp_tensor *x, const dp_tensor *weight, const dp_tensor *bias,
                              const dp_value *attributes, dp_tensor *out);

typedef enum dp_conv_part { DP_CONV_IMAGE, DP_CONV_WEIGHT, DP_CONV_FEATURES } dp_conv_part;

/* One of a convolution's tensors, computed from the other two, in host memory. */
typedef struct dp_conv_sums {
    gpu_conv_shape conv;
    dp_conv_part result;
    const dp_tensor *bias;     /* optional */
    const dp_tensor *residual; /* optional */
    int64_t activation;
    bool bound; /* instead of the result, write how far a kernel's may be from it */
} dp_conv_sums;

dp_status dp_conv_compute(const dp_conv_sums *sums);

/* The cost of computing any one of the three. */
uint64_t dp_conv_operations(const gpu_conv_shape *conv);

#endif
