/* One expert layer: out = Σ weight·w2·swiglu(w1·x) over each token's experts, and its gradients. */
#ifndef MOE_LAYER_H
#define MOE_LAYER_H

#include "exchange.h"

enum { RESULT_OUT, RESULT_DX, RESULT_DLOGITS, RESULT_DW1, RESULT_DW2, RESULT_COUNT };

extern const char *const result_names[RESULT_COUNT];

typedef struct layer {
    dp_stream *stream;
    const team *crew;
    const problem *inputs;
    routed own;    /* this rank's tokens */
    exchange post; /* unused if there is one rank */
    expert_bank bank;
    dp_tensor results[RESULT_COUNT]; /* for this rank's tokens and experts */
} layer;

/* Allocates all that the layer needs. `inputs` must outlive it. Release even after a failure. */
bool layer_create(arena *memory, const team *crew, const problem *inputs, bool fp8,
                  layer *out_layer);
void layer_release(layer *self);

/* What this rank's experts were given. */
const routed *layer_work(const layer *self);

/* The rest queue work and never allocate. Only a forward pass over several ranks waits. This one
 * converts the inputs. */
bool layer_load(const layer *self);
bool layer_forward(layer *self);
bool layer_backward(const layer *self);

#endif
