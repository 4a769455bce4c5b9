/* A model on a device, as a graph for one shape of batch. */
#ifndef VISION_CLASSIFIER_H
#define VISION_CLASSIFIER_H

#include "config.h"
#include "weights.h"

#include <devplug/graph.h>

typedef struct classifier {
    const model_config *config;
    uint32_t graph_flags;
    dp_device *device;
    dp_stream *stream;
    model_weights weights;
    dp_graph *graph;
    dp_tensor images, logits; /* the graph's input and output */
} classifier;

/* Release even after a failure. */
bool classifier_init(classifier *self, const char *folder, const model_config *config,
                     const char *device, uint32_t graph_flags);
bool classifier_release(classifier *self);

/* In these two, `pixels` are `count` images of one size, as the processor gives them. */

/* Captures the model, unless the graph fits already. The first capture loads the weights. */
bool classifier_prepare(classifier *self, const dp_tensor *pixels, int64_t count);
bool classifier_send(const classifier *self, const dp_tensor *pixels, int64_t count);

/* Replays the graph, and waits for it. */
bool classifier_run(const classifier *self);

/* Fills [count, classes]. */
bool classifier_fetch(const classifier *self, float *out_logits);

#endif
