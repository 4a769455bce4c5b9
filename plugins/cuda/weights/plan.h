/* A planned weight_only_linear. */
#ifndef CUDA_WEIGHTS_PLAN_H
#define CUDA_WEIGHTS_PLAN_H

#include <stdbool.h>

#include "../launch.h"
#include "tiling.h"

enum {
    X = DP_WEIGHT_ONLY_LINEAR_X,
    Q = DP_WEIGHT_ONLY_LINEAR_Q,
    SCALE = DP_WEIGHT_ONLY_LINEAR_SCALE,
    BIAS = DP_WEIGHT_ONLY_LINEAR_BIAS,
    BITS = DP_WEIGHT_ONLY_LINEAR_BITS,
    GROUP = DP_WEIGHT_ONLY_LINEAR_GROUP,
    ACTIVATION = DP_WEIGHT_ONLY_LINEAR_ACTIVATION,
    OUT = DP_WEIGHT_ONLY_LINEAR_OUT
};

typedef struct weights_plan {
    weights_tiling tiling;
    gpu_function product, add_parts;
    bool copies_x; /* to the start of scratch memory */
    uint64_t partial_offset;
} weights_plan;

dp_status weights_run(const dp_call *call);

#endif
