/* Plans stay until the device closes: destroying one unloads its kernels, which a graph that the
 * host program has captured may still launch. */
#include "plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "../search.h"
#include "../stream.h"
#include "build.h"
#include "kernels.h"
#include "search.h"

enum { SCRATCH_ALIGNMENT = 256 };

struct dnn_plan {
    struct dnn_plan *next;
    dnn_graph graph;
    cudnnBackendDescriptor_t executable; /* of use only if the outcome is well */
    dnn_outcome outcome;
    /* Scratch memory holds cuDNN's workspace, then the spilled tensors. */
    uint64_t offsets[1 + DNN_MAX_TENSORS];
    uint64_t scratch_bytes;
};

/* A handle serves one thread at a time. With two, building holds up no stream's calls. */
struct dnn_device {
    pthread_mutex_t build_lock; /* guards `builder` and `plans` */
    cudnnHandle_t builder;
    dnn_plan *plans;
    pthread_mutex_t run_lock; /* guards `runner`, which is set before the first plan is */
    cudnnHandle_t runner;
};

static int is_out_of_memory(const dnn_outcome *outcome)
{
    return outcome->status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
           outcome->status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

static dp_status fail(const dnn_outcome *outcome, dp_status otherwise)
{
    return dp_fail(is_out_of_memory(outcome) ? DP_ERROR_OUT_OF_MEMORY : otherwise, "cuDNN: %s",
                   outcome->text);
}

static struct dnn_device *attach(cuda_device *device)
{
    pthread_mutex_lock(&device->lock);
    if (!device->dnn) {
        device->dnn = calloc(1, sizeof *device->dnn);
        if (device->dnn) {
            pthread_mutex_init(&device->dnn->build_lock, NULL);
            pthread_mutex_init(&device->dnn->run_lock, NULL);
        }
    }
    pthread_mutex_unlock(&device->lock);
    return device->dnn;
}

static void need_handle(dnn_outcome *outcome, cudnnHandle_t *handle)
{
    cudnnHandle_t created = NULL;
    if (!*handle && dnn_is_well(outcome) &&
        dnn_check(outcome, dnn.cudnnCreate(&created), "creating a handle"))
        *handle = created;
}

static void lay_out_scratch(dnn_plan *plan)
{
    int64_t end = dnn_workspace_bytes(&plan->outcome, plan->executable);
    for (dnn_id id = 1; id <= plan->graph.tensor_count; id++) {
        const dnn_tensor *tensor = &plan->graph.tensors[id];
        if (tensor->place != DNN_SCRATCH)
            continue;
        end = (end + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
        plan->offsets[id] = (uint64_t)end;
        end += tensor->scratch_bytes;
    }
    plan->scratch_bytes = (uint64_t)end;
}

static void build(const cuda_device *device, dnn_plan *plan, bool searches)
{
    struct dnn_device *self = device->dnn;
    need_handle(&plan->outcome, &self->builder);
    need_handle(&plan->outcome, &self->runner);
    if (dnn_convolves(&plan->graph))
        plan->executable =
            dnn_search(&plan->outcome, device, self->builder, &plan->graph, searches);
    else
        dnn_build(&plan->outcome, self->builder, &plan->graph, 1, &plan->executable);
    lay_out_scratch(plan);
    if (dnn_is_well(&plan->outcome))
        dp_log(DP_LOG_DEBUG, "cuda: cuDNN: the plan takes %" PRIu64 " bytes of scratch memory",
               plan->scratch_bytes);
    else if (CUDNN_STATUS_CATEGORY(plan->outcome.status) != CUDNN_STATUS_NOT_SUPPORTED)
        dp_log(DP_LOG_WARN, "cuda: cuDNN: %s", plan->outcome.text);
}

/* Refusals are kept too, but for want of memory, which may pass. */
static dp_status find_or_build(cuda_device *device, const dnn_graph *graph, dnn_plan **out_plan)
{
    struct dnn_device *self = device->dnn;
    for (*out_plan = self->plans; *out_plan; *out_plan = (*out_plan)->next)
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): constants are equal by bits. */
        if (memcmp(&(*out_plan)->graph, graph, sizeof *graph) == 0)
            return DP_OK;
    bool searches = true;
    dp_status status = dnn_convolves(graph) ? cuda_search_read_switch(&searches) : DP_OK;
    if (status != DP_OK)
        return status;
    dnn_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    plan->graph = *graph;

    cuda_scope scope;
    status = cuda_check(CUDA_WITHIN(device, scope, (build(device, plan, searches), CUDA_SUCCESS)),
                        "planning on cuDNN");
    if (status == DP_OK && is_out_of_memory(&plan->outcome))
        /* The portable kernels can do a convolution that there is no room to try engines for. */
        status = dnn_convolves(graph)
                     ? dp_fail(DP_ERROR_UNSUPPORTED, "cuDNN: %s", plan->outcome.text)
                     : fail(&plan->outcome, DP_ERROR_OUT_OF_MEMORY);
    if (status != DP_OK) {
        dnn_destroy(plan->executable);
        free(plan);
        return status;
    }
    plan->next = self->plans;
    *out_plan = self->plans = plan;
    return DP_OK;
}

dp_status dnn_prepare(const dp_call *call, const dnn_graph *graph, void **out_plan,
                      uint64_t *out_scratch_bytes)
{
    const char *problem = dnn_library_open();
    if (problem)
        return dp_fail(DP_ERROR_UNSUPPORTED, "%s", problem);
    struct dnn_device *self = attach(call->context);
    if (!self)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for cuDNN's plans");

    dnn_plan *plan = NULL;
    pthread_mutex_lock(&self->build_lock);
    const dp_status status = find_or_build(call->context, graph, &plan);
    pthread_mutex_unlock(&self->build_lock);
    if (!plan)
        return status;
    if (!dnn_is_well(&plan->outcome))
        return fail(&plan->outcome, DP_ERROR_UNSUPPORTED);
    *out_plan = plan;
    *out_scratch_bytes = plan->scratch_bytes;
    return DP_OK;
}

void *dnn_scratch_address(const dp_call *call, const dnn_plan *plan, dnn_id id)
{
    return (char *)call->scratch + plan->offsets[id];
}

/* A constant's address is on the host, where cuDNN reads it while it queues the work. */
static const void *address_of(const dp_call *call, const dnn_plan *plan, dnn_id id)
{
    const dnn_tensor *tensor = &plan->graph.tensors[id];
    if (tensor->place == DNN_ARGUMENT)
        return dp_call_tensor(call, tensor->as.argument)->data;
    if (tensor->place == DNN_SCRATCH)
        return dnn_scratch_address(call, plan, id);
    return &tensor->as;
}

static cudnnBackendDescriptor_t bind_addresses(dnn_outcome *outcome, const dnn_work *work)
{
    const dnn_graph *graph = work->graph;
    const void *addresses[DNN_MAX_TENSORS];
    int64_t ids[DNN_MAX_TENSORS];
    int64_t count = 0;
    for (dnn_id id = 1; id <= graph->tensor_count; id++) {
        if (graph->tensors[id].place == DNN_VIRTUAL)
            continue;
        addresses[count] = work->addresses[id];
        ids[count++] = id;
    }
    return DNN_DESCRIBE(outcome, VARIANT_PACK,
                        DNN_ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, &work->workspace),
                        DNN_MANY(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, addresses),
                        DNN_MANY(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids));
}

