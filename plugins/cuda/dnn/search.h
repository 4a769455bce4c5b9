/* Chooses the engine of a convolution. */
#ifndef CUDA_DNN_SEARCH_H
#define CUDA_DNN_SEARCH_H

#include <stdbool.h>

#include "../device.h"
#include "graph.h"

/* Of the plans that pass a probe, the fastest, which the disk cache keeps; or, unless it
 * `searches`, the first that cuDNN recommends. NULL after a failure. It runs in the device's
 * context, and waits for the GPU. */
cudnnBackendDescriptor_t dnn_search(dnn_outcome *outcome, const cuda_device *device,
                                    cudnnHandle_t handle, const dnn_graph *graph, bool searches);

#endif
