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
    dp_tensor output_rows; /* those that get logits, rising */
} batch;

/* Each is [rows, width], and is shared by all layers. */
typedef struct activations {
    dp_tensor residual;
    dp_tensor update; /* what is still to be added to `residual` */
    dp_tensor normed, qkv, attended;
    dp_tensor gate_up; /* Llama only */
    dp_tensor inner;
} activations;

typedef struct model_sizes {
    int64_t rows, outputs; /* the most tokens in a step, and the most of them with logits */
    int64_t pages;
    int64_t positions; /* of the longest sequence */
} model_sizes;

typedef struct model {
    dp_stream *stream;
    const model_config *config;
    const model_weights *weights;
    model_sizes sizes;
    dp_tensor ids, logits; /* room for the caller to slice */
    activations buffers;
    dp_tensor cos, sin;
    dp_tensor *caches; /* keys, then values, of each layer */
    uint64_t cache_bytes;
} model;

/* Release even after a failure. */
bool model_init(model *self, dp_stream *stream, const model_config *config,
                const model_weights *weights, const model_sizes *sizes);
bool model_release(model *self);

/* Adds the batch's keys and values to the cache, and fills `logits` [output rows, vocabulary]. On a
 * rank that does not lead, they have no columns. */
bool model_forward(const model *self, const batch *step, const dp_tensor *logits);

/* Fails with the message for logits that are not finite, which `whose` begins. */
bool model_not_finite(const model *self, const char *whose);

#endif
