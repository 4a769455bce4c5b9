/* A convolution as a graph. cuDNN has ready-made kernels for one order only: the residual, if any,
 * then the bias, then perhaps relu. For the other graphs it compiles. */
#include "conv.h"

static const cudnnPointwiseMode_t modes[] = {[DP_ACTIVATION_RELU] = CUDNN_POINTWISE_RELU_FWD,
                                             [DP_ACTIVATION_SIGMOID] = CUDNN_POINTWISE_SIGMOID_FWD,
                                             [DP_ACTIVATION_TANH] = CUDNN_POINTWISE_TANH_FWD,
                                             [DP_ACTIVATION_SILU] = CUDNN_POINTWISE_SWISH_FWD,
                                             [DP_ACTIVATION_GELU] = CUDNN_POINTWISE_GELU_FWD,
                                             [DP_ACTIVATION_GELU_TANH] =
                                                 CUDNN_POINTWISE_GELU_APPROX_TANH_FWD};

int dnn_conv_is_compiled(const dnn_conv *conv)
{
    return conv->activation > DP_ACTIVATION_RELU6 ||
           (dnn_conv_has(conv, DNN_BIAS) && conv->result != DNN_FEATURES);
}

void dnn_conv_graph(const dnn_conv *conv, dnn_graph *graph)
{
    const dp_tensor *out = &conv->parts[conv->result].view;
    dnn_id ids[DNN_PARTS] = {0};
    for (dnn_part part = 0; part < DNN_PARTS; part++)
        if (part != conv->result && dnn_conv_has(conv, part))
            ids[part] = dnn_argument(graph, part, &conv->parts[part].view);
    graph->is_unordered = conv->is_unordered;

    dnn_id sum = dnn_convolve(graph, conv->result, ids, out, &conv->window);
    for (dnn_part part = DNN_RESIDUAL; part >= DNN_BIAS; part--)
        if (ids[part])
            sum =
                dnn_arrange(graph, dnn_pointwise(graph, CUDNN_POINTWISE_ADD, sum, ids[part]), out);
    if (conv->activation != DP_ACTIVATION_IDENTITY)
        sum = dnn_pointwise(graph, modes[conv->activation], sum, 0);
    dnn_store(graph, sum, conv->result, out);
}
