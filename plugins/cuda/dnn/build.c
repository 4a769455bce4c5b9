#include "build.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

enum { MAX_CHOICES = 16 };

#define LINK(name, descriptor) DNN_ONE(name, BACKEND_DESCRIPTOR, descriptor)

typedef struct builder {
    dnn_outcome *outcome;
    const dnn_graph *graph;
    cudnnBackendDescriptor_t tensors[1 + DNN_MAX_TENSORS]; /* by dnn_id */
    cudnnBackendDescriptor_t settings[DNN_MAX_NODES];      /* of each operation that has any */
    cudnnBackendDescriptor_t operations[DNN_MAX_NODES];
    cudnnBackendDescriptor_t whole;
} builder;

static const cudnnBackendDescriptor_t *port(const builder *self, dnn_id id)
{
    return id ? &self->tensors[id] : NULL;
}

static cudnnBackendDescriptor_t describe_tensor(const builder *self, int64_t id)
{
    const dnn_tensor *tensor = &self->graph->tensors[id];
    const int64_t alignment = DNN_ALIGNMENT;
    const bool yes = true;
    return DNN_DESCRIBE(
        self->outcome, TENSOR, DNN_ONE(TENSOR_DATA_TYPE, DATA_TYPE, &tensor->type),
        DNN_MANY(TENSOR_DIMENSIONS, INT64, tensor->rank, tensor->shape),
        DNN_MANY(TENSOR_STRIDES, INT64, tensor->rank, tensor->strides),
        DNN_ONE(TENSOR_UNIQUE_ID, INT64, &id), DNN_ONE(TENSOR_BYTE_ALIGNMENT, INT64, &alignment),
        LINK(TENSOR_RAGGED_OFFSET_DESC, port(self, (dnn_id)tensor->offsets)),
        DNN_ONE(TENSOR_IS_VIRTUAL, BOOLEAN, tensor->place == DNN_VIRTUAL ? &yes : NULL),
        DNN_ONE(TENSOR_IS_BY_VALUE, BOOLEAN, tensor->place == DNN_CONSTANT ? &yes : NULL));
}

static cudnnBackendDescriptor_t describe_pointwise(const builder *self, const dnn_node *node,
                                                   cudnnBackendDescriptor_t *out_settings)
{
    const int64_t axis = node->axis;
    const float one = 1;
    *out_settings = DNN_DESCRIBE(
        self->outcome, POINTWISE, DNN_ONE(POINTWISE_MODE, POINTWISE_MODE, &node->mode),
        DNN_ONE(POINTWISE_MATH_PREC, DATA_TYPE, &node->precision),
        DNN_ONE(POINTWISE_AXIS, INT64, node->mode == CUDNN_POINTWISE_GEN_INDEX ? &axis : NULL));
    return DNN_DESCRIBE(self->outcome, OPERATION_POINTWISE,
                        LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, out_settings),
                        DNN_ONE(OPERATION_POINTWISE_ALPHA1, FLOAT, &one),
                        DNN_ONE(OPERATION_POINTWISE_ALPHA2, FLOAT, &one),
                        LINK(OPERATION_POINTWISE_XDESC, port(self, node->inputs[0])),
                        LINK(OPERATION_POINTWISE_BDESC, port(self, node->inputs[1])),
                        LINK(OPERATION_POINTWISE_TDESC, port(self, node->inputs[2])),
                        LINK(OPERATION_POINTWISE_YDESC, port(self, node->output)));
}

static cudnnBackendDescriptor_t describe_matmul(const builder *self, const dnn_node *node,
                                                cudnnBackendDescriptor_t *out_settings)
{
    *out_settings =
        DNN_DESCRIBE(self->outcome, MATMUL, DNN_ONE(MATMUL_COMP_TYPE, DATA_TYPE, &node->precision));
    return DNN_DESCRIBE(self->outcome, OPERATION_MATMUL, LINK(OPERATION_MATMUL_DESC, out_settings),
                        LINK(OPERATION_MATMUL_ADESC, port(self, node->inputs[0])),
                        LINK(OPERATION_MATMUL_BDESC, port(self, node->inputs[1])),
                        LINK(OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, port(self, node->limits.m)),
                        LINK(OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, port(self, node->limits.n)),
                        LINK(OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, port(self, node->limits.k)),
                        LINK(OPERATION_MATMUL_CDESC, port(self, node->output)));
}

static cudnnBackendDescriptor_t describe_reduction(const builder *self, const dnn_node *node,
                                                   cudnnBackendDescriptor_t *out_settings)
{
    *out_settings = DNN_DESCRIBE(self->outcome, REDUCTION,
                                 DNN_ONE(REDUCTION_COMP_TYPE, DATA_TYPE, &node->precision),
                                 DNN_ONE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, &node->mode));
    return DNN_DESCRIBE(self->outcome, OPERATION_REDUCTION,
                        LINK(OPERATION_REDUCTION_DESC, out_settings),
                        LINK(OPERATION_REDUCTION_XDESC, port(self, node->inputs[0])),
                        LINK(OPERATION_REDUCTION_YDESC, port(self, node->output)));
}

