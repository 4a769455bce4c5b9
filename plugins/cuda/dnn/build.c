#include "build.h"

#include <inttypes.h>
#include <stdbool.h>

#include "describe.h"

enum {
    MAX_CHOICES = 64,
    MOST_COMPILED = 2,          /* plans of one graph; each takes about a second */
    SPARE_WORKSPACE = 128 << 20 /* bytes that a convolution may take beyond copies of its tensors */
};

typedef struct builder {
    dnn_description description;
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t *plans;
    int count, most, compiled;
    dnn_outcome first_refusal;
} builder;

int64_t dnn_workspace_bytes(dnn_outcome *outcome, cudnnBackendDescriptor_t plan)
{
    int64_t bytes = 0;
    dnn_read(outcome, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
    return bytes;
}

/* NULL, or how an engine with this note departs from the operators' rules. */
static const char *objection_to(const dnn_graph *graph, cudnnBackendNumericalNote_t note)
{
    const bool needs_f32 = graph->tensors[1].type == CUDNN_DATA_FLOAT && !graph->allows_tf32;
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return graph->is_unordered ? NULL : "its engine does not repeat its results";
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
        return needs_f32 ? "its engine multiplies in TF32" : NULL;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return "its engine computes with less than f32's precision";
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
        return "its engine spreads errors and NaN beyond their windows";
    default:
        return NULL;
    }
}

static bool is_compiled(dnn_outcome *outcome, cudnnBackendDescriptor_t engine)
{
    cudnnBackendBehaviorNote_t notes[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    const int64_t count = dnn_read(outcome, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                   CUDNN_TYPE_BEHAVIOR_NOTE, DP_COUNT_OF(notes), notes);
    for (int64_t i = 0; i < count; i++)
        if (notes[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
            return true;
    return false;
}

/* Refuses an engine that is not to be built. Gives its number. */
static int64_t vet_engine(dnn_outcome *outcome, builder *self, cudnnBackendDescriptor_t choice)
{
    const dnn_graph *graph = self->description.graph;
    cudnnBackendDescriptor_t engine = dnn_create(outcome, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t number = -1;
    dnn_read(outcome, choice, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
             &engine);
    dnn_read(outcome, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &number);
    const int64_t count = dnn_read(outcome, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                   CUDNN_TYPE_NUMERICAL_NOTE, DP_COUNT_OF(notes), notes);
    for (int64_t i = 0; i < count; i++)
        if (objection_to(graph, notes[i]))
            dnn_refuse(outcome, objection_to(graph, notes[i]));
    const bool compiles = is_compiled(outcome, engine);
    if (!compiles && number == 0 && dnn_convolves(graph))
        dnn_refuse(outcome, "it has only its slow, general engine");
    if (compiles && dnn_is_well(outcome) && self->compiled++ >= MOST_COMPILED && self->count > 0)
        dnn_refuse(outcome, "enough engines are compiled");
    dnn_destroy(engine);
    return number;
}

static int64_t workspace_limit(const dnn_graph *graph)
{
    int64_t bytes = SPARE_WORKSPACE;
    if (!dnn_convolves(graph))
        return INT64_MAX;
    for (dnn_id id = 1; id <= graph->tensor_count; id++)
        if (graph->tensors[id].place == DNN_ARGUMENT)
            bytes += 4 * dnn_dense_bytes(&graph->tensors[id]);
    return bytes;
}

static void try_choice(builder *self, cudnnBackendDescriptor_t choice)
{
    dnn_outcome outcome = {0};
    const int64_t engine = vet_engine(&outcome, self, choice);
    cudnnBackendDescriptor_t plan = DNN_DESCRIBE(
        &outcome, EXECUTION_PLAN, DNN_ONE(EXECUTION_PLAN_HANDLE, HANDLE, &self->handle),
        DNN_LINK(EXECUTION_PLAN_ENGINE_CONFIG, &choice));
    if (dnn_workspace_bytes(&outcome, plan) > workspace_limit(self->description.graph))
        dnn_refuse(&outcome, "its engine takes too much memory");
    dp_log(DP_LOG_DEBUG, "cuda: cuDNN: engine %" PRId64 ": %s", engine,
           dnn_is_well(&outcome) ? "built" : outcome.text);
    if (dnn_is_well(&outcome)) {
        self->plans[self->count++] = plan;
        return;
    }
    dnn_destroy(plan);
    if (dnn_is_well(&self->first_refusal))
        self->first_refusal = outcome;
}

static void try_choices(builder *self, cudnnBackendHeurMode_t mode)
{
    dnn_outcome *outcome = self->description.outcome;
    cudnnBackendDescriptor_t choices[MAX_CHOICES];
    cudnnBackendDescriptor_t advice = DNN_DESCRIBE(
        outcome, ENGINEHEUR, DNN_LINK(ENGINEHEUR_OPERATION_GRAPH, &self->description.whole),
        DNN_ONE(ENGINEHEUR_MODE, HEUR_MODE, &mode));
    for (int i = 0; i < MAX_CHOICES; i++)
        choices[i] = dnn_create(outcome, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const int64_t count = dnn_read(outcome, advice, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_CHOICES, choices);
    dp_log(DP_LOG_DEBUG, "cuda: cuDNN: %" PRId64 " choices for a graph of %d operations", count,
           (int)self->description.graph->node_count);
    for (int64_t i = 0; i < count && self->count < self->most; i++)
        try_choice(self, choices[i]);
    for (int i = 0; i < MAX_CHOICES; i++)
        dnn_destroy(choices[i]);
    dnn_destroy(advice);
}

/* A plan holds copies of all that it was made from. If no choice works, the reason is that of the
 * first, which cuDNN thought best. */
int dnn_build(dnn_outcome *outcome, cudnnHandle_t handle, const dnn_graph *graph, int most,
              cudnnBackendDescriptor_t *out_plans)
{
    builder self = {.description = {.outcome = outcome, .graph = graph},
                    .handle = handle,
                    .plans = out_plans,
                    .most = most};
    dnn_description_make(&self.description, handle);
    try_choices(&self, CUDNN_HEUR_MODE_A);
    dnn_description_free(&self.description);
    if (self.count == 0 && dnn_is_well(outcome)) {
        *outcome = self.first_refusal;
        dnn_refuse(outcome, "it has no engine for this graph");
    }
    return self.count;
}
