/* Forward passes as graphs. A decoding pass reads all that changes from one step to the next, such
 * as tokens, positions and pages, from tensors. So one graph serves every pass whose tensors have
 * the same shapes and addresses. */
#ifndef LLM_REPLAY_H
#define LLM_REPLAY_H

#include "model.h"
#include "request.h"

#include <devplug/graph.h>

/* Enough for a step with the most proposals, each of which is a pass of the draft. */
enum { MAX_RECORDINGS = MAX_DRAFT_TOKENS + 16 };

typedef struct recording {
    const model *network; /* NULL if the place is free */
    batch inputs;
    dp_tensor logits;
    int64_t uses, latest_use;
    dp_graph *graph; /* NULL until it is worth capturing */
} recording;

/* Starts as all zeros. When it is full, the recording that was used least recently goes. */
typedef struct replayer {
    recording recordings[MAX_RECORDINGS];
    int64_t clock;
    graph_figures figures;
} replayer;

/* As model_forward, with the same bits. `ahead` is how many more passes like it are expected. */
bool replayer_forward(replayer *self, const model *network, const batch *inputs,
                      const dp_tensor *logits, int64_t ahead);

bool replayer_release(replayer *self);

#endif
