/* Which convolutions go to cuDNN, and how it sees them. */
#include "conv.h"

/* Loading cuDNN and searching its engines is not worth it for a few microseconds of work. */
enum { FEWEST_PRODUCTS = 1 << 20 };

/* Where an operator has its arguments. */
typedef struct schema {
    uint32_t image, weight, features;
    uint32_t strides, paddings, dilations;
} schema;

#define SCHEMA(OP, IMAGE, FEATURES)                                                                \
    (schema)                                                                                       \
    {                                                                                              \
        DP_##OP##_##IMAGE, DP_##OP##_WEIGHT, DP_##OP##_##FEATURES, DP_##OP##_STRIDES,              \
            DP_##OP##_PADDINGS, DP_##OP##_DILATIONS                                                \
    }

static dnn_operand operand_of(const dp_call *call, uint32_t index)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    return (dnn_operand){tensor ? *tensor : (dp_tensor){0}, index};
}

/* Padding at the end matters only by the number of windows. Most engines want as much as at the
 * start. The result is negative if no padding gives that number. */
static int64_t padding_after(const dnn_conv *conv, int32_t axis)
{
    const gpu_window *window = &conv->window;
    const int64_t stride = window->strides[axis], before = window->before[axis];
    const int64_t least =
        (conv->parts[DNN_FEATURES].view.shape[2 + axis] - 1) * stride +
        (conv->parts[DNN_WEIGHT].view.shape[2 + axis] - 1) * window->dilations[axis] + 1 -
        conv->parts[DNN_IMAGE].view.shape[2 + axis] - before;
    const int64_t most = least + stride - 1;
    return before < least ? least : before > most ? most : before;
}

static dnn_conv read_common(const dp_call *call, schema at, dnn_part result)
{
    dnn_conv conv = {.parts = {[DNN_IMAGE] = operand_of(call, at.image),
                               [DNN_WEIGHT] = operand_of(call, at.weight),
                               [DNN_FEATURES] = operand_of(call, at.features)},
                     .result = result,
                     .is_unordered = result != DNN_FEATURES};
    const int32_t axes = conv.parts[DNN_IMAGE].view.rank - 2;
    conv.window = gpu_window_read(axes, &call->args[at.strides], &call->args[at.paddings],
                                  &call->args[at.dilations]);
    for (int32_t axis = 0; axis < axes; axis++)
        conv.window.after[axis] = padding_after(&conv, axis);
    return conv;
}

static dnn_conv with_bias(const dp_call *call, dnn_conv conv, uint32_t index)
{
    conv.parts[DNN_BIAS] = operand_of(call, index);
    dp_tensor *bias = &conv.parts[DNN_BIAS].view;
    if (!bias->rank)
        return conv;
    const int64_t length = bias->shape[0], stride = bias->strides[0];
    bias->rank = conv.parts[conv.result].view.rank;
    for (int32_t axis = 0; axis < bias->rank; axis++) {
        bias->shape[axis] = axis == 1 ? length : 1;
        bias->strides[axis] = stride;
    }
    return conv;
}

static int read_gradients(const dp_call *call, dnn_conv *out_convs)
{
    const uint32_t outputs[] = {
        [DNN_IMAGE] = DP_CONV2D_BWD_DX, [DNN_WEIGHT] = DP_CONV2D_BWD_DWEIGHT};
    int count = 0;
    for (dnn_part part = DNN_IMAGE; part <= DNN_WEIGHT; part++) {
        if (!dp_call_tensor(call, outputs[part]))
            continue;
        out_convs[count] = read_common(call, SCHEMA(CONV2D_BWD, X, DOUT), part);
        out_convs[count++].parts[part] = operand_of(call, outputs[part]);
    }
    return count;
}

int dnn_conv_read(const dp_call *call, dnn_conv out_convs[DNN_MOST_CONVS])
{
    dnn_conv *conv = &out_convs[0];
    switch (call->op) {
    case DP_OP_CONV2D:
        *conv = with_bias(call, read_common(call, SCHEMA(CONV2D, X, OUT), DNN_FEATURES),
                          DP_CONV2D_BIAS);
        return 1;
    case DP_OP_FUSED_CONV2D_ADD_ACT:
        *conv =
            with_bias(call, read_common(call, SCHEMA(FUSED_CONV2D_ADD_ACT, X, OUT), DNN_FEATURES),
                      DP_FUSED_CONV2D_ADD_ACT_BIAS);
        conv->parts[DNN_RESIDUAL] = operand_of(call, DP_FUSED_CONV2D_ADD_ACT_RESIDUAL);
        conv->activation = call->args[DP_FUSED_CONV2D_ADD_ACT_ACTIVATION].as.integer;
        return 1;
    case DP_OP_CONV_TRANSPOSE:
        *conv = with_bias(call, read_common(call, SCHEMA(CONV_TRANSPOSE, OUT, X), DNN_IMAGE),
                          DP_CONV_TRANSPOSE_BIAS);
        return 1;
    default:
        return read_gradients(call, out_convs);
    }
}

dp_tensor dnn_conv_dense(const dp_tensor *view, int is_planar)
{
    dp_tensor dense = dp_tensor_make(view->data, view->dtype, view->rank, view->shape);
    if (is_planar)
        return dense;
    dense.strides[1] = 1;
    for (int32_t axis = 2; axis < dense.rank; axis++)
        dense.strides[axis] *= dense.shape[1];
    return dense;
}

int dnn_conv_is_dense(const dp_tensor *view, int is_planar)
{
    const dp_tensor dense = dnn_conv_dense(view, is_planar);
    for (int32_t axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] != dense.strides[axis])
            return 0;
    return 1;
}

static const char *check_window(const dnn_conv *conv)
{
    const gpu_window *window = &conv->window;
    for (int32_t axis = 0; axis < GPU_WINDOW_AXES; axis++) {
        if (window->after[axis] < 0)
            return "output_paddings reach a whole stride beyond the last window";
        if ((window->before[axis] | window->after[axis] | window->strides[axis] |
             window->dilations[axis]) > INT16_MAX)
            return "a stride, padding or dilation is above 32767";
    }
    return NULL;
}

const char *dnn_conv_accepts(const dp_call *call)
{
    dnn_conv convs[DNN_MOST_CONVS];
    if (dnn_conv_read(call, convs) == 0)
        return "only dbias is wanted";
    const dnn_operand *parts = convs[0].parts;
    for (dnn_part part = DNN_IMAGE; part <= DNN_FEATURES; part++) {
        if (dp_tensor_count(&parts[part].view) == 0)
            return "a tensor is empty";
        if (dp_tensor_count(&parts[part].view) > INT32_MAX)
            return "a tensor has 2^31 elements or more";
    }
    const dp_tensor *weight = &parts[DNN_WEIGHT].view;
    if (dp_tensor_count(&parts[DNN_FEATURES].view) * (dp_tensor_count(weight) / weight->shape[0]) <
        FEWEST_PRODUCTS)
        return "there are fewer than 2^20 multiplications";
    return check_window(&convs[0]);
}

/* Channels-last, which is how the tensor cores read it. */
uint64_t dnn_conv_pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    dnn_conv convs[DNN_MOST_CONVS] = {0};
    dnn_conv_read(call, convs);
    const dnn_operand *weight = &convs[0].parts[DNN_WEIGHT];
    if (index != weight->source ||
        (dnn_conv_is_dense(&weight->view, 0) && (uintptr_t)weight->view.data % DNN_ALIGNMENT == 0))
        return 0;
    *packed = dnn_conv_dense(packed, 0);
    return dp_tensor_bytes(packed);
}
