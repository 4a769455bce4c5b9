/* Runs graphs as a kernel's calls. A device builds each graph once, for all its streams. */
#ifndef CUDA_DNN_PLAN_H
#define CUDA_DNN_PLAN_H

#include "../device.h"
#include "graph.h"

typedef struct dnn_plan dnn_plan;

/* The rest of a kernel's `prepare`. The plan is the device's, and needs no `release`. Declines,
 * with the reason, if cuDNN is missing or cannot build the graph. */
dp_status dnn_prepare(const dp_call *call, const dnn_graph *graph, void **out_plan,
                      uint64_t *out_scratch_bytes);

dp_status dnn_run_plan(const dp_call *call, const dnn_plan *plan);
void *dnn_scratch_address(const dp_call *call, const dnn_plan *plan, dnn_id id);

typedef struct dnn_work {
    const dnn_graph *graph;
    cudnnBackendDescriptor_t executable;
    CUstream stream;
    void *workspace;
    const void *addresses[1 + DNN_MAX_TENSORS]; /* by dnn_id */
} dnn_work;

/* Queues the work, in the device's context. */
void dnn_execute(dnn_outcome *outcome, const cuda_device *device, const dnn_work *work);

#endif