void dnn_execute(dnn_outcome *outcome, const cuda_device *device, const dnn_work *work)
{
    struct dnn_device *self = device->dnn;
    cudnnBackendDescriptor_t addresses = bind_addresses(outcome, work);
    if (!addresses)
        return;
    pthread_mutex_lock(&self->run_lock);
    if (dnn_check(outcome, dnn.cudnnSetStream(self->runner, work->stream), "setting the stream"))
        dnn_check(outcome, dnn.cudnnBackendExecute(self->runner, work->executable, addresses),
                  "queueing the work");
    pthread_mutex_unlock(&self->run_lock);
    dnn_destroy(addresses);
}

dp_status dnn_run_plan(const dp_call *call, const dnn_plan *plan)
{
    const cuda_device *device = call->context;
    dnn_work work = {.graph = &plan->graph,
                     .executable = plan->executable,
                     .stream = gpu_stream_handle(call->stream),
                     .workspace = call->scratch};
    for (dnn_id id = 1; id <= plan->graph.tensor_count; id++)
        work.addresses[id] = address_of(call, plan, id);
    dnn_outcome outcome = {0};
    cuda_scope scope;
    const CUresult entered =
        CUDA_WITHIN(device, scope, (dnn_execute(&outcome, device, &work), CUDA_SUCCESS));
    if (entered != CUDA_SUCCESS)
        return cuda_check(entered, "queueing work on cuDNN");
    return dnn_is_well(&outcome) ? DP_OK : fail(&outcome, DP_ERROR_DEVICE);
}

static void destroy_handle(cudnnHandle_t handle)
{
    dnn_outcome outcome = {0};
    if (handle && !dnn_check(&outcome, dnn.cudnnDestroy(handle), "freeing a handle"))
        dp_log(DP_LOG_WARN, "cuda: cuDNN: %s", outcome.text);
}

static void destroy_all(const struct dnn_device *self)
{
    for (const dnn_plan *plan = self->plans; plan; plan = plan->next)
        dnn_destroy(plan->executable);
    destroy_handle(self->runner);
    destroy_handle(self->builder);
}

void dnn_close(cuda_device *device)
{
    struct dnn_device *self = device->dnn;
    if (!self)
        return;
    cuda_scope scope;
    cuda_warn(CUDA_WITHIN(device, scope, (destroy_all(self), CUDA_SUCCESS)), "closing cuDNN");
    while (self->plans) {
        dnn_plan *plan = self->plans;
        self->plans = plan->next;
        free(plan);
    }
    pthread_mutex_destroy(&self->run_lock);
    pthread_mutex_destroy(&self->build_lock);
    free(self);
}
