/* From a graph to cuDNN's execution plan. */
#ifndef CUDA_DNN_BUILD_H
#define CUDA_DNN_BUILD_H

#include "graph.h"

/* The plan of the first engine that cuDNN recommends and that keeps the operators' rules, or NULL
 * after a failure. It compiles kernels, in the current context. */
cudnnBackendDescriptor_t dnn_build(dnn_outcome *outcome, cudnnHandle_t handle,
                                   const dnn_graph *graph);

#endif
