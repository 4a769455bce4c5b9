#include "trial.h"

#include <math.h>
#include <stdio.h>

enum { ALIGNMENT = 256 };

static size_t padded(int64_t bytes)
{
    return ((size_t)bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

bool dnn_trial_check(const dnn_trial *trial, CUresult result)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS || !dnn_is_well(trial->outcome))
        return dnn_is_well(trial->outcome);
    cuda.cuGetErrorName(result, &name);
    trial->outcome->status = result == CUDA_ERROR_OUT_OF_MEMORY
                                 ? CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
                                 : CUDNN_STATUS_EXECUTION_FAILED;
    snprintf(trial->outcome->text, sizeof trial->outcome->text, "trying an engine: %s", name);
    return false;
}

bool dnn_trial_open(dnn_trial *out_trial, dnn_outcome *outcome, const cuda_device *device,
                    const dnn_graph *graph, int64_t workspace_bytes)
{
    size_t offsets[1 + DNN_MAX_TENSORS] = {0};
    size_t bytes = padded(workspace_bytes);
    for (dnn_id id = 1; id <= graph->tensor_count; id++) {
        offsets[id] = bytes;
        if (graph->tensors[id].place == DNN_ARGUMENT)
            bytes += padded(dnn_dense_bytes(&graph->tensors[id]));
    }
    *out_trial = (dnn_trial){.outcome = outcome, .device = device, .bytes = bytes};
    const CUresult opened = cuda_bench_open(&out_trial->bench, bytes);
    if (!dnn_trial_check(out_trial, opened))
        return false;
    out_trial->work = (dnn_work){
        .graph = graph, .stream = out_trial->bench.stream, .workspace = out_trial->bench.memory};
    for (dnn_id id = 1; id <= graph->tensor_count; id++)
        out_trial->work.addresses[id] = out_trial->bench.memory + offsets[id];
    return true;
}

void dnn_trial_close(const dnn_trial *trial)
{
    cuda_bench_close(&trial->bench);
}

bool dnn_trial_run(dnn_trial *trial, cudnnBackendDescriptor_t plan)
{
    dnn_outcome attempt = {0};
    if (!dnn_is_well(trial->outcome))
        return false;
    trial->work.executable = plan;
    dnn_execute(&attempt, trial->device, &trial->work);
    return dnn_is_well(&attempt);
}

float dnn_trial_time(dnn_trial *trial, cudnnBackendDescriptor_t plan)
{
    float milliseconds = INFINITY;
    if (dnn_trial_check(trial, cuda_bench_start(&trial->bench)) && dnn_trial_run(trial, plan))
        dnn_trial_check(trial, cuda_bench_stop(&trial->bench, &milliseconds));
    return milliseconds;
}
