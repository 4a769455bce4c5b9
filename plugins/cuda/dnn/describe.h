/* A graph as cuDNN's descriptors. */
#ifndef CUDA_DNN_DESCRIBE_H
#define CUDA_DNN_DESCRIBE_H

#include "graph.h"

/* The caller sets the first two, and the rest start as NULL. */
typedef struct dnn_description {
    dnn_outcome *outcome;
    const dnn_graph *graph;
    cudnnBackendDescriptor_t tensors[1 + DNN_MAX_TENSORS]; /* by dnn_id */
    cudnnBackendDescriptor_t settings[DNN_MAX_NODES];      /* of each operation that has any */
    cudnnBackendDescriptor_t operations[DNN_MAX_NODES];
    cudnnBackendDescriptor_t whole;
} dnn_description;

/* It must be freed even after a failure. */
void dnn_description_make(dnn_description *self, cudnnHandle_t handle);
void dnn_description_free(const dnn_description *self);

#endif
