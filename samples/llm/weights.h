/* A model's weights on the device, in the same form for both families. */
#ifndef LLM_WEIGHTS_H
#define LLM_WEIGHTS_H

#include "checkpoint.h"
#include "share.h"

/* A linear layer, whose weight is [outputs, inputs] and packed, or a norm. */
typedef struct affine {
    dp_tensor weight;
    dp_tensor bias; /* has no data if there is none */
    int bits;       /* 8 or 4 if `weight` and `scale` are the results of weight_quant, else 0 */
    dp_tensor scale;
} affine;

typedef struct layer_weights {
    affine attention_norm;
    affine qkv; /* the three projections stacked, to be one product */
    affine attention_out;
    affine mlp_norm;
    affine mlp_in; /* for Llama, gate and up stacked */
    affine mlp_out;
} layer_weights;

typedef struct model_weights {
    model_share share;
    dp_dtype dtype;
    int bits;                 /* of the layers' matrices; 0 if they are in `dtype` */
    dp_tensor token_table;    /* if tied and not quantised, the same memory as head.weight */
    dp_tensor position_table; /* GPT-2 only */
    layer_weights *layers;
    affine final_norm, head;
    uint64_t bytes;
    uint64_t bytes_per_token; /* without the tables of which a step reads one row */
} model_weights;

/* Loads this rank's share. Random weights if `files` is NULL. Release even after a failure. */
bool weights_load(dp_stream *stream, const team *crew, const model_config *config,
                  const checkpoint *files, int bits, model_weights *out_weights);
bool weights_release(dp_stream *stream, const model_config *config, model_weights *weights);

static inline const dp_tensor *bias_of(const affine *layer)
{
    return layer->bias.data ? &layer->bias : NULL;
}

#endif
