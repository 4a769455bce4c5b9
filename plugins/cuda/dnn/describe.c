#include "describe.h"

#include <stdbool.h>

static const cudnnBackendDescriptor_t *port(const dnn_description *self, dnn_id id)
{
    return id ? &self->tensors[id] : NULL;
}

static cudnnBackendDescriptor_t describe_tensor(const dnn_description *self, int64_t id)
{
    const dnn_tensor *tensor = &self->graph->tensors[id];
    const int64_t alignment = DNN_ALIGNMENT;
    const bool yes = true;
    return DNN_DESCRIBE(
        self->outcome, TENSOR, DNN_ONE(TENSOR_DATA_TYPE, DATA_TYPE, &tensor->type),
        DNN_MANY(TENSOR_DIMENSIONS, INT64, tensor->rank, tensor->shape),
        DNN_MANY(TENSOR_STRIDES, INT64, tensor->rank, tensor->strides),
        DNN_ONE(TENSOR_UNIQUE_ID, INT64, &id), DNN_ONE(TENSOR_BYTE_ALIGNMENT, INT64, &alignment),
        DNN_LINK(TENSOR_RAGGED_OFFSET_DESC, port(self, (dnn_id)tensor->offsets)),
        DNN_ONE(TENSOR_IS_VIRTUAL, BOOLEAN, tensor->place == DNN_VIRTUAL ? &yes : NULL),
        DNN_ONE(TENSOR_IS_BY_VALUE, BOOLEAN, tensor->place == DNN_CONSTANT ? &yes : NULL));
}

static cudnnBackendDescriptor_t describe_pointwise(const dnn_description *self,
                                                   const dnn_node *node,
                                                   cudnnBackendDescriptor_t *out_settings)
{
    const int64_t axis = node->axis;
    const float one = 1;
    const cudnnNanPropagation_t passes = CUDNN_PROPAGATE_NAN;
    *out_settings = DNN_DESCRIBE(
        self->outcome, POINTWISE, DNN_ONE(POINTWISE_MODE, POINTWISE_MODE, &node->mode),
        DNN_ONE(POINTWISE_MATH_PREC, DATA_TYPE, &node->precision),
        DNN_ONE(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION,
                node->mode == CUDNN_POINTWISE_RELU_FWD ? &passes : NULL),
        DNN_ONE(POINTWISE_AXIS, INT64, node->mode == CUDNN_POINTWISE_GEN_INDEX ? &axis : NULL));
    return DNN_DESCRIBE(self->outcome, OPERATION_POINTWISE,
                        DNN_LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, out_settings),
                        DNN_ONE(OPERATION_POINTWISE_ALPHA1, FLOAT, &one),
                        DNN_ONE(OPERATION_POINTWISE_ALPHA2, FLOAT, &one),
                        DNN_LINK(OPERATION_POINTWISE_XDESC, port(self, node->inputs[0])),
                        DNN_LINK(OPERATION_POINTWISE_BDESC, port(self, node->inputs[1])),
                        DNN_LINK(OPERATION_POINTWISE_TDESC, port(self, node->inputs[2])),
                        DNN_LINK(OPERATION_POINTWISE_YDESC, port(self, node->output)));
}

static cudnnBackendDescriptor_t describe_matmul(const dnn_description *self, const dnn_node *node,
                                                cudnnBackendDescriptor_t *out_settings)
{
    *out_settings =
        DNN_DESCRIBE(self->outcome, MATMUL, DNN_ONE(MATMUL_COMP_TYPE, DATA_TYPE, &node->precision));
    return DNN_DESCRIBE(self->outcome, OPERATION_MATMUL,
                        DNN_LINK(OPERATION_MATMUL_DESC, out_settings),
                        DNN_LINK(OPERATION_MATMUL_ADESC, port(self, node->inputs[0])),
                        DNN_LINK(OPERATION_MATMUL_BDESC, port(self, node->inputs[1])),
                        DNN_LINK(OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, port(self, node->limits.m)),
                        DNN_LINK(OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, port(self, node->limits.n)),
                        DNN_LINK(OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, port(self, node->limits.k)),
                        DNN_LINK(OPERATION_MATMUL_CDESC, port(self, node->output)));
}

static cudnnBackendDescriptor_t describe_reduction(const dnn_description *self,
                                                   const dnn_node *node,
                                                   cudnnBackendDescriptor_t *out_settings)
{
    *out_settings = DNN_DESCRIBE(self->outcome, REDUCTION,
                                 DNN_ONE(REDUCTION_COMP_TYPE, DATA_TYPE, &node->precision),
                                 DNN_ONE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, &node->mode));
    return DNN_DESCRIBE(self->outcome, OPERATION_REDUCTION,
                        DNN_LINK(OPERATION_REDUCTION_DESC, out_settings),
                        DNN_LINK(OPERATION_REDUCTION_XDESC, port(self, node->inputs[0])),
                        DNN_LINK(OPERATION_REDUCTION_YDESC, port(self, node->output)));
}

