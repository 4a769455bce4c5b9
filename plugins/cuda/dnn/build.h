/* From a graph to cuDNN's execution plans. */
#ifndef CUDA_DNN_BUILD_H
#define CUDA_DNN_BUILD_H

#include "graph.h"

/* The plans of up to `most` engines that keep the operators' rules, in the order that cuDNN
 * recommends. Gives their number, which is 0 only after a failure. It compiles kernels, in the
 * current context. */
int dnn_build(dnn_outcome *outcome, cudnnHandle_t handle, const dnn_graph *graph, int most,
              cudnnBackendDescriptor_t *out_plans);

int64_t dnn_workspace_bytes(dnn_outcome *outcome, cudnnBackendDescriptor_t plan);

#endif
