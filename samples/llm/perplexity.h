/* How well a model predicts a text. */
#ifndef LLM_PERPLEXITY_H
#define LLM_PERPLEXITY_H

#include "request.h"
#include "weights.h"

typedef struct text_score {
    double loss; /* the mean over all tokens but the first of -log p */
    int64_t window, windows;
    uint64_t cache_bytes;
} text_score;

/* Reads `text` in windows as long as the context, or as the cache if `limits` bound it. Each starts
 * afresh at the last token of the one before. The text and a window have at least two tokens. Only
 * rank 0 gets the loss. */
bool perplexity_measure(dp_stream *stream, const model_config *config, const model_weights *weights,
                        const batch_limits *limits, const token_list *text, text_score *out_score);

#endif