static cudnnBackendDescriptor_t describe_node(const builder *self, const dnn_node *node,
                                              cudnnBackendDescriptor_t *out_settings)
{
    switch (node->kind) {
    case DNN_POINTWISE:
        return describe_pointwise(self, node, out_settings);
    case DNN_MATMUL:
        return describe_matmul(self, node, out_settings);
    case DNN_REDUCTION:
        return describe_reduction(self, node, out_settings);
    case DNN_RESHAPE:
        break;
    }
    return DNN_DESCRIBE(self->outcome, OPERATION_RESHAPE,
                        LINK(OPERATION_RESHAPE_XDESC, port(self, node->inputs[0])),
                        LINK(OPERATION_RESHAPE_YDESC, port(self, node->output)));
}

static void describe_graph(builder *self, cudnnHandle_t handle)
{
    const dnn_graph *graph = self->graph;
    for (dnn_id id = 1; id <= graph->tensor_count; id++)
        self->tensors[id] = describe_tensor(self, id);
    for (int32_t i = 0; i < graph->node_count; i++)
        self->operations[i] = describe_node(self, &graph->nodes[i], &self->settings[i]);
    self->whole = DNN_DESCRIBE(
        self->outcome, OPERATIONGRAPH,
        DNN_MANY(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->node_count, self->operations),
        DNN_ONE(OPERATIONGRAPH_HANDLE, HANDLE, &handle));
}

static void refuse(dnn_outcome *outcome, const char *why)
{
    if (!dnn_is_well(outcome))
        return;
    outcome->status = CUDNN_STATUS_NOT_SUPPORTED;
    snprintf(outcome->text, sizeof outcome->text, "%s", why);
}

/* Refuses an engine that departs from the operators' rules. Gives its number. */
static int64_t vet_engine(dnn_outcome *outcome, const dnn_graph *graph,
                          cudnnBackendDescriptor_t choice)
{
    cudnnBackendDescriptor_t engine = dnn_create(outcome, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t number = -1;
    dnn_read(outcome, choice, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
             &engine);
    dnn_read(outcome, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &number);
    const int64_t count = dnn_read(outcome, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                   CUDNN_TYPE_NUMERICAL_NOTE, DP_COUNT_OF(notes), notes);
    for (int64_t i = 0; i < count; i++) {
        if (notes[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && !graph->is_unordered)
            refuse(outcome, "its engine does not repeat its results");
        if (notes[i] == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
            notes[i] == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)
            refuse(outcome, "its engine computes with less than f32's precision");
    }
    dnn_destroy(engine);
    return number;
}

static cudnnBackendDescriptor_t try_choice(dnn_outcome *outcome, const dnn_graph *graph,
                                           cudnnBackendDescriptor_t choice)
{
    const int64_t engine = vet_engine(outcome, graph, choice);
    cudnnBackendDescriptor_t plan =
        DNN_DESCRIBE(outcome, EXECUTION_PLAN, LINK(EXECUTION_PLAN_ENGINE_CONFIG, &choice));
    dp_log(DP_LOG_DEBUG, "cuda: cuDNN: engine %" PRId64 ": %s", engine,
           plan ? "built" : outcome->text);
    return plan;
}

/* If no choice works, the reason is that of the first, which cuDNN thought best. */
static cudnnBackendDescriptor_t try_choices(const builder *self,
                                            const cudnnBackendDescriptor_t *choices, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        dnn_outcome attempt = {0};
        cudnnBackendDescriptor_t plan = try_choice(&attempt, self->graph, choices[i]);
        if (plan || i == 0)
            *self->outcome = attempt;
        if (plan)
            return plan;
    }
    refuse(self->outcome, "it has no engine for this graph");
    return NULL;
}

static cudnnBackendDescriptor_t choose_plan(const builder *self)
{
    const cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    cudnnBackendDescriptor_t choices[MAX_CHOICES];
    cudnnBackendDescriptor_t advice =
        DNN_DESCRIBE(self->outcome, ENGINEHEUR, LINK(ENGINEHEUR_OPERATION_GRAPH, &self->whole),
                     DNN_ONE(ENGINEHEUR_MODE, HEUR_MODE, &mode));
    for (int i = 0; i < MAX_CHOICES; i++)
        choices[i] = dnn_create(self->outcome, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const int64_t count = dnn_read(self->outcome, advice, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_CHOICES, choices);
    dp_log(DP_LOG_DEBUG, "cuda: cuDNN: %" PRId64 " choices for a graph of %d operations", count,
           (int)self->graph->node_count);
    cudnnBackendDescriptor_t plan = try_choices(self, choices, count);
    for (int i = 0; i < MAX_CHOICES; i++)
        dnn_destroy(choices[i]);
    dnn_destroy(advice);
    return plan;
}

/* A plan holds copies of all that it was made from. */
cudnnBackendDescriptor_t dnn_build(dnn_outcome *outcome, cudnnHandle_t handle,
                                   const dnn_graph *graph)
{
    builder self = {.outcome = outcome, .graph = graph};
    if (graph->is_overfull)
        refuse(outcome, "the graph has too many operations");
    describe_graph(&self, handle);
    cudnnBackendDescriptor_t plan = choose_plan(&self);
    dnn_destroy(self.whole);
    for (int32_t i = 0; i < graph->node_count; i++) {
        dnn_destroy(self.operations[i]);
        dnn_destroy(self.settings[i]);
    }
    for (dnn_id id = 1; id <= graph->tensor_count; id++)
        dnn_destroy(self.tensors[id]);
    return plan;
}
