#include "graph.h"

static cudnnDataType_t type_of(dp_dtype dtype)
{
    switch (dtype) {
    case DP_F16:
        return CUDNN_DATA_HALF;
    case DP_BF16:
        return CUDNN_DATA_BFLOAT16;
    case DP_I32:
        return CUDNN_DATA_INT32;
    case DP_I64:
        return CUDNN_DATA_INT64;
    default:
        return CUDNN_DATA_FLOAT;
    }
}

int64_t dnn_dense_bytes(const dnn_tensor *tensor)
{
    int64_t bytes = tensor->type == CUDNN_DATA_FLOAT ? 4 : 2;
    for (int32_t i = 0; i < tensor->rank; i++)
        bytes *= tensor->shape[i];
    return bytes;
}

static dnn_id add_tensor(dnn_graph *graph, dnn_tensor tensor)
{
    if (graph->tensor_count == DNN_MAX_TENSORS)
        graph->is_overfull = 1;
    else
        graph->tensors[++graph->tensor_count] = tensor;
    return graph->tensor_count;
}

static dnn_id add_node(dnn_graph *graph, dnn_node node, dnn_tensor result)
{
    node.output = add_tensor(graph, result);
    if (graph->node_count == DNN_MAX_NODES)
        graph->is_overfull = 1;
    else
        graph->nodes[graph->node_count++] = node;
    return node.output;
}

/* A virtual tensor with the shape of `like`, but `size` along `axis`. */
static dnn_tensor resized(const dnn_tensor *like, int32_t axis, int64_t size)
{
    dnn_tensor tensor = {.rank = like->rank, .type = CUDNN_DATA_FLOAT};
    int64_t stride = 1;
    for (int32_t i = like->rank - 1; i >= 0; i--) {
        tensor.shape[i] = i == axis ? size : like->shape[i];
        tensor.strides[i] = stride;
        stride *= tensor.shape[i];
    }
    return tensor;
}

static dnn_tensor shaped_like(const dnn_graph *graph, dnn_id like, cudnnDataType_t type)
{
    dnn_tensor tensor = resized(&graph->tensors[like], -1, 0);
    tensor.type = type;
    return tensor;
}

static dnn_tensor argument(uint32_t index, const dp_tensor *view)
{
    dnn_tensor tensor = {.rank = view->rank,
                         .type = type_of(view->dtype),
                         .place = DNN_ARGUMENT,
                         .as.argument = index};
    memcpy(tensor.shape, view->shape, (size_t)view->rank * sizeof *view->shape);
    memcpy(tensor.strides, view->strides, (size_t)view->rank * sizeof *view->strides);
    return tensor;
}

dnn_id dnn_argument(dnn_graph *graph, uint32_t index, const dp_tensor *view)
{
    return add_tensor(graph, argument(index, view));
}

dnn_id dnn_table(dnn_graph *graph, dp_dtype dtype, int32_t rank, int64_t count)
{
    dnn_tensor tensor = {.rank = rank, .type = type_of(dtype), .place = DNN_SCRATCH};
    for (int32_t i = 0; i < rank; i++)
        tensor.shape[i] = tensor.strides[i] = 1;
    tensor.shape[0] = count;
    tensor.scratch_bytes = count * dp_dtype_bytes(dtype);
    return add_tensor(graph, tensor);
}

dnn_id dnn_buffer(dnn_graph *graph, const dp_tensor *view)
{
    dnn_tensor tensor = argument(0, view);
    tensor.place = DNN_SCRATCH;
    tensor.scratch_bytes = view->shape[0] * view->strides[0] * dp_dtype_bytes(view->dtype);
    return add_tensor(graph, tensor);
}

static dnn_id add_constant(dnn_graph *graph, dnn_tensor tensor)
{
    tensor.place = DNN_CONSTANT;
    tensor.rank = graph->tensors[1].rank;
    for (int32_t i = 0; i < tensor.rank; i++)
        tensor.shape[i] = tensor.strides[i] = 1;
    return add_tensor(graph, tensor);
}

dnn_id dnn_real(dnn_graph *graph, float value)
{
    return add_constant(graph, (dnn_tensor){.type = CUDNN_DATA_FLOAT, .as.real = value});
}

dnn_id dnn_integer(dnn_graph *graph, int32_t value)
{
    return add_constant(graph, (dnn_tensor){.type = CUDNN_DATA_INT32, .as.integer = value});
}

