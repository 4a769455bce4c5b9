/* The layer's random inputs, which are the same on every device and for any number of ranks. */
#ifndef MOE_PROBLEM_H
#define MOE_PROBLEM_H

#include "arena.h"
#include "options.h"
#include "team.h"

typedef struct problem {
    layer_sizes sizes;
    extent tokens, experts; /* this rank's, to which the first axis of each tensor is cut */

    dp_tensor x;      /* bf16 [T, D] */
    dp_tensor logits; /* f32 [T, E]: the router's */
    dp_tensor w1;     /* f32 [E, 2F, D] */
    dp_tensor w2;     /* f32 [E, D, F] */
    dp_tensor dout;   /* bf16 [T, D]: the gradient of the layer's output */
} problem;

/* Allocates the tensors. */
bool problem_create(arena *memory, const team *crew, layer_sizes sizes, problem *out_problem);

/* Queues their random values. */
bool problem_fill(const problem *self, dp_stream *stream, int64_t seed);

#endif
