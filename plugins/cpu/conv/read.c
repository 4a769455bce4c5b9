#include "conv/read.h"
#include "host/window.h"

/* Where a call has its arguments. `paddings` follows `strides`, and `groups` follows `dilations`.
 */
typedef struct {
    uint32_t x, weight, out, strides, dilations;
} argument_places;

static cpu_conv read_arguments(const dp_call *call, argument_places at, const dp_tensor *bias)
{
    const dp_value *args = call->args;
    const int32_t axes = args[at.out].as.tensor->rank - SPACE, missing = SPACE_AXES - axes;
    const gpu_window window =
        gpu_window_read(axes, &args[at.strides], &args[at.strides + 1], &args[at.dilations]);
    cpu_conv conv = {.call = call,
                     .x = cpu_view_volume(dp_call_tensor(call, at.x)),
                     .weight = cpu_view_volume(dp_call_tensor(call, at.weight)),
                     .out = cpu_view_volume(dp_call_tensor(call, at.out)),
                     .bias = bias ? cpu_tensor_row(bias, 1, NULL) : (cpu_row){0},
                     .stride = {1, 1, 1},
                     .dilation = {1, 1, 1},
                     .groups = args[at.dilations + 1].as.integer};
    for (int32_t axis = 0; axis < axes; axis++) {
        conv.stride[missing + axis] = window.strides[axis];
        conv.padding[missing + axis] = window.before[axis];
        conv.dilation[missing + axis] = window.dilations[axis];
    }
    return conv;
}

static cpu_conv read_forward(const dp_call *call)
{
    static const argument_places plain = {DP_CONV2D_X, DP_CONV2D_WEIGHT, DP_CONV2D_OUT,
                                          DP_CONV2D_STRIDES, DP_CONV2D_DILATIONS};
    static const argument_places fused = {
        DP_FUSED_CONV2D_ADD_ACT_X, DP_FUSED_CONV2D_ADD_ACT_WEIGHT, DP_FUSED_CONV2D_ADD_ACT_OUT,
        DP_FUSED_CONV2D_ADD_ACT_STRIDES, DP_FUSED_CONV2D_ADD_ACT_DILATIONS};
    if (call->op == DP_OP_CONV2D)
        return read_arguments(call, plain, dp_call_tensor(call, DP_CONV2D_BIAS));
    cpu_conv conv = read_arguments(call, fused, dp_call_tensor(call, DP_FUSED_CONV2D_ADD_ACT_BIAS));
    conv.residual = cpu_view_volume(dp_call_tensor(call, DP_FUSED_CONV2D_ADD_ACT_RESIDUAL));
    conv.activation = call->args[DP_FUSED_CONV2D_ADD_ACT_ACTIVATION].as.integer;
    return conv;
}

static cpu_conv read_transposed(const dp_call *call)
{
    static const argument_places gradient = {DP_CONV2D_BWD_DX, DP_CONV2D_BWD_WEIGHT,
                                             DP_CONV2D_BWD_DOUT, DP_CONV2D_BWD_STRIDES,
                                             DP_CONV2D_BWD_DILATIONS};
    static const argument_places transposed = {DP_CONV_TRANSPOSE_OUT, DP_CONV_TRANSPOSE_WEIGHT,
                                               DP_CONV_TRANSPOSE_X, DP_CONV_TRANSPOSE_STRIDES,
                                               DP_CONV_TRANSPOSE_DILATIONS};
    return call->op == DP_OP_CONV2D_BWD
               ? read_arguments(call, gradient, NULL)
               : read_arguments(call, transposed, dp_call_tensor(call, DP_CONV_TRANSPOSE_BIAS));
}

static cpu_conv read_weight_gradient(const dp_call *call)
{
    static const argument_places gradient = {DP_CONV2D_BWD_X, DP_CONV2D_BWD_DWEIGHT,
                                             DP_CONV2D_BWD_DOUT, DP_CONV2D_BWD_STRIDES,
                                             DP_CONV2D_BWD_DILATIONS};
    return read_arguments(call, gradient, NULL);
}

bool cpu_has_pass(const dp_call *call, cpu_conv_pass pass)
{
    if (call->op != DP_OP_CONV2D_BWD)
        return pass == (call->op == DP_OP_CONV_TRANSPOSE ? WRITES_X : WRITES_OUT);
    const dp_tensor *result =
        dp_call_tensor(call, pass == WRITES_X ? DP_CONV2D_BWD_DX : DP_CONV2D_BWD_DWEIGHT);
    return pass != WRITES_OUT && result && dp_tensor_count(result) > 0;
}

cpu_conv cpu_read_conv(const dp_call *call, cpu_conv_pass pass)
{
    if (pass == WRITES_OUT)
        return read_forward(call);
    return pass == WRITES_X ? read_transposed(call) : read_weight_gradient(call);
}