dnn_id dnn_pointwise(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_id x, dnn_id y)
{
    cudnnDataType_t type = graph->tensors[x].type;
    if (mode >= CUDNN_POINTWISE_CMP_EQ && mode <= CUDNN_POINTWISE_CMP_LE)
        type = CUDNN_DATA_BOOLEAN;
    else if (type != CUDNN_DATA_INT32 && type != CUDNN_DATA_BOOLEAN)
        type = CUDNN_DATA_FLOAT;
    const dnn_node node = {
        .kind = DNN_POINTWISE, .mode = (int32_t)mode, .precision = type, .inputs = {x, y}};
    return add_node(graph, node, shaped_like(graph, x, type));
}

dnn_id dnn_select(dnn_graph *graph, dnn_id condition, dnn_id if_true, dnn_id if_false)
{
    const dnn_node node = {.kind = DNN_POINTWISE,
                           .mode = CUDNN_POINTWISE_BINARY_SELECT,
                           .precision = CUDNN_DATA_FLOAT,
                           .inputs = {if_true, if_false, condition}};
    return add_node(graph, node, shaped_like(graph, condition, CUDNN_DATA_FLOAT));
}

dnn_id dnn_index(dnn_graph *graph, dnn_id like, int32_t axis, cudnnDataType_t precision)
{
    const dnn_node node = {.kind = DNN_POINTWISE,
                           .mode = CUDNN_POINTWISE_GEN_INDEX,
                           .axis = axis,
                           .precision = precision,
                           .inputs = {like}};
    return add_node(graph, node, shaped_like(graph, like, CUDNN_DATA_INT32));
}

dnn_id dnn_matmul(dnn_graph *graph, dnn_id a, dnn_id b, dnn_limits limits)
{
    const dnn_node node = {
        .kind = DNN_MATMUL, .precision = CUDNN_DATA_FLOAT, .inputs = {a, b}, .limits = limits};
    const int32_t last = graph->tensors[a].rank - 1;
    return add_node(graph, node, resized(&graph->tensors[a], last, graph->tensors[b].shape[last]));
}

dnn_id dnn_reduce(dnn_graph *graph, cudnnReduceTensorOp_t mode, dnn_id x, int32_t axis,
                  int64_t size)
{
    const dnn_node node = {
        .kind = DNN_REDUCTION, .mode = (int32_t)mode, .precision = CUDNN_DATA_FLOAT, .inputs = {x}};
    return add_node(graph, node, resized(&graph->tensors[x], axis, size));
}

dnn_id dnn_transpose(dnn_graph *graph, dnn_id x)
{
    const dnn_tensor *from = &graph->tensors[x];
    dnn_tensor tensor = {.offsets = from->offsets, .rank = from->rank, .type = CUDNN_DATA_FLOAT};
    for (int32_t i = 0; i < from->rank; i++) {
        const int32_t source = i < from->rank - 2 ? i : 2 * from->rank - 3 - i;
        tensor.shape[i] = from->shape[source];
        tensor.strides[i] = from->strides[source];
    }
    return add_node(graph, (dnn_node){.kind = DNN_RESHAPE, .inputs = {x}}, tensor);
}

dnn_id dnn_convolve(dnn_graph *graph, dnn_part result, const dnn_id *parts, const dp_tensor *view,
                    const gpu_window *window)
{
    const dnn_tensor like = argument(0, view);
    dnn_node node = {
        .kind = DNN_CONVOLUTION, .mode = (int32_t)result, .precision = CUDNN_DATA_FLOAT};
    memcpy(node.inputs, parts, sizeof node.inputs);
    graph->window = *window;
    return dnn_arrange(graph, add_node(graph, node, resized(&like, -1, 0)), view);
}

dnn_id dnn_arrange(dnn_graph *graph, dnn_id result, const dp_tensor *view)
{
    memcpy(graph->tensors[result].strides, view->strides,
           (size_t)view->rank * sizeof *view->strides);
    return result;
}

dnn_id dnn_round(dnn_graph *graph, dnn_id result, dp_dtype dtype)
{
    graph->tensors[result].type = type_of(dtype);
    return result;
}

void dnn_store(dnn_graph *graph, dnn_id result, uint32_t index, const dp_tensor *view)
{
    graph->tensors[result] = argument(index, view);
}

/* cuDNN expects the room of f32 even for partial results that are declared in 16 bits. */
dnn_id dnn_spill(dnn_graph *graph, dnn_id result, int64_t count)
{
    graph->tensors[result].scratch_bytes = count * (int64_t)sizeof(float);
    graph->tensors[result].place = DNN_SCRATCH;
    return result;
}

dnn_id dnn_ragged(dnn_graph *graph, dnn_id tensor, dnn_id offsets)
{
    graph->tensors[tensor].offsets = offsets;
    return tensor;
}
