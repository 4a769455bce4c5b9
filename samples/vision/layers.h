/* The layers that models are written in. Each is a plain operator: it allocates its result and
 * frees its inputs, and inside a capture that leaves fusing and placing to the graph. A layer loads
 * its weights when it is first met. */
#ifndef VISION_LAYERS_H
#define VISION_LAYERS_H

#include "image.h"
#include "weights.h"

/* One pass through a model. After a failure layers only free their inputs and give shapes, so one
 * check at the end does for all. */
typedef struct trace {
    dp_stream *stream;
    model_weights *weights;
    size_t position;            /* among the layers with weights */
    char scope[NAME_BYTES / 2]; /* what goes before each weight's name */
    bool good;
} trace;

/* A layer's result. Whoever takes it frees `memory`. */
typedef struct operand {
    dp_tensor view;
    void *memory;
} operand;

/* For an operand that is still needed after the layer that takes it. */
static inline operand lend(operand x)
{
    return (operand){x.view, NULL};
}

/* Makes a call, unless an earlier one has failed. */
#define CALL(self, call) ((self)->good = (self)->good && ok(call))

operand temporary(trace *self, dp_tensor like);
void drop(trace *self, operand x);

/* A tensor of the checkpoint. */
dp_tensor constant(trace *self, const char *name, dp_tensor like);

typedef struct convolution {
    int64_t channels, kernel[AXES], strides[AXES], padding;
    bool batch_norm; /* follows it, in place of a bias */
} convolution;

/* Images are [N,C,H,W], channels-last. */
operand convolve(trace *self, const char *name, convolution shape, operand x);
operand max_pool(trace *self, int64_t kernel, int64_t stride, int64_t padding, operand x);
/* Gives [N,C]. */
operand average_pool(trace *self, operand x);

enum { MAX_STACKED = 3 };

/* Linear layers of `outputs` each, side by side in one product. Unused names are NULL. */
typedef struct projection {
    const char *names[MAX_STACKED];
    int64_t outputs;
    bool unbiased;
} projection;

/* These two take [rows, width]. */
operand project(trace *self, projection shape, operand x);
operand normalize(trace *self, const char *name, double epsilon, operand x);

/* `activation` is a DP_ACTIVATION_*. */
operand activate(trace *self, int activation, operand x);
operand add(trace *self, operand x, operand y);

#endif
