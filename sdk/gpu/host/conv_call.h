/* The shape of a call of any of the four convolutions. */
#ifndef GPU_CONV_CALL_H
#define GPU_CONV_CALL_H

#include "conv_shape.h"

#include <devplug/plugin.h>

#define GPU_CONV_SHAPE(OP, IMAGE, FEATURES)                                                        \
    gpu_conv_shape_of(call->args[DP_##OP##_##IMAGE].as.tensor,                                     \
                      call->args[DP_##OP##_WEIGHT].as.tensor,                                      \
                      call->args[DP_##OP##_##FEATURES].as.tensor, &call->args[DP_##OP##_STRIDES],  \
                      &call->args[DP_##OP##_DILATIONS])

/* Of conv2d_bwd it holds the inputs, not the gradients. */
static inline gpu_conv_shape gpu_conv_shape_of_call(const dp_call *call)
{
    switch (call->op) {
    case DP_OP_CONV2D:
        return GPU_CONV_SHAPE(CONV2D, X, OUT);
    case DP_OP_FUSED_CONV2D_ADD_ACT:
        return GPU_CONV_SHAPE(FUSED_CONV2D_ADD_ACT, X, OUT);
    case DP_OP_CONV2D_BWD:
        return GPU_CONV_SHAPE(CONV2D_BWD, X, DOUT);
    default:
        return GPU_CONV_SHAPE(CONV_TRANSPOSE, OUT, X);
    }
}

#endif
