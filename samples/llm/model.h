/* The forward pass over a paged cache. Calls only queue work, and allocate nothing. */
#ifndef LLM_MODEL_H
#define LLM_MODEL_H

#include "weights.h"

/* Tokens in one page of the cache. */
enum { PAGE_TOKENS = 32 };

/* The new tokens of one step. The tensors are on the device, in the form that the operators take.
 */
typedef struct batch {
    dp_tensor ids, positions, slots; /* one element for each row */
    dp_tensor block_tables, cu_seqlens, kv_lens;
} batch;

/* Each is [rows, width], and is shared by all layers. */
typedef struct activations {
    dp_tensor residual;
    dp_tensor update; /* what is still to be added to `residual` */
    dp_tensor normed, qkv, attended;
    dp_tensor gate_up; /* Llama only */
    dp_tensor inner;
} activations;

typedef struct model {
    dp_stream *stream;
    const model_config *config;
    const model_weights *weights;
    activations buffers;
    dp_tensor cos, sin;
    dp_tensor *caches; /* keys, then values, of each layer */
    uint64_t cache_bytes;
} model;

/* For steps of at most `rows` tokens and a cache of `pages`. Release even after a failure. */
bool model_init(model *self, dp_stream *stream, const model_config *config,
                const model_weights *weights, int64_t rows, int64_t pages);
bool model_release(model *self);

/* Runs the layers, adding the batch's keys and values to the cache. */
bool model_forward(const model *self, const batch *step);

/* Fills `logits` [count, vocabulary] from the last forward pass, starting at its row `first`. */
bool model_logits(const model *self, int64_t first, const dp_tensor *logits);

#endif
