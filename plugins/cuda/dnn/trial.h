/* Runs the plans of a convolution's graph on made-up tensors, in the device's context. */
#ifndef CUDA_DNN_TRIAL_H
#define CUDA_DNN_TRIAL_H

#include "../search.h"
#include "plan.h"

typedef struct dnn_trial {
    dnn_outcome *outcome;
    const cuda_device *device;
    cuda_bench bench;
    size_t bytes;
    dnn_work work;
} dnn_trial;

/* False after a failure. A close is owed either way. */
bool dnn_trial_open(dnn_trial *out_trial, dnn_outcome *outcome, const cuda_device *device,
                    const dnn_graph *graph, int64_t workspace_bytes);
void dnn_trial_close(const dnn_trial *trial);

/* Notes a failure of the driver. Whether all is still well. */
bool dnn_trial_check(const dnn_trial *trial, CUresult result);

/* Queues a plan. False if cuDNN declines to run it after all, which is no failure. */
bool dnn_trial_run(dnn_trial *trial, cudnnBackendDescriptor_t plan);

/* In milliseconds; infinite for a plan that does not run. */
float dnn_trial_time(dnn_trial *trial, cudnnBackendDescriptor_t plan);

/* NULL, or the rule of the operators that a plan proves to break. This spoils the tensors for
 * timing. */
const char *dnn_trial_probe(dnn_trial *trial, cudnnBackendDescriptor_t plan);

#endif