static cudnnBackendDescriptor_t describe_window(const dnn_description *self, const dnn_node *node)
{
    const gpu_window *window = &self->graph->window;
    const int64_t axes = self->graph->tensors[node->output].rank - 2;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    return DNN_DESCRIBE(self->outcome, CONVOLUTION,
                        DNN_ONE(CONVOLUTION_COMP_TYPE, DATA_TYPE, &node->precision),
                        DNN_ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, &mode),
                        DNN_ONE(CONVOLUTION_SPATIAL_DIMS, INT64, &axes),
                        DNN_MANY(CONVOLUTION_FILTER_STRIDES, INT64, axes, window->strides),
                        DNN_MANY(CONVOLUTION_DILATIONS, INT64, axes, window->dilations),
                        DNN_MANY(CONVOLUTION_PRE_PADDINGS, INT64, axes, window->before),
                        DNN_MANY(CONVOLUTION_POST_PADDINGS, INT64, axes, window->after));
}

/* Each direction has its own names for the same attributes. */
#define DIRECTION(prefix, image, weight, features)                                                 \
    DNN_ONE(prefix##_ALPHA, FLOAT, &one), DNN_ONE(prefix##_BETA, FLOAT, &zero),                    \
        DNN_LINK(prefix##_CONV_DESC, out_settings),                                                \
        DNN_LINK(prefix##_##image, port(self, parts[DNN_IMAGE])),                                  \
        DNN_LINK(prefix##_##weight, port(self, parts[DNN_WEIGHT])),                                \
        DNN_LINK(prefix##_##features, port(self, parts[DNN_FEATURES]))

static cudnnBackendDescriptor_t describe_convolution(const dnn_description *self,
                                                     const dnn_node *node,
                                                     cudnnBackendDescriptor_t *out_settings)
{
    const float one = 1, zero = 0;
    dnn_id parts[DP_COUNT_OF(node->inputs)];
    memcpy(parts, node->inputs, sizeof parts);
    parts[node->mode] = node->output;
    *out_settings = describe_window(self, node);
    if (node->mode == DNN_IMAGE)
        return DNN_DESCRIBE(self->outcome, OPERATION_CONVOLUTION_BACKWARD_DATA,
                            DIRECTION(OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY));
    if (node->mode == DNN_WEIGHT)
        return DNN_DESCRIBE(self->outcome, OPERATION_CONVOLUTION_BACKWARD_FILTER,
                            DIRECTION(OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY));
    return DNN_DESCRIBE(self->outcome, OPERATION_CONVOLUTION_FORWARD,
                        DIRECTION(OPERATION_CONVOLUTION_FORWARD, X, W, Y));
}

static cudnnBackendDescriptor_t describe_node(const dnn_description *self, const dnn_node *node,
                                              cudnnBackendDescriptor_t *out_settings)
{
    switch (node->kind) {
    case DNN_POINTWISE:
        return describe_pointwise(self, node, out_settings);
    case DNN_MATMUL:
        return describe_matmul(self, node, out_settings);
    case DNN_REDUCTION:
        return describe_reduction(self, node, out_settings);
    case DNN_CONVOLUTION:
        return describe_convolution(self, node, out_settings);
    case DNN_RESHAPE:
        break;
    }
    return DNN_DESCRIBE(self->outcome, OPERATION_RESHAPE,
                        DNN_LINK(OPERATION_RESHAPE_XDESC, port(self, node->inputs[0])),
                        DNN_LINK(OPERATION_RESHAPE_YDESC, port(self, node->output)));
}

void dnn_description_make(dnn_description *self, cudnnHandle_t handle)
{
    const dnn_graph *graph = self->graph;
    if (graph->is_overfull)
        dnn_refuse(self->outcome, "the graph has too many operations");
    for (dnn_id id = 1; id <= graph->tensor_count; id++)
        self->tensors[id] = describe_tensor(self, id);
    for (int32_t i = 0; i < graph->node_count; i++)
        self->operations[i] = describe_node(self, &graph->nodes[i], &self->settings[i]);
    self->whole = DNN_DESCRIBE(
        self->outcome, OPERATIONGRAPH,
        DNN_MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->node_count, self->operations),
        DNN_ONE(OPERATIONGRAPH_HANDLE, HANDLE, &handle));
}

void dnn_description_free(const dnn_description *self)
{
    dnn_destroy(self->whole);
    for (int32_t i = 0; i < self->graph->node_count; i++) {
        dnn_destroy(self->operations[i]);
        dnn_destroy(self->settings[i]);
    }
    for (dnn_id id = 1; id <= self->graph->tensor_count; id++)
        dnn_destroy(self->tensors[id]);
}
